//! Jobs that an operator or a deadline ends, and the cancel that follows.

use super::{CONFIG, report, submit};
use crate::support::*;

fn with_cancel() -> Blueprint {
    Fleet::with(&CONFIG.replace("{ id: job.id,", "{ cancel: 'POST /stop?job={id}', id: job.id,"))
}

fn ended(fleet: &Fleet, result: &str) -> f64 {
    fleet.metric("metergate_jobs_ended_total", &[("result", result)])
}

#[test]
fn a_command_ends_a_job_once_and_running_gateways_free_its_slot_and_cancel_it() {
    for fleet in with_cancel().replicas(2).on_each_database() {
        let token = fleet.funded("acme --limit running=2", 50);
        let submits = [("crawl", "a"), ("crawl", "b"), ("gratis", "c")];
        assert_eq!(statuses(&submits.map(|(route, id)| submit(&fleet, &token, route, id))), [202, 202, 429]);
        assert_eq!(fleet.cli("job end a --keep")["refunded"], 0);
        let receipt = fleet.cli("job end b --refund");
        assert_eq!((&receipt["refunded"], &receipt["credits"]), (&json!(20), &json!(30)));
        eventually_is(202, || submit(&fleet, &token, "crawl", "c").status);
        eventually_is(202, || submit(&fleet, &token, "gratis", "d").status);
        eventually_is([1, 1], || ["a", "b"].map(|id| fleet.backend.seen_at(&format!("/stop?job={id}")).len()));
        let cancel = &fleet.backend.seen_at("/stop?job=a")[0];
        assert_eq!((&*cancel.method, cancel.header("X-Metergate-Account")), ("POST", Some("acme")));
        assert_eq!([ended(&fleet, "kept"), ended(&fleet, "refunded")], [1.0; 2]);

        for (line, message) in [("a --refund", "already ended"), ("x --keep", "no open job"), ("c", "--refund")] {
            let ran = fleet.run(&format!("job end {line}"));
            assert!(!ran.succeeded && ran.stderr.contains(message), "{}", ran.stderr);
        }
        for id in ["a", "b"] {
            report(&fleet, id, json!({ "status": "completed", "pages": 3 }));
            assert_eq!(fleet.call(&token, &format!("GET /jobs/{id}")).send().status, 200);
        }
        assert_eq!(fleet.balance("acme"), 10, "an operator's decision is final");
        fleet.cli("credits verify");
    }
}

#[test]
fn a_deadline_sends_the_cancel_until_it_arrives_and_an_ordinary_end_sends_none() {
    let fleet = with_cancel().start();
    let token = fleet.funded("acme", 100);
    fleet.backend.page("/stop?job=late", Mock::status(503));
    for id in ["done", "failed", "late"] {
        submit(&fleet, &token, "brief", id);
        report(&fleet, id, json!({ "status": id.replace("done", "completed") }));
    }
    eventually_is(1, || fleet.backend.seen_at("/stop?job=late").len());
    fleet.backend.page("/stop?job=late", Mock::ok());
    fleet.replicas[0].wait_for_log("a job's cancel was sent");
    assert_eq!(["done", "failed", "deadline"].map(|result| ended(&fleet, result)), [1.0; 3]);
    assert_eq!(fleet.backend.seen().iter().filter(|request| request.target.starts_with("/stop")).count(), 2);
}

#[test]
fn a_job_that_is_ended_while_no_gateway_runs_is_cancelled_by_the_next() {
    let mut fleet = with_cancel().start();
    submit(&fleet, &fleet.funded("acme", 100), "crawl", "a");
    fleet.replicas.clear();
    assert_eq!(fleet.cli("job end a --refund")["credits"], 100);
    fleet.add_replica();
    eventually_is(1, || fleet.backend.seen_at("/stop?job=a").len());
}

fn ids(jobs: &Value) -> Vec<&str> {
    jobs.as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap()).collect()
}

#[test]
fn the_admin_api_lists_open_jobs_in_pages_and_ends_them() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let (acme, other) = (fleet.funded("acme", 100), fleet.funded("other", 100));
        for (token, route, id) in [(&acme, "crawl", "a"), (&other, "crawl", "b/c"), (&acme, "spider", "a")] {
            submit(&fleet, token, route, id);
            pause(5);
        }
        let list = |query: &str| fleet.admin(&format!("GET /v1/jobs?{query}")).send();
        let first = list("limit=2").json();
        let second = list(&format!("cursor={}", first["next_cursor"].as_str().unwrap())).json();
        assert_eq!(
            (ids(&first["jobs"]), ids(&second["jobs"]), &second["next_cursor"]),
            (vec!["a", "b/c"], vec!["a"], &Value::Null)
        );
        assert_eq!(
            (&first["jobs"][1]["account"], &first["jobs"][1]["url"]),
            (&json!("other"), &json!(fleet.backend.url()))
        );
        assert_eq!(ids(&fleet.cli("job list --account other")), ["b/c"]);
        assert_eq!(ids(&list("url=http://elsewhere:80").json()["jobs"]), [""; 0]);
        assert_eq!([list("account=nobody").status, list("cursor=x").status], [404, 400]);

        let end = |id: &str, body| fleet.admin(&format!("POST /v1/jobs/{id}/end")).json(body).send().status;
        let refund = || json!({ "refund": true });
        assert_eq!([end("a", refund()), end("b%2Fc", json!({})), end("x", refund())], [409, 400, 404]);
        let mut raced = at_once(3, |_| end("b%2Fc", refund()));
        raced.sort_unstable();
        assert_eq!((raced, fleet.balance("other")), (vec![200, 409, 409], 100));
        assert_eq!(end(first["jobs"][0]["request_id"].as_str().unwrap(), json!({ "refund": false })), 200);
        assert_eq!((&fleet.cli("job list")[0]["kind"], fleet.balance("acme")), (&json!("crawl"), 60));
    }
}
