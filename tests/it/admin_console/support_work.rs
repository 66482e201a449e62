//! Roles, and everyday work on an account's tokens and limits.

use super::*;
use crate::staff;

fn with_key(fleet: &Fleet, key: &str) -> Browser {
    let reply = Browser::new(fleet).post("/console/sign-in", &[("token", key)]);
    Browser { cookie: between(reply.header("Set-Cookie").unwrap(), "", ";"), ..Browser::new(fleet) }
}

#[test]
fn the_console_offers_and_does_only_what_the_role_may() {
    let fleet = Fleet::with(staff::CONFIG).start();
    let token = fleet.funded("acme", 100);
    eventually_is(200, || fleet.call(&token, "POST /crawl").mock(Mock::ok().json(json!({ "id": "a" }))).send().status);
    let supports = ["Create token", "Rotate", "Revoke for good", "Suspend account", "Reset limits", "Refund"];
    let (bills, both) = (["Grant", "Set limit", "Save"], ["Save details", "Create account"]);
    for (role, offered) in
        [("viewer", vec![]), ("support", [&supports[..], &both].concat()), ("billing", [&bills[..], &both].concat())]
    {
        let browser = with_key(&fleet, &staff::key(&fleet, role, role));
        let pages = browser.get(ACME).text() + &browser.get("/console/accounts").text();
        let buttons = supports.iter().chain(&bills).chain(&both).copied();
        assert_eq!(Vec::from_iter(buttons.filter(|button| pages.contains(&format!(">{button}</button>")))), offered);
        let grant = browser.submit(ACME, &[("action", "grant"), ("credits", "5")]);
        assert_eq!(grant.status, if role == "billing" { 200 } else { 403 });
        if role != "viewer" {
            let form = form_with("Create account", &browser.get("/console/accounts"));
            assert_says(&browser.press(&form, &[("name", role)]), 200, &["The account is created"]);
        }
        fleet.cli(&format!("admin-key revoke {role}"));
        assert_eq!(browser.get(ACME).status, 401);
    }
    let log = Browser::signed_in(&fleet).get("/console/audit");
    assert_says(&log, 200, &["credits.grant acme credits 90 → 95", "account.create support"]);
}

#[test]
fn one_of_two_tokens_of_one_name_is_rotated_once_and_keeps_its_limits() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let other = fleet.funded("acme", 100);
        fleet.cli(&format!("token set {} --name production", other.id));
        let (token, browser) = (fleet.token("acme --name production --limit each=7/day"), Browser::signed_in(&fleet));
        let form = form_with("Rotate", &browser.get(ACME));
        let [first, again] = [(); 2].map(|()| browser.press(&form, &[("grace", "1h")]));
        let secret = |page: &Reply| between(&page.text(), r#"class="secret">"#, "<");
        let named = format!("Token production {}", token.id);
        assert_says(&again, 201, &[&format!("{named} is rotated"), "each: 7/day", "Old secret ends", "Created"]);
        assert_eq!(secret(&first), secret(&again));
        for secret in [secret(&first), token.secret.clone()] {
            eventually_is(200, || fleet.anonymous("POST /work").bearer(&secret).send().status);
        }
        fleet.cli(&format!("token rotate {}", token.id));
        assert_says(&browser.press(&form, &[("grace", "1h")]), 409, &["has since been rotated"]);
        let revoked = browser.press(&form_with("Revoke for good", &browser.get(ACME)), &[]);
        assert_says(&revoked, 200, &[&format!("{named} is revoked")]);
    }
}

