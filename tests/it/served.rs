//! Routes that the gateway serves itself, about the caller's account.

use crate::support::*;

const CONFIG: &str = "
    buckets:
      daily: { per: token, kind: window, limit: 1000/day }
      steady: { per: account, kind: token_bucket, limit: 500/day }
      trial: { per: token, kind: window, limit: 1/day, shadow: true }
    defaults: { cost: 1 }
    routes:
      search: { match: GET /search, buckets: [daily, steady, trial] }
      crawl: { match: GET /crawl, cost: 5 }
      free: { match: GET /free, cost: 0 }
      balance: { match: GET /balance, serve: balance, buckets: [daily] }
      usage: { match: GET /usage, serve: usage }
      requests: { match: GET /requests, serve: requests }
      quote: { match: GET /quote, serve: quote }
      limits: { match: GET /limits, serve: limits }
    prices:
      currency: EUR
      minimum: 1000
      tiers: [{ up_to: 10000, per_1000: 2.50 }, { per_1000: 1.10 }]
";

fn day(offset: i64) -> String {
    jiff::Timestamp::from_second(now() + offset * 86_400).unwrap().strftime("%F").to_string()
}

fn rows(fleet: &Fleet, token: &Token, line: &str, key: &str) -> Vec<Value> {
    let reply = fleet.call(token, line).send();
    reply.json()[key].as_array().unwrap_or_else(|| panic!("{line}: {}", reply.text())).clone()
}

#[test]
fn a_served_route_is_free_counts_against_its_buckets_and_never_asks_the_backend() {
    let fleet = Fleet::with(CONFIG).start();
    let reply = fleet.call(&fleet.account("acme"), "GET /balance").send();
    assert_eq!((reply.balance(), reply.remaining()), (json!({ "credits": 0, "reserved": 0 }), 999));
    assert_eq!((fleet.anonymous("GET /balance").send().status, fleet.backend.count()), (401, 0));
}

#[test]
fn usage_covers_forwarded_requests_with_a_cost_whether_charged_or_not() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let (token, stranger) = (fleet.funded("acme", 9), fleet.funded("other", 9));
        fleet.call(&token, "GET /search").times(3);
        fleet.call(&token, "GET /search").mock(Mock::status(500)).times(2);
        fleet.call(&token, "GET /free").send();
        fleet.call(&stranger, "GET /search").send();
        assert_eq!(statuses(&fleet.call(&fleet.token("acme"), "GET /crawl").times(2)), [200, 402]);

        let expected = vec![
            json!({ "day": day(0), "route": "crawl", "requests": 1, "credits": 5 }),
            json!({ "day": day(0), "route": "search", "requests": 5, "credits": 3 }),
        ];
        let usage = |query: &str| {
            let mut rows = rows(&fleet, &token, &format!("GET /usage{query}"), "usage");
            rows.sort_by_key(|row| row["route"].to_string());
            rows
        };
        // It may lag by 2 s.
        pause(2000);
        assert_eq!(usage(""), expected);
        assert_eq!(usage(&format!("?from={}&to={}", day(0), day(0))), expected);
        assert_eq!(usage(&format!("?from={}&to={}", day(-9), day(-1))).len(), 0);
        assert_eq!(usage(&format!("?from={}&to={}", day(1), day(2))).len(), 0);
    }
}

