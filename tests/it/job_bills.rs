//! Jobs whose bills are easy to get wrong: several nodes, late results, forgotten jobs, added work and reused ids.

use std::time::Duration;

use crate::jobs::{CONFIG, report, submission, submit};
use crate::support::*;

/// A second node beside the fleet's own backend.
fn on_two_nodes(second: &Backend) -> Blueprint {
    let urls = format!("['${{UPSTREAM_URL}}', '{}']", second.url());
    Fleet::with(&format!("{CONFIG}    upstreams: {{ default: {{ url: {urls} }} }}"))
}

fn page(state: Value) -> Mock {
    Mock::ok().json(state)
}

#[test]
fn a_job_is_polled_and_read_on_the_node_that_accepted_it() {
    let second = Backend::start();
    for fleet in on_two_nodes(&second).replicas(2).on_each_database() {
        let token = fleet.funded("acme", 100);
        for id in ["a", "b", "c"] {
            let (target, before) = (format!("/status?job={id}"), second.seen_at("/spider").len());
            submission(&fleet, &token, "spider", id).send();
            let mut nodes = [&fleet.backend, &second];
            nodes.rotate_left(second.seen_at("/spider").len() - before);
            nodes[0].page(&target, page(json!({ "status": "finished", "pages": 3 })));
            nodes[1].page(&target, page(json!({ "status": null })));
            for reply in fleet.call(&token, &format!("GET {target}")).times(4) {
                assert_eq!(reply.json()["status"], "finished");
            }
        }
        assert_eq!(fleet.balance("acme"), 100 - 3 * 6);
    }
}

#[test]
fn a_job_fails_after_30_seconds_of_404_from_its_own_node_and_never_for_anothers() {
    let second = Backend::start();
    let fleet = on_two_nodes(&second).start();
    let token = fleet.funded("acme", 100);
    // The nodes take turns, so the last two go to the second, which then stops.
    for (route, id) in [("crawl", "forgotten"), ("crawl", "away"), ("gratis", "other"), ("spider", "null")] {
        submission(&fleet, &token, route, id).send();
    }
    assert_eq!((second.seen_at("/crawl").len(), second.seen_at("/spider").len()), (1, 1));
    let port = second.server.port;
    drop(second);
    fleet.backend.page("/status?job=null", page(json!({ "status": null })));
    fleet.backend.page("/jobs/away", Mock::status(404));
    // The client reads four pages of the running job, and then deletes it.
    report(&fleet, "forgotten", json!({ "status": "running", "pages": 4 }));
    assert_eq!(fleet.call(&token, "DELETE /jobs/forgotten").send().status, 200);
    fleet.backend.page("/jobs/forgotten", Mock::status(410));
    for line in ["GET /jobs/away", "GET /status?job=null"] {
        assert_eq!(fleet.call(&token, line).send().verdict(), "502 upstream_error");
    }

    pause(28_000);
    assert_eq!(fleet.balance("acme"), 40);
    within(Duration::from_secs(20), "the forgotten job keeps what it had shown", || fleet.balance("acme") == 52);
    pause(8000);
    assert_eq!(fleet.balance("acme"), 52);
    let second = Backend::on(port);
    second.page("/jobs/away", page(json!({ "status": "completed", "pages": 9 })));
    assert_eq!((fleet.call(&token, "GET /jobs/away").send().status, fleet.balance("acme")), (200, 54));
}

#[test]
fn what_a_job_delivers_after_its_deadline_is_charged_even_into_debt() {
    for fleet in Fleet::with(&CONFIG.replace("reads_job: crawl", "reads_job: brief")).replicas(2).on_each_database() {
        let token = fleet.funded("acme", 20);
        let id = submit(&fleet, &token, "brief", "a").request_id();
        eventually_is(20, || fleet.balance("acme"));
        fleet.cli("credits remove acme 15 --ref spent");
        for (status, pages, balance) in
            [("running", 2, 1), ("running", 4, -3), ("completed", 70, -15), ("failed", 0, -15)]
        {
            report(&fleet, "a", json!({ "status": status, "pages": pages }));
            assert_eq!(count(&at_once(4, |n| fleet.call(&token, "GET /jobs/a/results").on(n).send()), 200), 4);
            assert_eq!(fleet.balance("acme"), balance);
        }
        assert_eq!(fleet.admin(&format!("GET /v1/requests/{id}")).send().json()["credits"], 20);
        let usage = fleet.admin("GET /v1/accounts/acme/usage").send().json()["usage"][0].take();
        assert_eq!((&usage["requests"], &usage["credits"]), (&json!(1), &json!(20)));
        assert_eq!(fleet.ledger("acme")[0]["kind"], "charge");
        fleet.cli("credits verify");
    }
}

