//! Commits one queue's orders, many to a transaction, and tries again until each is recorded or its time is up.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::backlog::{Backlog, Class};
use super::order::{COMMIT_TIMEOUT, Order, Unrecorded};
use super::posting::{self, Posted};
use super::work::Work;
use crate::batch::Worker;
use crate::domain::id::AccountId;
use crate::limiter::Limiter;
use crate::store::ledger::Balances;
use crate::store::{Result, Store, StoreError};

/// These keep one commit, and the time for which it holds its locks, short. One response alone may be larger.
const LARGEST_BATCH: usize = 1000;
const MOST_BYTES: usize = 2 << 20;
/// A connection that is silent for this long is replaced. It doubles each time, in case the database is only slow.
const FIRST_TIMEOUT: Duration = Duration::from_secs(4);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// After a commit this slow, the writer pauses, or it would take the locks again before any other replica could.
const SLOW_COMMIT: Duration = Duration::from_secs(1);
/// Longer than a writer of stuck accounts takes between two tries.
const TURN_FOR_OTHERS: Duration = Duration::from_millis(400);

pub struct Writer {
    class: Class,
    store: Store,
    backlog: Arc<Backlog>,
    limiter: Arc<Limiter>,
    stopping: CancellationToken,
    timeout: Duration,
    was_commit_slow: bool,
    /// Rounds in a row that the database as a whole has failed.
    failures: u32,
    /// The accounts whose bad rows have been logged.
    logged: HashMap<AccountId, Instant>,
}

/// Which balances a transaction waits for. It takes the others only if they are free.
#[derive(Clone, Copy, PartialEq)]
enum WaitFor {
    All,
    One(AccountId),
    None,
}

impl Worker for Writer {
    type Item = Order;

    async fn run(&mut self, pending: &mut Vec<Order>) {
        let (now, is_stopping) = (Instant::now(), self.stopping.is_cancelled());
        let is_overdue = |order: &&mut Order| order.deadline().is_some_and(|deadline| is_stopping || deadline <= now);
        pending.iter_mut().filter(is_overdue).for_each(Order::give_up);
        self.backlog.note(self.class, pending);
        let deadline = pending.iter().filter_map(Order::deadline).min();

        let (mut batches, mut result, mut has_recorded) = (take_batches(pending), Ok(()), false);
        while let Some(mut batch) = batches.pop() {
            if result.is_ok() && !batch.is_empty() {
                let before = batch.len();
                result = self.write(&mut batch, deadline).await;
                has_recorded |= batch.len() < before;
            }
            match result {
                // Somebody's row is at fault, and halving finds out whose.
                Err(StoreError::Locked | StoreError::BadRow(_)) if let Some(half) = split_by_account(&mut batch) => {
                    batches.extend([half, batch]);
                    result = Ok(());
                }
                Err(StoreError::Locked | StoreError::BadRow(_)) | Ok(()) => {
                    self.set_aside(batch, std::mem::replace(&mut result, Ok(())).err(), pending);
                }
                Err(_) => pending.append(&mut batch),
            }
        }
        self.backlog.note(self.class, pending);
        self.take_stock(result, now, pending);
        if std::mem::take(&mut self.was_commit_slow) {
            sleep(TURN_FOR_OTHERS).await;
        } else if !has_recorded && self.failures != 1 && !pending.is_empty() {
            sleep(RETRY_INTERVAL).await;
        }
    }
}

impl Writer {
    pub fn new(
        class: Class,
        store: Store,
        backlog: Arc<Backlog>,
        limiter: Arc<Limiter>,
        stopping: CancellationToken,
    ) -> Self {
        let logged = HashMap::default();
        Self {
            class,
            store,
            backlog,
            limiter,
            stopping,
            timeout: FIRST_TIMEOUT,
            was_commit_slow: false,
            failures: 0,
            logged,
        }
    }