#[test]
fn requests_are_paged_newest_first_with_no_gap_or_repeat_while_more_arrive() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let (token, stranger) = (fleet.funded("acme", 100), fleet.funded("other", 100));
        let mut expected = Vec::new();
        for (status, credits) in [(200, 1), (500, 0), (201, 1)].into_iter().cycle().take(11) {
            let id = fleet.call(&token, "GET /search").mock(Mock::status(status)).send().request_id();
            expected.insert(
                0,
                json!({ "id": id, "route": "search", "token": token.id, "status": status, "credits": credits }),
            );
            fleet.call(&stranger, "GET /crawl").send();
        }
        eventually_is(11, || rows(&fleet, &token, "GET /requests?limit=50", "requests").len());

        let (mut listed, mut cursor) = (Vec::new(), String::new());
        for size in [4, 4, 3] {
            let page = fleet.call(&token, &format!("GET /requests?limit=4{cursor}")).send().json();
            let entries = page["requests"].as_array().unwrap();
            assert_eq!((entries.len(), page["next_cursor"].is_null()), (size, size < 4));
            for entry in entries {
                let at: jiff::Timestamp = entry["at"].as_str().unwrap().parse().unwrap();
                assert!((now() - 120..=now()).contains(&at.as_second()));
                listed.push(Value::from_iter(
                    ["id", "route", "token", "status", "credits"].map(|key| (key, entry[key].clone())),
                ));
            }
            cursor = format!("&cursor={}", page["next_cursor"].to_string().trim_matches('"'));
            fleet.call(&token, "GET /search").send();
        }
        assert_eq!(listed, expected);
    }
}

#[test]
fn another_accounts_cursor_shows_nothing_of_that_account() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let (token, stranger) = (fleet.funded("acme", 9), fleet.account("other"));
        let first = fleet.call(&token, "GET /search").times(3).remove(0).request_id();
        eventually_is(3, || rows(&fleet, &token, "GET /requests", "requests").len());
        let cursor = fleet.call(&token, "GET /requests?limit=1").send().json()["next_cursor"].to_string();
        let line = format!("GET /requests?cursor={}&account=acme", cursor.trim_matches('"'));
        assert!(!fleet.call(&stranger, &line).send().text().contains(&first));
        assert_eq!(rows(&fleet, &stranger, "GET /usage", "usage").len(), 0);
    }
}

#[test]
fn a_bad_date_cursor_or_amount_is_refused_by_name() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.account("acme");
    for (target, named) in [
        ("/usage?from=yesterday", "from"),
        ("/usage?to=2027-02-30", "to"),
        ("/requests?cursor=%27;--", "cursor"),
        ("/requests?limit=many", "limit"),
        ("/quote", "credits"),
        ("/quote?credits=-5000", "credits"),
        ("/quote?credits=1500.5", "credits"),
        ("/quote?credits=99999999999999999999", "credits"),
        ("/quote?credits=999", "1000"),
    ] {
        let reply = fleet.call(&token, &format!("GET {target}")).send();
        assert_eq!(reply.verdict(), "400 invalid_request", "{target}");
        assert!(reply.text().contains(named), "{target}: {}", reply.text());
    }
}

#[test]
fn a_purchase_takes_the_rate_of_its_tier_or_the_accounts_own_and_rounds_half_up() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let (listed, special) = (fleet.account("acme"), fleet.account("big --price-per-1000 0.70"));
        for (token, credits, rate, total) in [
            (&listed, 1000_i64, "2.50", "2.50"),
            (&listed, 1001, "2.50", "2.50"),
            (&listed, 1002, "2.50", "2.51"),
            (&listed, 10_000, "2.50", "25.00"),
            (&listed, 10_001, "1.10", "11.00"),
            (&listed, 999_999_999_999_950, "1.10", "1099999999999.95"),
            (&special, 1050, "0.70", "0.74"),
            (&special, 20_000, "0.70", "14.00"),
        ] {
            let quote = fleet.call(token, &format!("GET /quote?credits={credits}")).send().json();
            assert_eq!(quote, json!({ "credits": credits, "currency": "EUR", "per_1000": rate, "total": total }));
        }
    }
}

#[test]
fn limits_shows_the_callers_position_without_using_anything() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let token = fleet.funded("acme --limit daily=20/day", 9);
        let last = fleet.call(&token, "GET /search").times(3).remove(2);
        for _ in 0..2 {
            let limits = rows(&fleet, &token, "GET /limits", "limits");
            let positions: Vec<_> =
                limits.iter().map(|row| json!([row["bucket"], row["limit"], row["remaining"]])).collect();
            assert_eq!(positions, [json!(["daily", 20, 17]), json!(["steady", 500, 497])]);
            assert_eq!(limits[0]["reset"], last.number("X-RateLimit-Reset"));
        }
    }
}
