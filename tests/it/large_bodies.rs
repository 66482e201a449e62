//! One account's large bodies hold up nobody else, and cannot be parsed for free.

use std::time::{Duration, Instant};

use crate::support::*;

const CONFIG: &str = "
    threads: 1
    buckets:
      daily: { per: account, kind: window, limit: 1000/day }
      slots: { per: account, kind: concurrency, limit: 9 }
      queued: { per: account, kind: concurrency, limit: 1, queue: 60s }
    defaults: { buckets: [daily, slots] }
    routes:
      work: { match: POST /work, clamp: { n: { max: 5 } }, cost: { each: 1, reserve: n, count: a.items } }
      queued: { match: POST /queued, clamp: { n: { max: 5 } }, buckets: [queued] }
      ping: { match: GET /ping, buckets: [] }
    wire: { success_fields: { charged: <credits_charged> } }
";

const MIB: usize = 1 << 20;

fn padded(size: usize, members: &str) -> String {
    format!(r#"{{"page":"{}",{members}}}"#, "x".repeat(size))
}

#[test]
fn the_rules_give_the_same_result_at_any_size() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 100);
    for size in [10, 200_000, 2 * MIB] {
        let response = Mock::ok().body("application/json", padded(size, r#""a":{"items":[1,2]}"#));
        for response in [response.clone(), response.gzip()] {
            let body = padded(size, &format!(r#""key":"{}","n":9"#, token.secret));
            let reply = fleet.call(&token, "POST /work").body(body).mock(response).send();
            assert!(fleet.backend.last().text() == padded(size, r#""n":5"#));
            assert!(reply.text() == padded(size, r#""a":{"items":[1,2]},"charged":2"#));
            assert_eq!(reply.header("X-Clamped"), Some("n"));
        }
    }
    let wide: String = (0..5000).map(|n| format!(r#""{n}":0,"#)).collect();
    let response = Mock::ok().body("application/json", format!(r#"{{{wide}"a":{{"items":3}}}}"#));
    assert_eq!(fleet.call(&token, "POST /work?n=5").mock(response).send().json()["charged"], 3);
}

#[test]
fn a_large_response_is_edited_in_any_number_of_places() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 100);
    for places in [1, 3, 50] {
        let body = |charged| {
            let part = format!(r#""charged":{charged},"page":"{}","#, "é".repeat(100_000 / places));
            format!(r#"{{{}"a":{{"items":2}}}}"#, part.repeat(places))
        };
        let reply = fleet.call(&token, "POST /work?n=5").mock(Mock::ok().body("application/json", body("null"))).send();
        assert!(reply.text() == body("2"), "{places}");
    }
}

/// Compares with the large request's own time, so that the machine's speed does not matter.
#[test]
fn others_are_served_while_a_large_body_is_parsed() {
    let fleet = Fleet::with(CONFIG).start();
    let (large, other) = (fleet.funded("large", 100), fleet.account("other"));
    let dense = format!(r#"{{"n":1,"a":{{"items":[{}0]}}}}"#, "0,".repeat(4 * MIB));
    let call = fleet.call(&large, "POST /work");
    let response = Mock::ok().body("application/json", dense.clone());
    for call in [call.clone().body(dense), call.body(r#"{"n":1}"#).mock(response)] {
        eventually("no request waits for a quarter of the large one's time", || {
            std::thread::scope(|scope| {
                let (began, mut longest) = (Instant::now(), Duration::ZERO);
                let parsing = scope.spawn(|| assert_eq!(call.send().status, 200));
                while !parsing.is_finished() {
                    let sent = Instant::now();
                    assert_eq!(fleet.call(&other, "GET /ping").send().status, 200);
                    longest = longest.max(sent.elapsed());
                }
                longest < began.elapsed() / 4
            })
        });
    }
}

/// A body that was parsed would be `invalid_request`.
#[test]
fn a_client_past_any_limit_is_refused_before_its_body_is_parsed() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let [spent, full] = ["spent --limit daily=1/day", "full --limit slots=1"].map(|name| fleet.funded(name, 9));
        assert_eq!(fleet.call(&spent, "POST /work?n=1").send().status, 200);
        let held = fleet.hold(fleet.call(&full, "POST /work?n=1"), Mock::ok());
        for (token, verdict, remaining) in [
            (spent, "429 rate_limited", 0),
            (full, "429 concurrency_limited", 999),
            (fleet.account("poor"), "402 insufficient_credits", 1000),
            (fleet.funded("fine", 1), "400 invalid_request", 1000),
        ] {
            let call = fleet.call(&token, "POST /work").body(padded(100_000, "oops"));
            for reply in [call.send(), call.chunked().send()] {
                assert_eq!((reply.verdict().as_str(), reply.remaining()), (verdict, remaining));
            }
        }
        held.finish();
    }
}

#[test]
fn a_large_request_can_still_queue_and_be_replayed_with_no_credits_left() {
    let fleet = Fleet::with(CONFIG).start();
    let (token, body) = (fleet.funded("acme", 1), padded(100_000, r#""n":1"#));
    let call = fleet.call(&token, "POST /work").header("Idempotency-Key", "a").body(body.clone());
    assert_eq!((statuses(&call.times(2)), fleet.balance("acme")), (vec![200, 200], 0));

    let held = fleet.hold(fleet.call(&token, "POST /queued"), Mock::ok());
    let mut waiting = fleet.call(&token, "POST /queued").body(body).begin();
    eventually_is(2.0, || fleet.metric("metergate_in_flight", &[]));
    held.finish();
    assert_eq!(waiting.reply().unwrap().status, 200);
}

#[test]
fn refused_bodies_are_parsed_at_a_bounded_rate_and_use_up_nothing() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 1);
    let (call, began) = (fleet.call(&token, "POST /work").body(format!("<{}", "x".repeat(9 * MIB))), Instant::now());
    assert_eq!(verdicts(&at_once(10, |_| call.send())), ["400 invalid_request"; 10]);
    assert!(began.elapsed() >= Duration::from_secs(3), "three of these fit in a second's allowance");
    let reply = fleet.call(&token, "POST /work").body(padded(MIB, r#""n":1"#)).send();
    assert_eq!((reply.status, reply.remaining()), (200, 999));
}
