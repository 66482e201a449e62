//! Several buckets at once: all or nothing, which refusal is given, and which bucket the headers describe.

use crate::support::*;

const EVERYTHING: &str = "
    buckets:
      own: { per: token, kind: window, limit: 10/day }
      shared: { per: account, kind: token_bucket, limit: 10/day }
      slots: { per: account, kind: concurrency, limit: 1 }
      workers: { per: gateway, kind: concurrency, limit: 1 }
    routes:
      work: { match: ANY /work, buckets: [own, shared, slots, workers], cost: 2, max_body: 1KiB }
      limits: { match: GET /limits, serve: limits }
      balance: { match: GET /balance, serve: balance }
";

#[test]
fn of_several_refusals_the_most_lasting_is_given() {
    for fleet in Fleet::with(EVERYTHING).alone_and_shared() {
        let spent = fleet.funded("acme --limit own=1/day", 5);
        let (fresh, confined) = (fleet.token("acme"), fleet.token("acme --routes limits"));
        let (stranger, verdict) =
            (fleet.funded("other", 5), |token| fleet.call(token, "GET /work").on(1).send().verdict());
        let _held = fleet.hold(fleet.call(&spent, "GET /work"), Mock::ok());
        assert_eq!(
            [&stranger, &fresh, &spent].map(verdict),
            ["503 busy", "429 concurrency_limited", "429 rate_limited"]
        );
        fleet.cli("credits remove acme 2 --ref chargeback");
        eventually_is("402 insufficient_credits".to_owned(), || verdict(&spent));
        assert_eq!(verdict(&confined), "403 forbidden");
        assert_eq!(fleet.call(&fleet.token("acme --limit own=0/day"), "GET /work").send().verdict(), "403 forbidden");
    }
}

#[test]
fn a_refused_request_uses_up_nothing_in_any_bucket_and_costs_nothing() {
    for fleet in Fleet::with(EVERYTHING).alone_and_shared() {
        let (token, hog) = (fleet.funded("acme", 10), fleet.funded("hog", 10));
        let spent = fleet.token("acme --limit own=1/day");
        let call = fleet.call(&token, "POST /work");
        assert_eq!(fleet.call(&spent, "GET /work").send().status, 200);
        assert_eq!(verdicts(&fleet.call(&spent, "GET /work").times(3)), ["429 rate_limited"; 3]);
        assert_eq!(verdicts(&call.clone().body([b'x'; 1025]).times(3)), ["413 body_too_large"; 3]);

        for (holder, refusal) in [(&hog, "503 busy"), (&token, "429 concurrency_limited")] {
            let held = fleet.hold(fleet.call(holder, "GET /work"), Mock::ok());
            for reply in call.times(3) {
                assert_eq!((reply.verdict().as_str(), reply.charged()), (refusal, 0));
                assert_eq!(reply.remaining(), if refusal == "503 busy" { 9 } else { 8 });
                assert!(reply.number("Retry-After") >= 1);
            }
            assert_eq!(held.finish().status, 200);
        }
        assert_eq!(call.send().remaining(), 7);
        assert_eq!(fleet.call(&token, "GET /balance").send().balance(), json!({ "credits": 4, "reserved": 0 }));
    }
}

#[test]
fn a_request_that_cannot_be_paid_for_uses_no_rate_units() {
    for fleet in Fleet::with(EVERYTHING).alone_and_shared() {
        for reply in fleet.call(&fleet.funded("acme", 1), "GET /work").times(3) {
            assert_eq!((reply.verdict().as_str(), reply.remaining()), ("402 insufficient_credits", 10));
            assert_eq!(
                (reply.charged(), reply.number("X-Credits-Remaining"), reply.header("Retry-After")),
                (0, 1, None)
            );
        }
    }
}

#[test]
fn a_forwarded_request_keeps_its_units_and_gets_the_gateways_headers_however_it_ends() {
    let config = r#"
        upstreams: { default: { url: "${UPSTREAM_URL}" }, dead: { url: "${DEAD_URL}" } }
        buckets: { core: { per: token, kind: window, limit: 10/day } }
        defaults: { buckets: [core] }
        routes:
          work: { match: POST /work }
          slow: { match: POST /slow, timeout: 200ms }
          dead: { match: POST /dead, upstream: dead }
    "#;
    for fleet in Fleet::with(config).env("DEAD_URL", format!("http://127.0.0.1:{}", free_port())).alone_and_shared() {
        let token = fleet.account("acme");
        let boastful = Mock::status(500).header("X-RateLimit-Limit", 999).header("x-ratelimit-remaining", 999);
        let replies = [
            ("POST /work", boastful.header("X-RateLimit-Reset", 1).header("X-Request-Id", "theirs")),
            ("POST /work", Mock::hang_up()),
            ("POST /slow", Mock::ok().after(&Gate::closed())),
            ("POST /dead", Mock::ok()),
        ]
        .map(|(line, response)| fleet.call(&token, line).mock(response).send());
        assert_eq!(verdicts(&replies), ["500", "502 upstream_error", "504 upstream_timeout", "502 upstream_error"]);
        for (reply, left) in replies.iter().zip([9, 8, 7, 6]) {
            assert_eq!((reply.limit(), reply.remaining()), (10, left));
            assert!(reply.number("X-RateLimit-Reset") > now() && reply.request_id().starts_with("req_"));
        }
    }
}

const TWO_WINDOWS: &str = "
    buckets:
      daily: { per: token, kind: window, limit: 5/day }
      slow: { per: account, kind: token_bucket, limit: 5/30day }
      everyone: { per: gateway, kind: window, limit: 2/day }
      slots: { per: token, kind: concurrency, limit: 1 }
    routes:
      both: { match: GET /both, buckets: [daily, slow] }
      reversed: { match: GET /reversed, buckets: [slow, daily] }
      daily: { match: GET /daily, buckets: [daily, everyone, slots] }
      unreported: { match: GET /unreported, buckets: [everyone, slots] }
