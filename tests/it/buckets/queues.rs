//! Waiting for a token, and accounts taking turns.

use std::time::{Duration, Instant};

use super::one_bucket;
use crate::support::*;

#[test]
fn a_request_waits_for_its_token_if_that_comes_in_time() {
    for fleet in one_bucket("per: account, kind: token_bucket, limit: 1/3s, queue: 8s").alone_and_shared() {
        let (token, began) = (fleet.account("acme"), Instant::now());
        let replies = at_once(6, |turn| (fleet.call(&token, "GET /work").on(turn).send().status, began.elapsed()));
        let mut admitted: Vec<_> = replies.iter().filter(|(status, _)| *status == 200).map(|(_, at)| *at).collect();
        admitted.sort();
        assert_eq!((admitted.len(), replies.iter().filter(|(status, _)| *status == 429).count()), (3, 3));
        assert!(admitted[1] > Duration::from_millis(2900) && admitted[2] > Duration::from_millis(5900));
    }
}

#[test]
fn a_request_whose_token_would_come_too_late_does_not_wait() {
    let fleet = one_bucket("per: account, kind: token_bucket, limit: 1/10min, queue: 15min").start();
    let call = fleet.call(&fleet.account("acme"), "GET /work");
    assert_eq!(call.send().status, 200);
    let _waiting = call.begin();
    pause(1000);
    let refusal = call.send();
    assert_eq!((refusal.status, refusal.number("Retry-After") > 900), (429, true));
}

#[test]
fn accounts_take_turns_in_a_gateways_queue() {
    let fleet = one_bucket("per: gateway, kind: concurrency, limit: 1, queue: 60s").start();
    let (heavy, light) = (fleet.account("heavy"), fleet.account("light"));
    let held = fleet.hold(fleet.call(&heavy, "GET /work"), Mock::ok());
    let mut waiting = Vec::new();
    for (token, count) in [(&heavy, 10), (&light, 3)] {
        waiting.extend((0..count).map(|_| fleet.call(token, "GET /work").begin()));
        eventually_is(waiting.len() as f64 + 1.0, || fleet.metric("metergate_in_flight", &[]));
        pause(300);
    }
    held.finish();
    assert!(waiting.iter_mut().all(|connection| connection.reply().unwrap().status == 200));
    let order: String =
        fleet.backend.seen().iter().map(|seen| &seen.header("X-Metergate-Account").unwrap()[..1]).collect();
    assert_eq!(order, "hhlhlhlhhhhhhh");
}
