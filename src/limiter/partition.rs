//! Runs one partition's batches: on Redis while it responds, else in this process.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::call::{self, Call, MOST_CLAIMS, Member, Mode, Reply};
use super::claim::Claim;
use super::embedded;
use super::local_hash::LocalHash;
use super::long_windows::LongWindows;
use super::memory::{Holdings, LastKnown};
use super::pool::{Fault, Pooled, other};
use super::remote::Remote;
use crate::domain::counter::WindowCount;
use crate::domain::time::{self, Millis};

/// A sweep that forgets a tenth of the counters that it looks at is soon followed by another.
const WORTH_ANOTHER_SWEEP: i64 = 25;

pub struct Partition {
    pub redis: Option<Remote>,
    pub long_windows: LongWindows,
    /// Unset if requests are denied while Redis is down.
    local_hash: Option<LocalHash>,
    member: Member,
    /// False if the host is known not to have this replica's lease.
    joined: bool,
    call: Call,
    /// For all the calls of the batch under way.
    deadline: Instant,
    holdings: Holdings,
    last_known: LastKnown,
    /// Redis's time when it last responded, and when that was. An outage runs on from it.
    clock: Option<(Millis, Instant)>,
    replicas_in_redis: i64,
    pub replicas_in_database: i64,
    /// Many counters of addresses and values seem to be stale.
    pub wants_sweep: bool,
}

pub struct Ran {
    /// False if no host could run the steps.
    pub done: bool,
    /// Why Redis was lost, if that happened just now.
    pub fault: Option<Fault>,
}

impl Partition {
    pub fn new(redis: Option<Remote>, local_hash: Option<LocalHash>) -> Self {
        Self {
            redis,
            long_windows: LongWindows::default(),
            local_hash,
            member: Member::generate(),
            joined: false,
            call: Call::default(),
            deadline: Instant::now(),
            holdings: Holdings::default(),
            last_known: LastKnown::default(),
            clock: None,
            replicas_in_redis: 1,
            replicas_in_database: 1,
            wants_sweep: false,
        }
    }

    pub fn is_on_redis(&self) -> bool {
        self.redis.as_ref().is_some_and(Remote::is_connected)
    }

    fn is_cut_off(&self) -> bool {
        self.redis.is_some() && !self.is_on_redis()
    }

    /// Whether there are long windows to restore, and a host to take them.
    pub fn is_restoring(&self) -> bool {
        !self.long_windows.is_restored() && !self.is_cut_off()
    }

    /// Changes whenever the counters may no longer be the ones that earlier steps took from.
    pub fn epoch(&self) -> i64 {
        self.member.lease_id
    }

    /// Moves to Redis, or with `None` away from it.
    pub fn switch(&mut self, connection: Option<Pooled>) {
        if let Some(redis) = &mut self.redis {
            redis.set_connection(connection);
            self.rejoin();
        }
    }

    /// Joins again with the next batch, after which the script trusts no copy of what the database holds.
    pub fn rejoin(&mut self) {
        self.joined = false;
    }

    /// Takes in counts from the database.
    pub fn merge(&mut self, counts: Vec<WindowCount>, at_start: bool) {
        let on_redis = self.is_on_redis();
        for count in counts {
            let known = self.long_windows.merge(count, on_redis && !at_start);
            // In an outage, what the others admit comes out of their own shares.
            if self.redis.is_some() && (on_redis || at_start) {
                self.last_known.learn(known);
            }
        }
    }

    /// Cleans a part of the replica's own memory.
    pub fn forget_some(&mut self) {
        let now = self.now();
        self.last_known.forget_some_before(now);
        self.long_windows.forget_some_before(now);
        if let Some(local_hash) = self.local_hash.as_ref().filter(|_| self.is_on_redis()) {
            local_hash.forget_some_before(now);
        }
    }

    /// Fills in the readings of `steps`, the oldest of which has already `waited` for Redis.
    pub async fn run(&mut self, mode: Mode, steps: &mut [Vec<Claim>], waited: Duration) -> Ran {
        let mut fault = None;
        if let Some(redis) = self.redis.as_ref().filter(|redis| redis.is_connected()) {
            (self.deadline, self.member.sharers) = (Instant::now() + redis.timeout.saturating_sub(waited), 1);
            fault = self.run_as_member(mode, steps).await.err();
            if fault.is_some() {
                self.switch(None);
            }
        }
        let (on_redis, cut_off) = (self.is_on_redis(), self.is_cut_off());
        let done = on_redis || (self.local_hash.is_some() && self.run_here(mode, steps).await);
        let now = self.now();
        for step in steps {
            if !done {
                self.holdings.follow_releases(step);
                continue;
            }
            self.holdings.follow(step);
            if on_redis {
                self.long_windows.follow(step, now);
                if self.local_hash.is_some() {
                    self.last_known.follow(step, &self.holdings, now);
                }
            } else if cut_off {
                self.long_windows.follow_outage(step, now);
                self.last_known.follow_outage(step);
            }
        }
        Ran { done, fault }
    }

