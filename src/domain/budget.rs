//! What a request has taken from a bucket that counts credits, so that a later refund can give it back.

use serde::{Deserialize, Serialize};

use super::bucket::Kind;
use super::counter::Counter;
use super::time::Millis;

/// Jobs store these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BudgetShare {
    pub counter: Counter,
    pub kind: Kind,
    pub limit: i64,
    pub period: Millis,
    /// When the credits come back by themselves. A refund after that gives nothing back.
    pub returns_at: Millis,
    /// This counter's part of `reserved`. It is all of it, unless a list spreads the request over several counters.
    pub taken: i64,
    pub reserved: i64,
}

/// Negative `credits` are taken again, as for a job that delivers after it was refunded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetReturn {
    pub share: BudgetShare,
    pub credits: i64,
}

impl BudgetShare {
    /// What goes back when the request's charge changes from `before` to `after`.
    pub fn refund(self, before: i64, after: i64) -> Option<BudgetReturn> {
        let credits = part(self.taken, before, self.reserved) - part(self.taken, after, self.reserved);
        (credits != 0).then_some(BudgetReturn { share: self, credits })
    }
}

/// `amount` times `some` out of `all`, rounded up.
pub fn part(amount: i64, some: i64, all: i64) -> i64 {
    let wide = |number: i64| u128::from(number.max(0).unsigned_abs());
    (wide(amount) * wide(some.min(all))).div_ceil(wide(all.max(1))) as i64
}
