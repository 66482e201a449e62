//! The faults. Replicas, Redis and the database each have their own saboteur, so faults overlap.

use std::ops::Range;

use rand::prelude::*;

use crate::clients::Errand;
use crate::support::{Postgres, Redis, Relay, now, pause};
use crate::{REPLICAS, Stage};

/// In milliseconds. Some freezes outlast a replica's lease, and some calm spells hold whole rate windows.
const FAULT_LENGTH: Range<u64> = 500..7000;
const FREEZE_LENGTH: Range<u64> = 500..18_000;
/// Some outlast the wait for a commit, so that charges are reversed.
const LONG_FAULT_LENGTH: Range<u64> = 8000..28_000;
const COMMIT_SECONDS: Range<f64> = 0.2..2.0;
const CALM_LENGTH: Range<u64> = 5000..35_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ReplicaKilled,
    ReplicaFrozen,
    RedisKilled,
    RedisFrozen,
    RedisFlushed,
    DatabaseKilled,
    DatabaseFrozen,
    CommitsUnconfirmed,
    CommitsSlow,
    BalanceLocked,
}

#[derive(Debug)]
pub struct Fault {
    pub kind: Kind,
    /// In Unix seconds.
    pub began: i64,
    pub ended: i64,
    /// Of the replica or the store.
    pub port: u16,
}

pub struct Saboteur<'a> {
    stage: &'a Stage,
    random: StdRng,
}

impl Kind {
    const OF_REPLICAS: [Self; 2] = [Self::ReplicaKilled, Self::ReplicaFrozen];
    pub const OF_REDIS: [Self; 3] = [Self::RedisKilled, Self::RedisFrozen, Self::RedisFlushed];
    pub const OF_THE_DATABASE: [Self; 5] =
        [Self::DatabaseKilled, Self::DatabaseFrozen, Self::CommitsUnconfirmed, Self::CommitsSlow, Self::BalanceLocked];
}

impl Fault {
    /// Whether any of it lies between these Unix seconds.
    pub fn overlaps(&self, from: i64, to: i64) -> bool {
        self.began <= to && self.ended >= from
    }
}

impl<'a> Saboteur<'a> {
    pub fn new(stage: &'a Stage, seed: u64) -> Self {
        Self { stage, random: StdRng::seed_from_u64(seed) }
    }

    pub fn harm_replicas(self) -> Vec<Fault> {
        let Stage { fleet, replicas, .. } = self.stage;
        self.repeat(&Kind::OF_REPLICAS, |saboteur, kind| {
            let index = saboteur.random.random_range(..REPLICAS);
            let port = replicas.lock()[index].port;
            if kind == Kind::ReplicaFrozen {
                replicas.lock()[index].process.signal("STOP");
                saboteur.wait(FREEZE_LENGTH);
                replicas.lock()[index].process.signal("CONT");
                return port;
            }
            replicas.lock()[index].process.kill();
            saboteur.wait(FAULT_LENGTH);
            // As a supervisor would, since a gateway does not start while its database is down.
            let successor = loop {
                let replica = fleet.launch(&[]);
                while replica.process.is_running() && !replica.is_ready() {
                    pause(50);
                }
                if replica.process.is_running() {
                    break replica;
                }
                pause(1000);
            };
            replicas.lock()[index] = successor;
            port
        })
    }

    pub fn harm_redis(self, redis: &mut Redis) -> Vec<Fault> {
        self.repeat(&Kind::OF_REDIS, |saboteur, kind| {
            match kind {
                Kind::RedisKilled => {
                    redis.process.kill();
                    saboteur.wait(FAULT_LENGTH);
                    redis.restart();
                }
                Kind::RedisFrozen => {
                    redis.process.signal("STOP");
                    saboteur.wait(FREEZE_LENGTH);
                    redis.process.signal("CONT");
                }
                _ => drop(redis.cli(&["flushall"])),
            }
            redis.port
        })
    }

    pub fn harm_database(self, postgres: &mut Postgres, relay: &Relay) -> Vec<Fault> {
        self.repeat(&Kind::OF_THE_DATABASE, |saboteur, kind| {
            match kind {
                Kind::DatabaseKilled => {
                    postgres.crash();
                    saboteur.wait(FAULT_LENGTH);
                    postgres.restart();
                }
                Kind::DatabaseFrozen => {
                    relay.freeze();
                    saboteur.wait(FAULT_LENGTH);
                }
                Kind::CommitsUnconfirmed => {
                    relay.drop_replies_from("COMMIT\0");
                    saboteur.wait(LONG_FAULT_LENGTH);
                }
                Kind::CommitsSlow => {
                    postgres.slow_commits(saboteur.random.random_range(COMMIT_SECONDS));
                    saboteur.wait(LONG_FAULT_LENGTH);
                    postgres.slow_commits(0.0);
                }
                _ => drop(postgres.sql(&format!(
                    "SELECT FROM balances WHERE account_id = (SELECT id FROM accounts WHERE name = '{}') FOR UPDATE;
                     SELECT pg_sleep({} / 1000.0)",
                    Errand::LOCKED.account(),
                    saboteur.length(LONG_FAULT_LENGTH)
                ))),
            }
            relay.heal();
            postgres.port
        })
    }

    /// Goes through `kinds` again and again, in a new order each time. `harm` returns once its fault is over.
    fn repeat(mut self, kinds: &[Kind], mut harm: impl FnMut(&mut Self, Kind) -> u16) -> Vec<Fault> {
        let (mut faults, mut kinds) = (Vec::new(), kinds.to_vec());
        loop {
            kinds.shuffle(&mut self.random);
            for &kind in &kinds {
                self.wait(CALM_LENGTH);
                if self.stage.is_over() {
                    return faults;
                }
                let (began, port) = (now(), harm(&mut self, kind));
                faults.push(Fault { kind, began, ended: now(), port });
            }
        }
    }

    fn wait(&mut self, milliseconds: Range<u64>) {
        pause(self.length(milliseconds));
    }

    fn length(&mut self, milliseconds: Range<u64>) -> u64 {
        let left = self.stage.end.saturating_duration_since(std::time::Instant::now());
        self.random.random_range(milliseconds).min(left.as_millis() as u64 + 1)
    }
}
