//! Runs one partition's batches: on Redis while it answers, else in this process.

use std::time::{Instant, SystemTime};

use super::call::{self, Call, MOST_CLAIMS, Member, Mode, Reply};
use super::cells::Cells;
use super::claim::Claim;
use super::embedded;
use super::memory::{Holdings, LastKnown};
use super::pool::{Fault, Pooled, other};
use super::remote::Remote;
use crate::domain::time::{self, Millis};

pub struct Partition {
    pub redis: Option<Redis>,
    /// Unset if requests are denied while Redis is down.
    cells: Option<Cells>,
    member: Member,
    call: Call,
    holdings: Holdings,
    last_known: LastKnown,
}

pub struct Redis {
    pub remote: Remote,
    connection: Option<Pooled>,
    /// Redis's time when it last answered, and when that was. An outage runs on from it.
    clock: Option<(Millis, Instant)>,
    replicas: i64,
}

pub struct Ran {
    /// False if no host could run the steps.
    pub answered: bool,
    /// Why Redis was lost, if that happened just now.
    pub fault: Option<Fault>,
}

impl Redis {
    pub fn new(remote: Remote) -> Self {
        Self { remote, connection: None, clock: None, replicas: 1 }
    }
}

impl Partition {
    pub fn new(redis: Option<Redis>, cells: Option<Cells>) -> Self {
        let member = Member::generate();
        Self {
            redis,
            cells,
            member,
            call: Call::default(),
            holdings: Holdings::default(),
            last_known: LastKnown::default(),
        }
    }

    pub fn is_on_redis(&self) -> bool {
        self.redis.as_ref().is_some_and(|redis| redis.connection.is_some())
    }

    /// Changes whenever the counters may no longer be the ones that earlier steps took from.
    pub fn epoch(&self) -> i64 {
        self.member.holder
    }

    /// Moves to Redis, or with `None` away from it.
    pub fn switch(&mut self, connection: Option<Pooled>) {
        if let Some(redis) = &mut self.redis {
            self.member.sharers = if connection.is_some() { 1 } else { redis.replicas };
            // After a fault, a connection may lead to a server that is no longer the primary, so it is not used again.
            drop(std::mem::replace(&mut redis.connection, connection).map(Pooled::take));
            // The new host will not know this holder, and so will be told all that is held.
            self.member.change_holder();
        }
    }

    pub fn forget_stale(&mut self) {
        self.last_known.forget_before(self.now());
    }

    /// Fills in the readings of `steps`.
    pub async fn run(&mut self, mode: Mode, steps: &mut [Vec<Claim>]) -> Ran {
        let mut fault = None;
        if self.is_on_redis() {
            fault = self.run_as_member(mode, steps).await.err();
            if fault.is_some() {
                self.switch(None);
            }
        }
        let on_redis = self.is_on_redis();
        let answered = on_redis || (self.cells.is_some() && self.run_here(mode, steps).await);
        let now = self.now();
        for step in steps {
            if answered {
                self.holdings.follow(step)
            } else {
                self.holdings.follow_releases(step)
            }
            if on_redis && self.cells.is_some() {
                self.last_known.follow(step, &self.holdings, now);
            }
        }
        Ran { answered, fault }
    }

    async fn run_here(&mut self, mode: Mode, steps: &mut [Vec<Claim>]) -> bool {
        let now = self.now();
        let seeds = self.last_known.seeds(steps, now);
        let seeded = if seeds.is_empty() { Ok(()) } else { self.run_as_member(Mode::Run, &mut [seeds]).await };
        let mut limits = Vec::new();
        for claim in steps.iter_mut().flatten() {
            limits.push(claim.limit);
            claim.limit = self.last_known.limit_to_share(claim, self.member.sharers, now);
        }
        let result = seeded.and(self.run_as_member(mode, steps).await);
        steps.iter_mut().flatten().zip(limits).for_each(|(claim, limit)| claim.limit = limit);
        result.inspect_err(|error| tracing::error!(%error, "the limit script failed")).is_ok()
    }

    async fn run_as_member(&mut self, mode: Mode, steps: &mut [Vec<Claim>]) -> Result<(), Fault> {
        if self.call(mode, steps).await? {
            return Ok(());
        }
        self.member.change_holder();
        let statement = self.holdings.statement();
        let (first, rest) = statement.split_at(statement.len().min(MOST_CLAIMS));
        let mut known = self.call(Mode::Join, &mut [first.to_vec()]).await?;
        for chunk in rest.chunks(MOST_CLAIMS) {
            known &= self.call(Mode::Run, &mut [chunk.to_vec()]).await?;
        }
        if known && self.call(mode, steps).await? { Ok(()) } else { Err(other("it keeps losing its data")) }
    }

    /// Says whether the host knew this replica, and so ran the steps.
    async fn call(&mut self, mode: Mode, steps: &mut [Vec<Claim>]) -> Result<bool, Fault> {
        self.member.sequence += 1;
        self.call.encode(mode, self.member, steps);
        let reply = match &mut self.redis {
            Some(Redis { remote, connection: Some(connection), .. }) => remote.run(connection, &self.call).await?,
            _ => embedded::run(&self.call, self.cells.as_ref().ok_or(Fault::Timeout)?, self.now()).map_err(other)?,
        };
        match call::decode(&reply, steps).ok_or_else(|| other("its reply is unreadable"))? {
            Reply::Done { now, replicas } => {
                if let Some(redis) = self.redis.as_mut().filter(|redis| redis.connection.is_some()) {
                    (redis.clock, redis.replicas) = (Some((now, Instant::now())), replicas);
                }
                Ok(true)
            }
            Reply::Stranger => Ok(false),
            Reply::Repeat => Err(other("a reply was lost")),
        }
    }

    fn now(&self) -> Millis {
        match self.redis.as_ref().and_then(|redis| redis.clock) {
            Some((then, instant)) => then + time::millis(instant.elapsed()),
            None => time::since_epoch(SystemTime::now()),
        }
    }
}