#[test]
fn tokens_are_paged_with_the_working_ones_first() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        fleet.cli("account create acme");
        let create = |_| Token::shown_in(&fleet.admin("POST /v1/accounts/acme/tokens").send().json()).id;
        let ids: Vec<_> = (0..12).map(create).collect();
        fleet.cli(&format!("token revoke {}", ids[11]));
        let browser = Browser::signed_in(&fleet);
        let first = browser.get(ACME);
        assert_says(&first, 200, &["Working tokens 11 of 12 issued"]);
        let second = browser.get(&between(&first.text(), r#"rel="next" href=""#, "#"));
        let listed = [first, second].map(|page| between(&page.text(), r#"id="tokens""#, "</table>"));
        assert_eq!(listed.each_ref().map(|list| ids.iter().filter(|id| list.contains(*id)).count()), [10, 2]);
        assert!(listed[1].contains(&ids[11]) && ids.iter().all(|id| listed.concat().contains(id)));
    }
}

#[test]
fn a_limit_that_is_unlimited_or_has_lost_its_bucket_is_shown_and_can_be_cleared() {
    let yaml = |bucket: &str| {
        format!(
            "buckets: {{ {bucket}: {{ per: account, kind: window, limit: 9/day }} }}
routes: {{ work: {{ match: POST /work, buckets: [{bucket}] }} }}"
        )
    };
    let fleet = Fleet::with(&yaml("old")).start();
    fleet.account("acme");
    let browser = Browser::signed_in(&fleet);
    let set = browser.submit(ACME, &[("action", "limit"), ("bucket", "old.work"), ("limit", "unlimited")]);
    assert_says(&set, 200, &["old.work unlimited Clear"]);
    assert!(set.text().contains(r#"value="old.work" selected"#));
    fleet.configure(&yaml("new"));
    eventually("the bucket is gone", || words(&browser.get(ACME)).contains("old.work unlimited Not configured"));
    browser.press(&form_with("Clear", &browser.get(ACME)), &[]);
    assert_eq!(fleet.cli("account show acme")["limits"], json!({}));
}

#[test]
fn an_expiry_that_could_be_months_or_minutes_is_refused() {
    let fleet = Fleet::with(CONFIG).start();
    fleet.account("acme");
    let browser = Browser::signed_in(&fleet);
    let create = |expires| browser.submit(ACME, &[("action", "create_token"), ("expires", expires)]);
    assert_says(&create("1m"), 400, &["months or minutes"]);
    assert_says(&create("1min"), 201, &["and expires at"]);
    let grant = browser.submit(ACME, &[("action", "grant"), ("credits", "5"), ("credits_expire", "12 m")]);
    assert_says(&grant, 400, &["months or minutes"]);
}

#[test]
fn support_refunds_a_request_once_from_its_page() {
    let fleet = Fleet::with(staff::CONFIG).start();
    let token = fleet.funded("acme", 100);
    let submit = fleet.call(&token, "POST /crawl").mock(Mock::ok().json(json!({ "id": "a" }))).send();
    let path = format!("/console/requests/{}", submit.request_id());
    for role in ["viewer", "billing"] {
        let browser = with_key(&fleet, &staff::key(&fleet, role, role));
        assert!(!words(&browser.get(&path)).contains("Refund"));
        assert_eq!(browser.submit(&path, &[]).status, 403);
    }
    let browser = with_key(&fleet, &staff::key(&fleet, "dana", "support"));
    assert_eq!((browser.post(&path, &[("note", "forged")]).status, fleet.balance("acme")), (403, 90));
    let form = form_with("Refund 10 credits", &browser.get(&path));
    for _ in 0..2 {
        let page = browser.press(&form, &[("note", "ticket 7")]);
        assert_says(&page, 200, &["Staff have refunded this request: 10 credits"]);
        assert_eq!((words(&page).contains("Refund 10"), fleet.balance("acme")), (false, 100));
    }
    assert_eq!(fleet.cli("audit")[0]["actor"], "dana");
    assert_says(&browser.get(ACME), 200, &["ticket 7"]);
}

#[test]
fn only_an_owner_who_types_its_name_erases_a_suspended_account() {
    let fleet = Fleet::with(staff::CONFIG).start();
    fleet.funded("acme", 100);
    let (owner, erase) = (Browser::signed_in(&fleet), [("action", "erase"), ("confirmation", "acme")]);
    assert!(!words(&owner.get(ACME)).contains("Erase for good"));
    assert_says(&owner.submit(ACME, &erase), 409, &["must be suspended"]);
    fleet.cli("account set acme --suspended");
    for role in ["viewer", "support", "billing"] {
        let browser = with_key(&fleet, &staff::key(&fleet, role, role));
        assert!(!words(&browser.get(ACME)).contains("Erase"));
        assert_eq!(browser.submit(ACME, &erase).status, 403);
    }
    for typed in ["", "acne"] {
        assert_says(&owner.submit(ACME, &[erase[0], ("confirmation", typed)]), 400, &["nothing was erased"]);
    }
    let erased = owner.submit(ACME, &erase);
    assert_says(&erased, 200, &["The account is erased", "erased-", "Balance 100"]);
    assert_eq!((erased.text().contains("acme"), owner.get(ACME).status), (false, 404));
}
