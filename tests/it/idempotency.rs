//! A request with an `Idempotency-Key` runs, and is charged, once.

use crate::jobs;
use crate::support::*;

const CONFIG: &str = "
    buckets:
      daily: { per: token, kind: window, limit: 100/day }
      slots: { per: account, kind: concurrency, limit: 50 }
    defaults: { buckets: [daily, slots], cost: 5 }
    routes:
      work: { match: [ANY /work, ANY /alias] }
      free: { match: POST /free, cost: 0 }
";

fn fleets() -> impl Iterator<Item = Fleet> {
    Fleet::with(CONFIG).replicas(2).on_each_database()
}

fn keyed(fleet: &Fleet, token: &Token, key: &str) -> Call {
    fleet.call(token, "POST /work").header("Idempotency-Key", key).json(json!({ "q": 1 }))
}

fn is_replay(reply: &Reply) -> bool {
    reply.header("Idempotent-Replayed") == Some("true")
}

#[test]
fn a_repeat_gets_the_stored_response_on_any_replica_and_is_charged_nothing() {
    for fleet in fleets() {
        let (token, sibling) = (fleet.funded("acme", 5), fleet.token("acme"));
        let response = Mock::status(201).header("Location", "/things/7").body("application/json", "{ \"n\": 1.50 }");
        let first = keyed(&fleet, &token, "k").mock(response).send();
        assert_eq!((first.charged(), is_replay(&first)), (5, false));
        for repeat in [keyed(&fleet, &token, "k").on(1).send(), keyed(&fleet, &sibling, "k").send()] {
            assert_eq!((repeat.status, &repeat.body, repeat.header("Location")), (201, &first.body, Some("/things/7")));
            assert_eq!(repeat.header("Content-Type"), Some("application/json"));
            assert_eq!((is_replay(&repeat), repeat.charged(), repeat.number("X-Credits-Remaining")), (true, 0, 0));
            assert_ne!(repeat.request_id(), first.request_id());
        }
        assert_eq!((fleet.backend.count(), fleet.balance("acme")), (1, 0));
    }
}

#[test]
fn a_replay_counts_against_rate_limits_but_needs_no_slot() {
    for fleet in Fleet::with(CONFIG).alone_and_shared() {
        let token = fleet.funded("acme --limit daily=4/day --limit slots=1", 10);
        assert_eq!(keyed(&fleet, &token, "k").send().remaining(), 3);
        let _held = fleet.hold(fleet.call(&token, "POST /work"), Mock::ok());
        let repeats = keyed(&fleet, &token, "k").times(3);
        assert_eq!(verdicts(&repeats), ["200", "200", "429 rate_limited"]);
        assert_eq!([repeats[0].remaining(), repeats[1].remaining()], [1, 0]);
    }
}

#[test]
fn repeats_that_arrive_together_run_once() {
    for fleet in fleets() {
        let token = fleet.funded("acme", 500);
        for round in 1..=4 {
            let call = keyed(&fleet, &token, &format!("key-{round}")).mock(Mock::ok().delay(20 * round - 20));
            let replies = at_once(16, |n| call.clone().on(n).send());
            assert_eq!(count(&replies, 200) + count(&replies, 409), 16, "{:?}", verdicts(&replies));
            assert_eq!((replies.iter().map(Reply::charged).sum::<i64>(), fleet.backend.count() as u64), (5, round));
        }
        assert_eq!(fleet.balance("acme"), 480);
    }
}

#[test]
fn a_repeat_conflicts_while_the_first_runs_and_gets_its_response_even_if_its_client_left() {
    for fleet in fleets() {
        let call = keyed(&fleet, &fleet.funded("acme", 5), "k");
        let gate = fleet.hold(call.clone(), Mock::ok().json(json!({ "n": 7 }))).hang_up();
        for reply in call.times(2) {
            assert_eq!(
                (reply.verdict().as_str(), reply.charged(), reply.remaining()),
                ("409 idempotency_conflict", 0, 99)
            );
        }
        gate.open();
        eventually_is(json!({ "n": 7 }), || call.clone().on(1).send().json());
        assert_eq!((fleet.backend.count(), fleet.balance("acme")), (1, 0));
    }
}

