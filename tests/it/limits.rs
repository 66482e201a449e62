//! Windows and token buckets: what they admit, and whose limit applies.

use std::time::Instant;

use jiff::tz::TimeZone;

use crate::support::*;

/// The route `work` draws on the bucket `core`, which is described by `fields`.
fn one_bucket(fields: &str) -> Blueprint {
    Fleet::with(&format!(
        "buckets: {{ core: {{ {fields} }} }}\nroutes: {{ work: {{ match: ANY /work, buckets: [core] }} }}"
    ))
}

#[test]
fn three_replicas_admit_exactly_what_one_would() {
    for kind in ["window", "token_bucket"] {
        for replicas in [1, 3] {
            let fleet = one_bucket(&format!("per: token, kind: {kind}, limit: 70/day")).replicas(replicas).start();
            let call = fleet.call(&fleet.account("acme"), "POST /work");
            let replies = at_once(40, |client| call.clone().on(client).times(5)).concat();
            let mut left: Vec<_> = replies.iter().filter(|reply| reply.status == 200).map(Reply::remaining).collect();
            left.sort_unstable();
            assert_eq!(left, Vec::from_iter(0..70), "{kind} on {replicas}");
            assert_eq!((count(&replies, 429), fleet.backend.count()), (130, 70));
        }
    }
}

#[test]
fn a_bucket_is_shared_by_a_token_an_account_or_the_whole_gateway() {
    for (per, expected) in [
        ("token", ["200", "429 rate_limited", "200", "200"]),
        ("account", ["200", "429 rate_limited", "429 rate_limited", "200"]),
        ("gateway", ["200", "503 busy", "503 busy", "503 busy"]),
    ] {
        for fleet in one_bucket(&format!("per: {per}, kind: window, limit: 1/day")).alone_and_shared() {
            let (token, sibling, stranger) = (fleet.account("acme"), fleet.token("acme"), fleet.account("other"));
            let turns = [(&token, 0), (&token, 1), (&sibling, 0), (&stranger, 1)];
            assert_eq!(turns.map(|(token, on)| fleet.call(token, "GET /work").on(on).send().verdict()), expected);
        }
    }
}

#[test]
fn a_window_ends_with_its_utc_day_or_calendar_month() {
    for fleet in one_bucket("per: token, kind: window, limit: 1/day").alone_and_shared() {
        let today = jiff::Timestamp::now().to_zoned_datetime(TimeZone::UTC).date();
        for (name, rate, last_day) in [("daily", "1/day", today), ("monthly", "1/month", today.last_of_month())] {
            let end = last_day.tomorrow().unwrap().to_zoned_datetime(TimeZone::UTC).unwrap().timestamp().as_second();
            let token = fleet.account(&format!("{name} --limit core={rate}"));
            let (before, replies, after) = (now(), fleet.call(&token, "GET /work").times(2), now());
            assert_eq!(statuses(&replies), [200, 429]);
            assert!(replies.iter().all(|reply| reply.number("X-RateLimit-Reset") == end), "{replies:?}");
            assert!((end - after..=end - before).contains(&replies[1].number("Retry-After")));
        }
    }
}

#[test]
fn a_client_that_waits_for_retry_after_is_admitted() {
    for kind in ["window", "token_bucket"] {
        for fleet in one_bucket(&format!("per: token, kind: {kind}, limit: 2/2s")).alone_and_shared() {
            let call = fleet.call(&fleet.account("acme"), "GET /work");
            let refusal = (0..1000).map(|_| call.send()).find(|reply| reply.status == 429).unwrap();
            let wait = refusal.number("Retry-After");
            assert!((1..=2).contains(&wait), "{kind}: {wait}");
            pause(wait as u64 * 1000);
            assert_eq!(call.send().status, 200, "{kind}");
        }
    }
}

