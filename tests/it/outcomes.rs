//! The backend's response decides the charge, whether it is read whole or streamed.

use std::io::Read;

use crate::support::*;

const CONFIG: &str = "
    buckets:
      daily: { per: token, kind: window, limit: 50/day }
      refilling: { per: account, kind: token_bucket, limit: 40/day }
    defaults: { cost: 2, buckets: [daily] }
    routes:
      work: { match: ANY /work }
      refilling: { match: GET /refilling, buckets: [refilling] }
      free: { match: GET /free, cost: 0 }
      slow: { match: GET /slow, timeout: 1s }
      items: { match: GET /items, cost: { each: 1, reserve: limit, count: items } }
      balance: { match: GET /balance, serve: balance, buckets: [] }
    outcomes:
      - { body: { error: OVERLOADED }, then: busy }
      - { status: 404, body: { error: [NO_PROFILE, NO_POST] }, then: charge }
      - { status: 2xx, body: { result.ok: false }, then: free }
      - { status: [2xx, 410], then: charge }
";

const MIB: usize = 1024 * 1024;

fn overloaded() -> Mock {
    Mock::status(500).json(json!({ "error": "OVERLOADED" }))
}

fn wait_for_balance(fleet: &Fleet, token: &Token, credits: i64) {
    eventually_is(json!({ "credits": credits, "reserved": 0 }), || fleet.call(token, "GET /balance").send().balance());
}

#[test]
fn by_default_only_a_2xx_is_charged() {
    let fleet = Fleet::with("routes: { work: { match: ANY /work, cost: 1 } }").start();
    let token = fleet.funded("acme", 10);
    for (status, charged) in [(200, 1), (202, 1), (204, 1), (302, 0), (304, 0), (404, 0), (429, 0), (500, 0)] {
        let reply = fleet.call(&token, "POST /work").mock(Mock::status(status)).send();
        assert_eq!((reply.status, reply.charged()), (status, charged));
    }
    assert_eq!((fleet.call(&token, "HEAD /work").send().charged(), fleet.balance("acme")), (1, 6));
}

#[test]
fn the_first_rule_that_fits_decides_also_through_gzip() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let call = fleet.call(&fleet.funded("acme", 100), "POST /work").header("Accept-Encoding", "gzip");
        for (status, body, charged) in [
            (404, json!({ "error": "NO_POST" }), 2),
            (404, json!({ "error": "no_post" }), 0),
            (400, json!({ "error": "NO_POST" }), 0),
            (200, json!({ "result": { "ok": false } }), 0),
            (200, json!({ "result": { "ok": "false" } }), 2),
            (410, json!([]), 2),
        ] {
            let response = Mock::status(status).json(body.clone());
            for reply in [response.clone(), response.gzip()].map(|response| call.clone().mock(response).send()) {
                assert_eq!((reply.status, reply.json(), reply.charged()), (status, body.clone(), charged));
            }
        }
        assert_eq!(fleet.balance("acme"), 88);
    }
}

#[test]
fn items_are_counted_through_gzip_and_the_client_still_gets_compression() {
    let fleet = Fleet::with(CONFIG).start();
    let body = json!({ "items": vec!["some words ".repeat(100); 7] });
    let call = fleet.call(&fleet.funded("acme", 100), "GET /items?limit=10").mock(Mock::ok().json(body.clone()).gzip());
    let reply = call.header("Accept-Encoding", "br, zstd, gzip").send();
    assert_eq!((reply.charged(), reply.header("Content-Encoding"), reply.json()), (7, Some("gzip"), body));
    let offered = fleet.backend.last().header("Accept-Encoding").unwrap_or_default().to_owned();
    assert!(!offered.contains("br") && !offered.contains("zstd"), "the rules could not read {offered}");
}

#[test]
fn a_busy_response_is_free_and_gives_its_units_back() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let token = fleet.funded("acme --limit daily=2/day --limit refilling=1/day", 10);
        for (line, left) in [("GET /work", 2), ("GET /free", 1), ("GET /refilling", 1)] {
            for reply in fleet.call(&token, line).mock(overloaded()).times(4) {
                assert_eq!((reply.verdict().as_str(), reply.remaining()), ("503 busy", left), "{line}");
                assert!(reply.number("Retry-After") >= 1);
            }
            assert_eq!(fleet.call(&token, line).send().remaining(), left - 1);
        }
        assert_eq!(fleet.balance("acme"), 6);
    }
}

#[test]
fn a_unit_given_back_ends_a_refusal_on_every_replica() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let call = fleet.call(&fleet.funded("acme --limit daily=1/day", 10), "GET /work");
        let held = fleet.hold(call.clone(), overloaded());
        assert_eq!(statuses(&call.times(4)), [429; 4]);
        assert_eq!(held.finish().status, 503);
        eventually_is(200, || call.clone().on(1).send().status);
    }
}

#[test]
fn units_go_back_only_to_the_period_they_came_from() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let call = fleet.call(&fleet.funded("acme --limit daily=1/2s", 1000), "GET /work");
        let reset = |reply: &Reply| reply.number("X-RateLimit-Reset");
        // A slow machine may cross one period too many, which proves nothing; it then tries again.
        eventually("both later requests fall in one period", || {
            let held = fleet.hold(call.clone(), overloaded());
            pause(2000);
            let (first, _, second) = (call.send(), held.finish(), call.send());
            let is_one_period = reset(&first) == reset(&second);
            if is_one_period {
                assert_eq!([first.status, second.status], [200, 429]);
            } else {
                pause(2000);
            }
            is_one_period
        });
    }
}

