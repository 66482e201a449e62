//! A job holds its credits and slots until it ends, and is billed once for what it delivered.

mod endings;

use std::time::Duration;

use crate::support::*;

pub const CONFIG: &str = r#"
    buckets: { running: { per: account, kind: concurrency, limit: 50 } }
    jobs:
      crawl: { id: job.id, poll: "/jobs/{id}", state: status, done: [completed], failed: [failed, cancelled] }
      brief: { id: job.id, poll: "/jobs/{id}", state: status, done: [completed], failed: [failed], deadline: 2s }
      spider: { id: job.id, poll: "/status?job={id}", state: status, done: [finished], failed: [null] }
    defaults: { buckets: [running], cost: { each: 2, reserve: limit, count: pages } }
    routes:
      crawl: { match: POST /crawl, starts_job: crawl }
      brief: { match: POST /brief, starts_job: brief }
      spider: { match: POST /spider, starts_job: spider }
      flat: { match: POST /flat, starts_job: crawl, cost: 7 }
      gratis: { match: POST /gratis, starts_job: crawl, cost: 0 }
      job: { match: ["GET|DELETE /jobs/{id}", "GET /jobs/{id}/results"], reads_job: crawl, buckets: [], cost: 0 }
      status: { match: [GET /status, POST /cancel], reads_job: spider, buckets: [], cost: 0 }
      balance: { match: GET /balance, serve: balance, buckets: [] }
"#;

/// The promise is 10 s; the rest is for a loaded machine.
const SETTLING: Duration = Duration::from_secs(13);

fn fleets() -> impl Iterator<Item = Fleet> {
    Fleet::with(CONFIG).replicas(2).on_each_database()
}

pub fn report(fleet: &Fleet, id: &str, state: Value) {
    for target in [format!("/jobs/{id}"), format!("/status?job={id}")] {
        fleet.backend.page(&target, Mock::ok().json(state.clone()));
    }
}

/// A request for 10 pages, which reserves 20 credits, and to which the backend responds with `id`.
pub fn submission(fleet: &Fleet, token: &Token, route: &str, id: impl Into<Value>) -> Call {
    let response = Mock::status(202).json(json!({ "job": { "id": id.into() } }));
    fleet.call(token, &format!("POST /{route}")).json(json!({ "limit": 10 })).mock(response)
}

pub fn submit(fleet: &Fleet, token: &Token, route: &str, id: &str) -> Reply {
    report(fleet, id, json!({ "status": "running" }));
    submission(fleet, token, route, id).send()
}

#[test]
fn a_job_is_charged_in_full_at_first_and_keeps_only_what_it_delivered() {
    for fleet in fleets() {
        let token = fleet.funded("acme", 1000);
        let mut balance = 1000;
        for (index, (route, charged, end, kept)) in [
            ("crawl", 20, json!({ "status": "completed", "pages": 3 }), 6),
            ("crawl", 20, json!({ "status": "completed", "pages": ["a", "b"] }), 4),
            ("crawl", 20, json!({ "status": "completed", "pages": 99 }), 20),
            ("crawl", 20, json!({ "status": "completed", "pages": 0 }), 0),
            ("crawl", 20, json!({ "status": "completed" }), 2),
            ("crawl", 20, json!({ "status": "cancelled", "pages": 4 }), 8),
            ("crawl", 20, json!({ "status": "failed" }), 0),
            ("flat", 7, json!({ "status": "completed", "pages": 1 }), 7),
            ("flat", 7, json!({ "status": "failed", "pages": 1 }), 0),
        ]
        .into_iter()
        .enumerate()
        {
            let id = format!("job-{index}");
            assert_eq!(
                (submit(&fleet, &token, route, &id).charged(), fleet.balance("acme")),
                (charged, balance - charged)
            );
            report(&fleet, &id, end.clone());
            assert_eq!(fleet.call(&token, &format!("GET /jobs/{id}")).on(index).send().json(), end);
            balance -= kept;
            assert_eq!(fleet.balance("acme"), balance, "{route} that ends {end}");
        }
        assert_eq!(fleet.call(&token, "GET /balance").send().balance(), json!({ "credits": balance, "reserved": 0 }));
    }
}

#[test]
fn a_job_holds_its_slot_until_it_ends_even_if_it_costs_nothing() {
    for fleet in fleets().chain([Fleet::with(CONFIG).start()]) {
        let token = fleet.funded("acme --limit running=1", 100);
        for route in ["crawl", "gratis"] {
            assert_eq!(submit(&fleet, &token, route, route).status, 202);
            let poll = fleet.call(&token, &format!("GET /jobs/{route}")).on(1);
            assert_eq!(poll.send().json()["status"], "running");
            assert_eq!(verdicts(&submission(&fleet, &token, route, "more").times(2)), ["429 concurrency_limited"; 2]);
            report(&fleet, route, json!({ "status": "completed" }));
            assert_eq!(poll.send().status, 200);
        }
        assert_eq!(submit(&fleet, &token, "crawl", "last").status, 202);
    }
}

