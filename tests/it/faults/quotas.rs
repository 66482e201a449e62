//! Windows of a day or longer, and balances, when a store loses data or the stores are changed.

use std::process::Command;

use super::{YAML, admitted, balance_and_reserved, notices};
use crate::support::*;

/// What may be lost, in milliseconds.
const UNSAVED: u64 = 10_000;

fn with_redis(redis: &Redis) -> Blueprint {
    Fleet::with(YAML).env("REDIS_URL", redis.url())
}

/// Kills every replica, and starts one with this `REDIS_URL`.
fn crash_and_start(fleet: &mut Fleet, redis_url: &str) {
    fleet.replicas.drain(..).for_each(|replica| replica.process.kill());
    fleet.replicas.push(fleet.launch(&[("REDIS_URL", redis_url)]));
    fleet.replicas[0].wait_until_ready();
}

#[test]
fn a_quota_survives_the_loss_of_redis_data_and_of_every_replica() {
    let mut redis = Redis::start();
    for mut fleet in with_redis(&redis).replicas(2).on_each_database() {
        let token = fleet.funded("acme", 100);
        fleet.call(&token, "GET /daily").times(7);
        pause(UNSAVED);
        fleet.replicas.iter().for_each(|replica| replica.process.kill());
        redis.restart();
        crash_and_start(&mut fleet, &redis.url());
        assert_eq!(fleet.call(&token, "GET /daily").send().remaining(), 12);
    }
}

#[test]
fn a_replica_restores_what_a_dead_one_counted_even_over_an_older_count() {
    let mut redis = Redis::start();
    let fleet = with_redis(&redis).replicas(2).start();
    let token = fleet.funded("acme", 100);
    let use_three = || (0..3).for_each(|_| drop(fleet.call(&token, "GET /daily").on(0).send()));
    use_three();
    redis.cli(&["save"]);
    use_three();
    pause(UNSAVED);
    fleet.replicas[0].process.kill();
    redis.restart();
    eventually("the script has run again", || redis.cli(&["info", "commandstats"]).contains("cmdstat_hset"));
    assert_eq!(fleet.call(&token, "GET /daily").on(1).send().remaining(), 13);
}

#[test]
fn a_quota_carries_over_when_redis_is_added_and_removed() {
    let redis = Redis::start();
    for mut fleet in Fleet::with(YAML).env("REDIS_URL", "").on_each_database() {
        let token = fleet.funded("acme", 100);
        fleet.call(&token, "GET /daily").times(3);
        for (redis_url, left) in [(redis.url(), 16), (String::new(), 15), (redis.url(), 14)] {
            fleet.replicas[0].process.signal("TERM");
            assert!(fleet.replicas[0].process.exit_status().success());
            crash_and_start(&mut fleet, &redis_url);
            assert_eq!(fleet.call(&token, "GET /daily").send().remaining(), left);
        }
    }
}

#[test]
fn what_replicas_admit_during_an_outage_counts_afterwards() {
    let mut redis = Redis::start();
    for fleet in with_redis(&redis).replicas(2).on_each_database() {
        let token = fleet.funded("acme", 100);
        fleet.call(&token, "GET /daily").times(4);
        pause(UNSAVED / 2);
        redis.process.kill();
        notices(&fleet, "redis", false);
        assert_eq!(count(&fleet.call(&token, "GET /daily").times(6), 200), 6);
        pause(UNSAVED);
        redis.restart();
        notices(&fleet, "redis", true);
        assert_eq!(admitted(fleet.call(&token, "GET /daily")), 10);
    }
}

#[test]
fn gateways_with_and_without_redis_do_not_run_together_and_can_follow_a_crash() {
    let redis = Redis::start();
    for mut fleet in with_redis(&redis).on_each_database() {
        for (redis_url, reason) in [(String::new(), "gateways with Redis are"), (redis.url(), "without Redis is")] {
            let second = fleet.launch(&[("REDIS_URL", &redis_url)]);
            assert!(!second.process.exit_status().success());
            assert!(second.process.stderr().contains(reason), "{}", second.process.stderr());
            crash_and_start(&mut fleet, &redis_url);
        }
    }
}

#[test]
fn a_database_that_is_restored_under_the_replicas_decides() {
    let fleet = Fleet::with(YAML).redis().replicas(2).start();
    let token = fleet.funded("acme", 30);
    let sqlite = |command: &str| {
        let arguments = ["-cmd", ".timeout 10000", "metergate.db", command];
        assert!(Command::new("sqlite3").current_dir(fleet.folder()).args(arguments).status().unwrap().success());
    };
    sqlite(".backup backup.db");
    assert_eq!(statuses(&fleet.call(&token, "POST /paid").times(4)), [200, 200, 200, 402]);
    pause(UNSAVED * 2 / 3);
    sqlite(".restore backup.db");
    eventually_is(200, || fleet.call(&token, "POST /paid").send().status);
    assert_eq!(balance_and_reserved(&fleet, &token), (json!(20), json!(0)));
}

#[test]
fn a_quota_that_only_redis_has_is_saved_when_a_replica_starts() {
    let redis = Redis::start();
    let mut fleet = with_redis(&redis).postgres().start();
    let token = fleet.funded("acme", 100);
    fleet.call(&token, "GET /daily").times(7);
    fleet.replicas[0].process.kill();
    fleet.postgres.as_ref().unwrap().sql("DELETE FROM window_counts");
    crash_and_start(&mut fleet, &redis.url());
    let saved =
        |fleet: &Fleet, column| fleet.postgres.as_ref().unwrap().sql(&format!("SELECT {column} FROM window_counts"));
    eventually_is("7".to_owned(), || saved(&fleet, "used"));

    fleet.call(&token, "GET /daily").times(13);
    eventually_is("20".to_owned(), || saved(&fleet, "used"));
    let saved_at = saved(&fleet, "saved_at");
    assert_eq!(count(&fleet.call(&token, "GET /daily").times(100), 429), 100);
    pause(UNSAVED / 2);
    assert_eq!(saved(&fleet, "saved_at"), saved_at, "refusals write nothing");
}
