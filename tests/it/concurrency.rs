//! Slots, and queues for them.

use std::time::{Duration, Instant};

use crate::support::*;

const CONFIG: &str = "
    buckets:
      own: { per: token, kind: concurrency, limit: 1 }
      shared: { per: account, kind: concurrency, limit: 3 }
      workers: { per: gateway, kind: concurrency, limit: 1 }
      patient: { per: gateway, kind: concurrency, limit: 1, queue: 60s }
      hasty: { per: account, kind: concurrency, limit: 1, queue: 500ms }
      daily: { per: token, kind: window, limit: 100/day }
    routes:
      own: { match: ANY /own, buckets: [own] }
      slow: { match: GET /slow, buckets: [own], timeout: 200ms }
      shared: { match: GET /shared, buckets: [shared], weight: 5 }
      workers: { match: GET /workers, buckets: [workers] }
      all: { match: GET /all, buckets: [own, shared, workers], cost: 1 }
      patient: { match: GET /patient, buckets: [patient, daily], cost: 1 }
      hasty: { match: GET /hasty, buckets: [hasty, daily], cost: 1 }
";

/// Nothing outside shows that a request has joined a queue, so this leaves it ample time to.
fn join_queue(call: Call) -> Connection {
    let connection = call.begin();
    pause(400);
    connection
}

#[test]
fn replicas_share_slots_and_a_request_takes_one_whatever_its_weight() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let tokens = [fleet.account("acme"), fleet.token("acme")];
        for round in 1..=2 {
            let gate = Gate::closed();
            let call = |n: usize| fleet.call(&tokens[n / 2 % 2], "GET /shared").on(n).mock(Mock::ok().after(&gate));
            let mut connections = at_once(20, |n| call(n).begin());
            let refused = || fleet.metric("metergate_requests_total", &[("outcome", "concurrency_limited")]);
            eventually_is((3 * round, 17.0 * round as f64), || (fleet.backend.count(), refused()));
            gate.open();
            let replies: Vec<_> = connections.iter_mut().map(|connection| connection.reply().unwrap()).collect();
            assert_eq!((count(&replies, 200), count(&replies, 429)), (3, 17));
        }
    }
}

#[test]
fn a_tokens_slots_are_its_own_and_the_gateways_are_everyones() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let tokens = [fleet.account("acme"), fleet.token("acme"), fleet.account("other")];
        for (line, expected) in
            [("GET /own", ["429 concurrency_limited", "200", "200"]), ("GET /workers", ["503 busy"; 3])]
        {
            let _held = fleet.hold(fleet.call(&tokens[0], line), Mock::ok());
            assert_eq!(tokens.each_ref().map(|token| fleet.call(token, line).on(1).send().verdict()), expected);
        }
    }
}

#[test]
fn an_account_can_be_given_more_slots() {
    let fleet = Fleet::with(CONFIG).start();
    let call = fleet.call(&fleet.account("acme"), "GET /own");
    let _first = fleet.hold(call.clone(), Mock::ok());
    fleet.cli("account set acme --limit own=2");
    eventually_is(200, || call.send().status);
    let _second = fleet.hold(call.clone(), Mock::ok());
    assert_eq!(call.send().status, 429);
}

#[test]
fn a_client_that_waits_for_each_response_is_never_refused_a_slot() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let token = fleet.funded("acme", 1000);
        for response in [Mock::ok(), Mock::ok().body("text/html", "<p>"), Mock::ok().events(2, 0), Mock::status(204)] {
            for line in ["GET /own", "GET /workers", "GET /all"] {
                let replies = fleet.call(&token, line).mock(response.clone()).times(20);
                assert!(replies.iter().all(|reply| reply.status / 100 == 2), "{line}: {:?}", verdicts(&replies));
            }
        }
    }
}

