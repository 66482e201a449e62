//! The credits of an import's lines: what they change, and how that reaches the accounts' wallets.

use std::collections::BTreeMap;

use super::line::Line;
use super::memory::Memory;
use crate::billing::Wallets;
use crate::domain::account::Account;
use crate::domain::plan::Plans;
use crate::domain::time::Millis;
use crate::domain::wallet::Wallet;

/// How a line differs from what earlier imports said.
#[derive(Default)]
pub struct CreditChange {
    permanent: i64,
    /// By the time of expiry: what was last imported, if anything, and what is now.
    expiring: BTreeMap<Millis, (Option<i64>, i64)>,
    used: i64,
}

/// Where a new account comes from.
#[derive(Clone, Copy)]
pub enum Origin {
    AnotherSystem,
    Export { period_end: Option<Millis> },
}

impl CreditChange {
    /// `memory` then holds the line's credits.
    pub fn of(line: &Line, memory: &mut Memory) -> Self {
        let mut change = Self { used: line.credits_used.unwrap_or(0), ..Self::default() };
        if let Some(given) = &line.expiring {
            let last = std::mem::replace(&mut memory.expiring, given.clone());
            let times = given.keys().chain(last.keys());
            change.expiring =
                times.map(|at| (*at, (last.get(at).copied(), given.get(at).copied().unwrap_or(0)))).collect();
            change.expiring.retain(|_, (before, after)| *before != Some(*after));
        }
        if let Some(credits) = line.credits {
            let permanent = credits - memory.expiring.values().sum::<i64>();
            change.permanent = permanent - std::mem::replace(&mut memory.credits, permanent);
        }
        change
    }

    pub fn is_empty(&self) -> bool {
        self.permanent == 0 && self.expiring.is_empty()
    }

    pub fn total(&self) -> i64 {
        self.permanent + self.expiring.values().map(|(before, after)| after - before.unwrap_or(0)).sum::<i64>()
    }

    pub fn apply(&self, wallets: &mut Wallets, account: &Account, reference: &str) {
        for (&at, &(before, after)) in &self.expiring {
            // What expires with the period is what is left of the allowance, which the account has here too.
            let as_allowance = |wallet: &mut Wallet| {
                if wallet.period().end != at {
                    return None;
                }
                wallet.import_usage(self.used);
                Some(wallet.import_allowance(before.unwrap_or(wallet.terms().allowance()?.credits), after))
            };
            let credits = wallets.change(account.id, as_allowance).flatten().unwrap_or(after - before.unwrap_or(0));
            if credits != 0 && at > wallets.balances.now {
                wallets.grant(account.id, credits, Some(at), &format!("{reference}_{at}"));
            }
        }
        if self.permanent != 0 {
            wallets.grant(account.id, self.permanent, None, reference);
        }
    }
}

impl Origin {
    pub fn of(line: &Line) -> Self {
        match (&line.database, line.period_end) {
            (None, None) => Self::AnotherSystem,
            (_, period_end) => Self::Export { period_end },
        }
    }

    pub fn new_wallet(self, account: &Account, plans: &Plans, now: Millis) -> Wallet {
        let Self::Export { period_end } = self else { return Wallet::open(account, plans, now) };
        // An export's balance includes what its plan gave once. If its period has ended since, that is then closed here.
        Wallet::adopt(account, plans, (0, 0), 0, period_end.map_or(now, |end| now.min(end - 1)))
    }
}