#[test]
fn a_job_is_settled_once_however_many_clients_and_replicas_see_it_end() {
    for fleet in fleets() {
        let token = fleet.funded("acme", 100);
        submit(&fleet, &token, "crawl", "a");
        report(&fleet, "a", json!({ "status": "completed", "pages": 1 }));
        let balances = at_once(12, |n| {
            assert_eq!(fleet.call(&token, "GET /jobs/a").on(n).send().status, 200);
            fleet.admin("GET /v1/accounts/acme").send().json()["credits"].clone()
        });
        assert_eq!(balances, [98; 12]);
        report(&fleet, "a", json!({ "status": "failed" }));
        assert_eq!(statuses(&fleet.call(&token, "GET /jobs/a").times(2)), [200, 200]);
        assert_eq!(fleet.balance("acme"), 98);
    }
}

#[test]
fn a_job_that_no_client_polls_is_settled_by_the_gateway_in_its_owners_name() {
    for fleet in fleets() {
        let token = fleet.funded("acme --extended", 100);
        submit(&fleet, &token, "crawl", "a");
        eventually("the job is counted", || fleet.metric("metergate_open_jobs", &[]) >= 1.0);
        report(&fleet, "a", json!({ "status": "completed", "pages": 5 }));
        within(SETTLING, "the rest is refunded", || {
            fleet.admin("GET /v1/accounts/acme").send().json()["credits"] == 90
        });
        let poll = fleet.backend.last();
        let identity = ["Account", "Token", "Plan", "Extended"].map(|name| poll.header(&format!("X-Metergate-{name}")));
        assert_eq!((poll.method.as_str(), identity), ("GET", ["acme", &token.id, "default", "true"].map(Some)));
        eventually_is(0.0, || fleet.metric("metergate_open_jobs", &[]));
    }
}

#[test]
fn only_the_gateways_own_poll_decides_what_a_job_costs() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 100);
    submit(&fleet, &token, "crawl", "a");
    // As a backend might respond to a client that asks for a filtered view.
    let filtered = Mock::ok().json(json!({ "status": "completed", "pages": 0 }));
    let poll = fleet.call(&token, "GET /jobs/a?pages=none").mock(filtered);
    assert_eq!((poll.send().status, fleet.balance("acme")), (200, 80));
    report(&fleet, "a", json!({ "status": "completed", "pages": 8 }));
    assert_eq!((poll.send().status, fleet.balance("acme")), (200, 84));
}

#[test]
fn at_its_deadline_a_job_that_is_not_done_has_failed() {
    for fleet in fleets() {
        let token = fleet.funded("acme --limit running=3", 100);
        for (id, page) in [
            ("stuck", Mock::ok().json(json!({ "status": "running" }))),
            ("partial", Mock::ok().json(json!({ "status": "running", "pages": 3 }))),
            ("silent", Mock::hang_up()),
        ] {
            fleet.backend.page(&format!("/jobs/{id}"), page);
            assert_eq!(submission(&fleet, &token, "brief", id).send().charged(), 20);
        }
        eventually_is(json!(94), || fleet.call(&token, "GET /balance").send().json()["credits"].take());
        for id in ["x", "y", "z"] {
            eventually_is(202, || submit(&fleet, &token, "gratis", id).status);
        }
    }
}

#[test]
fn null_can_be_a_state_but_a_poll_that_fails_is_not_one() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 100);
    submit(&fleet, &token, "spider", "a");
    let prompt = fleet.call(&token, "GET /status?job=a&view=1").mock(Mock::ok().json(json!({ "status": null })));
    for failure in [Mock::status(500), Mock::hang_up(), Mock::ok().cut(), Mock::ok().body("text/html", "<h1>")] {
        fleet.backend.page("/status?job=a", failure);
        let polls = fleet.backend.seen_at("/status?job=a").len();
        eventually("the gateway polls", || {
            prompt.send().status == 200 && fleet.backend.seen_at("/status?job=a").len() > polls
        });
        assert_eq!(fleet.balance("acme"), 80);
    }
    report(&fleet, "a", json!({}));
    eventually_is(100, || fleet.balance("acme"));
}

