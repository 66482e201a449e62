//! Where a caller stands after a request: the numbers in its response's headers.

use super::{BucketUsage, Requirements};
use crate::domain::bucket::Scope;
use crate::domain::refusal::Reason;
use crate::domain::time::seconds_up;
use crate::limiter::{Claim, Verdict};

#[derive(Default)]
pub struct QuotaStatus {
    pub quota: Option<Quota>,
    pub balance: Option<i64>,
    pub usages: Vec<BucketUsage>,
}

#[derive(Clone, Copy)]
pub struct Quota {
    pub limit: u64,
    pub remaining: u64,
    /// In Unix seconds.
    pub reset: u64,
}

impl QuotaStatus {
    pub fn of(requirements: &Requirements, verdict: &Verdict, refused: Option<Reason>) -> Self {
        let is_shown = |claim: &&Claim| {
            claim.is_rate()
                && !claim.is_budget
                && !claim.is_crowded()
                && requirements.bucket(claim).is_some_and(|bucket| bucket.scope != Scope::Gateway && !bucket.shadow)
        };
        let shown = match refused {
            Some(Reason::RateLimited) => requirements.obstacle(verdict),
            _ => verdict.claims().filter(is_shown).min_by_key(|claim| (claim.reading.left.max(0), -claim.reading.mark)),
        };
        let balance = verdict.claims().find(|claim| claim.counter.is_balance());
        Self {
            quota: shown.map(Quota::of),
            balance: balance.map(|claim| claim.reading.mark),
            usages: BucketUsage::of_route(requirements.route, verdict),
        }
    }
}

impl Quota {
    pub(super) fn of(claim: &Claim) -> Self {
        Self {
            limit: claim.limit.unsigned_abs(),
            remaining: claim.reading.left.max(0).unsigned_abs(),
            reset: seconds_up(claim.reading.mark),
        }
    }
}