#[test]
fn a_key_with_another_method_path_query_or_body_is_a_mismatch() {
    for fleet in fleets() {
        let token = fleet.funded("acme", 50);
        let send = |line, body: &str| fleet.call(&token, line).header("Idempotency-Key", "k").body(body).send();
        assert_eq!(send("POST /work?a=1", "b").status, 200);
        for (line, body) in [
            ("PUT /work?a=1", "b"),
            ("POST /alias?a=1", "b"),
            ("POST /work?a=2", "b"),
            ("POST /work?a=1", "c"),
            ("POST /work?a=1b", ""),
        ] {
            assert_eq!(send(line, body).verdict(), "422 idempotency_mismatch", "{line} {body}");
        }
        assert!(is_replay(&send("POST /work?a=1", "b")));
        assert_eq!((fleet.backend.count(), fleet.balance("acme")), (1, 45));
    }
}

#[test]
fn a_key_belongs_to_one_account_and_compares_exactly() {
    for fleet in fleets() {
        let (token, stranger) = (fleet.funded("acme", 50), fleet.funded("other", 50));
        for (token, key) in [(&token, "key"), (&stranger, "key"), (&token, "KEY"), (&token, "k%")] {
            assert_eq!(keyed(&fleet, token, key).send().charged(), 5, "{key}");
        }
    }
}

#[test]
fn after_a_free_outcome_or_a_refusal_the_key_can_be_used_again() {
    for fleet in fleets() {
        let call = keyed(&fleet, &fleet.account("acme"), "k");
        assert_eq!(statuses(&call.times(2)), [402, 402]);
        fleet.cli("credits add acme 5 --ref payment");
        let_changes_spread();
        for (response, status) in [(Mock::status(500), 500), (Mock::hang_up(), 502), (Mock::ok().cut(), 502)] {
            assert_eq!(statuses(&call.clone().mock(response).times(2)), [status; 2]);
        }
        assert_eq!([call.send().charged(), call.send().charged()], [5, 0]);
    }
}

#[test]
fn a_response_that_was_streamed_or_too_large_to_keep_is_not_run_again() {
    let of_size = |size: usize| Mock::ok().json(json!("x".repeat(size - 2)));
    for fleet in fleets() {
        let token = fleet.funded("acme", 50);
        for (key, response, repeat) in [
            ("streamed", Mock::ok().events(2, 0), 409),
            ("large", of_size(8 * 1024 * 1024 + 1), 409),
            ("fits", of_size(8 * 1024 * 1024), 200),
        ] {
            let replies = keyed(&fleet, &token, key).mock(response).times(2);
            assert_eq!(statuses(&replies), [200, repeat], "{key}");
            assert_eq!(replies[0].body == replies[1].body, repeat == 200);
        }
        assert_eq!((fleet.backend.count(), fleet.balance("acme")), (3, 35));
    }
}

#[test]
fn a_compressed_response_is_replayed_in_a_form_that_the_client_accepts() {
    let fleet = Fleet::with(CONFIG).start();
    let call = keyed(&fleet, &fleet.funded("acme", 5), "k").mock(Mock::ok().json(json!({ "n": 7 })).gzip());
    let [first, packed] = [(); 2].map(|()| call.clone().header("Accept-Encoding", "gzip").send());
    let plain = call.header("Accept-Encoding", "identity").send();
    assert_eq!([first.json(), packed.json(), plain.json()], [(); 3].map(|()| json!({ "n": 7 })));
    assert_eq!((is_replay(&plain), plain.header("Content-Encoding")), (true, None));
}

#[test]
fn a_stored_response_survives_a_crash() {
    for mut fleet in fleets() {
        let token = fleet.funded("acme", 50);
        assert_eq!(keyed(&fleet, &token, "k").send().charged(), 5);
        fleet.restart();
        assert!(is_replay(&keyed(&fleet, &token, "k").send()));
    }
}

