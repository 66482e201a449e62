//! Counters that all replicas share: rates, slots and reservations.
//!
//! The arithmetic is in `script.lua`. Counters are split into partitions by account (one, unless
//! Redis is a cluster), and each partition has a queue that sends whatever is waiting as one call.

pub mod call;
mod claim;
pub mod embedded;
mod local_hash;
mod long_windows;
mod memory;
mod partition;
mod pool;
mod queue;
mod remote;
mod shards;
mod shared_map;
mod state;
mod verdict;

use std::time::Duration;

use foldhash::{HashSet, HashSetExt};
use futures_util::future::join_all;

use self::call::MOST_CLAIMS;
pub use self::claim::{Action, Claim, Measure, Reading};
pub use self::local_hash::LocalHash;
use self::partition::Partition;
pub use self::pool::{Fault, check_settings};
use self::queue::PartitionQueue;
use self::remote::Remote;
pub use self::shared_map::SharedMap;
pub use self::state::long_windows_in;
pub use self::verdict::{Release, Verdict};
use crate::config::{self, OnFailure};
use crate::domain::budget::BudgetReturn;
use crate::domain::counter::{Counter, Snapshot, WindowCount};

/// Saved windows pass between two batches this many at a time, so that a million of them hold no request up.
const WINDOWS_AT_ONCE: usize = 500;

/// Redis is down, and `on_failure` is `deny`.
#[derive(Debug)]
pub struct Unavailable;

pub struct Limiter {
    queues: Vec<PartitionQueue>,
    has_redis: bool,
}

impl Limiter {
    /// Counts in `local_hash`, for a gateway that is the only one.
    pub async fn local(local_hash: LocalHash) -> Self {
        Self { queues: vec![PartitionQueue::start(Partition::new(None, Some(local_hash))).await], has_redis: false }
    }

    /// Counts in Redis, which need not be up. `instance` names the database.
    pub async fn shared(config: &config::Redis, instance: &str) -> Result<Self, Fault> {
        let mut starting = Vec::new();
        for key in remote::partition_keys(config, instance) {
            let redis = Remote::new(config, key)?;
            let fallback = (config.on_failure == OnFailure::Local).then(LocalHash::default);
            starting.push(PartitionQueue::start(Partition::new(Some(redis), fallback)));
        }
        Ok(Self { queues: join_all(starting).await, has_redis: true })
    }

    /// `None` if there is no Redis to be up.
    pub fn redis_is_up(&self) -> Option<bool> {
        self.has_redis.then(|| self.queues.iter().all(PartitionQueue::is_on_redis))
    }

    /// Whether other replicas' changes to this counter go unseen for now.
    pub fn is_cut_off(&self, counter: Counter) -> bool {
        self.has_redis && !self.queues[self.partition(counter)].is_on_redis()
    }