#[test]
fn a_response_with_no_usable_id_or_no_charge_opens_no_job() {
    for fleet in fleets() {
        let token = fleet.funded("acme --limit running=1", 100);
        for id in [json!(null), json!(""), json!({}), json!(".."), json!("x".repeat(100_000))] {
            let reply = submission(&fleet, &token, "crawl", id).send();
            assert_eq!((reply.status, reply.charged()), (202, 2));
        }
        let failure = Mock::status(500).json(json!({ "job": { "id": "a" } }));
        assert_eq!(fleet.call(&token, "POST /flat").mock(failure).send().charged(), 0);
        assert_eq!((fleet.call(&token, "GET /jobs/a").send().status, fleet.balance("acme")), (404, 90));
    }
}

#[test]
fn an_id_may_be_a_number_or_hold_characters_that_a_url_must_escape() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let token = fleet.funded("acme", 100);
        for (id, escaped) in
            [(json!(9_007_199_254_740_993_u64), "9007199254740993"), (json!("a b&é?#"), "a%20b%26%C3%A9%3F%23")]
        {
            assert_eq!(submission(&fleet, &token, "crawl", id).send().charged(), 20);
            report(&fleet, escaped, json!({ "status": "failed" }));
            assert_eq!(
                (fleet.call(&token, &format!("GET /jobs/{escaped}")).send().status, fleet.balance("acme")),
                (200, 100)
            );
        }
    }
}

#[test]
fn a_job_is_opened_even_if_its_client_has_hung_up() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 100);
    let response = Mock::status(202).json(json!({ "job": { "id": "a" } }));
    let gate = fleet.hold(fleet.call(&token, "POST /gratis"), response).hang_up();
    pause(200);
    gate.open();
    eventually_is(200, || fleet.call(&token, "GET /jobs/a").send().status);
}

#[test]
fn open_jobs_and_their_slots_survive_a_crash_and_the_loss_of_redis_data() {
    for mut fleet in fleets().chain([Fleet::with(CONFIG).start()]) {
        let token = fleet.funded("acme --limit running=1", 100);
        submit(&fleet, &token, "crawl", "a");
        fleet.replicas.iter().for_each(|replica| replica.process.kill());
        fleet.redis.iter_mut().for_each(Redis::restart);
        fleet.restart();
        assert_eq!(verdicts(&submission(&fleet, &token, "crawl", "b").times(2)), ["429 concurrency_limited"; 2]);
        report(&fleet, "a", json!({ "status": "completed", "pages": 2 }));
        assert_eq!((fleet.call(&token, "GET /jobs/a").send().status, fleet.balance("acme")), (200, 96));
        assert_eq!(submit(&fleet, &token, "crawl", "b").status, 202);
    }
}

#[test]
fn a_job_holds_token_and_gateway_slots_too_and_a_flushed_redis_learns_of_them_again() {
    for (per, refusal) in [("token", "429 concurrency_limited"), ("gateway", "503 busy")] {
        let config = CONFIG.replace("per: account", &format!("per: {per}")).replace("limit: 50", "limit: 1");
        let fleet = Fleet::with(&config).replicas(2).start();
        let token = fleet.funded("acme", 100);
        submit(&fleet, &token, "crawl", "a");
        for _ in 0..2 {
            assert_eq!(verdicts(&submission(&fleet, &token, "crawl", "b").times(2)), [refusal; 2]);
            fleet.redis.as_ref().unwrap().cli(&["flushall"]);
        }
        report(&fleet, "a", json!({ "status": "failed" }));
        assert_eq!(fleet.call(&token, "GET /jobs/a").send().status, 200);
        assert_eq!(submission(&fleet, &token, "crawl", "b").on(1).send().status, 202);
    }
}

#[test]
fn no_submit_slips_in_while_a_slot_passes_from_a_request_to_its_job() {
    for fleet in fleets() {
        let token = fleet.funded("acme --limit running=5", 10_000);
        let submit_many = |client| {
            let submit = |turn| submission(&fleet, &token, "crawl", format!("{client}-{turn}")).on(client).send();
            (0..20).map(submit).collect::<Vec<_>>()
        };
        let replies = at_once(6, submit_many).concat();
        assert_eq!((count(&replies, 202), count(&replies, 429), fleet.balance("acme")), (5, 115, 9900));
    }
}

#[test]
fn replicas_share_out_the_polls() {
    const JOBS: usize = 12;
    let fleet = Fleet::with(CONFIG).replicas(3).start();
    let token = fleet.funded("acme", 1000);
    (0..JOBS).for_each(|job| assert_eq!(submit(&fleet, &token, "crawl", &job.to_string()).status, 202));
    let polls = || (0..JOBS).map(|job| fleet.backend.seen_at(&format!("/jobs/{job}")).len()).collect::<Vec<_>>();
    eventually("each job is polled", || !polls().contains(&0));
    pause(500);
    assert!(polls().iter().sum::<usize>() < 2 * JOBS, "{:?}", polls());
}