#[test]
fn a_submit_that_continues_a_job_adds_its_reservation_at_the_higher_price() {
    let dear = "      dear: { match: POST /dear, starts_job: crawl, cost: { each: 3, reserve: limit, count: pages } }";
    let yaml = CONFIG.replace("failed: [failed, cancelled]", "failed: [failed], continues: appendTo") + dear;
    for fleet in Fleet::with(&yaml).replicas(2).on_each_database() {
        let (token, other) = (fleet.funded("acme --limit running=2", 100), fleet.funded("other", 100));
        let append = |token, route, to: Value| {
            submission(&fleet, token, route, "a").body(json!({ "limit": 10, "appendTo": to }).to_string()).on(1).send()
        };
        let ends = |pages| {
            report(&fleet, "a", json!({ "status": "completed", "pages": pages }));
            fleet.call(&token, "GET /jobs/a").send();
            fleet.balance("acme")
        };
        report(&fleet, "a", json!({ "status": "running" }));
        assert_eq!(
            [append(&token, "crawl", json!(null)).charged(), append(&token, "crawl", json!("a")).charged()],
            [20, 20]
        );
        let forwarded = fleet.backend.seen_at("/crawl").len();
        assert_eq!(
            verdicts(&[append(&other, "crawl", json!("a")), append(&token, "crawl", json!("b"))]),
            ["404 not_found"; 2]
        );
        assert_eq!(fleet.backend.seen_at("/crawl").len(), forwarded);
        assert_eq!(ends(13), 100 - 26);

        assert_eq!(append(&token, "dear", json!("a")).charged(), 30);
        assert_eq!(ends(15), 100 - 45);
        assert_eq!(append(&token, "crawl", json!("a")).charged(), 20);
        assert_eq!(ends(99), 100 - 65, "never more than was reserved");
        assert_eq!(statuses(&["x", "y", "z"].map(|id| submit(&fleet, &token, "gratis", id))), [202, 202, 429]);
        fleet.cli("credits verify");
    }
}

#[test]
fn an_id_that_the_backend_gives_to_a_second_account_is_free_and_nobodys() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let (first, second) = (fleet.funded("first --limit running=1", 100), fleet.funded("second", 100));
        submit(&fleet, &first, "crawl", "1");
        assert_eq!(statuses(&fleet.call(&first, "GET /jobs/1").times(2)), [200, 200]);
        let reused = submission(&fleet, &second, "crawl", "1").header("Idempotency-Key", "k").send();
        report(&fleet, "1", json!({ "status": "completed", "pages": 9 }));
        assert_eq!(
            (reused.verdict().as_str(), reused.charged(), fleet.balance("second")),
            ("502 upstream_error", 0, 100)
        );
        for token in [&first, &second] {
            assert_eq!(verdicts(&fleet.call(token, "GET /jobs/1").times(2)), ["404 not_found"; 2]);
        }
        fleet.replicas[0].wait_for_log("one job id to two accounts");
        eventually_is(100, || fleet.balance("first"));
        eventually_is(202, || submit(&fleet, &first, "crawl", "2").status);
        assert_eq!(submission(&fleet, &second, "crawl", "3").header("Idempotency-Key", "k").send().charged(), 20);
    }
}

#[test]
fn jobs_are_polled_and_settled_while_commits_are_slow() {
    let fleet = Fleet::with(CONFIG).postgres().start();
    let token = fleet.funded("acme", 100);
    report(&fleet, "j1", json!({ "status": "completed", "pages": 3 }));
    assert_eq!(submission(&fleet, &token, "crawl", "j1").send().charged(), 20);
    fleet.postgres.as_ref().unwrap().slow_commits(5.0);
    fleet.sql(
        "CREATE CONSTRAINT TRIGGER slow AFTER UPDATE ON jobs INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION slow()",
    );
    within(Duration::from_secs(60), "what was not delivered is refunded", || fleet.balance("acme") == 94);
}
