//! A slow database makes the gateway slow, not broken, and one account's trouble stays with that account.

use std::thread;

use super::{YAML, settles_at};
use crate::support::*;

const PAID: &str = "routes: { paid: { match: POST /paid, cost: 1 }, balance: { match: GET /balance, serve: balance } }";

/// Starts a call every `gap` milliseconds, however long the earlier ones take.
fn paced(count: usize, gap: u64, call: impl Fn(usize) -> Call + Sync) -> Vec<Reply> {
    at_once(count, |n| {
        pause(n as u64 * gap);
        call(n).send()
    })
}

/// Every request that the backend ran got its response, and nothing else was charged.
#[track_caller]
fn wastes_nothing(fleet: &Fleet, replies: &[Reply], opening: i64) {
    assert_eq!(count(replies, 200), fleet.backend.count(), "{:?}", statuses(replies));
    assert_eq!(count(replies, 200) + count(replies, 503), replies.len());
    assert_eq!(fleet.balance("acme"), opening - count(replies, 200) as i64);
}

#[test]
fn slow_commits_waste_none_of_the_backends_work_on_any_replica() {
    for (seconds, replicas) in [(1.5, 2), (6.0, 1)] {
        let fleet = Fleet::with(PAID).postgres().replicas(replicas).start();
        let token = fleet.funded("acme", 1000);
        fleet.postgres.as_ref().unwrap().slow_commits(seconds);
        let replies = paced(40, 200, |n| fleet.call(&token, "POST /paid").on(n));
        wastes_nothing(&fleet, &replies, 1000);
        assert!(count(&replies, 200) >= 20);
        assert!(seconds < 5.0 || count(&replies, 503) > 0, "once commits fall behind, new requests are refused");
    }
}

#[test]
fn a_commit_that_is_only_slow_is_waited_for_and_not_made_again() {
    let fleet = Fleet::with(PAID).postgres().start();
    let tokens = [fleet.funded("acme", 100), fleet.funded("other", 100)];
    fleet.postgres.as_ref().unwrap().slow_commits(8.5);
    let replies = paced(30, 200, |n| fleet.call(&tokens[n % 2], "POST /paid"));
    let served = count(&replies, 200);
    assert!(served >= 15 && served == fleet.backend.count(), "{:?}", statuses(&replies));
    assert_eq!(fleet.balance("acme") + fleet.balance("other"), 200 - served as i64);
}

#[test]
fn three_replicas_outwait_a_writer_that_keeps_their_sqlite_file() {
    let fleet = Fleet::with(PAID).replicas(3).start();
    let token = fleet.funded("acme", 1000);
    let holder = fleet.transaction("UPDATE meta SET revision = revision");
    let replies = thread::scope(|scope| {
        scope.spawn(|| {
            pause(9000);
            drop(holder);
        });
        paced(40, 200, |n| fleet.call(&token, "POST /paid").on(n))
    });
    wastes_nothing(&fleet, &replies, 1000);
    assert!(count(&replies, 200) >= 20 && count(&replies, 503) > 0, "{:?}", statuses(&replies));
}

#[test]
fn a_locked_row_delays_only_its_own_account() {
    let routes = "routes: { paid: { match: POST /paid, cost: 1 }, other: { match: POST /other, cost: 1 } }";
    for rows in ["balances", "usage"] {
        let fleet = Fleet::with(routes).postgres().redis().start();
        let (locked, other) = (fleet.funded("locked", 100), fleet.funded("other", 100));
        // A route's usage is written to its row when the account turns to another route.
        for route in ["POST /paid", "POST /other", "POST /paid"] {
            fleet.call(&locked, route).send();
        }
        let holder = fleet.transaction(&format!("SELECT 1 FROM {rows} WHERE account_id = 1 FOR UPDATE"));
        let mut waiting = fleet.call(&locked, "POST /other").begin();
        let grant = Process::spawn(
            fleet.command().args(["credits", "add", "locked", "5", "--ref", "r"]),
            &fleet.folder().join("grant"),
        );
        assert_eq!(count(&paced(30, 200, |_| fleet.call(&other, "POST /paid")), 200), 30);
        fleet.cli("credits add other 1 --ref meanwhile");

        let forwarded = fleet.backend.count();
        assert_eq!(fleet.call(&locked, "POST /paid").send().verdict(), "503 unavailable");
        assert_eq!(
            (fleet.backend.count(), fleet.metric("metergate_store_up", &[("store", "database")])),
            (forwarded, 1.0)
        );
        drop(holder);
        assert!(waiting.reply().unwrap().charged() == 1 && grant.exit_status().success());
        assert_eq!((fleet.balance("locked"), fleet.balance("other")), (101, 71));
        eventually_is(200, || fleet.call(&locked, "POST /paid").send().status);
    }
}

