//! Commits a gateway's work. Whatever arrives during one commit shares the next.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::snapshots::Publish;
use super::work::{Booked, Work};
use super::{REQUEST_PATIENCE, Result, Session, Store, StoreError, posting};

/// Keeps one commit, and the time for which it holds its locks, short.
const LARGEST_BATCH: usize = 1000;
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Bookkeeper {
    inbox: mpsc::UnboundedSender<Order>,
    unfinished: TaskTracker,
}

struct Order {
    work: Work,
    /// Without one, what has changed is published instead.
    reply: Option<oneshot::Sender<Booked>>,
    deadline: Instant,
    _unfinished: TaskTrackerToken,
}

struct Writer {
    store: Store,
    db: Option<Session>,
    publish: Publish,
    /// Refunds that an outage has held up.
    owed: Vec<Order>,
}

struct Failure {
    error: StoreError,
    /// The commit was sent, so it may have happened.
    in_doubt: bool,
}

impl Bookkeeper {
    pub fn start(store: &Store, publish: Publish) -> Self {
        let (inbox, orders) = mpsc::unbounded_channel();
        tokio::spawn(Writer { store: store.clone(), db: None, publish, owed: Vec::new() }.run(orders));
        Self { inbox, unfinished: TaskTracker::new() }
    }

    /// Returns once the work is durable. After an error, a charge does not stand, and a refund still will.
    pub async fn book(&self, work: Work) -> Result<Booked> {
        let (reply, booked) = oneshot::channel();
        self.submit(work, Some(reply));
        booked.await.map_err(|_| StoreError::down())
    }

    pub fn book_later(&self, work: Work) {
        self.submit(work, None);
    }

    /// Returns once nothing is left to write.
    pub async fn drain(&self) {
        self.unfinished.close();
        self.unfinished.wait().await;
    }

    fn submit(&self, work: Work, reply: Option<oneshot::Sender<Booked>>) {
        let deadline = Instant::now() + REQUEST_PATIENCE;
        let _ = self.inbox.send(Order { work, reply, deadline, _unfinished: self.unfinished.token() });
    }
}

impl Writer {
    async fn run(mut self, mut orders: mpsc::UnboundedReceiver<Order>) {
        let mut batch = Vec::new();
        loop {
            // What is owed goes first.
            let deadline = if !self.owed.is_empty() {
                batch.extend(self.owed.drain(self.owed.len().saturating_sub(LARGEST_BATCH)..));
                Instant::now() + REQUEST_PATIENCE
            } else {
                orders.recv_many(&mut batch, LARGEST_BATCH).await;
                let Some(oldest) = batch.first() else { return };
                oldest.deadline
            };
            if !self.write(&mut batch, deadline).await {
                // Until a write works again, whatever arrives fails at once.
                let mut late = Vec::new();
                tokio::select! {
                    () = self.recover() => {}
                    () = turn_away(&mut orders, &mut late) => {}
                }
                self.owed.append(&mut late);
            }
        }
    }

    /// Returns once an empty batch has been committed.
    async fn recover(&mut self) {
        loop {
            sleep(RETRY_INTERVAL).await;
            if self.write(&mut Vec::new(), Instant::now() + REQUEST_PATIENCE).await {
                return self.store.report_write(Ok(()));
            }
        }
    }

    /// Empties `batch`, and says whether it was committed.
    async fn write(&mut self, batch: &mut Vec<Order>, deadline: Instant) -> bool {
        let work: Vec<_> = batch.iter().map(|order| &order.work).collect();
        let mut result = self.attempt(&work, deadline).await;
        // A stale connection or a deadlock is gone on a second try.
        if result.as_ref().is_err_and(|failure| !failure.in_doubt) && Instant::now() < deadline {
            result = self.attempt(&work, deadline).await;
        }
        match result {
            Ok(results) => {
                batch.drain(..).zip(results).for_each(|(order, booked)| self.deliver(order, booked));
                true
            }
            Err(Failure { error, in_doubt }) => {
                self.store.report_write(Err(&error));
                self.owed.extend(batch.drain(..).filter_map(|order| order.fail(in_doubt)));
                false
            }
        }
    }

    async fn attempt(&mut self, work: &[&Work], deadline: Instant) -> Result<Vec<Booked>, Failure> {
        let mut in_doubt = false;
        let transaction = async {
            let mut db = match self.db.take() {
                Some(db) => db,
                None => self.store.session().await?,
            };
            let results = posting::apply(&mut db, work).await?;
            if work.is_empty() {
                // A real change, since one that changes nothing would also succeed on a full disk.
                db.run("UPDATE meta SET revision = revision + 1", &[]).await?;
            }
            in_doubt = true;
            db.commit().await?;
            self.db = Some(db);
            Ok(results)
        };
        let result = timeout_at(deadline, transaction).await.unwrap_or_else(|_| Err(StoreError::timed_out()));
        result.map_err(|error| Failure { error, in_doubt })
    }

    fn deliver(&self, order: Order, booked: Booked) {
        let undelivered = match order.reply {
            Some(reply) => reply.send(booked).err(),
            None => Some(booked).filter(|_| matches!(order.work, Work::Refund(_))),
        };
        if let Some(booked) = undelivered {
            (self.publish)(&booked.snapshots);
        }
    }
}

async fn turn_away(orders: &mut mpsc::UnboundedReceiver<Order>, owed: &mut Vec<Order>) {
    while let Some(order) = orders.recv().await {
        owed.extend(order.fail(false));
    }
    std::future::pending().await
}

impl Order {
    /// Tells whoever waits, and returns what has to be done once the database is back.
    fn fail(self, in_doubt: bool) -> Option<Self> {
        let work = match self.work {
            Work::Charge(charge) if in_doubt => {
                tracing::warn!(request_id = %charge.request, "a charge may have been committed; if so, it will be reversed");
                Work::Refund(Box::new(charge.reversal()))
            }
            Work::Charge(_) => return None,
            refund @ Work::Refund(_) => refund,
        };
        Some(Self { work, reply: None, ..self })
    }
}
