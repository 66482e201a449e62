//! Sliding windows and values' counters when Redis fails, resets, and what is left when counters are whole again.

use super::{in_turn, one_bucket};
use crate::support::*;

const BY_USER: &str = "per: account, by: 'header:X-End-User'";
/// What may be lost, in milliseconds.
const UNSAVED: u64 = 10_000;

fn as_user(fleet: &Fleet, token: &Token, name: impl ToString) -> Call {
    fleet.call(token, "GET /work").header("X-End-User", name)
}

#[test]
fn a_long_sliding_window_survives_the_loss_of_redis_data_and_moves_with_the_stores() {
    let mut redis = Redis::start();
    let blueprint = one_bucket(&format!("{BY_USER}, kind: sliding_window, limit: 20/day"));
    for mut fleet in blueprint.env("REDIS_URL", redis.url()).replicas(2).on_each_database() {
        let token = fleet.account("acme");
        let reset = as_user(&fleet, &token, "ann").times(7)[6].number("X-RateLimit-Reset");
        pause(UNSAVED);
        for (redis_url, left) in [(redis.url(), 12), (String::new(), 11), (redis.url(), 10)] {
            for replica in fleet.replicas.drain(..) {
                replica.process.signal("TERM");
                assert!(replica.process.exit_status().success());
            }
            redis.restart();
            fleet.replicas.push(fleet.launch(&[("REDIS_URL", &redis_url)]));
            fleet.replicas[0].wait_until_ready();
            let reply = as_user(&fleet, &token, "ann").send();
            assert_eq!((reply.remaining(), reply.number("X-RateLimit-Reset") >= reset), (left, true));
        }
    }
}

#[test]
fn without_redis_each_replica_enforces_its_share_of_a_sliding_window() {
    let fleet = one_bucket(&format!("{BY_USER}, kind: sliding_window, limit: 20/h")).replicas(2).start();
    let token = fleet.account("acme");
    as_user(&fleet, &token, "ann").times(12);
    fleet.redis.as_ref().unwrap().process.kill();
    let admitted = |name| (0..20).filter(|_| as_user(&fleet, &token, name).on(1).send().status == 200).count();
    assert_eq!([admitted("ann"), admitted("bob")], [4, 10]);
}

#[test]
fn a_reset_fills_one_accounts_rates_for_good() {
    let yaml = format!(
        "buckets:
  own: {{ per: token, kind: window, limit: 2/day }}
  shared: {{ per: account, kind: token_bucket, limit: 2/day }}
  users: {{ {BY_USER}, kind: sliding_window, limit: 2/day }}
routes: {{ work: {{ match: GET /work, buckets: [own, shared, users] }} }}"
    );
    for mut fleet in Fleet::with(&yaml).alone_and_shared() {
        let (acme, other) = (fleet.account("acme"), fleet.account("other"));
        let calls = |fleet: &Fleet, token| statuses(&as_user(fleet, token, "ann").times(3));
        assert_eq!([calls(&fleet, &acme), calls(&fleet, &other)], [[200, 200, 429]; 2]);
        fleet.cli("account reset-limits acme");
        let_changes_spread();
        assert_eq!([calls(&fleet, &acme), calls(&fleet, &other)], [[200, 200, 429], [429; 3]]);

        pause(UNSAVED);
        assert_eq!(
            in_turn(["acme", "nobody"].map(|name| fleet.admin(&format!("POST /v1/accounts/{name}/reset-limits")))),
            [200, 404]
        );
        fleet.cli("account set acme --extended");
        fleet.redis.iter_mut().for_each(Redis::restart);
        fleet.restart();
        assert_eq!([calls(&fleet, &acme), calls(&fleet, &other)], [[200, 200, 429], [429; 3]]);
    }
}

#[test]
fn counters_that_are_whole_again_leave_redis_and_the_database() {
    let blueprint = one_bucket("per: account, by: 'field:users[]', kind: sliding_window, limit: 1/12s");
    let flood = |fleet: &Fleet| {
        let users: Vec<_> = (0..9000).collect();
        assert_eq!(fleet.call(&fleet.account("acme"), "POST /work").json(json!({ "users": users })).send().status, 200);
    };
    let (shared, alone) = (blueprint.clone().redis().start(), blueprint.start());
    let redis = shared.redis.as_ref().unwrap();
    let fields =
        || redis.cli(&["keys", "*"]).lines().map(|key| redis.cli(&["hlen", key]).parse::<u64>().unwrap()).sum::<u64>();
    let rows = || alone.sql("UPDATE counters SET state = state");
    flood(&shared);
    assert_eq!(fields(), 9003, "with the tally, and the roster's two fields");
    flood(&alone);
    eventually_is(9000, rows);
    eventually_is(2, fields);
    eventually_is(0, rows);
}
