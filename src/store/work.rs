//! What a gateway has to write down, and how a batch of it becomes one transaction.

use std::collections::BTreeMap;

use super::books::{Books, Cause, Entry, EntryKind, Served};
use super::history::RequestRow;
use super::jobs::{Job, JobKey};
use super::keys::{Held, Kept};
use super::{Result, Session};
use crate::domain::counter::{Counter, Snapshot};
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
    /// The job that ends with this refund, and its slots.
    pub job: Option<(JobKey, End, Vec<Counter>)>,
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
    fn account(&self) -> AccountId {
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
            job: self.job.as_ref().map(|job| (job.key.clone(), End::Failed, job.slots.clone())),
            key: self.key.as_ref().map(|key| key.0.clone()),
        }
    }
}

/// Does all but commit.
pub(super) async fn apply(db: &mut Session, batch: &[&Work]) -> Result<Vec<Booked>> {
    db.begin().await?;
    // Holding the balances also waits out an earlier transaction on them whose fate is still unknown.
    let books = Books::open(db, &batch.iter().map(|work| work.account()).collect::<Vec<_>>()).await?;
    let mut charged = BTreeMap::new();
    for work in batch {
        if let Work::Refund(refund) = work {
            charged.insert(refund.request.as_str(), db.request(&refund.request).await?);
        }
    }
    let mut transaction = Transaction { db, books, slots: BTreeMap::new(), refunded: BTreeMap::new() };
    let mut results = Vec::with_capacity(batch.len());
    for work in batch {
        let (mut booked, slots) = match work {
            Work::Charge(charge) => transaction.charge(charge).await?,
            Work::Refund(refund) => {
                transaction.refund(refund, charged.get(refund.request.as_str()).and_then(Option::as_ref)).await?
            }
        };
        booked.snapshots.extend(transaction.books.balance(work.account()));
        results.push((booked, slots));
    }
    let Transaction { db, books, slots, .. } = transaction;
    books.close(db).await?;
    let slots = db.move_slots(&slots).await?;
    let finish = |(mut booked, changed): (Booked, &[Counter])| {
        booked.snapshots.extend(changed.iter().filter_map(|counter| slots.get(counter)));
        booked
    };
    Ok(results.into_iter().map(finish).collect())
}

struct Transaction<'a, 'db> {
    db: &'db mut Session,
    books: Books<'a>,
    /// How many slots jobs take, or give back.
    slots: BTreeMap<Counter, i64>,
    /// By request, since the ledger does not show this batch's own refunds yet.
    refunded: BTreeMap<&'a str, i64>,
}

impl<'a> Transaction<'a, '_> {
    async fn charge(&mut self, charge: &'a Charge) -> Result<(Booked, &'a [Counter])> {
        let mut booked = Booked { credits: charge.credits, ..Booked::default() };
        let mut slots: &[Counter] = &[];
        if let Some((held, kept)) = charge.key.as_deref()
            && !self.db.keep_answer(held, kept, self.books.now).await?
        {
            booked = Booked { superseded: true, ..Booked::default() };
        } else if let Some(job) = &charge.job
            && self.db.open_job(job).await?
        {
            booked.credits = job.terms.reserved;
            slots = self.move_slots(&job.slots, 1);
        }
        if let Some(route) = &charge.route {
            let served = Served {
                id: charge.request.as_str(),
                route,
                token: charge.token,
                status: charge.status,
                at: self.books.now,
            };
            let (account, credits) = (charge.account, -booked.credits);
            self.books.post(Entry { account, kind: EntryKind::Charge, credits, reason: Cause::Request(served) });
        }
        Ok((booked, slots))
    }

    async fn refund(&mut self, refund: &'a Refund, charged: Option<&'a RequestRow>) -> Result<(Booked, &'a [Counter])> {
        let mut slots: &[Counter] = &[];
        if let Some((job, end, held)) = &refund.job {
            let closed = self.db.close_job(job, &refund.request, *end).await?;
            slots = self.move_slots(held, -i64::from(closed));
            // A job settles once, whoever else has seen it end.
            if !closed && refund.kind != EntryKind::Reversal {
                return Ok((Booked::default(), slots));
            }
        }
        self.db.release_keys(refund.key.as_slice()).await?;
        let refunded = self.refunded.entry(&refund.request).or_default();
        let credits = charged.map_or(0, |request| (request.credits - *refunded - refund.keep).max(0));
        *refunded += credits;
        if let Some(RequestRow { id, route, token, status, at, .. }) = charged.filter(|_| credits > 0) {
            let served = Served { id, route, token: *token, status: *status, at: *at };
            self.books.post(Entry {
                account: refund.account,
                kind: refund.kind,
                credits,
                reason: Cause::Request(served),
            });
        }
        Ok((Booked { credits, ..Booked::default() }, slots))
    }

    fn move_slots(&mut self, counters: &'a [Counter], by: i64) -> &'a [Counter] {
        counters.iter().for_each(|counter| *self.slots.entry(*counter).or_default() += by);
        counters
    }
}
