//! Which counter a request draws on, and how much it takes.

use super::{in_turn, one_bucket};
use crate::support::*;

fn crawl(fleet: &Fleet, token: &Token, hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Call {
    let urls: Vec<_> = hosts.into_iter().map(|host| format!("https://{}/page", host.as_ref())).collect();
    fleet.call(token, "POST /work").json(json!({ "urls": urls }))
}

fn sites(numbers: std::ops::Range<usize>) -> impl Iterator<Item = String> {
    numbers.map(|number| format!("site{number}.com"))
}

#[test]
fn each_value_has_a_counter_within_its_account_and_is_stored_as_a_hash() {
    for kind in ["window", "sliding_window", "token_bucket"] {
        let bucket = format!("per: account, by: 'header:X-End-User', kind: {kind}, limit: 2/day");
        let fleet = one_bucket(&bucket).replicas(2).start();
        let (acme, other) = (fleet.account("acme"), fleet.account("other"));
        let user = |token, name| fleet.call(token, "GET /work").header("X-End-User", name);
        assert_eq!(
            in_turn(["annabel", "ANNABEL", "annabel", "bob"].map(|name| user(&acme, name))),
            [200, 200, 429, 200]
        );
        assert_eq!(statuses(&fleet.call(&acme, "GET /work").times(3)), [200, 200, 429]);
        assert_eq!(user(&other, "annabel").send().remaining(), 1);
        let redis = fleet.redis.as_ref().unwrap();
        let stored: Vec<_> =
            redis.cli(&["keys", "*"]).lines().map(|key| redis.cli(&["--no-raw", "hgetall", key])).collect();
        assert!(!stored.is_empty() && !stored.concat().contains("annabel"));
    }
}

#[test]
fn a_list_takes_a_unit_for_each_url_from_all_its_sites_or_from_none() {
    for fleet in one_bucket("per: gateway, by: 'host:urls[]', kind: window, limit: 2/day").alone_and_shared() {
        let token = fleet.account("acme");
        let lists =
            [&["www.a.com", "m.a.com", "b.com"][..], &["b.com", "a.com"], &["b.com"], &["b.com"], &["c.com"; 3]];
        assert_eq!(in_turn(lists.map(|hosts| crawl(&fleet, &token, hosts))), [200, 503, 200, 503, 403]);

        // Longer than one call of the script.
        let long = |last: &str| crawl(&fleet, &token, sites(0..2000).chain([last.to_owned()]));
        let lasts = ["a.com", "b.com", "d.com", "e.com", "f.com"];
        assert_eq!(in_turn(lasts.map(long)), [503, 503, 200, 200, 503]);
        assert_eq!(crawl(&fleet, &token, sites(0..10_001)).send().status, 400);
    }
}

#[test]
fn past_100_000_values_an_accounts_new_ones_share_a_counter() {
    let fleet = one_bucket("per: gateway, by: 'host:urls[]', kind: window, limit: 2/day").redis().start();
    let (acme, other) = (fleet.account("acme"), fleet.account("other"));
    for first in (0..100_000).step_by(5000) {
        assert_eq!(crawl(&fleet, &acme, sites(first..first + 5000)).send().status, 200);
    }
    let lists = [&["a.com", "b.com"][..], &["c.com"], &["site7.com"]];
    assert_eq!(in_turn(lists.map(|hosts| crawl(&fleet, &acme, hosts))), [200, 503, 200]);
    assert_eq!(crawl(&fleet, &other, ["c.com", "d.com", "e.com"]).send().status, 200);
}

#[test]
fn a_bucket_counts_units_and_only_the_requests_that_fit() {
    let fleet = Fleet::with(
        "
        buckets:
          pages: { per: account, kind: window, counts: units, limit: 10/day }
          browsers:
            { per: account, kind: window, limit: 1/day, when: { render_js: true }, plans: [free],
              error: { code: NO_BROWSER, status: 403, message: Browsers are used up } }
        plans: { free: {}, pro: {} }
        routes:
          work: { match: GET /work, buckets: [pages, browsers], cost: { each: 3, reserve: limit } }
          limits: { match: GET /limits, serve: limits }",
    )
    .start();
    let (free, pro) = (fleet.funded("acme", 100), fleet.funded("other --plan pro", 100));
    let call = |token, query: &str| fleet.call(token, &format!("GET /work?limit={query}"));
    assert_eq!(in_turn(["1&render_js=true", "1&render_js=no"].map(|query| call(&free, query))), [200, 200]);
    let refusal = call(&free, "1&render_js=1").send();
    let error = json!({ "code": "NO_BROWSER", "message": "Browsers are used up" });
    assert_eq!((refusal.status, refusal.json()["error"].take()), (403, error));
    assert_eq!(in_turn(["6", "3", "2", "1", "11"].map(|query| call(&free, query))), [200, 429, 200, 429, 403]);
    assert_eq!(statuses(&call(&pro, "1&render_js=true").times(2)), [200, 200]);
    let shown = |token| fleet.call(token, "GET /limits").send().json()["limits"].as_array().unwrap().len();
    assert_eq!([shown(&free), shown(&pro)], [2, 1]);
    let limits = fleet.cli("explain GET /work?limit=7")["limits"].take();
    assert_eq!([&limits[0]["units"], &limits[1]["applies"]], [&json!(7), &json!(false)]);
}

#[test]
fn each_site_has_its_own_slots() {
    let fleet = one_bucket("per: account, by: 'host:urls[]', kind: concurrency, limit: 2").replicas(2).start();
    let token = fleet.account("acme");
    let held = fleet.hold(crawl(&fleet, &token, ["a.com", "m.a.com"]), Mock::ok());
    assert_eq!(in_turn([["b.com"], ["a.com"]].map(|hosts| crawl(&fleet, &token, hosts))), [200, 429]);
    held.finish();
    assert_eq!(crawl(&fleet, &token, ["a.com", "a.com"]).send().status, 200);
}