#[test]
fn a_job_is_settled_even_if_its_token_was_revoked_and_its_account_suspended() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 100);
    submit(&fleet, &token, "crawl", "a");
    fleet.cli(&format!("token revoke {}", token.id));
    fleet.cli("account set acme --suspended");
    report(&fleet, "a", json!({ "status": "completed", "pages": 1 }));
    eventually_is(json!(98), || fleet.admin("GET /v1/accounts/acme").send().json()["credits"].take());
    assert_eq!(fleet.backend.last().header("X-Metergate-Account"), Some("acme"));
}

#[test]
fn a_job_that_is_deleted_as_soon_as_it_is_done_is_still_billed() {
    for fleet in fleets() {
        let token = fleet.funded("acme", 100);
        submit(&fleet, &token, "crawl", "j1");
        report(&fleet, "j1", json!({ "status": "completed", "pages": 4 }));
        let gone = Mock::ok().json(json!({ "deleted": true }));
        assert_eq!(fleet.call(&token, "DELETE /jobs/j1").mock(gone).send().status, 200);
        assert_eq!(fleet.call(&token, "GET /balance").send().json()["credits"], 92);
    }
}

#[test]
fn a_job_whose_last_poll_is_too_large_to_count_keeps_its_charge() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 100);
    fleet.backend.page("/jobs/j1", Mock::ok().json(json!({ "status": "completed", "data": "x".repeat(33 << 20) })));
    assert_eq!(submission(&fleet, &token, "brief", "j1").send().charged(), 20);
    fleet.backend.wait_for(2);
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(fleet.metric("metergate_open_jobs", &[]), 0.0);
    assert_eq!(fleet.call(&token, "GET /balance").send().json()["credits"], 80);
}

#[test]
fn a_client_cannot_make_its_job_free_by_filling_its_share_of_memory() {
    let fleet = Fleet::with(&format!("{CONFIG}      upload: {{ match: POST /upload, max_body: 1GiB }}")).start();
    let token = fleet.funded("acme", 100);
    let filling = json!({ "limit": 1, "data": "x".repeat((256 << 20) - 100) });
    let _upload = fleet.hold(fleet.call(&token, "POST /upload").json(filling), Mock::ok());
    report(&fleet, "j1", json!({ "status": "completed", "pages": 9, "data": "x".repeat(1 << 20) }));
    assert_eq!(submission(&fleet, &token, "brief", "j1").send().charged(), 20);
    eventually_is(82, || fleet.balance("acme"));
}

#[test]
fn a_backend_that_hangs_does_not_hold_up_the_jobs_of_another() {
    let (stuck, gate) = (Backend::start(), Gate::closed());
    let yaml = format!(
        "{CONFIG}      stuck: {{ match: POST /stuck, starts_job: brief, upstream: stuck, buckets: [], cost: 0 }}
    upstreams: {{ default: {{ url: '${{UPSTREAM_URL}}' }}, stuck: {{ url: '{}' }} }}",
        stuck.url()
    );
    let fleet = Fleet::with(&yaml).start();
    let token = fleet.funded("acme", 100);
    at_once(8, |client| {
        for id in (client..520).step_by(8) {
            stuck.page(&format!("/jobs/{id}"), Mock::ok().after(&gate));
            assert_eq!(submission(&fleet, &token, "stuck", id).send().status, 202);
        }
    });
    pause(2500);
    report(&fleet, "a", json!({ "status": "completed", "pages": 5 }));
    submission(&fleet, &token, "brief", "a").send();
    within(SETTLING, "the rest is refunded", || fleet.balance("acme") == 90);
    gate.open();
}

#[test]
fn jobs_that_open_and_end_together_are_each_billed_once() {
    for fleet in fleets() {
        let token = fleet.funded("acme", 1000);
        // Each id twice: the submit that comes second adds to the job.
        let submits = at_once(40, |n| submit(&fleet, &token, "crawl", &format!("j{}", n / 2)));
        assert_eq!(submits.iter().map(Reply::charged).sum::<i64>(), 40 * 20);
        (0..20).for_each(|n| report(&fleet, &format!("j{n}"), json!({ "status": "completed", "pages": n % 10 })));
        at_once(60, |n| fleet.call(&token, &format!("GET /jobs/j{}", n / 3)).on(n).send());
        assert_eq!(fleet.balance("acme"), 1000 - 2 * 45 * 2);
    }
}