#[test]
fn a_key_means_nothing_on_a_route_with_no_cost_and_no_job() {
    let fleet = Fleet::with(CONFIG).start();
    let replies = fleet.call(&fleet.account("acme"), "POST /free").header("Idempotency-Key", "k").times(2);
    assert_eq!((statuses(&replies), is_replay(&replies[1])), (vec![200, 200], false));
    assert_eq!((fleet.backend.count(), fleet.backend.last().header("Idempotency-Key")), (2, Some("k")));
}

#[test]
fn an_empty_or_overlong_key_is_refused_and_costs_nothing() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 50);
    let replies = [0, 256, 255].map(|length| keyed(&fleet, &token, &"k".repeat(length)).send());
    assert_eq!(verdicts(&replies), ["400 invalid_request", "400 invalid_request", "200"]);
    assert_eq!(fleet.balance("acme"), 45);
}

#[test]
fn a_repeated_submit_opens_one_job() {
    for fleet in Fleet::with(jobs::CONFIG).replicas(2).on_each_database() {
        for (route, cost) in [("crawl", 20), ("gratis", 0)] {
            let token = fleet.funded(&format!("{route} --limit running=1"), 20);
            let [first, repeat] = [0, 1].map(|n| {
                jobs::submission(&fleet, &token, route, format!("{route}-{n}"))
                    .on(n)
                    .header("Idempotency-Key", "k")
                    .send()
            });
            assert_eq!((repeat.status, is_replay(&repeat), repeat.json()), (202, true, first.json()));
            assert_eq!(fleet.balance(route), 20 - cost);
        }
    }
}

#[test]
fn a_key_whose_stream_was_refunded_can_be_used_again() {
    for fleet in fleets() {
        let call = keyed(&fleet, &fleet.funded("acme", 5), "k");
        assert!(call.clone().mock(Mock::ok().events(1, 50).cut()).try_send().is_err());
        assert_eq!((call.on(1).send().charged(), fleet.balance("acme")), (5, 0));
    }
}

#[test]
fn a_key_is_kept_for_24_hours_and_its_response_is_then_deleted() {
    let mut fleet = Fleet::with(CONFIG).postgres().start();
    let token = fleet.funded("acme", 50);
    let sql = |fleet: &Fleet, query: &str| fleet.postgres.as_ref().unwrap().sql(query);
    let age_by =
        |minutes: i64| sql(&fleet, &format!("UPDATE idempotency SET expires_at = expires_at - {}", minutes * 60_000));
    assert_eq!(["k", "forgotten"].map(|key| keyed(&fleet, &token, key).send().charged()), [5, 5]);
    age_by(24 * 60 - 2);
    assert_eq!(keyed(&fleet, &token, "k").send().charged(), 0);
    age_by(3);
    assert_eq!(keyed(&fleet, &token, "k").send().charged(), 5);
    // A gateway sweeps soon after it starts, and then only now and again.
    fleet.restart();
    eventually("only the new response is left", || sql(&fleet, "SELECT count(*) FROM idempotency") == "1");
}

#[test]
fn responses_that_are_stored_together_are_each_replayed_whole() {
    for fleet in fleets() {
        let (token, gate) = (fleet.funded("acme", 500), Gate::closed());
        let call = |n: usize| keyed(&fleet, &token, &format!("key-{n}"));
        let body = |n: usize| [vec![0, 0xff], vec![n as u8; n * n * n * 200]].concat();
        at_once(25, |n| match n {
            24 => {
                fleet.backend.wait_for(24);
                gate.open();
            }
            _ => drop(call(n).mock(Mock::ok().body("application/json", body(n)).after(&gate)).send()),
        });
        for (n, repeat) in (0..24).map(|n| (n, call(n).send())) {
            assert!(is_replay(&repeat) && repeat.body == body(n), "response {n}");
        }
    }
}
