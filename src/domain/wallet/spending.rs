//! Charges, refunds, grants and removals.

use super::payments::UNPLACED;
use super::{Debt, Lapsed, MovementKind, Part, Payment, Source, Span, Wallet, take};
use crate::domain::time::{DAY, Millis};

/// Admission learns of an expiry up to this much later, and reserves the expired credits meanwhile.
const ADMISSION_LAG: Millis = 1000;
/// No request is in flight for this long.
const LAPSED_KEPT_FOR: Millis = DAY;
/// Keeps a wallet small when periods last seconds. Past it, the oldest two are merged.
const MOST_LAPSED: usize = 16;

impl Wallet {
    /// Accounts for the charges since the last time, given the stored balance and running total of charges.
    pub fn catch_up(&mut self, balance: i64, charged: i64) {
        let credits = (charged - self.charged).max(0);
        // A replica of format 1 moves the balance without the running total.
        let unexplained = balance - (self.balance() - credits);
        if unexplained > 0 {
            self.grant(unexplained, None);
        }
        self.spend(self.held(), credits).into_iter().for_each(|part| self.note_payment(part));
        let unplaced = (-unexplained).max(0);
        self.spend(self.held(), unplaced).into_iter().for_each(|part| self.note_repayment(UNPLACED, part));
        self.period.used += credits + unplaced;
    }

    /// When credits were last taken away by an expiry or a downgrade.
    pub fn lapsed_at(&self) -> Option<Millis> {
        self.lapsed.last().map(|lapsed| lapsed.at)
    }

    /// Whether lapsed credits may have to pay for a charge. If not, it need not go through `charge`.
    pub fn may_have_lapsed(reserved_at: Millis, lapsed_at: Millis) -> bool {
        reserved_at <= lapsed_at + ADMISSION_LAG
    }

    /// Credits that have lapsed since they were reserved come back to pay, so that an expiry makes no debt.
    pub fn charge(&mut self, credits: i64, reserved_at: Millis) {
        let balance = self.balance();
        let held = self.held().into_iter().map(|part| (part, None));
        let lapsed = self.lapsed.iter().enumerate().filter(|(_, lapsed)| Self::may_have_lapsed(reserved_at, lapsed.at));
        let lapsed = lapsed.map(|(index, lapsed)| ((lapsed.source, lapsed.credits), Some(index)));
        let room = self.terms.overage() - self.debt();
        let overage = (room > 0).then_some(((Source::Debt(self.period.number), room), None));
        let mut candidates: Vec<_> = held.chain(lapsed).chain(overage).collect();
        // What had lapsed just before the reservation pays only for what admission would otherwise have refused.
        let is_last_resort = |index: Option<usize>| index.is_some_and(|index| self.lapsed[index].at < reserved_at);
        candidates.sort_by_key(|((source, _), index)| (is_last_resort(*index), self.lifetime(*source)));

        let parts = self.spend(candidates.iter().map(|(part, _)| *part).collect(), credits);
        for ((_, index), (_, taken)) in candidates.into_iter().zip(&parts) {
            if let Some(index) = index {
                self.lapsed[index].credits -= taken;
            }
        }
        self.lapsed.retain(|lapsed| lapsed.credits > 0);
        parts.into_iter().for_each(|part| self.note_payment(part));
        self.period.used += credits;
        self.record_of(None, MovementKind::Expiry, self.balance() - (balance - credits));
    }

    /// Gives a part of a request's charge back to the credits that paid for it. If they have expired, so does it.
    pub fn refund(&mut self, span: Span, charged_at: Millis, payments: &[Payment], now: Millis) {
        let balance = self.balance();
        self.sources_of(span, charged_at, payments).into_iter().for_each(|part| self.give_back(part, now));
        self.period.used -= span.credits;
        self.record_of(None, MovementKind::Expiry, self.balance() - (balance + span.credits));
    }