    /// Takes all or nothing. In a cluster a `per: gateway` bucket may live on another shard than
    /// the account. It is then a second step, whose refusal gives the first step's units back.
    /// So is each further part of a list that is too long for one call.
    /// `waited` adds up a request's waits, which together last no longer than `redis.timeout`.
    pub async fn ask(&self, mut claims: Vec<Claim>, waited: &mut Duration) -> Result<Verdict, Unavailable> {
        let mut verdict = Verdict::default();
        while let Some(partition) = claims.iter().map(|claim| self.partition(claim.counter)).max() {
            let mut later: Vec<_> = claims.extract_if(.., |claim| self.partition(claim.counter) != partition).collect();
            later.extend(claims.drain(claims.len().min(MOST_CLAIMS)..));
            let receipt = self.queues[partition].ask(std::mem::replace(&mut claims, later), *waited).await;
            let ran = receipt.is_some();
            *waited = receipt.as_ref().map_or(*waited, |receipt| receipt.waited);
            verdict.receipts.extend(receipt);
            if !ran || !verdict.is_granted() {
                if verdict.receipts.len() > usize::from(ran) {
                    verdict.waited = *waited;
                    self.release(&mut verdict, Release::Everything, &[]).await;
                }
                return if ran { Ok(verdict) } else { Err(Unavailable) };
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
            match steps.iter_mut().find(|(known, step)| *known == partition && step.len() < MOST_CLAIMS) {
                Some((_, step)) => step.push(claim),
                None => steps.push((partition, vec![claim])),
            }
        };
        snapshots.iter().copied().map(Claim::publish).for_each(&mut add);
        for receipt in &mut verdict.receipts {
            // Units go back only to the counters that they came from. Holds and long windows move with the replica.
            let same_counters = |claim: &Claim| self.queues[self.partition(claim.counter)].epoch() == receipt.epoch;
            let moved = !receipt.claims.iter().all(same_counters);
            let is_lost = |claim: &Claim| moved && claim.is_rate() && !claim.is_long_window();
            receipt.give_up(release).into_iter().filter(|claim| !is_lost(claim)).for_each(&mut add);
        }
        let pending: Vec<_> =
            steps.into_iter().map(|(partition, step)| self.queues[partition].ask(step, verdict.waited)).collect();
        for newer in pending {
            if let Some(newer) = newer.await {
                verdict.waited = verdict.waited.max(newer.waited);
                verdict.receipts.iter_mut().for_each(|receipt| receipt.refresh(&newer.claims));
            }
        }
    }

    /// Publishes without waiting. Whatever is asked after this call comes after it.
    pub fn publish(&self, snapshots: &[Snapshot]) {
        for snapshot in snapshots {
            self.queues[self.partition(snapshot.counter)].tell(vec![Claim::publish(*snapshot)]);
        }
    }

    /// Gives refunded credits back to budgets without waiting. Whatever is asked after this call comes after it.
    pub fn refund_budgets(&self, returns: &[BudgetReturn]) {
        for claim in returns.iter().map(Claim::give_back) {
            self.queues[self.partition(claim.counter)].tell(vec![claim]);
        }
    }

    /// Has every copy of a balance or of jobs' slots read from the database again before it is used.
    pub fn distrust_copies(&self) {
        self.queues.iter().for_each(|queue| drop(queue.visit(Partition::rejoin)));
    }

    /// How many replicas the database knows of. While Redis is down, each enforces its share.
    pub fn set_replicas(&self, count: i64) {
        self.queues.iter().for_each(|queue| drop(queue.visit(move |partition| partition.replicas_in_database = count)));
    }

    pub async fn merge_windows(&self, counts: &[WindowCount], at_start: bool) {
        self.distribute(counts, move |partition, counts| partition.merge(counts, at_start)).await;
        if at_start {
            self.queues
                .iter()
                .for_each(|queue| drop(queue.visit(|partition| partition.long_windows.mark_all_unrestored())));
        }
    }

    /// The long windows whose counts this replica has seen change since the last time.
    pub async fn take_unsaved_windows(&self) -> Vec<WindowCount> {
        let mut counts = Vec::new();
        for queue in &self.queues {
            let keys = queue.visit(|partition| partition.long_windows.take_unsaved()).await.unwrap_or_default();
            // A window may be listed twice, and one statement cannot save a row twice.
            let mut seen = HashSet::with_capacity(keys.len());
            for keys in keys.chunks(WINDOWS_AT_ONCE) {
                let keys: Vec<_> = keys.iter().copied().filter(|key| seen.insert(*key)).collect();
                let taken = queue.visit(move |partition| partition.long_windows.take_counts(&keys));
                counts.extend(taken.await.unwrap_or_default());
            }
        }
        counts
    }

    /// Has `take_unsaved_windows` return these again, after they could not be saved.
    pub async fn put_back_windows(&self, counts: &[WindowCount]) {
        self.distribute(counts, |partition, counts| partition.long_windows.mark_unsaved(&counts)).await;
    }

    /// Reads the long windows that Redis has, in the background, so that those which were never saved are.
    pub fn adopt_long_windows(&self) {
        for queue in self.queues.clone() {
            tokio::spawn(async move {
                let look = |partition: &mut Partition| Some((partition.redis.as_ref()?.pool.clone(), partition.now()));
                let (pool, seen_at) = queue.visit(look).await.ok()??;
                let states = pool.scan().await.ok()?;
                let counts = states.iter().flat_map(long_windows_in).map(|count| WindowCount { seen_at, ..count });
                let counts: Vec<_> = counts.collect();
                let adopt = move |partition: &mut Partition| {
                    partition.long_windows.mark_unsaved(&counts);
                    partition.merge(counts, false);
                };
                queue.visit(adopt).await.ok()
            });
        }
    }

    async fn distribute(
        &self,
        counts: &[WindowCount],
        work: impl Fn(&mut Partition, Vec<WindowCount>) + Copy + Send + 'static,
    ) {
        for counts in counts.chunks(WINDOWS_AT_ONCE) {
            let visits = self.queues.iter().enumerate().map(|(index, queue)| {
                let own = counts.iter().copied().filter(|count| self.partition(count.counter) == index).collect();
                queue.visit(move |partition| work(partition, own))
            });
            join_all(visits).await;
        }
    }

    pub async fn leave(&self) {
        join_all(self.queues.iter().map(PartitionQueue::leave)).await;
    }

    /// `per: gateway` counters are in partition 0, and so are asked last.
    fn partition(&self, counter: Counter) -> usize {
        if self.queues.len() == 1 { 0 } else { counter.account.0.unsigned_abs() as usize % self.queues.len() }
    }
}