#[test]
fn a_slot_comes_back_however_its_request_ends() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let token = fleet.account("acme");
        let call = fleet.call(&token, "POST /own");
        for failing in [
            call.clone().mock(Mock::status(500)),
            call.clone().mock(Mock::hang_up()),
            fleet.call(&token, "GET /slow").mock(Mock::ok().after(&Gate::closed())),
        ] {
            assert_eq!([failing.send().status / 100, call.clone().on(1).send().status], [5, 200]);
        }
        let is_free = || call.clone().on(1).send().status == 200;
        assert!(call.clone().mock(Mock::ok().events(1, 50).cut()).try_send().is_err());
        eventually("a broken stream's slot is free", is_free);
        fleet.hold(call.clone(), Mock::ok()).hang_up().open();
        eventually("the slot of a client that hung up is free", is_free);
        call.clone().mock(Mock::ok().events(2000, 50)).begin().reply_head().unwrap();
        eventually("the slot of a client that left a stream is free", is_free);
    }
}

#[test]
fn a_stream_holds_its_slot_until_its_last_byte() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let (call, gate) = (fleet.call(&fleet.account("acme"), "GET /own"), Gate::closed());
        let mut connection = call.clone().mock(Mock::ok().events(1, 0).ending_after(&gate)).begin();
        let head = connection.reply_head().unwrap();
        assert_eq!(statuses(&call.times(2)), [429, 429]);
        gate.open();
        connection.body_of(&head).unwrap();
        assert_eq!(call.on(1).send().status, 200);
    }
}

#[test]
fn a_queue_admits_the_oldest_first_and_counts_each_request_once() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let token = fleet.funded("acme", 10);
        let held = fleet.hold(fleet.call(&token, "GET /patient?n=0").on(1), Mock::ok());
        let waiting = [1, 2, 3, 4].map(|n| join_queue(fleet.call(&token, &format!("GET /patient?n={n}"))));
        assert_eq!((fleet.backend.count(), held.finish().status), (1, 200));
        assert_eq!(waiting.map(|mut connection| connection.reply().unwrap().status), [200; 4]);
        let order: Vec<_> = fleet.backend.seen().into_iter().map(|request| request.target).collect();
        assert_eq!(order, [0, 1, 2, 3, 4].map(|n| format!("/patient?n={n}")));
        assert_eq!((fleet.call(&token, "GET /patient").send().remaining(), fleet.balance("acme")), (94, 4));
    }
}

#[test]
fn a_request_that_waits_out_its_queue_is_refused_and_has_used_nothing() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let call = fleet.call(&fleet.funded("acme", 2), "GET /hasty");
        let (held, start) = (fleet.hold(call.clone(), Mock::ok()), Instant::now());
        let refusal = call.clone().on(1).send();
        assert!(start.elapsed() >= Duration::from_millis(500));
        assert_eq!(
            (refusal.verdict().as_str(), refusal.remaining(), refusal.charged()),
            ("429 concurrency_limited", 99, 0)
        );
        held.finish();
        assert_eq!((call.send().remaining(), fleet.balance("acme")), (98, 0));
    }
}

#[test]
fn a_client_that_leaves_a_queue_is_neither_forwarded_nor_charged() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let call = fleet.call(&fleet.funded("acme", 10), "GET /patient");
        let held = fleet.hold(call.clone(), Mock::ok());
        drop(join_queue(call.clone()));
        let mut next = join_queue(call);
        assert_eq!([held.finish().status, next.reply().unwrap().status], [200, 200]);
        assert_eq!((fleet.backend.count(), fleet.balance("acme")), (2, 8));
    }
}

#[test]
fn a_request_that_would_be_refused_anyway_does_not_queue() {
    let fleet = Fleet::with(CONFIG).start();
    let spent = fleet.funded("acme --limit daily=1/day", 10);
    let _held = fleet.hold(fleet.call(&spent, "GET /patient"), Mock::ok());
    for (token, verdict) in [(spent, "429 rate_limited"), (fleet.account("poor"), "402 insufficient_credits")] {
        let mut connection = fleet.call(&token, "GET /patient").begin();
        connection.socket().set_read_timeout(Some(LONGEST_WAIT)).unwrap();
        assert_eq!(connection.reply().unwrap().verdict(), verdict);
    }
}

#[test]
fn a_crowd_passes_through_a_queue_on_several_replicas() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let call = fleet.call(&fleet.funded("acme", 100), "GET /patient").mock(Mock::ok().delay(10));
        assert_eq!(statuses(&at_once(30, |n| call.clone().on(n).send())), [200; 30]);
        assert_eq!((call.send().remaining(), fleet.balance("acme")), (69, 69));
    }
}
