//! What an admitted request holds, and what a refused one is told.

use std::iter::repeat_n;

use super::quota_status::QuotaStatus;
use super::requirements::Requirements;
use crate::domain::budget::BudgetShare;
use crate::domain::counter::{Counter, Snapshot};
use crate::domain::refusal::{Reason, Refusal};
use crate::limiter::{Claim, Limiter, Release, Verdict};

/// A request's slots and reserved credits. Dropping it frees them.
pub struct Ticket<'a> {
    pub(super) limiter: &'a Limiter,
    pub(super) requirements: Requirements<'a>,
    pub(super) verdict: Verdict,
    /// The balance after a commit that this request made. It is exact, whereas the limiter's may be newer or older.
    pub(super) balance: Option<i64>,
}

pub struct Denial {
    pub refusal: Refusal,
    /// Unset if the limiter has not been asked.
    pub status: Option<Box<QuotaStatus>>,
}

impl From<Refusal> for Denial {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, status: None }
    }
}

impl Ticket<'_> {
    /// Publishes what a commit has changed and gives back what `release` covers, in one step. Returns once the
    /// client's next request cannot run into it.
    pub async fn release(&mut self, release: Release, committed: &[Snapshot]) {
        committed
            .iter()
            .filter(|snapshot| snapshot.counter.is_balance())
            .for_each(|balance| self.note_balance(*balance));
        if self.verdict.holds_anything() || release == Release::Everything || !committed.is_empty() {
            self.limiter.release(&mut self.verdict, release, committed).await;
        }
    }

    pub fn note_balance(&mut self, balance: Snapshot) {
        self.balance = Some(balance.amount);
    }

    /// The concurrency counters of which it holds slots, once for each slot.
    pub fn slots(&self) -> impl Iterator<Item = Counter> {
        let slots = self.verdict.claims().filter(|claim| claim.holds() && !claim.counter.is_balance());
        slots.flat_map(|claim| repeat_n(claim.counter, claim.amount as usize))
    }

    /// What it has taken from budgets, for a refund that may come after its response's head.
    pub fn budget_shares(&self) -> Vec<BudgetShare> {
        let share = |claim: &Claim| {
            Some(BudgetShare {
                counter: claim.counter,
                kind: self.requirements.bucket(claim)?.kind,
                limit: claim.limit,
                period: claim.period.millis(),
                returns_at: claim.reading.mark,
                taken: claim.amount,
                reserved: self.requirements.reservation.credits,
            })
        };
        self.verdict.claims().filter(|claim| claim.is_budget && claim.took()).filter_map(share).collect()
    }

    /// Has budgets keep what was charged. The rest goes back when the reservation is released.
    pub fn charge_budgets(&mut self, charged: i64) {
        self.verdict.charge_budgets(charged, self.requirements.reservation.credits);
    }

    pub fn deny(&self, refusal: Refusal) -> Denial {
        Denial { status: Some(Box::new(self.status(Some(refusal.reason)))), refusal }
    }

    /// Where the caller stands, and whatever is still held.
    pub fn finish(self) -> (QuotaStatus, Option<Verdict>) {
        (self.status(None), Some(self.verdict).filter(Verdict::holds_anything))
    }

    fn status(&self, refused: Option<Reason>) -> QuotaStatus {
        let latest = QuotaStatus::of(&self.requirements, &self.verdict, refused);
        QuotaStatus { balance: self.balance.or(latest.balance), ..latest }
    }
}
