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
        let settling = fleet.hold(keyed("settling"), Mock::ok());
        fault(&relay);
        let (replies, took) = timed(|| {
            at_once(5, |index| match index {
                0 => fleet.call(&token, "GET /daily").send(),
                1 => fleet.anonymous("GET /health").send(),
                2 => fleet.anonymous("GET /daily").bearer("mg_a-token-that-nobody-has-made").send(),
                3 => fleet.call(&token, "GET /balance").send(),
                _ => keyed("arriving").send(),
            })
        });
        assert_eq!(verdicts(&replies), [&["200"; 2][..], &["503 unavailable"; 3]].concat());
        assert!(took < FIVE_SECONDS, "took {took:?}");

        notices(&fleet, "database", false);
        let forwarded = fleet.backend.count();
        assert_eq!((paid.send().status, fleet.backend.count()), (503, forwarded), "no work that cannot be charged");
        assert!(fleet.replicas[0].is_ready());
        let settled = std::thread::scope(|scope| {
            let settled = scope.spawn(|| settling.finish());
            pause(3000);
            relay.heal();
            settled.join().unwrap()
        });
        assert_eq!(settled.charged(), 10, "work that was done waits for the database");
        recovers(&fleet, &token, 90);
        assert_eq!(keyed("arriving").send().charged(), 10);
        for key in ["settling", "arriving"] {
            assert_eq!(keyed(key).send().header("Idempotent-Replayed"), Some("true"));
        }
    }
}

#[test]
fn a_database_that_restarts_is_used_again_and_has_every_charge() {
    for mut fleet in Fleet::with(YAML).postgres().alone_and_shared() {
        let token = fleet.funded("acme", 100);
        fleet.call(&token, "POST /paid").times(2);
        let held = fleet.hold(fleet.call(&token, "POST /paid"), Mock::ok());
        fleet.postgres.as_mut().unwrap().restart();
        assert_eq!(held.finish().charged(), 10, "a stale connection is not an outage");
        recovers(&fleet, &token, 70);
        assert_eq!(fleet.call(&fleet.token("acme"), "GET /daily").on(1).send().status, 200);
    }
}

#[test]
fn a_commit_whose_reply_is_lost_is_looked_up() {
    let (fleet, token, relay, postgres) = behind_a_relay();
    let call = fleet.call(&token, "POST /paid").header("Idempotency-Key", "once");
    let held = fleet.hold(call.clone(), Mock::ok());
    relay.drop_replies_from(COMMITTED);
    let reply = held.finish();
    assert_eq!((reply.charged(), reply.number("X-Credits-Remaining")), (10, 90));
    assert_eq!(postgres.sql(&entries_of(&reply)), "charge|-10");
    relay.heal();
    recovers(&fleet, &token, 90);
    assert_eq!(call.send().header("Idempotent-Replayed"), Some("true"));
}

#[test]
fn a_charge_that_stays_unconfirmed_is_reversed_even_if_its_replica_dies() {
    let (mut fleet, token, relay, postgres) = behind_a_relay();
    let keyed = |fleet: &Fleet| fleet.call(&token, "POST /paid").header("Idempotency-Key", "once");
    let held = fleet.hold(keyed(&fleet), Mock::ok());
    relay.drop_replies_from(COMMITTED);
    let reply = std::thread::scope(|scope| {
        let reply = scope.spawn(|| held.finish());
        eventually_is("90".to_owned(), || postgres.sql("SELECT credits FROM balances"));
        relay.cut();
        reply.join().unwrap()
    });
    assert_eq!((reply.verdict().as_str(), reply.charged()), ("503 unavailable", 0));
    fleet.replicas[0].process.kill();
    relay.heal();
    fleet.restart();
    recovers(&fleet, &token, 100);
    assert_eq!(postgres.sql(&entries_of(&reply)), "charge|-10\nreversal|10");
    assert_eq!(keyed(&fleet).send().charged(), 10, "the key can be used again");
}

#[test]
fn a_refund_that_meets_an_outage_is_made_once_even_if_its_replica_dies() {
    let lose_reply = |relay: &Relay| relay.drop_replies_from(COMMITTED);
    for (fault, dies) in [(Relay::cut as fn(&Relay), false), (Relay::cut, true), (lose_reply, false)] {
        let (mut fleet, token, relay, _postgres) = behind_a_relay();
        let end = Gate::closed();
        let breaking_off = Mock::ok().events(2, 0).ending_after(&end).cut();
        let mut stream = fleet.call(&token, "POST /paid").mock(breaking_off).begin();
        let head = stream.reply_head().unwrap();
        fault(&relay);
        end.open();
        assert!(head.charged() == 10 && stream.body_of(&head).is_err());
        if dies {
            fleet.replicas[0].process.kill();
        }
        relay.heal();
        if dies {
            fleet.restart();
        }
        recovers(&fleet, &token, 100);
        eventually_is(String::new(), || fleet.redis.as_ref().unwrap().cli(&["keys", "*:owed"]));
    }
}

fn entries_of(reply: &Reply) -> String {
    format!("SELECT kind, credits FROM ledger WHERE request_id = '{}' ORDER BY id", reply.request_id())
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
    let mut waiting = fleet.call(&token, "POST /paid").begin();
    notices(&fleet, "database", false);
    assert_eq!(fleet.call(&token, "POST /paid").send().verdict(), "503 unavailable");
    assert_eq!(fleet.call(&token, "GET /daily").send().status, 200);
    set_read_only("off");
    assert_eq!(waiting.reply().unwrap().charged(), 10);
    recovers(&fleet, &token, 90);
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
    let mut waiting = paid.begin();
    notices(&fleet, "database", false);
    let forwarded = fleet.backend.count();
    for _ in 0..10 {
        pause(100);
        assert_eq!((paid.send().status, fleet.backend.count()), (503, forwarded));
    }
    assert_eq!(fleet.call(&token, "GET /daily").send().status, 200);
    limit_files_to("unlimited");
    assert_eq!(waiting.reply().unwrap().charged(), 10);
    recovers(&fleet, &token, 80);
}