#[test]
fn no_response_or_a_json_response_that_breaks_off_is_free() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let token = fleet.funded("acme", 2);
        for (line, response, verdict) in [
            ("POST /work", Mock::hang_up(), "502 upstream_error"),
            ("POST /work", Mock::raw("this is not HTTP\r\n\r\n"), "502 upstream_error"),
            ("POST /work", Mock::ok().cut(), "502 upstream_error"),
            (
                "POST /work",
                Mock::ok().stream("application/problem+json", vec![b"{}".into()], 0).cut(),
                "502 upstream_error",
            ),
            ("GET /slow", Mock::ok().after(&Gate::closed()), "504 upstream_timeout"),
            ("GET /slow", Mock::ok().ending_after(&Gate::closed()), "504 upstream_timeout"),
        ] {
            let reply = fleet.call(&token, line).mock(response).send();
            assert_eq!(
                (reply.verdict().as_str(), reply.charged(), reply.number("X-Credits-Remaining")),
                (verdict, 0, 2)
            );
        }
        assert_eq!(fleet.balance("acme"), 2);
    }
}

#[test]
fn a_stream_is_charged_all_that_was_reserved_at_its_head_and_arrives_as_it_is_sent() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let (token, gate) = (fleet.funded("acme", 10), Gate::closed());
        let call = fleet.call(&token, "GET /items?limit=7").header("Accept-Encoding", "gzip");
        let mut connection = call.mock(Mock::ok().events(1, 0).ending_after(&gate)).begin();
        assert_eq!((connection.reply_head().unwrap().charged(), fleet.balance("acme")), (7, 3));
        assert_eq!(connection.chunk().unwrap().unwrap(), b"data: 0\n\n");
        gate.open();
        assert_eq!(connection.chunk().unwrap(), None);
        wait_for_balance(&fleet, &token, 3);
    }
}

#[test]
fn a_stream_that_the_backend_breaks_off_breaks_for_the_client_and_is_refunded() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let token = fleet.funded("acme", 2);
        for (line, response) in [
            ("GET /work", Mock::ok().events(2, 0).cut()),
            ("GET /work", Mock::ok().body("text/html", "x".repeat(5000)).cut()),
            ("GET /slow", Mock::ok().events(2, 0)),
        ] {
            let gate = Gate::closed();
            let mut connection = fleet.call(&token, line).mock(response.ending_after(&gate)).begin();
            let head = connection.reply_head().unwrap();
            assert_eq!(head.charged(), 2);
            if line != "GET /slow" {
                gate.open();
            }
            assert!(connection.body_of(&head).is_err(), "the transfer must not look whole");
            wait_for_balance(&fleet, &token, 2);
        }
        assert!(fleet.run("credits verify").succeeded);
    }
}

#[test]
fn a_stream_may_outlast_the_timeout_while_its_chunks_keep_coming() {
    let fleet = Fleet::with(CONFIG).start();
    let reply = fleet.call(&fleet.funded("acme", 2), "GET /slow").mock(Mock::ok().events(15, 100)).send();
    assert_eq!((reply.text().matches("data:").count(), fleet.balance("acme")), (15, 0));
}

#[test]
fn a_client_that_leaves_a_stream_gets_no_refund() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 2);
    let mut connection = fleet.call(&token, "GET /work").mock(Mock::ok().events(10, 50).cut()).begin();
    assert_eq!(connection.reply_head().unwrap().charged(), 2);
    drop(connection);
    pause(1500);
    assert_eq!(fleet.balance("acme"), 0);
}

#[test]
fn a_client_that_stalls_until_the_backend_gives_up_gets_no_refund() {
    let fleet = Fleet::with(CONFIG).start();
    // Far more than the sockets on the way can hold.
    let response = Mock::ok().body("video/mp4", vec![0; 96 * MIB]);
    let mut connection = fleet.call(&fleet.funded("acme", 2), "GET /work").mock(response).begin();
    assert_eq!(connection.reply_head().unwrap().charged(), 2);
    pause(2000);
    fleet.backend.server.close_connections();
    pause(500);
    let mut received = Vec::new();
    connection.read_to_end(&mut received).ok();
    assert!(received.len() < 96 * MIB);
    pause(1000);
    assert_eq!(fleet.balance("acme"), 0);
}

#[test]
fn a_json_response_past_32_mib_is_streamed_and_charged_all_that_was_reserved() {
    let fleet = Fleet::with(CONFIG).start();
    let call = fleet.call(&fleet.funded("acme", 100), "GET /items?limit=10");
    let of_size = |size: usize| format!(r#"{{"items":3,"page":"{}"}}"#, "x".repeat(size - 21)).into_bytes();
    for (response, size, charged) in [
        (Mock::ok().body("application/json", of_size(32 * MIB)), 32 * MIB, 3),
        (Mock::ok().body("application/json", of_size(32 * MIB + 1)), 32 * MIB + 1, 10),
        (Mock::ok().stream("application/json", vec![of_size(33 * MIB)], 0), 33 * MIB, 10),
    ] {
        let reply = call.clone().mock(response).send();
        assert_eq!((reply.status, reply.charged()), (200, charged));
        assert!(reply.body == of_size(size));
    }
}
