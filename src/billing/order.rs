//! Work on its way to the database, and who waits for it.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::task::task_tracker::{TaskTracker, TaskTrackerToken};

use super::work::{Amendment, Recorded, Work};

/// How long a response waits for its charge. The backend has done the work, so giving up is the last resort.
pub const COMMIT_TIMEOUT: Duration = Duration::from_secs(20);

pub type Reply = oneshot::Sender<Result<Recorded, Unrecorded>>;

pub struct Order {
    pub work: Work,
    pub reply: Option<Reply>,
    pub since: Instant,
    /// A commit that held it went unconfirmed, so it may be recorded already.
    pub in_doubt: bool,
    /// An attempt has failed on one of its own account's rows.
    pub is_stuck: bool,
    pub _unfinished: TaskTrackerToken,
}

pub struct Unrecorded {
    /// Set if a charge may have been committed all the same. The writer has this queued.
    pub reversal: Option<Box<Amendment>>,
}

impl Order {
    /// For work that its caller posts in a transaction of its own.
    pub fn unqueued(work: Work) -> Self {
        let _unfinished = TaskTracker::new().token();
        Self { work, reply: None, since: Instant::now(), in_doubt: false, is_stuck: false, _unfinished }
    }

    /// Only a charge that a response waits for has one.
    pub fn deadline(&self) -> Option<Instant> {
        (matches!(self.work, Work::Charge(_)) && self.reply.is_some()).then(|| self.since + COMMIT_TIMEOUT)
    }

    /// Tells whoever waits that the charge has failed, and becomes its reversal. That is harmless if there is nothing to
    /// reverse, and it keeps the account's new requests refused until its rows can be written again.
    pub fn give_up(&mut self) {
        let Work::Charge(charge) = &self.work else { return };
        if self.in_doubt {
            tracing::warn!(request_id = %charge.request, "a charge may have been committed; if so, it will be reversed");
        }
        let reversal = Box::new(Amendment::Refund(charge.reversal()));
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(Err(Unrecorded { reversal: self.in_doubt.then(|| reversal.clone()) }));
        }
        (self.work, self.in_doubt) = (Work::Amendment(reversal), false);
    }
}
