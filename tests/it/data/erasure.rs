//! Erasing an account.

use super::*;

/// Each personal detail of the test's customer has this in it.
pub const MARK: &str = "scorpio";

/// The columns that have the mark in any row, as `table.column`.
pub fn marked_columns(fleet: &Fleet) -> Vec<String> {
    let columns = fleet.texts(if fleet.postgres.is_some() {
        "SELECT table_name || '.' || column_name FROM information_schema.columns WHERE table_schema = current_schema()"
    } else {
        "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    });
    let search = |name: &String| {
        let (table, column) = name.split_once('.').unwrap();
        let has_mark = if fleet.postgres.is_some() {
            format!("CAST(\"{column}\" AS TEXT) ~ '{MARK}|{}'", hex::encode(MARK))
        } else {
            format!("instr(hex(\"{column}\"), hex('{MARK}')) > 0")
        };
        format!("SELECT CAST('{name}' AS TEXT) FROM {table} WHERE {has_mark}")
    };
    columns
        .chunks(100)
        .flat_map(|some| fleet.texts(&some.iter().map(search).collect::<Vec<_>>().join(" UNION ")))
        .collect()
}

#[test]
fn a_token_is_refused_once_its_account_is_erased_however_recent_the_suspension() {
    let fleet = Fleet::with("routes: { paid: { match: POST /paid, cost: 1 } }").start();
    let token = fleet.funded("acme", 100);
    assert_eq!(fleet.call(&token, "POST /paid").send().status, 200);
    fleet.admin("PATCH /v1/accounts/acme").json(json!({ "suspended": true })).send();
    assert!(fleet.admin("DELETE /v1/accounts/acme").send().status < 300);
    assert!(matches!(fleet.call(&token, "POST /paid").send().status, 401 | 403));
}

#[test]
fn erasing_leaves_only_the_amounts() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let line = json!({ "name": "hank-scorpio", "email": "scorpio@globex.example", "metadata": { "a": MARK } });
        std::fs::write(fleet.folder().join("in.jsonl"), line.to_string()).unwrap();
        fleet.cli("import in.jsonl");
        fleet.cli("credits add hank-scorpio 100 --ref scorpio-paid");
        let (token, other) = (fleet.token("hank-scorpio --name scorpio-ci"), fleet.funded("acme", 100));
        let endpoint = json!({ "url": format!("{}/scorpio", fleet.backend.url()) });
        let webhook = fleet.admin("POST /v1/accounts/hank-scorpio/webhooks").json(endpoint).send().json();
        fleet.admin(&format!("POST /v1/webhooks/{}/test", webhook["id"].as_str().unwrap())).send();
        let work = fleet.call(&token, "POST /work").header("Idempotency-Key", "one");
        let request = work.mock(Mock::ok().json(json!(MARK))).send().request_id();
        fleet.cli(&format!("credits refund {request} --note scorpio-asked"));
        let submit = start_job(&fleet, &token, "scorpio-job");
        start_job(&fleet, &other, "kept");

        let erase = fleet.admin("DELETE /v1/accounts/hank-scorpio");
        assert!(erase.send().text().contains("must be suspended"));
        fleet.cli("account set hank-scorpio --suspended");
        assert!(erase.send().text().contains("open job"));
        fleet.cli("job end scorpio-job --keep");
        assert!(!fleet.run("account erase hank-scorpio").succeeded);
        for role in ["viewer", "support", "billing"] {
            let key = fleet.cli(&format!("admin-key create {role} --role {role}"));
            let call = Call::to(fleet.replicas[0].admin_port, "DELETE /v1/accounts/hank-scorpio");
            assert_eq!(call.bearer(key["secret"].as_str().unwrap()).send().status, 403);
        }
        let marked = marked_columns(&fleet);
        for column in ["tokens.name", "ledger.detail", "ledger.note", "idempotency.answer", "webhook_events.body"] {
            assert!(marked.contains(&column.to_owned()), "{column} in {marked:?}");
        }
        let verified = fleet.cli("credits verify");

        let erased = fleet.cli("account erase hank-scorpio --yes");
        let name = erased["name"].as_str().unwrap();
        assert_eq!(marked_columns(&fleet), [""; 0]);
        assert_eq!((&erased["credits"], fleet.cli("credits verify")), (&json!(80), verified));
        let amounts: Vec<_> = fleet.ledger(name).iter().map(|entry| entry["credits"].clone()).collect();
        assert_eq!(amounts, [-20, 5, -5, 100]);
        assert_eq!(fleet.cli("audit")[0]["action"], "account.erase");
        assert_eq!(fleet.admin(&format!("GET /v1/requests/{submit}")).send().json()["account"], name);
        assert_eq!(fleet.cli(&format!("credits refund {request}"))["repeated"], true);
        for replica in 0..2 {
            eventually_is(401, || fleet.call(&token, "GET /work").on(replica).send().status);
        }
        assert_eq!((erase.send().status, fleet.call(&other, "GET /jobs/kept").send().status), (404, 200));

        let successor = fleet.funded("hank-scorpio --email scorpio@globex.example", 7);
        let work = fleet.call(&successor, "POST /work").header("Idempotency-Key", "one");
        assert_eq!((work.send().status, fleet.balance("hank-scorpio")), (200, 2));
        fleet.cli("account set hank-scorpio --suspended");
        assert_eq!(erase.send().json()["credits"], 2);
    }
}

#[test]
fn what_requests_in_flight_store_after_an_erasure_is_removed_too() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let token = fleet.funded("acme", 100);
        fleet.backend.page("/jobs/scorpio-job", Mock::ok().json(json!({ "status": "completed" })));
        let calls = [("POST /work", "scorpio-page"), ("POST /crawl", "scorpio-job")].map(|(line, id)| {
            fleet
                .call(&token, line)
                .header("Idempotency-Key", line)
                .mock(Mock::ok().json(json!({ "id": id })).delay(3000))
        });
        std::thread::scope(|scope| {
            let calls = calls.map(|call| scope.spawn(move || call.send().status));
            fleet.backend.wait_for(2);
            assert_eq!(fleet.admin("PATCH /v1/accounts/acme").json(json!({ "suspended": true })).send().status, 200);
            assert_eq!(fleet.admin("DELETE /v1/accounts/acme").send().status, 200);
            assert!(calls.iter().all(|call| !call.is_finished()), "it was erased too late");
            assert_eq!(calls.map(|call| call.join().unwrap()), [200, 200]);
        });
        eventually_is(Vec::<String>::new(), || {
            fleet.sql("UPDATE erasures SET next_sweep = 0");
            marked_columns(&fleet)
        });
        assert_eq!(fleet.cli("account list")[0]["credits"], 75);

        fleet.sql("UPDATE erasures SET erased_at = 0, next_sweep = 0");
        eventually_is(0, || fleet.texts("SELECT CAST(account_id AS TEXT) FROM erasures").len());
    }
}
