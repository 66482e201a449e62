//! The audit log.

use std::fs;

use crate::staff::{CONFIG, call_with, key};
use crate::support::*;

/// Oldest first.
fn log(fleet: &Fleet, account: &str) -> Vec<Value> {
    let entries = fleet.cli(&format!("audit --account {account}"));
    let entries = entries.as_array().unwrap().iter().rev();
    entries.map(|entry| json!([entry["actor"], entry["action"], entry["target"], entry["changes"]])).collect()
}

fn change(old: impl Into<Value>, new: impl Into<Value>) -> Value {
    json!({ "old": old.into(), "new": new.into() })
}

#[test]
fn entries_have_old_and_new_values_and_no_secret() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let (dana, token) = (key(&fleet, "dana", "owner"), fleet.funded("acme", 50));
        let patch = |body| call_with(&fleet, &dana, "PATCH /v1/accounts/acme").json(body).send().status;
        let twice = [(); 2].map(|()| patch(json!({ "suspended": true, "extended": false, "plan": "pro" })));
        assert_eq!((twice, patch(json!({ "extended": true, "plan": "nonesuch" }))), ([200; 2], 400));
        fleet.cli("credits add acme 50 --ref opening");
        fleet.admin(&format!("POST /v1/tokens/{}/rotate", token.id)).send();
        let expected = [
            json!(["cli", "account.create", null, { "plan": change((), "free") }]),
            json!(["cli", "credits.grant", null, { "credits": change(0, 50), "ref": change((), "opening") }]),
            json!(["cli", "token.create", token.id, {}]),
            json!(["dana", "account.change", null, { "plan": change("free", "pro"), "suspended": change(false, true) }]),
            json!(["admin.token", "token.rotate", token.id, { "rotated": change((), true) }]),
        ];
        assert_eq!(log(&fleet, "acme"), expected);
        assert!(fleet.run("audit").stdout.contains("plan: free → pro, suspended: false → true"));

        let page = |query: &str| fleet.admin(&format!("GET /v1/audit?limit=4&{query}")).send();
        let rest = page(&format!("cursor={}", page("").json()["next_cursor"].as_str().unwrap())).json();
        assert_eq!([&rest["entries"][1]["action"], &rest["next_cursor"]], [&json!("admin_key.create"), &Value::Null]);
        assert_eq!([page("cursor=x").status, page("account=nobody").status], [400, 404]);
    }
}

#[test]
fn an_import_records_only_what_it_changes() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let file = fleet.folder().join("accounts.jsonl");
        for (extended, credits) in [(false, 10), (false, 10), (true, 25)] {
            let tokens = json!([{ "secret": "sk_live_0123456789", "name": "old" }]);
            let line = json!({ "name": "acme", "extended": extended, "credits": credits, "tokens": tokens });
            fs::write(&file, line.to_string()).unwrap();
            fleet.cli(&format!("import {}", file.display()));
        }
        let expected = [
            json!(["cli", "import", null, { "plan": change((), "free"), "credits": change(0, 10) }]),
            json!(["cli", "import", fleet.cli("token list acme")[0]["id"], { "name": change((), "old") }]),
            json!(["cli", "import", null, { "extended": change(false, true), "credits": change(10, 25) }]),
        ];
        assert_eq!(log(&fleet, "acme"), expected);
    }
}

#[test]
fn a_change_that_cannot_be_recorded_is_not_made() {
    let fleet = Fleet::with(CONFIG).postgres().start();
    fleet.funded("acme", 50);
    fleet.postgres.as_ref().unwrap().sql("ALTER TABLE audit ADD CHECK (actor = 'nobody') NOT VALID");
    assert!(!fleet.run("credits add acme 5 --ref gift").succeeded);
    assert_eq!(fleet.balance("acme"), 50);
}
