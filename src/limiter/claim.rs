//! What can be asked of one counter, and what the script replies. The numbers are the script's.

use crate::domain::bucket::Kind;
use crate::domain::budget::BudgetReturn;
use crate::domain::counter::{Counter, Snapshot};
use crate::domain::limit::Period;
use crate::domain::time::Millis;

const UNKNOWN: Millis = -1;
const CROWDED: Millis = -2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    SlidingWindow = 0,
    Window = 1,
    TokenBucket = 2,
    Slots = 3,
    /// Slots of which open jobs may hold some, as the database knows.
    JobSlots = 4,
    Balance = 5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Takes `amount` if every `Take` of its step has room.
    Take = 1,
    /// Takes along with the others if it has room, and never holds them back.
    Shadow = 2,
    Peek = 3,
    /// Adds `amount`, which may be negative, to what this replica holds.
    Hold = 4,
    GiveBack = 5,
    /// Offers the database's number. It replaces an older copy, or the one whose version is `limit`.
    Publish = 6,
    /// Starts a counter at this replica's share of what was left.
    Seed = 7,
    /// Raises a window to `amount` units used, if it still ends at `detail`. For a sliding window, that is a slot.
    Restore = 9,
}

#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub counter: Counter,
    pub measure: Measure,
    pub action: Action,
    pub amount: i64,
    pub limit: i64,
    pub period: Period,
    /// For `GiveBack`, when the units would have come back anyway; for `Publish`, the version; for `Seed`, the units used.
    /// Otherwise, for the rate counter of a `by` value, its owner.
    pub detail: i64,
    /// Its units are reserved credits, and go back with them.
    pub is_budget: bool,
    /// The asker's own, to recognise the claim by.
    pub tag: usize,
    pub reading: Reading,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// After this claim. Negative if a limit was lowered or a balance is in debt.
    pub left: i64,
    /// For a rate, when it is whole again. Otherwise the database's number: the balance, or jobs' slots.
    /// If that is unknown, the version of the copy that is not trusted.
    pub mark: i64,
    /// Zero if there is room. For a rate, the time until there is.
    pub wait: Millis,
    /// The units in a sliding window's newest slot, or in the one that `detail` names.
    pub in_slot: i64,
}

impl Measure {
    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Window => Self::Window,
            Kind::SlidingWindow => Self::SlidingWindow,
            Kind::TokenBucket => Self::TokenBucket,
            Kind::Concurrency => Self::Slots,
        }
    }
}

impl Claim {
    pub fn new(counter: Counter, measure: Measure, action: Action, amount: i64) -> Self {
        Self {
            counter,
            measure,
            action,
            amount,
            limit: 0,
            period: Period::Seconds(1),
            detail: 0,
            is_budget: false,
            tag: usize::MAX,
            reading: Reading::default(),
        }
    }

    pub fn publish(snapshot: Snapshot) -> Self {
        let measure = if snapshot.counter.is_balance() { Measure::Balance } else { Measure::JobSlots };
        Self { detail: snapshot.version, ..Self::new(snapshot.counter, measure, Action::Publish, snapshot.amount) }
    }

    pub fn give_back(BudgetReturn { share, credits }: &BudgetReturn) -> Self {
        let claim = Self::new(share.counter, Measure::of(share.kind), Action::GiveBack, *credits);
        Self { limit: share.limit, period: Period::from_millis(share.period), detail: share.returns_at, ..claim }
    }

    pub fn is_rate(&self) -> bool {
        self.is_window() || self.measure == Measure::TokenBucket
    }

    pub fn is_window(&self) -> bool {
        matches!(self.measure, Measure::Window | Measure::SlidingWindow)
    }

    pub fn is_long_window(&self) -> bool {
        self.is_window() && self.period.is_long()
    }

    pub fn needs_snapshot(&self) -> bool {
        matches!(self.measure, Measure::JobSlots | Measure::Balance)
    }

    /// The script has no copy of the database's number that it can trust.
    pub fn is_unknown(&self) -> bool {
        self.reading.wait == UNKNOWN
    }

    /// Its value has no counter, and its owner has too many values to be given another.
    pub fn is_crowded(&self) -> bool {
        self.reading.wait == CROWDED
    }

    pub fn is_over_limit(&self) -> bool {
        self.reading.wait > 0
    }

    /// Whether it kept its step from being granted.
    pub(super) fn blocks(&self) -> bool {
        match self.action {
            Action::Take => self.reading.wait != 0,
            Action::Shadow => self.reading.wait < 0,
            _ => false,
        }
    }

    /// Whether it took something, given that its step was granted.
    pub fn took(&self) -> bool {
        matches!(self.action, Action::Take | Action::Shadow) && self.reading.wait == 0 && self.amount > 0
    }

    /// Whether it took slots or credits, which have to be released.
    pub fn holds(&self) -> bool {
        !self.is_rate() && self.took()
    }

    /// Whether it took something that goes back if its request is dropped.
    pub(super) fn is_provisional(&self) -> bool {
        (self.is_budget || !self.is_rate()) && self.took()
    }

    /// What gives back all that it took.
    pub(super) fn undoing(&self) -> Self {
        match self.is_rate() {
            true => Self { action: Action::GiveBack, detail: self.reading.mark, ..*self },
            false => Self { action: Action::Hold, amount: -self.amount, ..*self },
        }
    }
}

pub fn is_granted(step: &[Claim]) -> bool {
    !step.iter().any(Claim::blocks)
}
