//! How much of particular buckets has been used, for the templates that name them.

use super::{Admission, Subject, Ticket};
use crate::config::{Route, RouteBucket};
use crate::domain::refusal::Refusal;
use crate::limiter::{Action, Claim, Verdict};

#[derive(Clone, Copy)]
pub struct BucketUsage {
    /// Among the buckets that were asked.
    pub index: usize,
    pub limit: u64,
    pub used: u64,
}

impl BucketUsage {
    /// Nothing, unless a template names one of the route's buckets.
    pub(super) fn of_route(route: &Route, verdict: &Verdict) -> Vec<Self> {
        if route.shows_usage { Self::all_in(verdict) } else { Vec::new() }
    }

    fn all_in(verdict: &Verdict) -> Vec<Self> {
        let usage = |claim: &Claim| Self {
            index: claim.tag,
            limit: claim.limit.unsigned_abs(),
            used: claim.limit.saturating_sub(claim.reading.left).max(0).unsigned_abs(),
        };
        verdict.claims().filter(|claim| !claim.counter.is_balance() && !claim.is_crowded()).map(usage).collect()
    }
}

impl Ticket<'_> {
    pub fn usages(&self) -> Vec<BucketUsage> {
        BucketUsage::of_route(self.requirements.route, &self.verdict)
    }
}

impl Admission {
    /// An unlimited bucket counts nothing, and is left out.
    pub async fn usages(&self, subject: Subject<'_>, draws: &[&RouteBucket]) -> Result<Vec<BucketUsage>, Refusal> {
        let claim =
            |(tag, draw): (usize, &&RouteBucket)| Some(Claim { tag, ..subject.claim(draw, Action::Peek, 1)?.0 });
        let claims: Vec<_> = draws.iter().enumerate().filter_map(claim).collect();
        Ok(if claims.is_empty() { Vec::new() } else { BucketUsage::all_in(&self.ask(claims).await?) })
    }
}
