//! The overview: the whole fleet's figures, outages, and a fresh install.

use super::*;

#[track_caller]
fn wait_until_it_says(browser: &Browser, path: &str, phrases: &[&str]) {
    let missing = || {
        let words = words(&browser.get(path));
        phrases.iter().find(|phrase| !words.contains(**phrase)).map(|phrase| format!("no {phrase:?} in: {words}"))
    };
    eventually_is(None, missing);
}

#[test]
fn the_overview_has_all_replicas_and_says_who_is_refused() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let (token, browser) = (fleet.funded("acme --limit daily=3/day", 100), Browser::signed_in(&fleet));
        fleet.account("debtor");
        fleet.admin("POST /v1/accounts/debtor/credits").json(json!({ "credits": -9000, "ref": "dispute" })).send();
        for turn in 0..8 {
            fleet.call(&token, "POST /work").on(turn % 2).send();
        }
        let ports: Vec<_> = fleet.replicas.iter().map(|replica| format!(":{}", replica.port)).collect();
        let figures =
            ["Requests 8", "Refused 5", "acme rate_limited by daily 5", "Left to spend 94", "1 in debt by 9,000"];
        wait_until_it_says(&browser, "/console", &[&figures[..], &["2 replicas", &ports[0], &ports[1]]].concat());
        assert_says(&browser.get(ACME), 200, &["rate_limited by daily work"]);
    }
}

#[test]
fn the_routes_add_up_to_what_was_charged_after_a_refund() {
    let yaml = "
        jobs: { crawl: { id: id, poll: '/jobs/{id}', state: status, done: [done], failed: [failed] } }
        routes:
          work: { match: POST /work, cost: 2 }
          crawl: { match: POST /crawl, cost: 10, starts_job: crawl }";
    let fleet = Fleet::with(yaml).start();
    let (token, browser) = (fleet.funded("acme", 100), Browser::signed_in(&fleet));
    fleet.call(&token, "POST /work").send();
    let submit = fleet.call(&token, "POST /crawl").mock(Mock::ok().json(json!({ "id": "job-7" }))).send();
    fleet.cli(&format!("job end {} --refund", submit.request_id()));
    wait_until_it_says(&browser, "/console", &["Charged today 2", "crawl 1 0 0 0", "work 1 0 0 2"]);
}

#[test]
fn an_outage_is_explained_at_the_top_and_no_share_passes_for_use() {
    let mut fleet = Fleet::with(CONFIG).replicas(2).start();
    fleet.account("acme");
    let browser = Browser::signed_in(&fleet);
    fleet.redis = None;
    wait_until_it_says(&browser, "/console", &["UTC. Redis is down. Customers are still served"]);
    assert_says(&browser.get(ACME), 200, &["Redis is down. Customers", "The counters cannot be read"]);
}

#[test]
fn a_fresh_install_offers_a_first_step() {
    let fleet = Fleet::with(CONFIG).start();
    let browser = Browser::signed_in(&fleet);
    wait_until_it_says(&browser, "/console", &["Get started", "Create an account"]);
    fleet.account("acme");
    eventually("the steps are gone", || !words(&browser.get("/console")).contains("Get started"));
}
