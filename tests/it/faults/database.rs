//! A database that goes away, hangs, fills up, or commits without saying so.

use super::{FIVE_SECONDS, YAML, notices, settles_at, timed};
use crate::support::*;

/// How PostgreSQL confirms a commit.
const COMMITTED: &str = "COMMIT\0";

/// An account with 100 credits, whose balance the limiter already knows.
fn behind_a_relay() -> (Fleet, Token, Relay, Postgres) {
    let postgres = Postgres::start();
    let relay = Relay::to(postgres.port);
    let fleet = Fleet::with(YAML).env("DATABASE_URL", Postgres::url_at(relay.port)).redis().start();
    let token = fleet.funded("acme", 110);
    assert_eq!(fleet.call(&token, "POST /paid").send().charged(), 10);
    (fleet, token, relay, postgres)
}

#[track_caller]
fn recovers(fleet: &Fleet, token: &Token, credits: i64) {
    notices(fleet, "database", true);
    settles_at(fleet, token, credits);
    assert_eq!(fleet.call(token, "POST /paid").send().number("X-Credits-Remaining"), credits - 10);
    fleet.cli("credits verify");
}

#[test]
fn without_the_database_free_routes_work_and_the_rest_is_refused_within_5_seconds() {
    for fault in [Relay::cut, Relay::freeze] {
        let (fleet, token, relay, _postgres) = behind_a_relay();
        let paid = fleet.call(&token, "POST /paid");
        let keyed = |key| paid.clone().header("Idempotency-Key", key);
        let settling = parking_lot::Mutex::new(Some(fleet.hold(keyed("settling"), Answer::ok())));
        fault(&relay);
        let (replies, took) = timed(|| {
            at_once(7, |index| match index {
                0 => fleet.call(&token, "GET /daily").send(),
                1 => fleet.anonymous("GET /health").send(),
                2 => fleet.anonymous("GET /daily").bearer("mg_a-token-that-nobody-has-made").send(),
                3 => fleet.call(&token, "GET /balance").send(),
                4 => settling.lock().take().unwrap().finish(),
                5 => keyed("arriving").send(),
                _ => paid.send(),
            })
        });
        assert_eq!(verdicts(&replies), [&["200"; 2][..], &["503 unavailable"; 5]].concat());
        assert!(took < FIVE_SECONDS, "took {took:?}");

        notices(&fleet, "database", false);
        let forwarded = fleet.backend.count();
        assert_eq!((paid.send().status, fleet.backend.count()), (503, forwarded), "no work that cannot be charged");
        assert!(fleet.replicas[0].is_ready());
        relay.heal();
        recovers(&fleet, &token, 100);
        for key in ["settling", "arriving"] {
            let (reply, took) = timed(|| {
                eventually("the key is free", || keyed(key).send().charged() == 10);
                keyed(key).send()
            });
            assert_eq!(reply.header("Idempotent-Replayed"), Some("true"));
            assert!(took < FIVE_SECONDS, "the key was free after {took:?}");
        }
    }
}

#[test]
fn a_database_that_restarts_is_used_again_and_has_every_charge() {
    for mut fleet in Fleet::with(YAML).postgres().alone_and_shared() {
        let token = fleet.funded("acme", 100);
        fleet.call(&token, "POST /paid").times(2);
        let held = fleet.hold(fleet.call(&token, "POST /paid"), Answer::ok());
        fleet.postgres.as_mut().unwrap().restart();
        assert_eq!(held.finish().charged(), 10, "a stale connection is not an outage");
        recovers(&fleet, &token, 70);
        assert_eq!(fleet.call(&fleet.token("acme"), "GET /daily").on(1).send().status, 200);
    }
}

#[test]
fn a_charge_whose_commit_went_unconfirmed_is_reversed() {
    let (fleet, token, relay, postgres) = behind_a_relay();
    let call = fleet.call(&token, "POST /paid").header("Idempotency-Key", "once");
    let held = fleet.hold(call.clone(), Answer::ok());
    relay.drop_replies_from(COMMITTED);
    let (reply, took) = timed(|| held.finish());
    assert_eq!((reply.verdict().as_str(), reply.charged()), ("503 unavailable", 0));
    assert!(took < FIVE_SECONDS, "took {took:?}");
    let entries = format!("SELECT kind, credits FROM ledger WHERE request_id = '{}' ORDER BY id", reply.request_id());
    assert_eq!(postgres.sql(&entries), "charge|-10");
    relay.heal();
    recovers(&fleet, &token, 100);
    assert_eq!(postgres.sql(&entries), "charge|-10\nreversal|10");
    assert_eq!(call.send().charged(), 10, "the key can be used again");
}

