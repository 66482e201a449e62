//! What one request asks of the limiter, and which refusal it gets if there is no room.

use std::time::Duration;

use crate::config::{Route, RouteBucket};
use crate::domain::account::{Account, Token};
use crate::domain::bucket::{Applied, Bucket, Kind, Limits, Overrides, Scope};
use crate::domain::counter::Counter;
use crate::domain::id::{AccountId, TokenId};
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::time::{Millis, seconds_up, timestamp};
use crate::limiter::{Action, Claim, Measure, Verdict};

/// Who is asking. A public route's caller has none of these.
#[derive(Clone, Copy, Default)]
pub struct Subject<'a> {
    pub account: Option<&'a Account>,
    pub token: Option<&'a Token>,
    pub plan: Option<&'a Limits>,
}

#[derive(Clone, Copy)]
pub struct Requirements<'a> {
    pub subject: Subject<'a>,
    pub route: &'a Route,
    /// Credits to reserve. Zero only reads the balance.
    pub credits: Option<i64>,
    /// A replayed response needs no slots.
    pub takes_slots: bool,
    /// No replica ever gives rate units back, so an empty bucket stays empty until its time.
    pub refusals_last: bool,
}

impl Subject<'_> {
    pub fn limit(&self, draw: &RouteBucket) -> Applied {
        let (token, account) = (self.token.map(|token| &token.limits), self.account.map(|account| &account.limits));
        draw.applied(Overrides { token, account, plan: self.plan })
    }

    /// The first of the route's buckets that could not admit this request even if nothing had been used.
    pub fn never_fits<'r>(&self, route: &'r Route) -> Option<(&'r RouteBucket, Applied)> {
        let claims =
            route.buckets.iter().filter_map(|draw| Some((draw, self.claim(draw, Action::Take, route.weight)?)));
        claims.filter(|(_, (claim, _))| can_never_fit(claim)).map(|(draw, (_, applied))| (draw, applied)).next()
    }

    /// The claim on one bucket, unless its limit is lifted.
    pub(super) fn claim(&self, draw: &RouteBucket, action: Action, weight: u64) -> Option<(Claim, Applied)> {
        let bucket = &*draw.bucket;
        let applied = self.limit(draw);
        let limit = applied.limit.count()?;
        let account = self.account.map_or(AccountId::NOBODY, |account| account.id);
        let counter = Counter::of_bucket(
            draw.key(applied),
            bucket.scope,
            account,
            self.token.map_or(TokenId::NONE, |token| token.id),
        );
        let measure = match bucket.kind {
            Kind::Window => Measure::Window,
            Kind::TokenBucket => Measure::TokenBucket,
            Kind::Concurrency if bucket.holds_jobs => Measure::JobSlots,
            Kind::Concurrency => Measure::Slots,
        };
        let action = if action == Action::Take && bucket.shadow { Action::Shadow } else { action };
        let claim = Claim::new(counter, measure, action, bucket.units(weight).cast_signed());
        Some((
            Claim { limit: limit.cast_signed(), period: applied.limit.period().unwrap_or(claim.period), ..claim },
            applied,
        ))
    }
}

impl<'a> Requirements<'a> {
    /// The bucket of a claim. The balance has none.
    pub fn bucket(&self, claim: &Claim) -> Option<&'a Bucket> {
        self.route.buckets.get(claim.tag).map(|draw| &*draw.bucket)
    }

    pub(super) fn claims(&self, action: Action) -> Result<Vec<Claim>, Refusal> {
        let mut claims = Vec::with_capacity(self.route.buckets.len() + usize::from(self.credits.is_some()));
        for (tag, draw) in self.route.buckets.iter().enumerate() {
            let Some((claim, _)) = self.subject.claim(draw, action, self.route.weight) else { continue };
            if can_never_fit(&claim) {
                return Err(Reason::Forbidden.because("your limits do not allow this request"));
            }
            if claim.is_rate() || self.takes_slots {
                claims.push(Claim { tag, ..claim });
            }
        }
        if let Some((account, credits)) = self.subject.account.zip(self.credits) {
            claims.push(Claim::new(Counter::balance(account.id), Measure::Balance, action, credits));
        }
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
        // The longest wait of all, so that a client who waits that long is admitted.
        let wait = self.refusing(verdict).map(|claim| claim.reading.wait).max()?;
        Some(self.refusal_by(self.obstacle(verdict)?, wait))
    }

    pub(super) fn refusal_by(&self, claim: &Claim, wait: Millis) -> Refusal {
        let refusal = match self.reason(claim) {
            Reason::InsufficientCredits => {
                return Refusal::insufficient_credits(claim.amount, claim.reading.left);
            }
            reason @ Reason::RateLimited => match self.bucket(claim).filter(|_| claim.is_long_window()) {
                Some(Bucket { name, .. }) => {
                    let (count, period, reset) = (claim.limit, claim.period, timestamp(claim.reading.mark));
                    reason.because(format!("the limit `{name}` of {count}/{period} is used up, and resets at {reset}"))
                }
                None => reason.because("too many requests"),
            },
            reason @ Reason::ConcurrencyLimited => reason.because("too many requests at once"),
            _ => Refusal::busy(),
        };
        refusal.retry_after(seconds_up(wait))
    }

    pub(super) fn can_queue(&self) -> bool {
        self.takes_slots && self.route.buckets.iter().any(|draw| draw.bucket.queue.is_some())
    }

    pub(super) fn queue(&self, claim: &Claim) -> Option<Duration> {
        self.bucket(claim).filter(|bucket| !bucket.shadow)?.queue
    }

    pub(super) fn only_queues_refuse(&self, verdict: &Verdict) -> bool {
        self.refusing(verdict).all(|claim| self.queue(claim).is_some())
    }

    fn refusing<'v>(&self, verdict: &'v Verdict) -> impl Iterator<Item = &'v Claim> {
        verdict.claims().filter(|claim| claim.is_over_limit() && self.bucket(claim).is_none_or(|bucket| !bucket.shadow))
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
    claim.action == Action::Take && claim.amount.max(1) > claim.limit
}
