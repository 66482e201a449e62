//! How a batch of work becomes one transaction: the same few statements, whatever its size.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::books::{Books, Cause, Entry, EntryKind, Served};
use super::history::RequestRow;
use super::work::{Booked, Charge, Refund, Work};
use super::{Result, Session};
use crate::domain::counter::Counter;

/// The ledger's side of a batch, once its keys and jobs are written. Each set is of request ids.
struct Posting<'a> {
    books: Books<'a>,
    kept_their_keys: HashSet<String>,
    opened_jobs: HashSet<String>,
    /// Each drops out once its refund is posted.
    closed_jobs: HashSet<String>,
    /// The requests that are refunded, with what stands of each one's charge.
    charged: HashMap<&'a str, (&'a RequestRow, i64)>,
    /// How many slots jobs take, or give back.
    slots: BTreeMap<Counter, i64>,
}

/// Does all but commit.
pub(super) async fn apply(db: &mut Session, batch: &[&Work]) -> Result<Vec<Booked>> {
    let (mut charges, mut refunds) = (Vec::new(), Vec::new());
    for work in batch {
        match work {
            Work::Charge(charge) => charges.push(charge),
            Work::Refund(refund) => refunds.push(&**refund),
        }
    }
    db.begin().await?;
    // Holding the balances also waits out an earlier transaction on them whose fate is still unknown,
    // and keeps others from these accounts' jobs.
    let books = Books::open(db, &batch.iter().map(|work| work.account()).collect::<Vec<_>>()).await?;

    let answers: Vec<_> = charges.iter().filter_map(|charge| charge.key.as_deref()).collect();
    let kept_their_keys = db.keep_answers(&answers, books.now).await?;
    charges.retain(|charge| !is_superseded(charge, &kept_their_keys));
    let jobs: Vec<_> = charges.iter().filter_map(|charge| charge.job.as_deref()).collect();
    let opened_jobs = db.open_jobs(&jobs).await?;

    let ended: Vec<_> = refunds.iter().filter_map(|refund| Some((&*refund.request, refund.job.as_ref()?))).collect();
    let closed_jobs = db.close_jobs(&ended).await?;
    db.release_keys(&refunds.iter().filter_map(|refund| refund.key.as_ref()).collect::<Vec<_>>()).await?;
    let requests = db.requests_among(&refunds.iter().map(|refund| &*refund.request).collect::<Vec<_>>()).await?;
    let charged = requests.iter().map(|request| (&*request.id, (request, request.credits))).collect();

    let mut posting = Posting { books, kept_their_keys, opened_jobs, closed_jobs, charged, slots: BTreeMap::new() };
    let posted: Vec<_> = batch.iter().map(|work| posting.post(work)).collect();
    posting.books.close(db).await?;
    let slots = db.move_slots(&posting.slots).await?;
    let finish = |(mut booked, changed): (Booked, &[Counter])| {
        booked.snapshots.extend(changed.iter().filter_map(|counter| slots.get(counter)));
        booked
    };
    Ok(posted.into_iter().map(finish).collect())
}

fn is_superseded(charge: &Charge, kept_their_keys: &HashSet<String>) -> bool {
    charge.key.is_some() && !kept_their_keys.contains(charge.request.as_str())
}

impl<'a> Posting<'a> {
    /// Also returns the slots that are concerned.
    fn post(&mut self, work: &'a Work) -> (Booked, &'a [Counter]) {
        let (mut booked, slots) = match work {
            Work::Charge(charge) => self.charge(charge),
            Work::Refund(refund) => self.refund(refund),
        };
        booked.snapshots.extend(self.books.balance(work.account()));
        (booked, slots)
    }

    fn charge(&mut self, charge: &'a Charge) -> (Booked, &'a [Counter]) {
        let Charge { account, token, status, .. } = *charge;
        let (id, superseded) = (charge.request.as_str(), is_superseded(charge, &self.kept_their_keys));
        let (credits, slots) = match &charge.job {
            _ if superseded => (0, &[][..]),
            Some(job) if self.opened_jobs.contains(id) => (job.terms.reserved, self.tally_slots(&job.slots, 1)),
            _ => (charge.credits, &[][..]),
        };
        if let Some(route) = &charge.route {
            let cause = Cause::Request(Served { id, route, token, status, at: self.books.now });
            self.books.post(Entry { account, kind: EntryKind::Charge, credits: -credits, cause });
        }
        (Booked { credits, superseded, ..Booked::default() }, slots)
    }

    fn refund(&mut self, refund: &'a Refund) -> (Booked, &'a [Counter]) {
        let (mut booked, mut slots) = (Booked::default(), &[][..]);
        if let Some(job) = &refund.job {
            let closes = self.closed_jobs.remove(&refund.request);
            slots = self.tally_slots(&job.slots, -i64::from(closes));
            // A job settles once, whoever else has seen it end.
            if !closes && refund.kind != EntryKind::Reversal {
                return (booked, slots);
            }
        }
        if let Some((request, stands)) =
            self.charged.get_mut(&*refund.request).filter(|(_, stands)| *stands > refund.keep)
        {
            booked.credits = std::mem::replace(stands, refund.keep) - refund.keep;
            let RequestRow { ref id, ref route, token, status, at, .. } = **request;
            let cause = Cause::Request(Served { id, route, token, status, at });
            self.books.post(Entry { account: refund.account, kind: refund.kind, credits: booked.credits, cause });
        }
        (booked, slots)
    }

    fn tally_slots(&mut self, counters: &'a [Counter], by: i64) -> &'a [Counter] {
        counters.iter().for_each(|counter| *self.slots.entry(*counter).or_default() += by);
        counters
    }
}