#[test]
fn reports_that_hang_take_no_connection_from_charges() {
    let fleet = Fleet::with(PAID).postgres().start();
    let token = fleet.funded("acme", 100);
    fleet.call(&token, "POST /paid").send();
    let _holder = fleet.transaction("SELECT 1 FROM meta FOR UPDATE");
    let edit = |n| fleet.admin("POST /v1/accounts").json(json!({ "name": format!("new-{n}") })).begin();
    let _edits: Vec<_> = (0..30).map(edit).collect();
    let keyed = |n| fleet.call(&token, "POST /paid").header("Idempotency-Key", n);
    assert_eq!(count(&paced(20, 100, keyed), 200), 20);
}

#[test]
fn a_request_that_a_limit_refuses_writes_nothing_even_with_a_key() {
    let fleet = Fleet::with(YAML).postgres().start();
    let token = fleet.funded("acme", 5);
    let writes = || {
        fleet.postgres.as_ref().unwrap().sql("SELECT pg_snapshot_xmax(pg_current_snapshot())").parse::<i64>().unwrap()
    };
    let before = writes();
    for n in 0..100 {
        assert_eq!(fleet.call(&token, "POST /paid").header("Idempotency-Key", n).send().status, 402);
    }
    assert!(writes() - before < 15, "more than housekeeping");
}

#[test]
fn past_its_quota_an_accounts_oldest_responses_go_and_their_keys_conflict() {
    for fleet in Fleet::with(&format!("{PAID}\nidempotency: {{ quota: 1MiB }}")).on_each_database() {
        let (token, other) = (fleet.funded("acme", 100), fleet.funded("other", 100));
        let large = Mock::ok().json(json!({ "page": "x".repeat(300_000) }));
        let call =
            |token, key: usize| fleet.call(token, "POST /paid").header("Idempotency-Key", key).mock(large.clone());
        call(&other, 0).send();
        (0..6).for_each(|key| assert_eq!(call(&token, key).send().charged(), 1));
        eventually_is([409, 409, 409, 200, 200, 200].to_vec(), || {
            (0..6).map(|key| call(&token, key).send().status).collect()
        });
        assert_eq!(call(&other, 0).send().header("Idempotent-Replayed"), Some("true"));
        assert_eq!(fleet.balance("acme"), 94);
    }
}

#[test]
fn one_accounts_large_stored_responses_fail_no_other_accounts_charge() {
    for fleet in Fleet::with(PAID).on_each_database() {
        let (bulky, other) = (fleet.funded("bulky", 100), fleet.funded("other", 100));
        let large = Mock::ok().body("image/png", vec![7; 1 << 20]).register();
        let replies = paced(80, 5, |n| match n % 4 {
            0 => fleet.call(&other, "POST /paid"),
            _ => fleet.call(&bulky, "POST /paid").header("Idempotency-Key", n).header(Mock::HEADER, large),
        });
        assert_eq!((count(&replies, 200), fleet.balance("bulky"), fleet.balance("other")), (80, 40, 80));
    }
}

#[test]
fn a_connection_that_was_dropped_silently_while_idle_costs_no_request() {
    let postgres = Postgres::start();
    let relay = Relay::to(postgres.port);
    let fleet = Fleet::with(YAML).env("DATABASE_URL", Postgres::url_at(relay.port)).redis().start();
    let token = fleet.funded("acme", 100);
    let round = |key| {
        let calls =
            [fleet.call(&token, "POST /paid").header("Idempotency-Key", key), fleet.admin("GET /v1/accounts/acme")];
        assert_eq!(count(&at_once(2, |n| calls[n].send()), 200), 2);
    };
    round(1);
    pause(2000);
    relay.forget_connections();
    // By then the change feed has the one connection that was not idle.
    pause(400);
    round(2);
    settles_at(&fleet, &token, 80);
}

#[test]
fn after_a_clean_stop_a_sqlite_database_is_complete_in_its_one_file() {
    let fleet = Fleet::with(PAID).start();
    let token = fleet.funded("acme", 100);
    at_once(20, |_| fleet.call(&token, "POST /paid").send());
    fleet.replicas[0].process.signal("TERM");
    assert!(fleet.replicas[0].process.exit_status().success());
    let elsewhere = Fleet::with(PAID).replicas(0).start();
    std::fs::copy(fleet.folder().join("metergate.db"), elsewhere.folder().join("metergate.db")).unwrap();
    assert_eq!(elsewhere.balance("acme"), 80);
}

#[test]
fn another_program_that_uses_sqlx_can_share_the_database() {
    for mut fleet in Fleet::with(PAID).replicas(0).on_each_database() {
        let checksum = if fleet.postgres.is_some() { "BYTEA" } else { "BLOB" };
        fleet.sql(&format!(
            "CREATE TABLE _sqlx_migrations (version BIGINT PRIMARY KEY, checksum {checksum});
             INSERT INTO _sqlx_migrations VALUES (1, 'theirs'), (20270101, 'theirs')"
        ));
        fleet.add_replica();
        assert_eq!(fleet.call(&fleet.funded("acme", 1), "POST /paid").send().charged(), 1);
        assert_eq!(fleet.sql("DELETE FROM _sqlx_migrations WHERE checksum = 'theirs' AND version <> 2"), 2);
    }
}