#[test]
fn a_refund_that_meets_an_outage_is_made_once() {
    for fault in [Relay::cut, |relay: &Relay| relay.drop_replies_from(COMMITTED)] {
        let (fleet, token, relay, _postgres) = behind_a_relay();
        let end = Gate::closed();
        let breaking_off = Answer::ok().events(2, 0).ending_after(&end).cut();
        let mut stream = fleet.call(&token, "POST /paid").answer(breaking_off).begin();
        let head = stream.reply_head().unwrap();
        fault(&relay);
        end.open();
        assert!(head.charged() == 10 && stream.body_of(&head).is_err());
        fleet.replicas[0].wait_for_log("the database cannot be written");
        notices(&fleet, "database", false);
        relay.heal();
        recovers(&fleet, &token, 100);
    }
}

#[test]
fn a_balance_that_stays_locked_leaves_no_statement_waiting() {
    let (fleet, token, _relay, postgres) = behind_a_relay();
    let count = |state| postgres.sql(&format!("SELECT count(*) FROM pg_stat_activity WHERE {state}"));
    std::thread::scope(|scope| {
        scope.spawn(|| postgres.sql("SELECT 1 FROM balances FOR UPDATE; SELECT pg_sleep(9)"));
        eventually("the lock is held", || count("wait_event = 'PgSleep'") == "1");
        assert_eq!(fleet.call(&token, "POST /paid").send().verdict(), "503 unavailable");
        eventually("nothing waits", || count("wait_event_type = 'Lock'") == "0");
        assert_eq!(count("wait_event = 'PgSleep'"), "1");
    });
    recovers(&fleet, &token, 100);
}

#[test]
fn a_database_that_turns_read_only_is_an_outage() {
    let (fleet, token, _relay, postgres) = behind_a_relay();
    let set_read_only = |setting| {
        postgres.sql(&format!("ALTER SYSTEM SET default_transaction_read_only = {setting}"));
        postgres.sql("SELECT pg_reload_conf()");
        eventually_is(setting, || if postgres.sql("SHOW transaction_read_only") == "on" { "on" } else { "off" });
    };
    set_read_only("on");
    eventually("charges fail", || fleet.call(&token, "POST /paid").send().status == 503);
    notices(&fleet, "database", false);
    assert_eq!(fleet.call(&token, "GET /daily").send().status, 200);
    set_read_only("off");
    recovers(&fleet, &token, fleet.balance("acme"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_stops_paid_work_until_there_is_room() {
    use std::process::Command;

    let mut fleet = Fleet::with(YAML).replicas(0).start();
    // A write past the limit on file size then fails, as on a full disk, instead of ending the process.
    fleet.replicas.push(fleet.launch_through(&["sh", "-c", r#"trap '' XFSZ; exec "$0" "$@""#], &[]));
    fleet.replicas[0].wait_until_ready();
    let token = fleet.funded("acme", 100);
    let (paid, id) = (fleet.call(&token, "POST /paid"), fleet.replicas[0].process.id());
    let limit_files_to = |size: &str| {
        assert!(Ran::of(Command::new("prlimit").args([format!("--pid={id}"), format!("--fsize={size}:")])).succeeded);
    };
    assert_eq!(paid.send().charged(), 10);
    limit_files_to(&fleet.folder().join("metergate.db-wal").metadata().unwrap().len().to_string());
    assert_eq!(paid.send().verdict(), "503 unavailable");
    let forwarded = fleet.backend.count();
    for _ in 0..10 {
        pause(100);
        assert_eq!((paid.send().status, fleet.backend.count()), (503, forwarded));
    }
    assert_eq!(fleet.call(&token, "GET /daily").send().status, 200);
    limit_files_to("unlimited");
    recovers(&fleet, &token, 90);
}
