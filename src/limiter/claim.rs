//! What can be asked of one counter, and what the script replies. The numbers are the script's.

use crate::domain::counter::{Counter, Snapshot};
use crate::domain::limit::Period;
use crate::domain::time::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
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
    /// Raises a window to `amount` units used, if it still ends at `detail`.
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
    pub detail: i64,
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
            tag: usize::MAX,
            reading: Reading::default(),
        }
    }

    pub fn publish(snapshot: Snapshot) -> Self {
        let measure = if snapshot.counter.is_balance() { Measure::Balance } else { Measure::JobSlots };
        Self { detail: snapshot.version, ..Self::new(snapshot.counter, measure, Action::Publish, snapshot.amount) }
    }

    pub fn is_rate(&self) -> bool {
        matches!(self.measure, Measure::Window | Measure::TokenBucket)
    }

    pub fn is_long_window(&self) -> bool {
        self.measure == Measure::Window && self.period.is_long()
    }

    pub fn needs_snapshot(&self) -> bool {
        matches!(self.measure, Measure::JobSlots | Measure::Balance)
    }

    /// The script has no copy of the database's number that it can trust.
    pub fn is_unknown(&self) -> bool {
        self.reading.wait < 0
    }

    pub fn is_over_limit(&self) -> bool {
        self.reading.wait > 0
    }

    /// Whether it kept its step from being granted.
    pub(super) fn blocks(&self) -> bool {
        match self.action {
            Action::Take => self.reading.wait != 0,
            Action::Shadow => self.is_unknown(),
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