    async fn run_here(&mut self, mode: Mode, steps: &mut [Vec<Claim>]) -> bool {
        let (now, sharers) = (self.now(), self.replicas_in_redis.max(self.replicas_in_database));
        self.member.sharers = sharers;
        let seeds = self.last_known.seeds(steps, sharers, now);
        let mut seeded = Ok(());
        for seeds in seeds.chunks(MOST_CLAIMS) {
            seeded = seeded.and(self.run_as_member(Mode::Run, &mut [seeds.to_vec()]).await);
        }
        let mut limits = Vec::new();
        for claim in steps.iter_mut().flatten() {
            limits.push(claim.limit);
            claim.limit = self.last_known.limit_to_share(claim, sharers, now);
        }
        let result = seeded.and(self.run_as_member(mode, steps).await);
        steps.iter_mut().flatten().zip(limits).for_each(|(claim, limit)| claim.limit = limit);
        result.inspect_err(|error| tracing::error!(%error, "the limit script failed")).is_ok()
    }

    async fn run_as_member(&mut self, mode: Mode, steps: &mut [Vec<Claim>]) -> Result<(), Fault> {
        if self.joined && self.restore_and_call(mode, steps).await? {
            return Ok(());
        }
        let is_only_joining = steps.is_empty() && mode != Mode::Leave;
        self.joined = self.join().await? && (is_only_joining || self.restore_and_call(mode, steps).await?);
        if self.joined { Ok(()) } else { Err(other("it keeps losing its data")) }
    }

    /// Takes a new lease, and states all that this replica holds.
    async fn join(&mut self) -> Result<bool, Fault> {
        self.member.change_lease_id();
        if self.is_on_redis() {
            self.long_windows.mark_all_unrestored();
        }
        let statement = self.holdings.statement();
        let (first, rest) = statement.split_at(statement.len().min(MOST_CLAIMS));
        let mut known = self.call(Mode::Join, &mut [first.to_vec()]).await?;
        for chunk in rest.chunks(MOST_CLAIMS) {
            known &= self.call(Mode::Run, &mut [chunk.to_vec()]).await?;
        }
        Ok(known)
    }

    async fn restore_and_call(&mut self, mode: Mode, steps: &mut [Vec<Claim>]) -> Result<bool, Fault> {
        let restores =
            if self.is_restoring() && mode != Mode::Leave { self.long_windows.restores(steps) } else { Vec::new() };
        for restores in restores.chunks(MOST_CLAIMS) {
            if !self.call(Mode::Run, &mut [restores.to_vec()]).await? {
                return Ok(false);
            }
        }
        let only_restored = !restores.is_empty() && steps.is_empty() && mode == Mode::Run;
        Ok(only_restored || self.call(mode, steps).await?)
    }

    /// Says whether the host knew this replica, and so ran the steps.
    async fn call(&mut self, mode: Mode, steps: &mut [Vec<Claim>]) -> Result<bool, Fault> {
        self.member.sequence += 1;
        self.call.encode(mode, self.member, steps);
        let reply = match self.redis.as_mut().filter(|redis| redis.is_connected()) {
            Some(redis) => redis.run(&self.call, self.deadline).await?,
            None => {
                embedded::run(&self.call, self.local_hash.as_ref().ok_or(Fault::Timeout)?, self.now()).map_err(other)?
            }
        };
        match call::decode(&reply, steps).ok_or_else(|| other("its reply is unreadable"))? {
            Reply::Done { now, replicas } => {
                self.wants_sweep |= mode == Mode::Sweep && call::last_number(&reply) >= WORTH_ANOTHER_SWEEP;
                if mode == Mode::Join {
                    self.long_windows.set_silences(call::silences(&reply), now);
                }
                if self.is_on_redis() {
                    (self.clock, self.replicas_in_redis) = (Some((now, Instant::now())), replicas);
                }
                Ok(true)
            }
            Reply::Stranger => Ok(false),
            Reply::Repeat => Err(other("a reply was lost")),
        }
    }

    pub fn now(&self) -> Millis {
        match self.clock {
            Some((then, instant)) => then + time::millis(instant.elapsed()),
            None => time::since_epoch(SystemTime::now()),
        }
    }
}
