//! What a sliding window is meant to do: it remembers each unit until its time to come back.

use std::collections::BTreeMap;

use metergate::domain::time::Millis;
use metergate::limiter::{Action, Claim, Reading};

/// How many units come back when.
#[derive(Clone, Default)]
pub struct SlidingWindow(BTreeMap<Millis, i64>);

impl SlidingWindow {
    pub fn at(&self, now: Millis) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(back, units)| **back > now && **units > 0)
                .map(|(back, units)| (*back, *units))
                .collect(),
        )
    }

    /// Returns the claim's wait.
    pub fn ask(&mut self, claim: &Claim, now: Millis) -> Millis {
        let (latest, tick) = (self.return_time(claim, now), claim.period.millis() / 50);
        let is_known = claim.detail > now && claim.detail <= latest && claim.detail > latest - 64 * tick;
        match claim.action {
            Action::GiveBack | Action::Restore if is_known => {
                let units = self.0.entry(claim.detail).or_default();
                *units = if claim.action == Action::Restore {
                    claim.amount.max(*units)
                } else {
                    (*units - claim.amount).max(0)
                };
                0
            }
            Action::GiveBack | Action::Restore => 0,
            _ => {
                let has_room = |time: &Millis| self.at(*time).used() + claim.amount <= claim.limit;
                let times = [now].into_iter().chain(self.0.keys().copied());
                let last = self.0.keys().last().copied().unwrap_or(now + claim.period.millis());
                times.into_iter().find(has_room).unwrap_or(last) - now
            }
        }
    }

    pub fn take(&mut self, claim: &Claim, now: Millis) {
        *self.0.entry(self.return_time(claim, now)).or_default() += claim.amount;
    }

    pub fn reading(&self, claim: &Claim, now: Millis) -> Reading {
        let live = self.at(now);
        let mark = live.0.keys().last().copied().unwrap_or(now);
        let slot = if matches!(claim.action, Action::GiveBack | Action::Restore) { claim.detail } else { mark };
        let in_slot = live.0.get(&slot).copied().unwrap_or(0);
        Reading { left: claim.limit - live.used(), mark, wait: claim.reading.wait, in_slot }
    }

    fn used(&self) -> i64 {
        self.0.values().sum()
    }

    /// More than a period from now, by at most a fiftieth of it, and never before units that were taken earlier.
    fn return_time(&self, claim: &Claim, now: Millis) -> Millis {
        let (period, tick) = (claim.period.millis(), claim.period.millis() / 50);
        ((now + period) / tick * tick + tick).max(self.0.keys().last().copied().unwrap_or(0))
    }
}