    /// A negative amount takes the longest-lived credits first, and leaves a debt if there are too few. With an expiry
    /// it takes only what is left of the credits that expire then. Returns by how much the balance has changed.
    pub fn grant(&mut self, credits: i64, expires_at: Option<Millis>) -> i64 {
        let credits = expires_at.map_or(credits, |at| credits.max(-self.grants.get(&at).unwrap_or(&0)));
        match expires_at {
            _ if credits > 0 => self.deposit((expires_at.map_or(Source::Permanent, Source::Grant), credits)),
            Some(at) => self.withdraw(Source::Grant(at), -credits),
            None => drop(self.spend(self.held().into_iter().rev().collect(), -credits)),
        }
        self.period.granted += credits;
        credits
    }

    pub(super) fn deposit(&mut self, (source, credits): Part) {
        match source {
            Source::Grant(at) => *self.grants.entry(at).or_default() += credits,
            _ => self.permanent += credits,
        }
        self.repay((source, credits), |_| true);
    }

    /// Pays the oldest debts with credits that a source has just gained.
    pub(super) fn repay(&mut self, (source, mut credits): Part, is_payable: impl Fn(&Debt) -> bool) {
        let mut debts = std::mem::take(&mut self.debts);
        for debt in debts.iter_mut().filter(|debt| is_payable(debt)) {
            let paid = take(&mut debt.credits, &mut credits);
            self.withdraw(source, paid);
            self.note_repayment(debt.period, (source, paid));
        }
        debts.retain(|debt| debt.credits > 0);
        self.debts = debts;
    }

    pub(super) fn note_repayment(&mut self, period: i64, (source, credits): Part) {
        if credits == 0 {
            return;
        }
        let parts = self.repayments.entry(period).or_default();
        match parts.iter_mut().find(|(known, _)| *known == source) {
            Some((_, paid)) => *paid += credits,
            None => parts.push((source, credits)),
        }
    }

    pub(super) fn note_lapsed(&mut self, (source, credits): Part, now: Millis) {
        self.lapsed.retain(|lapsed| lapsed.at > now - LAPSED_KEPT_FOR);
        self.lapsed.extend((credits > 0).then_some(Lapsed { at: now, source, credits }));
        if self.lapsed.len() > MOST_LAPSED {
            let oldest = self.lapsed.remove(0);
            self.lapsed[0].credits += oldest.credits;
        }
    }

    /// Takes from each candidate in turn, and makes a debt of the rest. Returns the parts in that order.
    fn spend(&mut self, candidates: Vec<Part>, mut credits: i64) -> Vec<Part> {
        let mut parts = Vec::new();
        for (source, mut available) in candidates.into_iter().chain([(Source::Debt(self.period.number), i64::MAX)]) {
            if credits == 0 {
                break;
            }
            let taken = take(&mut available, &mut credits);
            self.withdraw(source, taken);
            parts.push((source, taken));
        }
        parts
    }

    fn give_back(&mut self, (source, mut credits): Part, now: Millis) {
        match source {
            Source::Grant(at) if at <= now => {}
            Source::Permanent | Source::Grant(_) => self.deposit((source, credits)),
            Source::Allowance(period) => {
                let left = self.allowance_left();
                if period == self.period.number {
                    self.allowance_used = (self.allowance_used - credits).max(0);
                } else {
                    self.carried = self.carried.max(self.terms.plan.rollover.min(self.carried + credits));
                }
                self.repay((self.allowance(), self.allowance_left() - left), |_| true);
            }
            Source::Debt(period) => {
                for debt in self.debts.iter_mut().rev().filter(|debt| debt.period == period) {
                    take(&mut debt.credits, &mut credits);
                }
                self.debts.retain(|debt| debt.credits > 0);
                let mut repaid = self.repayments.remove(&period).unwrap_or_default();
                repaid.sort_by_key(|(source, _)| self.lifetime(*source));
                for (source, paid) in repaid.iter_mut().rev() {
                    let part = (*source, take(paid, &mut credits));
                    if part.1 > 0 {
                        self.give_back(part, now);
                    }
                }
                repaid.into_iter().for_each(|part| self.note_repayment(period, part));
                self.deposit((Source::Permanent, credits));
            }
        }
    }
}
