//! What an account's balance is made of: its allowance, grants that expire, credits that do not, and debts.
//!
//! A charge does not touch the wallet. It only lowers the balance and raises the account's running total of charges.
//! Charges always take the credits that expire soonest, so `catch_up` can work out what paid for all of them at once,
//! when something else happens to the account. Whatever a wallet then does to the balance is in its `Journal`.

mod payments;
mod periods;
mod spending;

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

pub use self::payments::{Paid, Payment, Span};
use super::plan::AccountTerms;
use super::price::Price;
use super::statement::{RouteTally, Statement, Totals};
use super::time::Millis;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wallet {
    /// As they were last applied.
    terms: AccountTerms,
    period: Totals,
    pub routes: RouteTally,
    permanent: i64,
    /// By the time at which they expire.
    grants: BTreeMap<Millis, i64>,
    /// What rolled over into this period.
    carried: i64,
    /// Of the allowance and what rolled over, net of refunds. After a downgrade it can be more than both.
    allowance_used: i64,
    /// Oldest first.
    debts: Vec<Debt>,
    /// What paid each period's debts. The refund of a charge that made a debt goes back there.
    repayments: BTreeMap<i64, Vec<Part>>,
    /// Oldest first.
    lapsed: Vec<Lapsed>,
    /// The account's running total of charges, as far as this wallet has seen it.
    charged: i64,
    /// The source of the latest `Payment`.
    paying: Source,
    plans_had: Vec<CompactString>,
    opened_at: Millis,
    /// What the account had used in this period before it was imported.
    used_elsewhere: i64,
    #[serde(skip)]
    pub journal: Journal,
}

/// Where credits came from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Permanent,
    /// A grant that expires at this time.
    Grant(Millis),
    /// The allowance of the period with this number, and what rolled over into it.
    Allowance(i64),
    /// A debt that was made in the period with this number.
    Debt(i64),
}

type Part = (Source, i64);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Debt {
    period: i64,
    credits: i64,
    /// Set if it is overage, which keeps its price through a change of plan.
    price: Option<Price>,
}

/// Credits that have been taken away, and can still pay for requests that had reserved them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Lapsed {
    at: Millis,
    source: Source,
    credits: i64,
}

/// What has to be stored along with the wallet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Journal {
    pub movements: Vec<Movement>,
    pub payments: Vec<Payment>,
    pub closed: Vec<Statement>,
}

/// A ledger entry that follows from the account's plan or from the time.
#[derive(Clone, Debug, PartialEq)]
pub struct Movement {
    pub kind: MovementKind,
    pub credits: i64,
    /// Unset for a grant's expiry.
    pub plan: Option<CompactString>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MovementKind {
    /// What a plan gives once.
    Grant,
    Allowance,
    Expiry,
    Overage,
}

impl Wallet {
    pub fn balance(&self) -> i64 {
        self.permanent + self.grants.values().sum::<i64>() + self.allowance_left() - self.debt()
    }

    pub fn terms(&self) -> &AccountTerms {
        &self.terms
    }

    pub fn period(&self) -> &Totals {
        &self.period
    }

    /// In this period. Refunds of earlier periods' charges do not take it below zero.
    pub fn credits_used(&self) -> i64 {
        (self.period.used + self.used_elsewhere).max(0)
    }

    /// The times and the credits, soonest first. An allowance is listed whole, although a part may roll over.
    pub fn expiring(&self) -> BTreeMap<Millis, i64> {
        let mut expiring = self.grants.clone();
        if self.allowance_left() > 0 {
            *expiring.entry(self.period.end).or_default() += self.allowance_left();
        }
        expiring
    }

    /// When a grant next expires, or the period ends.
    pub fn due_at(&self) -> Millis {
        self.grants.keys().next().map_or(self.period.end, |at| self.period.end.min(*at))
    }

    /// How far below zero a request may take the balance.
    pub fn overdraft(&self) -> i64 {
        // Overage from before an upgrade waits to be invoiced, and must not keep the new allowance from being spent.
        self.terms.overage().max(if self.allowance_left() > 0 { self.debt() } else { 0 })
    }

    pub fn allowance_left(&self) -> i64 {
        (self.terms.credits_per_period() + self.carried.min(self.terms.plan.rollover) - self.allowance_used).max(0)
    }

    fn debt(&self) -> i64 {
        self.debts.iter().map(|debt| debt.credits).sum()
    }

    fn allowance(&self) -> Source {
        Source::Allowance(self.period.number)
    }

    /// Orders sources from the one that expires soonest. An allowance comes after a grant that ends with it,
    /// since it may roll over.
    fn lifetime(&self, source: Source) -> (Millis, i64) {
        match source {
            Source::Allowance(period) if period < self.period.number => (Millis::MIN, period),
            Source::Grant(at) => (at, 0),
            Source::Allowance(_) => (self.period.end, 1),
            Source::Permanent => (Millis::MAX, 0),
            Source::Debt(period) => (Millis::MAX, 1 + period),
        }
    }

    /// All that can be spent, in the order in which it is.
    fn held(&self) -> Vec<Part> {
        let grants = self.grants.iter().map(|(at, credits)| (Source::Grant(*at), *credits));
        let others = [(self.allowance(), self.allowance_left()), (Source::Permanent, self.permanent)];
        let mut held: Vec<_> = grants.chain(others).filter(|(_, credits)| *credits > 0).collect();
        held.sort_by_key(|(source, _)| self.lifetime(*source));
        held
    }

    /// Takes from a source that holds this much, or that has expired. A debt grows.
    fn withdraw(&mut self, source: Source, credits: i64) {
        match source {
            Source::Permanent => self.permanent -= credits,
            Source::Grant(at) => {
                self.grants.entry(at).and_modify(|left| *left -= credits);
                self.grants.retain(|_, left| *left > 0);
            }
            Source::Allowance(period) if period == self.period.number => self.allowance_used += credits,
            Source::Allowance(_) => {}
            Source::Debt(period) => {
                let price = self.terms.plan.overage_price;
                match self.debts.last_mut().filter(|last| (last.period, last.price) == (period, price)) {
                    Some(last) => last.credits += credits,
                    None => self.debts.push(Debt { period, credits, price }),
                }
            }
        }
    }

    fn record(&mut self, kind: MovementKind, credits: i64) {
        self.record_of(Some(self.terms.plan.name.clone()), kind, credits);
    }

    fn record_of(&mut self, plan: Option<CompactString>, kind: MovementKind, credits: i64) {
        match kind {
            MovementKind::Grant | MovementKind::Allowance => self.period.granted += credits,
            MovementKind::Expiry => self.period.expired -= credits,
            MovementKind::Overage => self.period.overage += credits,
        }
        self.journal.movements.extend((credits != 0).then_some(Movement { kind, credits, plan }));
    }
}

/// Takes up to `wanted` from `available`, and says how much that was.
fn take(available: &mut i64, wanted: &mut i64) -> i64 {
    let taken = (*available).min(*wanted);
    *available -= taken;
    *wanted -= taken;
    taken
}