    /// Takes out of `batch` what it records. What stays after a success is of accounts whose balances are locked.
    async fn write(&mut self, batch: &mut Vec<Order>, deadline: Option<Instant>) -> Result<()> {
        // Stuck accounts take turns at being waited for, so one that is only busy gets its place in the lock's queue.
        let first = match self.class {
            Class::Stuck => WaitFor::One(batch[rand::random_range(..batch.len())].work.account()),
            Class::Main | Class::Bulky => WaitFor::All,
        };
        let stopping = self.stopping.clone();
        let attempts = async {
            match self.attempt(batch, first).await {
                Err(StoreError::Locked) => self.attempt(batch, WaitFor::None).await,
                result => result,
            }
        };
        let posted = match deadline {
            None => attempts.await?,
            Some(deadline) => tokio::select! {
                biased;
                posted = attempts => posted?,
                () = sleep_until(deadline) => return Err(StoreError::Timeout),
                () = stopping.cancelled() => return Err(StoreError::Timeout),
            },
        };
        *batch = batch.drain(..).zip(posted).filter_map(|(order, posted)| self.deliver(order, posted)).collect();
        Ok(())
    }

    async fn attempt(&mut self, batch: &mut Vec<Order>, wait_for: WaitFor) -> Result<Vec<Posted>> {
        let mut db = self.store.session().await?;
        // Without a network, a wait is only slow. Giving it up would lose this writer's place in the queue.
        db.set_timeout(if self.store.is_local() { COMMIT_TIMEOUT } else { self.timeout });
        db.begin().await?;
        let posting = async {
            let accounts: Vec<_> = batch.iter().map(|order| order.work.account()).collect();
            let balances = match wait_for {
                WaitFor::All => db.lock_balances(&accounts).await?,
                WaitFor::One(account) => db.lock_free_balances(&accounts, Some(account)).await?,
                WaitFor::None => db.lock_free_balances(&accounts, None).await?,
            };
            self.add_late_charges(batch, &balances);
            posting::apply(&mut db, balances, batch).await
        };
        let posted = match posting.await {
            Err(error @ (StoreError::Locked | StoreError::BadRow(_))) => return db.rollback().await.and(Err(error)),
            posted => posted?,
        };
        if !self.store.is_writable() && !db.has_written() {
            // Finding a charge in the ledger shows that commits work. It must not wait for another slow one.
            let is_found = |(order, posted): (&Order, &Posted)| {
                order.in_doubt && matches!((&order.work, posted), (Work::Charge(_), Posted::Recorded(_)))
            };
            if batch.iter().zip(&posted).any(is_found) {
                self.store.report_write(Ok(()));
            } else {
                db.probe_write().await?;
            }
        }
        if !db.has_written() {
            return db.rollback().await.map(|()| posted);
        }
        for (order, _) in batch.iter_mut().zip(&posted).filter(|(_, posted)| !matches!(posted, Posted::Locked)) {
            order.in_doubt = true;
        }
        let began = Instant::now();
        db.commit_within(COMMIT_TIMEOUT).await?;
        self.was_commit_slow |= began.elapsed() > SLOW_COMMIT;
        self.store.report_write(Ok(()));
        Ok(posted)
    }

    /// Replicas take turns at a busy account's balance, so each turn takes all the charges that have come meanwhile.
    fn add_late_charges(&self, batch: &mut Vec<Order>, balances: &Balances) {
        let is_ordinary = |order: &Order| !order.in_doubt && order.work.bytes() == 0;
        if self.class == Class::Main && batch.iter().all(is_ordinary) {
            let fits = |order: &Order| {
                matches!(&order.work, Work::Charge(charge) if balances.balance(charge.account).is_some())
                    && is_ordinary(order)
            };
            self.backlog.queue(self.class).take_some(batch, LARGEST_BATCH.saturating_sub(batch.len()), fits);
        }
    }

