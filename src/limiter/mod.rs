//! Counters that all replicas share: rates, slots and reservations.
//!
//! The arithmetic is in `script.lua`. Counters are split into partitions by account (one, unless
//! Redis is a cluster), and each partition has a lane that sends whatever is waiting as one call.

pub mod call;
mod cells;
mod claim;
pub mod embedded;
mod lane;
mod memory;
mod partition;
mod pool;
mod remote;
mod shared_map;
mod verdict;

use futures_util::future::join_all;

pub use self::cells::Cells;
pub use self::claim::{Action, Claim, Measure, Reading};
use self::lane::Lane;
use self::partition::{Partition, Redis};
pub use self::pool::Fault;
use self::remote::Remote;
pub use self::shared_map::SharedMap;
pub use self::verdict::{Release, Verdict};
use crate::config::{self, OnFailure};
use crate::domain::counter::{Counter, Snapshot};

/// Redis is down, and `on_failure` is `deny`.
#[derive(Debug)]
pub struct Unavailable;

pub struct Limiter {
    lanes: Vec<Lane>,
    has_redis: bool,
}

impl Limiter {
    /// Counts in `cells`, for a gateway that is the only one.
    pub async fn alone(cells: Cells) -> Self {
        Self { lanes: vec![Lane::start(Partition::new(None, Some(cells))).await], has_redis: false }
    }

    /// Counts in Redis, which need not be up. `instance` names the database.
    pub async fn shared(config: &config::Redis, instance: &str) -> Result<Self, Fault> {
        let mut starting = Vec::new();
        for key in remote::partition_keys(config, instance) {
            let redis = Redis::new(Remote::new(config, key)?);
            let fallback = (config.on_failure == OnFailure::Local).then(Cells::default);
            starting.push(Lane::start(Partition::new(Some(redis), fallback)));
        }
        Ok(Self { lanes: join_all(starting).await, has_redis: true })
    }

    /// `None` if there is no Redis to be up.
    pub fn redis_is_up(&self) -> Option<bool> {
        self.has_redis.then(|| self.lanes.iter().all(Lane::is_on_redis))
    }

    /// Whether other replicas' changes to this counter go unseen for now.
    pub fn is_cut_off(&self, counter: Counter) -> bool {
        self.has_redis && !self.lanes[self.partition(counter)].is_on_redis()
    }

    /// Takes all or nothing. In a cluster a `per: gateway` bucket may live on another shard than
    /// the account. It is then a second step, whose refusal gives the first step's units back.
    pub async fn ask(&self, mut claims: Vec<Claim>) -> Result<Verdict, Unavailable> {
        let mut verdict = Verdict::default();
        while let Some(partition) = claims.iter().map(|claim| self.partition(claim.counter)).max() {
            let later = claims.extract_if(.., |claim| self.partition(claim.counter) != partition).collect();
            let receipt = self.lanes[partition].ask(std::mem::replace(&mut claims, later)).await;
            let answered = receipt.map(|receipt| verdict.receipts.push(receipt)).is_ok();
            if !answered || !verdict.is_granted() {
                if verdict.receipts.len() > usize::from(answered) {
                    self.release(&mut verdict, Release::Everything, &[]).await;
                }
                return if answered { Ok(verdict) } else { Err(Unavailable) };
            }
        }
        Ok(verdict)
    }

    /// Publishes `snapshots` and lets go in one step, so that a charge is never counted twice or not at all.
    /// Returns once every replica can see it, with the verdict's readings brought up to date.
    pub async fn release(&self, verdict: &mut Verdict, release: Release, snapshots: &[Snapshot]) {
        let mut steps: Vec<(usize, Vec<Claim>)> = Vec::new();
        let mut add = |claim: Claim| {
            let partition = self.partition(claim.counter);
            match steps.iter_mut().find(|(known, _)| *known == partition) {
                Some((_, step)) => step.push(claim),
                None => steps.push((partition, vec![claim])),
            }
        };
        snapshots.iter().copied().map(Claim::publish).for_each(&mut add);
        for receipt in &mut verdict.receipts {
            // Units go back only to the counters that they came from. Holds move with the replica.
            let same_counters = |claim: &Claim| self.lanes[self.partition(claim.counter)].epoch() == receipt.epoch;
            let moved = !receipt.claims.iter().all(same_counters);
            receipt.give_up(release).into_iter().filter(|claim| !(moved && claim.is_rate())).for_each(&mut add);
        }
        let pending: Vec<_> = steps.into_iter().map(|(partition, step)| self.lanes[partition].ask(step)).collect();
        for newer in pending {
            if let Ok(newer) = newer.await {
                verdict.receipts.iter_mut().for_each(|receipt| receipt.refresh(&newer.claims));
            }
        }
    }

    /// Publishes without waiting. Whatever is asked after this call comes after it.
    pub fn publish(&self, snapshots: &[Snapshot]) {
        for snapshot in snapshots {
            self.lanes[self.partition(snapshot.counter)].tell(vec![Claim::publish(*snapshot)]);
        }
    }

    pub async fn leave(&self) {
        join_all(self.lanes.iter().map(Lane::leave)).await;
    }

    /// `per: gateway` counters are in partition 0, and so are asked last.
    fn partition(&self, counter: Counter) -> usize {
        if self.lanes.len() == 1 { 0 } else { counter.account.0.unsigned_abs() as usize % self.lanes.len() }
    }
}
