//! What a gateway has to write down.

use super::books::EntryKind;
use super::jobs::{Ended, Job};
use super::keys::{Held, Kept};
use crate::domain::counter::Snapshot;
use crate::domain::id::{AccountId, RequestId, TokenId};
use crate::domain::job::End;

pub enum Work {
    Charge(Charge),
    /// Gives credits back. Doing it twice is harmless, so it is retried until it is done.
    Refund(Box<Refund>),
}

pub struct Charge {
    pub account: AccountId,
    pub token: TokenId,
    pub request: RequestId,
    /// Unset on a route without a cost, whose requests are not listed.
    pub route: Option<String>,
    pub status: u16,
    pub credits: i64,
    /// If its id is new, the job opens and its whole reservation is charged instead.
    pub job: Option<Box<Job>>,
    pub key: Option<Box<(Held, Kept)>>,
}

pub struct Refund {
    pub kind: EntryKind,
    pub account: AccountId,
    pub request: String,
    /// How much of the request's charge stands.
    pub keep: i64,
    /// The job that ends with this refund.
    pub job: Option<Ended>,
    /// The idempotency key that can be used again.
    pub key: Option<Held>,
}

#[derive(Default)]
pub struct Booked {
    /// Charged, or refunded.
    pub credits: i64,
    /// The balance just after, and the job slots that have changed.
    pub snapshots: Vec<Snapshot>,
    /// Another request has taken over the idempotency key, so this one is not charged.
    pub superseded: bool,
}

impl Booked {
    pub fn balance(&self) -> Option<Snapshot> {
        self.snapshots.iter().copied().find(|snapshot| snapshot.counter.is_balance())
    }
}

impl Work {
    pub(super) fn account(&self) -> AccountId {
        match self {
            Self::Charge(charge) => charge.account,
            Self::Refund(refund) => refund.account,
        }
    }
}

impl Charge {
    /// What undoes this charge, should it turn out to have been committed.
    pub fn reversal(&self) -> Refund {
        Refund {
            kind: EntryKind::Reversal,
            account: self.account,
            request: self.request.to_string(),
            keep: 0,
            job: self.job.as_ref().map(|job| Ended {
                key: job.key.clone(),
                end: End::Failed,
                slots: job.slots.clone(),
            }),
            key: self.key.as_ref().map(|key| key.0.clone()),
        }
    }
}