#[test]
fn a_token_bucket_starts_full_and_reports_when_it_is_full_again() {
    const HOURS_6: i64 = 6 * 3600;
    for fleet in one_bucket("per: account, kind: token_bucket, limit: 4/day").alone_and_shared() {
        let call = fleet.call(&fleet.account("acme"), "GET /work");
        let (before, replies, after) = (now(), call.times(5), now());
        assert_eq!(statuses(&replies), [200, 200, 200, 200, 429]);
        for (reply, used) in replies.iter().zip([1, 2, 3, 4, 4]) {
            assert_eq!((reply.limit(), reply.remaining()), (4, 4 - used));
            assert!((before..=after + 1).contains(&(reply.number("X-RateLimit-Reset") - used * HOURS_6)), "{reply:?}");
        }
        assert!((HOURS_6 - (after - before) - 1..=HOURS_6).contains(&replies[4].number("Retry-After")));
    }
}

#[test]
fn an_idle_token_bucket_never_holds_more_than_its_size() {
    for fleet in one_bucket("per: token, kind: token_bucket, limit: 5/s").alone_and_shared() {
        let call = fleet.call(&fleet.account("acme"), "GET /work");
        assert_eq!(call.send().remaining(), 4);
        pause(1200);
        assert_eq!(call.send().remaining(), 4);
    }
}

#[test]
fn a_weight_is_taken_whole_or_not_at_all() {
    let config = r#"
        buckets: { core: { per: token, kind: "${KIND}", limit: 25/day } }
        defaults: { buckets: [core] }
        routes:
          light: { match: GET /light }
          heavy: { match: GET /heavy, weight: 10 }
          huge: { match: GET /huge, weight: 26 }
    "#;
    for fleet in
        ["window", "token_bucket"].iter().flat_map(|kind| Fleet::with(config).env("KIND", kind).alone_and_shared())
    {
        let token = fleet.account("acme");
        let replies =
            ["huge", "heavy", "heavy", "heavy", "light"].map(|path| fleet.call(&token, &format!("GET /{path}")).send());
        assert_eq!(verdicts(&replies), ["403 forbidden", "200", "200", "429 rate_limited", "200"]);
        assert_eq!(replies.map(|reply| reply.remaining()), [25, 15, 5, 5, 4]);
    }
}

#[test]
fn unlimited_lifts_a_limit_and_zero_allows_nothing() {
    let fleet = one_bucket("per: token, kind: window, limit: 1/day").start();
    for reply in fleet.call(&fleet.account("open --limit core=unlimited"), "GET /work").times(3) {
        assert_eq!((reply.status, reply.header("X-RateLimit-Limit")), (200, None));
    }
    let reply = fleet.call(&fleet.account("shut --limit core=0/day"), "GET /work").send();
    assert_eq!((reply.verdict().as_str(), reply.header("Retry-After")), ("403 forbidden", None));
}

const LEVELS: &str = "
    buckets:
      core: { per: token, kind: window, limit: 1/day }
    plans:
      free: {}
      pro: { limits: { core: 2/day, core.special: 3/day } }
    defaults: { buckets: [core] }
    routes:
      plain: { match: GET /plain }
      special: { match: GET /special }
";

#[test]
fn the_limit_is_the_tokens_else_the_accounts_else_the_plans_else_the_buckets() {
    for fleet in Fleet::with(LEVELS).on_each_database() {
        for (token, expected) in [
            (fleet.account("a"), [1, 1]),
            (fleet.account("b --plan pro"), [2, 3]),
            (fleet.account("c --plan pro --limit core=4/day"), [4, 4]),
            (fleet.account("d --plan pro --limit core=4/day --limit core.special=5/day"), [4, 5]),
            (fleet.token("d --limit core=6/day"), [6, 6]),
            (fleet.token("d --limit core.special=7/day"), [4, 7]),
        ] {
            assert_eq!(["GET /plain", "GET /special"].map(|line| fleet.call(&token, line).send().limit()), expected);
        }
    }
}

#[test]
fn a_changed_plan_or_a_removed_limit_reaches_every_replica() {
    for fleet in Fleet::with(LEVELS).replicas(2).on_each_database() {
        let token = fleet.account("acme --limit core=9/day");
        for (change, limit) in [
            ("account set acme --limit core=".to_owned(), 1),
            ("account set acme --plan pro".to_owned(), 2),
            (format!("token set {} --limit core=8/day", token.id), 8),
        ] {
            fleet.cli(&change);
            eventually_is([limit; 2], || [0, 1].map(|on| fleet.call(&token, "GET /plain").on(on).send().limit()));
        }
    }
}

