//! Gateways that are killed, paused, stopped, or wrong about the time.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{YAML, admitted, balance_and_reserved, limits_are_shared, settles_at};
use crate::support::*;

#[test]
fn after_kill_9_every_charge_told_is_in_the_ledger_once_and_keys_recover_the_rest() {
    const CLIENTS: usize = 8;
    for mut fleet in Fleet::with("routes: { paid: { match: POST /paid, cost: 1 } }").on_each_database() {
        let (token, responses) = (fleet.funded("acme", 100_000), AtomicUsize::new(0));
        let call = |fleet: &Fleet, client, turn| {
            fleet.call(&token, "POST /paid").header("Idempotency-Key", format!("{client}-{turn}"))
        };
        let told: Vec<Vec<Reply>> = at_once(CLIENTS, |client| {
            let send = |turn| {
                if responses.fetch_add(1, Relaxed) == 150 {
                    fleet.replicas[0].process.kill();
                }
                call(&fleet, client, turn).try_send().ok()
            };
            (0..).map_while(send).collect()
        });
        fleet.restart();
        let mut charges = BTreeMap::<String, i64>::new();
        for entry in fleet.ledger("acme").iter().filter(|entry| entry["kind"] == "charge") {
            *charges.entry(entry["ref"].as_str().unwrap().to_owned()).or_default() += 1;
        }
        for reply in told.iter().flatten() {
            assert_eq!((reply.charged(), charges.remove(&reply.request_id())), (1, Some(1)));
        }
        // A key whose request died unsettled stays taken for some seconds more.
        let retries = told.iter().enumerate().map(|(client, replies)| call(&fleet, client, replies.len()).send());
        let replayed = retries.filter(|reply| reply.header("Idempotent-Replayed").is_some()).count();
        assert_eq!(replayed, charges.len(), "each undelivered response that was charged can be had again");
        fleet.cli("credits verify");
    }
}

#[test]
fn a_replica_paused_past_its_lease_loses_its_holds_and_still_charges_once() {
    let fleet = Fleet::with(YAML).replicas(2).postgres().start();
    let token = fleet.funded("acme", 20);
    let paid = fleet.call(&token, "POST /paid");
    let [first, second] = [(); 2].map(|()| fleet.hold(paid.clone().on(1), Mock::ok()));
    fleet.replicas[1].process.signal("STOP");
    assert_eq!(paid.send().status, 402);
    settles_at(&fleet, &token, 20);
    assert_eq!(paid.send().charged(), 10);

    fleet.replicas[1].process.signal("CONT");
    eventually_is((json!(10), json!(20)), || balance_and_reserved(&fleet, &token));
    assert_eq!([first.finish().charged(), second.finish().charged()], [10, 10]);
    settles_at(&fleet, &token, -10);
    assert_eq!(statuses(&paid.times(2)), [402, 402]);
    assert!(limits_are_shared(&fleet, &token));
}