    /// Returns the order if it is still to be recorded.
    fn deliver(&self, order: Order, posted: Posted) -> Option<Order> {
        let result = match posted {
            Posted::Locked => return Some(order),
            Posted::Recorded(recorded) => Ok(recorded),
            Posted::Impossible(error) => {
                tracing::error!(account_id = order.work.account().0, %error, "a ledger entry cannot be made");
                Err(Unrecorded { reversal: None })
            }
        };
        // A request publishes its own charge, in the step that ends its reservation.
        if let (Work::Amendment(_), Ok(recorded)) = (&order.work, &result) {
            self.limiter.refund_budgets(&recorded.budget_returns);
            self.limiter.publish(&recorded.snapshots);
        }
        order.reply.map(|reply| reply.send(result));
        None
    }

    fn set_aside(&mut self, orders: Vec<Order>, error: Option<StoreError>, pending: &mut Vec<Order>) {
        for mut order in orders {
            let account = order.work.account();
            if error.is_some() || order.since.elapsed() > FIRST_TIMEOUT {
                self.logged.retain(|_, at| at.elapsed() < COMMIT_TIMEOUT);
                self.logged.entry(account).or_insert_with(|| {
                    let error = error.as_ref().unwrap_or(&StoreError::Locked);
                    tracing::warn!(account_id = account.0, %error, "an account's charges are waiting for its rows");
                    Instant::now()
                });
            }
            order.is_stuck = true;
            if self.class == Class::Stuck { pending.push(order) } else { self.backlog.push(order) }
        }
    }

    fn take_stock(&mut self, result: Result<()>, began: Instant, pending: &[Order]) {
        let Err(error) = result else {
            self.failures = 0;
            if began.elapsed() < FIRST_TIMEOUT {
                self.timeout = FIRST_TIMEOUT;
            }
            return;
        };
        self.failures += 1;
        let is_outage = match error {
            StoreError::Timeout => {
                self.timeout = COMMIT_TIMEOUT.min(self.timeout * 2);
                self.class == Class::Main && pending.iter().any(|order| order.since.elapsed() > COMMIT_TIMEOUT / 2)
            }
            // One broken connection is not yet an outage.
            _ => self.failures > 1,
        };
        if is_outage {
            self.store.report_write(Err(&error));
        }
    }
}

/// The next batch, and after it those of its orders that may be recorded already. Looking them up needs no commit, so
/// they run first and by themselves. If there is too much for one batch, accounts take turns.
fn take_batches(pending: &mut Vec<Order>) -> Vec<Vec<Order>> {
    let mut count = pending.len();
    if count > LARGEST_BATCH || pending.iter().map(|order| order.work.bytes()).sum::<usize>() > MOST_BYTES {
        let mut turns = HashMap::<AccountId, usize>::default();
        pending.sort_by_key(|order| order.since);
        let mut by_turn: Vec<_> = (pending.drain(..))
            .map(|order| (*turns.entry(order.work.account()).and_modify(|turn| *turn += 1).or_default(), order))
            .collect();
        by_turn.sort_by_key(|(turn, _)| *turn);
        pending.extend(by_turn.into_iter().map(|(_, order)| order));
        let mut bytes = 0;
        let is_full = |order: &Order| {
            bytes += order.work.bytes();
            bytes >= MOST_BYTES
        };
        count = pending.iter().position(is_full).map_or(count, |last| last + 1).min(LARGEST_BATCH);
    }
    let (in_doubt, fresh) = pending.drain(..count).partition(|order| order.in_doubt);
    vec![fresh, in_doubt]
}

/// Takes out the orders of half of the accounts, unless there is only one.
fn split_by_account(batch: &mut Vec<Order>) -> Option<Vec<Order>> {
    let mut accounts: Vec<_> = batch.iter().map(|order| order.work.account()).collect();
    accounts.sort_unstable();
    accounts.dedup();
    let middle = *accounts.get(accounts.len() / 2).filter(|_| accounts.len() > 1)?;
    Some(batch.extract_if(.., |order| order.work.account() >= middle).collect())
}
