//! Folding old requests into daily sums. Entries are made old by changing their times.

use super::*;

const DAY: i64 = 86_400_000;

fn entries(fleet: &Fleet, account: &str) -> Vec<String> {
    let describe = |entry: &Value| format!("{} {}", entry["kind"].as_str().unwrap(), entry["credits"]);
    fleet.ledger(account).iter().map(describe).collect()
}

/// Moves the entries since the last call to noon, this many days ago.
fn make_old(fleet: &Fleet, days: i64) {
    let today = jiff::Timestamp::now().as_millisecond() / DAY * DAY;
    fleet.sql(&format!("UPDATE ledger SET at = {} WHERE at > {}", today - days * DAY + DAY / 2, today - DAY));
}

fn keep_for(fleet: &Fleet, retention: &str) {
    fleet.configure(&format!("{CONFIG}retention: {retention}\n"));
}

#[test]
fn old_requests_become_daily_sums_and_all_else_stays() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let token = fleet.funded("acme", 1000);
        let work = || fleet.call(&token, "GET /work").send().request_id();
        let (refunded, _, charged) = (work(), work(), work());
        let submit = start_job(&fleet, &token, "open");
        fleet.cli("credits add acme 50 --ref gift");
        work();
        fleet.call(&token, "GET /work").mock(Mock::status(500)).send();
        fleet.cli(&format!("credits refund {refunded}"));
        make_old(&fleet, 500);
        let (refunded_lately, _) = (work(), work());
        make_old(&fleet, 450);
        fleet.cli(&format!("credits refund {refunded_lately}"));
        let recent = work();
        let reports = || {
            ["", "/usage", "/statements"].map(|path| fleet.admin(&format!("GET /v1/accounts/acme{path}")).send().json())
        };
        let before = reports();

        keep_for(&fleet, "400d");
        let folded = [
            "charge -5",
            "refund 5",
            "daily_sum -10",
            "daily_sum 0",
            "grant 50",
            "charge -20",
            "daily_sum -15",
            "grant 1000",
        ];
        eventually_is(folded.map(str::to_owned).to_vec(), || entries(&fleet, "acme"));
        assert_eq!((reports(), &fleet.cli("credits verify")["entries"]), (before, &json!(8)));
        for query in ["", "?route=work", "?from=2000-01-01"] {
            let listed = fleet.admin(&format!("GET /v1/accounts/acme/requests{query}")).send().json();
            assert_eq!(
                (listed["requests"].as_array().unwrap().len(), &listed["requests"][0]["id"]),
                (1, &json!(recent))
            );
        }
        let page = fleet.admin("GET /v1/accounts/acme/ledger?limit=3").send().json();
        let rest = format!("GET /v1/accounts/acme/ledger?cursor={}", page["next_cursor"].as_str().unwrap());
        assert_eq!(fleet.admin(&rest).send().json()["entries"].as_array().unwrap().len(), 5);
        for request in [refunded, charged, refunded_lately] {
            assert_eq!(fleet.admin(&format!("POST /v1/requests/{request}/refund")).send().status, 404);
        }
        assert_eq!(fleet.cli("credits add acme 50 --ref gift")["repeated"], true);

        fleet.backend.page("/jobs/open", Mock::ok().json(json!({ "status": "failed" })));
        fleet.call(&token, "GET /jobs/open").send();
        assert_eq!(fleet.balance("acme"), 1025);
        fleet.cli("account set acme --suspended");
        fleet.cli("account erase acme --yes");
        let kept = fleet.admin(&format!("GET /v1/requests/{submit}")).send();
        assert_eq!((kept.status, fleet.sql("UPDATE ledger SET at = at WHERE detail LIKE '%open%'")), (200, 0));
        fleet.cli("credits verify");
    }
}

#[test]
fn many_pages_fold_into_one_sum_for_each_account_beside_traffic() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let tokens = ["a", "b"].map(|name| fleet.funded(name, 100_000));
        let work = |times| at_once(16, |n| fleet.call(&tokens[n % 2], "GET /work").times(times));
        work(140);
        make_old(&fleet, 3);
        keep_for(&fleet, "1d");
        work(10);
        eventually_is(json!(164), || fleet.cli("credits verify")["entries"].clone());
        for account in ["a", "b"] {
            assert_eq!(entries(&fleet, account)[79..], ["charge -5", "daily_sum -5600", "grant 100000"]);
            assert_eq!(fleet.balance(account), 94_000);
        }
    }
}

#[test]
fn the_id_of_a_folded_entry_is_never_given_to_another_account() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let (idle, busy) = (fleet.funded("idle", 100), fleet.funded("busy", 100));
        fleet.call(&idle, "GET /work").send();
        fleet.call(&idle, "GET /work").mock(Mock::status(500)).send();
        eventually_is(json!(4), || fleet.cli("credits verify")["entries"].clone());
        make_old(&fleet, 3);
        keep_for(&fleet, "1d");
        eventually_is("daily_sum -5".to_owned(), || entries(&fleet, "idle").remove(0));
        let foreign = fleet.call(&busy, "GET /work").send().request_id();
        fleet.call(&idle, "GET /work").send();
        assert!(!fleet.admin("GET /v1/accounts/idle/requests").send().text().contains(&foreign));

        keep_for(&fleet, "13h");
        assert!(fleet.run("check").stderr.contains("at least 1d"));
    }
}