";

fn resets_after_today(reply: &Reply) -> bool {
    reply.number("X-RateLimit-Reset") > now() + 86_400
}

#[test]
fn the_headers_describe_the_bucket_with_the_fewest_units_left_and_on_a_tie_the_later_reset() {
    for fleet in Fleet::with(TWO_WINDOWS).alone_and_shared() {
        let token = fleet.account("acme");
        let seen = ["both", "reversed", "daily", "both"].map(|path| fleet.call(&token, &format!("GET /{path}")).send());
        assert_eq!(
            seen.map(|reply| (reply.remaining(), resets_after_today(&reply))),
            [(4, true), (3, true), (2, false), (1, false)]
        );
    }
}

#[test]
fn a_rate_refusal_describes_the_refusing_bucket_with_the_longest_wait() {
    for fleet in Fleet::with(TWO_WINDOWS).alone_and_shared() {
        let token = fleet.account("acme --limit daily=2/day --limit slow=3/30day");
        assert_eq!(statuses(&fleet.call(&token, "GET /both").times(2)), [200, 200]);
        let refusal = fleet.call(&token, "GET /both").send();
        assert_eq!((refusal.status, refusal.limit(), resets_after_today(&refusal)), (429, 2, false));

        assert_eq!(fleet.call(&fleet.token("acme"), "GET /both").send().status, 200);
        for line in ["GET /reversed", "GET /daily"] {
            let refusal = fleet.call(&token, line).send();
            let is_slow = line == "GET /reversed";
            assert_eq!((refusal.status, refusal.limit()), (429, if is_slow { 3 } else { 2 }));
            assert_eq!(refusal.number("Retry-After") > 86_400, is_slow);
        }
    }
}

#[test]
fn gateway_and_concurrency_buckets_never_show_in_the_headers() {
    let fleet = Fleet::with(TWO_WINDOWS).start();
    let token = fleet.account("acme");
    let reply = fleet.call(&token, "GET /daily").send();
    assert_eq!((reply.limit(), reply.remaining()), (5, 4));
    let reply = fleet.call(&token, "GET /unreported").mock(Mock::ok().header("X-RateLimit-Limit", 999)).send();
    assert_eq!(["Limit", "Remaining", "Reset"].map(|name| reply.header(&format!("X-RateLimit-{name}"))), [None; 3]);
}

#[test]
fn a_shadow_bucket_counts_and_reports_but_never_refuses_or_shows() {
    let config = "
        buckets:
          daily: { per: token, kind: window, limit: 6/day }
          stricter: { per: token, kind: window, limit: 2/day, shadow: true }
          nothing: { per: account, kind: token_bucket, limit: 0/day, shadow: true }
        routes:
          work: { match: GET /work, buckets: [daily, stricter] }
          trial: { match: GET /trial, buckets: [nothing] }
    ";
    for fleet in Fleet::with(config).alone_and_shared() {
        let token = fleet.account("acme");
        let refusals =
            |bucket, shadow| fleet.metric("metergate_bucket_refusals_total", &[("bucket", bucket), ("shadow", shadow)]);
        for (reply, left) in fleet.call(&token, "GET /work").times(5).iter().zip([5, 4, 3, 2, 1]) {
            assert_eq!((reply.status, reply.limit(), reply.remaining()), (200, 6, left));
        }
        assert_eq!(
            [refusals("stricter", "true"), refusals("stricter", "false"), refusals("daily", "false")],
            [3.0, 0.0, 0.0]
        );
        eventually("the log names who would have been refused", || {
            let log = fleet.replicas[0].process.stdout() + &fleet.replicas[0].process.stderr();
            log.lines().any(|line| line.contains("stricter") && line.contains("acme"))
        });
        let reply = fleet.call(&token, "GET /trial").send();
        assert_eq!((reply.status, reply.header("X-RateLimit-Limit"), refusals("nothing", "true")), (200, None, 1.0));
    }
}

#[test]
fn a_full_shadow_concurrency_bucket_only_reports() {
    let config = "
        buckets: { trial: { per: account, kind: concurrency, limit: 1, shadow: true } }
        routes: { work: { match: GET /work, buckets: [trial] } }
    ";
    for fleet in Fleet::with(config).alone_and_shared() {
        let call = fleet.call(&fleet.account("acme"), "GET /work");
        let held = fleet.hold(call.clone(), Mock::ok());
        assert_eq!(statuses(&call.times(2)), [200, 200]);
        assert_eq!([held.finish().status, call.send().status], [200, 200]);
        assert_eq!(fleet.metric("metergate_bucket_refusals_total", &[("bucket", "trial"), ("shadow", "true")]), 2.0);
    }
}

#[test]
fn requests_that_a_gateway_bucket_refuses_do_not_crowd_out_others_even_for_a_moment() {
    let config = "
        buckets:
          shared: { per: account, kind: window, limit: 3/day }
          workers: { per: gateway, kind: concurrency, limit: 1 }
        routes: { work: { match: GET /work, buckets: [shared, workers], cost: 1 } }
    ";
    for fleet in Fleet::with(config).alone_and_shared() {
        let call = fleet.call(&fleet.funded("acme", 3), "GET /work");
        let held = fleet.hold(call.clone(), Mock::ok());
        let replies = at_once(20, |n| call.clone().on(n).times(5)).concat();
        assert_eq!(verdicts(&replies), ["503 busy"; 100]);
        held.finish();
        assert_eq!(statuses(&call.times(3)), [200, 200, 402]);
    }
}