#[test]
fn a_changed_limit_applies_to_what_was_already_used() {
    for kind in ["window", "token_bucket"] {
        for fleet in one_bucket(&format!("per: account, kind: {kind}, limit: 10/day")).alone_and_shared() {
            let (raised, lowered) = (fleet.account("raised"), fleet.account("lowered"));
            assert_eq!(count(&fleet.call(&raised, "GET /work").times(14), 200), 10);
            assert_eq!(count(&fleet.call(&lowered, "GET /work").times(6), 200), 6);
            fleet.cli("account set raised --limit core=20/day");
            fleet.cli("account set lowered --limit core=4/day");
            let_changes_spread();
            assert_eq!(count(&fleet.call(&raised, "GET /work").times(14), 200), 10, "{kind}");
            let reply = fleet.call(&lowered, "GET /work").send();
            assert_eq!((reply.status, reply.limit(), reply.remaining()), (429, 4, 0), "{kind}");
        }
    }
}

#[test]
fn each_route_gives_every_route_a_counter_of_its_own() {
    let config = "
        buckets: { endpoint: { per: account, kind: token_bucket, limit: 2/day, each_route: true } }
        defaults: { buckets: [endpoint] }
        routes:
          first: { match: [GET /first, GET /alias] }
          second: { match: GET /second }
    ";
    for fleet in Fleet::with(config).alone_and_shared() {
        let token = fleet.account("acme --limit endpoint.second=3/day");
        let admitted =
            ["GET /first", "GET /alias", "GET /second"].map(|line| count(&fleet.call(&token, line).times(5), 200));
        assert_eq!(admitted, [2, 0, 3]);
    }
}

#[test]
fn a_public_route_draws_only_on_its_own_gateway_buckets() {
    let config = "
        buckets:
          usual: { per: gateway, kind: window, limit: 1/day }
          visitors: { per: gateway, kind: window, limit: 3/day }
        defaults: { buckets: [usual], cost: 5 }
        routes:
          health: { match: GET /health, public: true }
          status: { match: GET /status, public: true, buckets: [visitors] }
    ";
    for fleet in Fleet::with(config).alone_and_shared() {
        assert_eq!(statuses(&fleet.anonymous("GET /health").times(4)), [200; 4]);
        assert_eq!(verdicts(&fleet.anonymous("GET /status").times(4)), ["200", "200", "200", "503 busy"]);
    }
}

#[test]
fn gateways_with_different_prefixes_share_a_redis_but_no_counters() {
    let config = r#"
        redis: { url: "${REDIS_URL}", prefix: "${PREFIX:-first}", timeout: 10s }
        buckets: { core: { per: token, kind: window, limit: 5/day } }
        routes: { work: { match: GET /work, buckets: [core] } }
    "#;
    let mut fleet = Fleet::with(config).redis().start();
    fleet.env.insert("PREFIX".into(), "second".into());
    fleet.add_replica();
    let replies = fleet.call(&fleet.account("acme"), "GET /work").times(4);
    assert_eq!(replies.iter().map(Reply::remaining).collect::<Vec<_>>(), [4, 4, 3, 3]);
    let keys = fleet.redis.as_ref().unwrap().cli(&["keys", "*"]);
    assert!(keys.lines().all(|key| key.starts_with("first") || key.starts_with("second")), "{keys}");
}

#[test]
fn a_token_bucket_refills_bit_by_bit() {
    for fleet in one_bucket("per: token, kind: token_bucket, limit: 600/min").alone_and_shared() {
        let call = fleet.call(&fleet.account("acme"), "GET /work");
        at_once(4, |n| call.clone().on(n).times(75));
        let (start, before) = (Instant::now(), call.send().remaining());
        pause(1000);
        let (gained, tenths) = (call.send().remaining() + 1 - before, start.elapsed().as_millis() as i64 / 100);
        assert!((10..=tenths + 1).contains(&gained), "{gained} units in {tenths} tenths of a second");
    }
}

