//! When each event happens, and what it says.

use super::*;

fn spend(fleet: &Fleet, token: &Token, times: usize) -> Vec<u16> {
    statuses(&fleet.call(token, "GET /work").times(times))
}

#[test]
fn low_and_exhausted_credits_are_each_told_once_for_each_grant() {
    for database in [|fleet| fleet, Blueprint::postgres] {
        let receiver = Backend::start();
        let fleet = database(with(&operators(&receiver))).start();
        let token = fleet.account("acme");
        for grants in 1..=2 {
            fleet.cli(&format!("credits add acme 100 --ref payment-{grants}"));
            let_changes_spread();
            assert_eq!((spend(&fleet, &token, 8), stored(&fleet, "acme", "credits.low")), (vec![200; 8], grants - 1));
            assert_eq!(spend(&fleet, &token, 4), [200, 200, 402, 402]);
            assert_eq!(
                received(&receiver, "credits.low", grants)[grants - 1],
                json!({ "account": "acme", "credits": 10 })
            );
            assert_eq!(received(&receiver, "credits.exhausted", grants)[grants - 1]["credits"], 0);
            assert_eq!(spend(&fleet, &token, 1), [402]);
            let_changes_spread();
            assert_eq!(["credits.low", "credits.exhausted"].map(|kind| stored(&fleet, "acme", kind)), [grants; 2]);
        }
        assert!(receiver.seen().iter().all(|request| is_signed(request, SECRET) && request.method == "POST"));
    }
}

#[test]
fn what_open_jobs_hold_counts_towards_an_accounts_own_threshold() {
    for fleet in with("allow_private: true").on_each_database() {
        let receiver = Backend::start();
        let token = fleet.funded("acme --low-credits 45", 60);
        assert_eq!(fleet.cli("account show acme")["low_credits"], 45);
        subscribe(&fleet, "acme", &receiver.url(), "credits.low");
        for id in ["one", "two", "three"] {
            assert_eq!(submit(&fleet, &token, id, Value::Null).status, 202);
        }
        finish(&fleet, &token, "one", json!({ "status": "completed", "pages": 1 }));
        assert_eq!((fleet.balance("acme"), stored(&fleet, "acme", "credits.low")), (18, 0));
        // It keeps all that it held, so the balance does not move.
        finish(&fleet, &token, "two", json!({ "status": "completed", "pages": 10 }));
        assert_eq!(received(&receiver, "credits.low", 1)[0]["credits"], 38);

        fleet.cli("credits add acme 2 --ref too-little");
        assert_eq!((spend(&fleet, &token, 1), stored(&fleet, "acme", "credits.low")), (vec![200], 1));
        fleet.cli("credits add acme 20 --ref enough");
        assert_eq!((spend(&fleet, &token, 1), stored(&fleet, "acme", "credits.low")), (vec![200], 2));
    }
}

#[test]
fn a_request_too_dear_for_a_healthy_balance_exhausts_nothing() {
    let receiver = Backend::start();
    let fleet = with(&operators(&receiver)).start();
    let (rich, broke) = (fleet.funded("rich", 100), fleet.account("broke"));
    assert_eq!(fleet.call(&rich, "POST /crawl").json(json!({ "limit": 500 })).send().status, 402);
    assert_eq!(spend(&fleet, &broke, 1), [402]);
    assert_eq!(received(&receiver, "credits.exhausted", 1), [json!({ "account": "broke", "credits": 0 })]);
    assert_eq!(stored(&fleet, "rich", "credits.exhausted"), 0);
}

#[test]
fn a_jobs_event_goes_to_the_url_of_its_submit_which_the_backend_never_sees() {
    for fleet in with("allow_private: true").on_each_database() {
        let (receiver, token) = (Backend::start(), fleet.funded("acme", 100));
        let [done, ..] = ["done", "large", "failed"].map(|id| submit(&fleet, &token, id, receiver.url().into()));
        assert!(fleet.backend.seen_at("/crawl").iter().all(|request| request.json() == json!({ "limit": 10 })));
        let result = json!({ "status": "completed", "pages": 3, "text": "\u{0}é" });
        finish(&fleet, &token, "done", result.clone());
        finish(&fleet, &token, "large", json!({ "status": "completed", "pages": 1, "text": "a".repeat(256 << 10) }));
        finish(&fleet, &token, "failed", json!({ "status": "failed" }));

        let completed = received(&receiver, "job.completed", 2);
        let expected = json!({ "account": "acme", "job": "done", "request_id": done.request_id(), "credits": 6, "result": result });
        assert_eq!(completed[0], expected);
        assert_eq!((&completed[1]["credits"], completed[1].get("result")), (&json!(2), None));
        assert_eq!(received(&receiver, "job.failed", 1)[0]["credits"], 0);
        let secret = &fleet.admin("GET /v1/accounts/acme/webhooks").send().json()["secret"];
        assert!(receiver.seen().iter().all(|request| is_signed(request, text(secret))));

        for wrong in [json!("nonsense"), json!({ "url": receiver.url() }), json!(7)] {
            assert_eq!(submit(&fleet, &token, "refused", wrong).status, 400);
        }
        assert_eq!((fleet.backend.seen_at("/crawl").len(), deliveries(&fleet, "acme").len()), (3, 3));
    }
}

#[test]
fn accounts_plans_and_periods_are_announced_only_when_their_changes_commit() {
    for database in [|fleet| fleet, Blueprint::postgres] {
        let receiver = Backend::start();
        let fleet = database(with(&operators(&receiver))).start();
        fleet.cli("account create acme --plan monthly");
        std::fs::write(fleet.folder().join("more.jsonl"), r#"{"name": "moved", "plan": "pro", "low_credits": 5}"#)
            .unwrap();
        (0..2).for_each(|_| drop(fleet.cli("import more.jsonl")));
        assert_eq!(fleet.cli("account show moved")["low_credits"], 5);
        assert!(!fleet.run("account create acme").succeeded);
        fleet.cli("account set acme --next-plan pro");
        // Another anchor ends the period now.
        fleet.cli("account set acme --billing-anchor 2020-01-15T00:00:00Z");

        let plan = |account, plan| json!({ "account": account, "plan": plan });
        assert_eq!(received(&receiver, "account.created", 2), [plan("acme", "monthly"), plan("moved", "pro")]);
        let statements = fleet.admin("GET /v1/accounts/acme/statements").send().json();
        assert_eq!(received(&receiver, "period.closed", 1), [statements["statements"][1].clone()]);
        (0..2).for_each(|_| drop(fleet.cli("account set acme --plan pro")));
        assert_eq!(received(&receiver, "account.plan_changed", 1), [plan("acme", "pro")]);
        assert_eq!(received(&receiver, "credits.low", 1)[0]["credits"], 0, "its allowance has expired");
        assert_eq!([deliveries(&fleet, "acme").len(), deliveries(&fleet, "moved").len()], [4, 1]);
    }
}

#[test]
fn nothing_is_stored_for_an_account_that_nobody_listens_to() {
    let fleet = with("").start();
    let token = fleet.funded("acme", 10);
    assert_eq!(spend(&fleet, &token, 2), [200, 402]);
    fleet.cli("account set acme --plan pro");
    let_changes_spread();
    assert_eq!(fleet.sql("DELETE FROM webhook_events"), 0);
}
