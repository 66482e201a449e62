//! What one request asks of the limiter, and which refusal it gets if there is no room.

use std::time::Duration;

use foldhash::HashSet;

use super::{Subject, values};
use crate::config::{BucketUse, Route, RouteBucket};
use crate::domain::bucket::{Bucket, Counts, Reservation, Scope};
use crate::domain::counter::{Counter, Part};
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::time::{Millis, seconds_up, timestamp};
use crate::limiter::{Action, Claim, Measure, Verdict};

#[derive(Clone, Copy)]
pub struct Requirements<'a> {
    pub subject: Subject<'a>,
    pub route: &'a Route,
    pub reservation: Reservation,
    /// Even a request that reserves no credits may have to show the balance.
    pub reads_balance: bool,
    /// A replayed response needs no slots.
    pub takes_slots: bool,
    /// No replica ever gives rate units back, so an empty bucket stays empty until its time.
    pub refusals_last: bool,
}

/// How a request meets each of its route's buckets, as its quote says. Until the request has been read it is unset,
/// and the buckets that depend on what it holds are left out.
pub type Uses<'a> = Option<&'a [BucketUse]>;

impl<'a> Requirements<'a> {
    /// The bucket of a claim. The balance has none.
    pub fn bucket(&self, claim: &Claim) -> Option<&'a Bucket> {
        self.route.buckets.get(claim.tag).map(|draw| &*draw.bucket)
    }

    /// The first of the route's buckets that could not admit this request even if nothing had been used.
    pub fn never_fits(&self, uses: Uses) -> Result<Option<&'a RouteBucket>, Refusal> {
        let claims = self.unchecked_claims(Action::Take, uses)?;
        Ok(claims.iter().find(|claim| can_never_fit(claim)).and_then(|claim| self.route.buckets.get(claim.tag)))
    }

    pub(super) fn claims(&self, action: Action, uses: Uses) -> Result<Vec<Claim>, Refusal> {
        let mut claims = self.unchecked_claims(action, uses)?;
        if let Some(claim) = claims.iter().find(|claim| can_never_fit(claim)) {
            return Err(Reason::Forbidden.because("your limits do not allow this request").by_bucket(claim.tag));
        }
        if !self.takes_slots {
            claims.retain(|claim| claim.is_rate() || claim.counter.is_balance());
        }
        Ok(claims)
    }

    /// The values of lists come last, so that the first call of the script has all the rest.
    fn unchecked_claims(&self, action: Action, uses: Uses) -> Result<Vec<Claim>, Refusal> {
        let (mut claims, mut of_lists) = (Vec::with_capacity(self.route.buckets.len() + 1), Vec::new());
        for (tag, draw) in self.route.buckets.iter().enumerate() {
            let values = match uses.and_then(|uses| uses.get(tag)) {
                Some(BucketUse { applies: true, values }) => &values[..],
                None if draw.when.is_always() && draw.by.is_none() => &[],
                _ => continue,
            };
            let units = draw.bucket.units(self.route.weight, self.reservation);
            let Some((claim, _)) = self.subject.claim(draw, action, units) else { continue };
            let claim = Claim { tag, ..claim };
            match values {
                [] => claims.push(claim),
                [value] => claims.push(values::claim_on(value, claim, &draw.bucket, self.subject.owner())),
                list => of_lists.extend(values::claims_on(list, claim, &draw.bucket, self.subject.owner())?),
            }
        }
        if let Some(account) = self.subject.account.filter(|_| self.reads_balance) {
            let balance = Claim::new(Counter::balance(account.id), Measure::Balance, action, self.reservation.credits);
            claims.push(Claim { limit: account.overdraft, ..balance });
        }
        claims.append(&mut of_lists);
        Ok(claims)
    }

    /// The claims to take, with those on `crowded` counters moved to the one that the account's surplus values share.
    pub(super) fn claims_sharing(&self, uses: Uses, crowded: &HashSet<Counter>) -> Result<Vec<Claim>, Refusal> {
        let mut claims = self.claims(Action::Take, uses)?;
        values::share(&mut claims, crowded, |claim| {
            let draw = &self.route.buckets[claim.tag];
            let whole = self.subject.claim(draw, Action::Peek, 0).map_or(claim.counter, |(whole, _)| whole.counter);
            whole.divide(draw.bucket.kind, Part::Overflow(self.subject.owner()))
        });
        Ok(claims)
    }

    /// The claim whose refusal comes first; among rates, the one with the longest wait.
    pub fn obstacle<'v>(&self, verdict: &'v Verdict) -> Option<&'v Claim> {
        const ORDER: [Reason; 4] =
            [Reason::InsufficientCredits, Reason::RateLimited, Reason::ConcurrencyLimited, Reason::Busy];
        let rank =
            |claim: &&Claim| (ORDER.iter().position(|reason| *reason == self.reason(claim)), -claim.reading.wait);
        self.refusing(verdict).min_by_key(rank)
    }

    pub(super) fn refusal(&self, verdict: &Verdict) -> Option<Refusal> {
        Some(self.refusal_by(self.obstacle(verdict)?, self.longest_wait(verdict)?))
    }

    /// A client who waits this long is admitted.
    pub(super) fn longest_wait(&self, verdict: &Verdict) -> Option<Millis> {
        self.refusing(verdict).map(|claim| claim.reading.wait).max()
    }

    pub(super) fn refusal_by(&self, claim: &Claim, wait: Millis) -> Refusal {
        let refusal = match self.reason(claim) {
            Reason::InsufficientCredits => {
                return Refusal::insufficient_credits(claim.amount, claim.reading.left);
            }
            reason @ Reason::RateLimited => match self.bucket(claim).filter(|_| claim.is_long_window()) {
                Some(Bucket { name, counts, .. }) => {
                    let (count, period, reset) = (claim.limit, claim.period, timestamp(claim.reading.mark));
                    let state = match (counts, claim.reading.left) {
                        (Counts::Requests, _) | (_, ..=0) => "is used up".to_owned(),
                        (_, left) => format!("has {left} left of the {} that this request needs", claim.amount),
                    };
                    reason.because(format!("the limit `{name}` of {count}/{period} {state}, and resets at {reset}"))
                }
                None => reason.because("too many requests"),
            },
            reason @ Reason::ConcurrencyLimited => reason.because("too many requests at once"),
            _ => Refusal::busy(),
        };
        Refusal { shape: self.bucket(claim).and_then(|bucket| bucket.error.clone()), ..refusal }
            .retry_after(seconds_up(wait))
            .by_bucket(claim.tag)
    }

    pub(super) fn can_queue(&self) -> bool {
        self.route.buckets.iter().any(|draw| draw.bucket.queue.is_some())
    }

    pub(super) fn queue(&self, claim: &Claim) -> Option<Duration> {
        self.bucket(claim).filter(|bucket| !bucket.shadow)?.queue
    }

    pub(super) fn only_queues_refuse(&self, verdict: &Verdict) -> bool {
        self.refusing(verdict).all(|claim| self.queue(claim).is_some())
    }

    fn refusing<'v>(&self, verdict: &'v Verdict) -> impl Iterator<Item = &'v Claim> {
        let can_refuse =
            |claim: &Claim, bucket: &Bucket| !bucket.shadow && (claim.amount > 0 || bucket.counts == Counts::Requests);
        verdict.claims().filter(move |claim| {
            claim.is_over_limit() && self.bucket(claim).is_none_or(|bucket| can_refuse(claim, bucket))
        })
    }

    fn reason(&self, claim: &Claim) -> Reason {
        match self.bucket(claim) {
            None => Reason::InsufficientCredits,
            Some(bucket) if bucket.scope == Scope::Gateway => Reason::Busy,
            Some(_) if claim.is_rate() => Reason::RateLimited,
            Some(_) => Reason::ConcurrencyLimited,
        }
    }
}

fn can_never_fit(claim: &Claim) -> bool {
    claim.action == Action::Take && claim.measure != Measure::Balance && claim.amount.max(1) > claim.limit
}