#[test]
fn a_routes_own_limit_applies_to_what_the_shared_window_has_counted() {
    for fleet in one_bucket("per: account, kind: window, limit: 3/day").alone_and_shared() {
        let call = fleet.call(&fleet.account("acme"), "GET /work");
        assert_eq!(count(&call.clone().times(4), 200), 3);
        assert!(fleet.run("account set acme --limit core.work=5/day").succeeded);
        std::thread::sleep(std::time::Duration::from_millis(1500));
        assert_eq!(count(&call.times(4), 200), 2);
    }
}

#[test]
fn a_flood_of_refusals_stays_exact_and_ends_with_a_raised_limit() {
    let fleet = one_bucket("per: account, kind: window, limit: 5/day").replicas(2).start();
    let call = fleet.call(&fleet.account("acme"), "GET /work");
    let flood = || at_once(8, |client| call.clone().on(client).times(60)).concat();
    let replies = flood();
    assert_eq!((count(&replies, 200), count(&replies, 429)), (5, 475));
    assert!(replies.iter().filter(|reply| reply.status == 429).all(|reply| reply.remaining() == 0));
    assert!(fleet.run("account set acme --limit core=9/day").succeeded);
    let (began, mut admitted) = (Instant::now(), 0);
    while began.elapsed().as_millis() < 1500 {
        admitted += count(&flood(), 200);
    }
    assert_eq!(admitted + count(&flood(), 200), 4);
}

#[test]
fn a_refusal_by_a_served_route_uses_up_nothing() {
    let config = "buckets: { reads: { per: token, kind: window, limit: 5/day } }
routes: { usage: { match: GET /usage, buckets: [reads], serve: usage } }";
    for fleet in Fleet::with(config).alone_and_shared() {
        let token = fleet.account("acme");
        let replies =
            ["?from=soon", "", "?to=never", ""].map(|query| fleet.call(&token, &format!("GET /usage{query}")).send());
        assert_eq!(replies.map(|reply| (reply.status, reply.remaining())), [(400, 5), (200, 4), (400, 4), (200, 3)]);
    }
}

#[test]
fn each_period_has_its_own_counter_and_a_used_up_quota_says_when_it_resets() {
    for fleet in one_bucket("per: account, kind: window, limit: 2/month").alone_and_shared() {
        let call = fleet.call(&fleet.account("acme"), "GET /work");
        assert_eq!(statuses(&call.times(3)), [200, 200, 429]);
        for (limit, expected) in [("1/day", [200, 429]), ("3/month", [200, 429])] {
            fleet.cli(&format!("account set acme --limit core={limit}"));
            let_changes_spread();
            assert_eq!(statuses(&call.times(2)), expected, "with {limit}");
        }
        let reply = call.send();
        let reset = jiff::Timestamp::from_second(reply.number("X-RateLimit-Reset")).unwrap();
        let message = format!("the limit `core` of 3/month is used up, and resets at {reset}");
        assert!(reply.json().to_string().contains(&message), "{}", reply.json());
    }
}

#[test]
fn the_limits_of_a_thousand_routes_list_each_counter_once() {
    let route = |n| format!("  r{n}: {{ match: GET /r{n}, buckets: [total, own, capped] }}\n");
    let yaml = "buckets:
  total: { per: account, kind: window, limit: 9/day }
  own: { per: token, kind: window, limit: 5/day, each_route: true }
  capped: { per: account, kind: window, limit: 7/day }
plans: { free: { limits: { capped.r900: 3/day } } }
routes:
  limits: { match: GET /limits, serve: limits }\n";
    let fleet = Fleet::with(&(0..1000).map(route).fold(yaml.to_owned(), |yaml, route| yaml + &route)).redis().start();
    let token = fleet.account("acme");
    fleet.call(&token, "GET /r900").send();
    let report = fleet.call(&token, "GET /limits").send().json();
    let limits = report["limits"].as_array().unwrap();
    let left = |name| limits.iter().find(|limit| limit["bucket"] == name).unwrap()["remaining"].clone();
    assert_eq!(limits.len(), 1003);
    assert_eq!(["total", "own.r900", "own.r1", "capped", "capped.r900"].map(left), [8, 4, 5, 6, 2]);
}
