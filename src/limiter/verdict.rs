//! The limiter's decision on one request, and the letting go of what it took.

use std::time::Duration;

use smallvec::SmallVec;

use super::claim::{Action, Claim, is_granted};
use super::queue::Receipt;
use crate::domain::budget;

/// Enough for all of a route's buckets. The rest are a long list's values, and matching those up would be slow.
const MOST_REFRESHED: usize = 100;

/// One receipt for each partition that was asked. Dropped, it releases its slots and credits.
#[derive(Default)]
pub struct Verdict {
    pub(super) receipts: SmallVec<[Receipt; 1]>,
    /// How long letting go has waited for Redis so far.
    pub(super) waited: Duration,
}

/// What a request gives back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Release {
    /// Its reservation, in budgets too. Its slots stay until the response's last byte.
    Credits,
    CreditsAndSlots,
    /// Its rate units too, as if it had never been admitted.
    Everything,
}

impl Verdict {
    /// A refusal that is given again without asking.
    pub fn repeated(claims: Vec<Claim>) -> Self {
        Self {
            receipts: [Receipt { claims, epoch: 0, waited: Duration::ZERO, holding: None }].into(),
            waited: Duration::ZERO,
        }
    }

    /// Each claim that was asked, with its latest reading.
    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.receipts.iter().flat_map(|receipt| &receipt.claims).filter(|claim| claim.action != Action::Publish)
    }

    pub fn is_granted(&self) -> bool {
        self.receipts.iter().all(|receipt| is_granted(&receipt.claims))
    }

    /// Has budgets keep the `charged` part of what was `reserved`. The rest goes back with the reservation.
    pub fn charge_budgets(&mut self, charged: i64, reserved: i64) {
        for claim in self.receipts.iter_mut().flat_map(|receipt| &mut receipt.claims).filter(|claim| claim.is_budget) {
            claim.amount -= budget::part(claim.amount, charged, reserved);
        }
    }

    pub fn holds_anything(&self) -> bool {
        self.receipts.iter().any(|receipt| receipt.holding.is_some())
    }
}

impl Receipt {
    /// The claims that give back what `release` covers. Each thing is given back only once.
    pub(super) fn give_up(&mut self, release: Release) -> Vec<Claim> {
        let granted = is_granted(&self.claims);
        let covered = |claim: &Claim| match release {
            Release::Credits => claim.counter.is_balance() || claim.is_budget,
            Release::CreditsAndSlots => !claim.is_rate() || claim.is_budget,
            Release::Everything => true,
        };
        let mut undoings = Vec::new();
        for claim in self.claims.iter_mut().filter(|claim| granted && claim.took() && covered(claim)) {
            undoings.push(claim.undoing());
            claim.amount = 0;
        }
        if !self.claims.iter().any(Claim::is_provisional) {
            self.holding = None;
        }
        undoings
    }

    /// Takes over newer readings of the same counters.
    pub(super) fn refresh(&mut self, newer: &[Claim]) {
        for later in newer.iter().take(MOST_REFRESHED).filter(|later| !later.is_unknown()) {
            for claim in self.claims.iter_mut().filter(|claim| claim.counter == later.counter) {
                (claim.reading.left, claim.reading.mark) = (later.reading.left, later.reading.mark);
            }
        }
    }
}