#[cfg(target_os = "linux")]
#[test]
fn a_replica_whose_clock_is_wrong_agrees_with_the_others() {
    let library = Ran::of(std::process::Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]));
    let mut fleet = Fleet::with(YAML).redis().postgres().start();
    for offset in ["+3d", "-3d"] {
        let env = [("LD_PRELOAD", library.stdout.trim()), ("FAKETIME", offset), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")];
        fleet.replicas.push(fleet.launch(&env));
    }
    fleet.replicas.iter().for_each(Replica::wait_until_ready);
    fleet.funded("acme", 100);
    let token = fleet.token("acme --expires 1h");
    let replies = fleet.call(&token, "GET /daily").times(24);
    let day = |reply: &Reply| reply.header("Date").unwrap()[..3].to_owned();
    assert!(day(&replies[0]) != day(&replies[1]) && day(&replies[0]) != day(&replies[2]), "the clocks are wrong");
    assert_eq!((count(&replies, 200), count(&fleet.call(&token, "GET /steady").times(24), 200)), (20, 20));
    assert!(replies.iter().all(|reply| reply.number("X-RateLimit-Reset") == (now() / 86_400 + 1) * 86_400));

    let keyed = fleet.call(&token, "POST /paid").header("Idempotency-Key", "once");
    let held = fleet.hold(keyed.clone().on(2), Mock::ok());
    assert_eq!(statuses(&keyed.times(3)), [409; 3]);
    assert_eq!(held.finish().charged(), 10);
    assert!(keyed.times(3).iter().all(|reply| reply.status == 200 && reply.charged() == 0));
    fleet.call(&token, "POST /paid").times(3);
    let entries = fleet.ledger("acme");
    let second = |entry: &Value| entry["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    assert!(entries.len() == 5 && entries.iter().all(|entry| second(entry).abs_diff(now()) < 600), "{entries:?}");
}

#[test]
fn sigterm_fails_readiness_then_closes_and_settles_what_is_in_flight() {
    let fleet = Fleet::with(&format!("{YAML}shutdown_delay: 2s")).replicas(2).start();
    let (token, leaving) = (fleet.funded("acme", 100), &fleet.replicas[1]);
    let paid = fleet.call(&token, "POST /paid").on(1);
    let (waiting, gone) = (fleet.hold(paid.clone(), Mock::ok()), fleet.hold(paid, Mock::ok()).hang_up());
    let (_idle, mut stuck) = (Connection::open(leaving.port).unwrap(), Connection::open(leaving.port).unwrap());
    stuck.send("GET /daily HTTP/1.1\r\nHost: half").unwrap();

    leaving.process.signal("TERM");
    eventually("/readyz fails", || !leaving.is_ready());
    assert_eq!(fleet.call(&token, "GET /daily").on(1).send().status, 200, "it serves through the delay");
    eventually("the listener closes", || Connection::open(leaving.port).is_err());
    assert_eq!(waiting.finish().charged(), 10);
    pause(300);
    assert!(leaving.process.is_running(), "it waits for the request whose client has gone");
    gone.open();
    let (status, took) = super::timed(|| leaving.process.exit_status());
    assert!(status.success() && took < super::FIVE_SECONDS, "{status} after {took:?}");
    assert_eq!(balance_and_reserved(&fleet, &token), (json!(80), json!(0)));
}

#[test]
fn sigterm_gives_up_after_the_grace_and_leaves_nothing_reserved() {
    let fleet = Fleet::with(&format!("{YAML}shutdown_grace: 500ms")).replicas(2).start();
    let token = fleet.funded("acme", 100);
    let _endless = fleet.hold(fleet.call(&token, "POST /paid").on(1), Mock::ok());
    fleet.replicas[1].process.signal("TERM");
    assert!(fleet.replicas[1].process.exit_status().success());
    assert_eq!(balance_and_reserved(&fleet, &token), (json!(100), json!(0)));
}

#[test]
fn without_redis_counters_survive_a_restart() {
    for mut fleet in Fleet::with(YAML).on_each_database() {
        let token = fleet.account("acme");
        fleet.call(&token, "GET /daily").times(15);
        fleet.call(&token, "GET /steady").times(12);
        fleet.replicas[0].process.signal("TERM");
        assert!(fleet.replicas[0].process.exit_status().success());
        fleet.restart();
        assert_eq!(["GET /daily", "GET /steady"].map(|line| admitted(fleet.call(&token, line))), [5, 8]);
    }
}

#[test]
fn without_redis_a_crash_loses_at_most_10_seconds_of_counting_and_keeps_no_holds() {
    let mut fleet = Fleet::with(YAML).start();
    let token = fleet.funded("acme", 100);
    let _held: Vec<_> = (0..4).map(|_| fleet.hold(fleet.call(&token, "POST /paid"), Mock::ok())).collect();
    fleet.call(&token, "GET /daily").times(15);
    pause(10_000);
    fleet.restart();
    assert_eq!(admitted(fleet.call(&token, "GET /daily")), 5);
    assert_eq!(admitted(fleet.call(&token, "POST /paid")), 10);
}
