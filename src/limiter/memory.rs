//! What a replica keeps for itself about one partition, so that it can carry on elsewhere.

use foldhash::HashMap;

use super::claim::{Action, Claim, Measure, Reading, is_granted};
use crate::domain::counter::Counter;
use crate::domain::limit::Period;
use crate::domain::time::Millis;

/// Out of reach, another replica is like a dead one, whose slots come free after this long.
const OTHERS_KEEP_SLOTS: Millis = 12_000;

/// The slots and credits that this replica's requests hold.
#[derive(Default)]
pub struct Holdings(HashMap<Counter, i64>);

/// What Redis last said of each counter.
#[derive(Default)]
pub struct LastKnown {
    /// How much was used, and until when that matters.
    rates: HashMap<Counter, (i64, Millis)>,
    slots: HashMap<Counter, TakenSlots>,
}

#[derive(Clone, Copy)]
struct TakenSlots {
    by_jobs: i64,
    by_others: i64,
    own: i64,
    until: Millis,
}

impl Holdings {
    /// Follows a step that the script has run.
    pub fn follow(&mut self, step: &[Claim]) {
        let granted = is_granted(step);
        for claim in step.iter().filter(|claim| granted && claim.holds()) {
            *self.0.entry(claim.counter).or_default() += claim.amount;
        }
        self.follow_releases(step);
    }

    /// Follows a step whether or not the script could be reached: a release always stands.
    pub fn follow_releases(&mut self, step: &[Claim]) {
        for claim in step.iter().filter(|claim| claim.action == Action::Hold) {
            let held = self.0.remove(&claim.counter).unwrap_or(0) + claim.amount;
            if held > 0 {
                self.0.insert(claim.counter, held);
            }
        }
    }

    /// The claims that tell a host all of it.
    pub fn statement(&self) -> Vec<Claim> {
        self.0.iter().map(|(counter, held)| Claim::new(*counter, Measure::Slots, Action::Hold, *held)).collect()
    }
}

impl LastKnown {
    /// `holdings` has followed this step already.
    pub fn follow(&mut self, step: &[Claim], holdings: &Holdings, now: Millis) {
        for claim in step {
            let (used, Reading { mark, .. }) = (claim.limit - claim.reading.left, claim.reading);
            if claim.is_rate() {
                self.rates.insert(claim.counter, (used, mark));
            } else if claim.measure != Measure::Balance && claim.limit > 0 {
                let (own, until) = (*holdings.0.get(&claim.counter).unwrap_or(&0), now + OTHERS_KEEP_SLOTS);
                self.slots
                    .insert(claim.counter, TakenSlots { by_jobs: mark, by_others: used - mark - own, own, until });
            }
        }
    }

    /// The limit to give the script, whose share of it is then this replica's own slots and its part of those left.
    pub fn limit_to_share(&self, claim: &Claim, sharers: i64, now: Millis) -> i64 {
        let Some(taken) = self.slots.get(&claim.counter).filter(|taken| taken.until > now) else { return claim.limit };
        let left = claim.limit - taken.by_jobs - taken.by_others - taken.own;
        taken.by_jobs + taken.own * sharers + if left > 0 { left.max(sharers) } else { left }
    }

    /// The claims that start the counters of `steps` from what Redis last said. Each is given once.
    pub fn seeds(&mut self, steps: &[Vec<Claim>], now: Millis) -> Vec<Claim> {
        let seed = |claim: &Claim| {
            let (used, until) = self.rates.remove(&claim.counter)?;
            let used = match (claim.measure, claim.period) {
                // It has gone on refilling, and lacks no more than will have come back by `until`.
                (Measure::TokenBucket, Period::Seconds(seconds)) => {
                    used.min(((until - now) as f64 * claim.limit as f64 / (seconds * 1000) as f64).ceil() as i64)
                }
                _ => used,
            };
            (until > now).then_some(Claim { action: Action::Seed, detail: used, ..*claim })
        };
        steps
            .iter()
            .flatten()
            .filter(|claim| claim.is_rate() && matches!(claim.action, Action::Take | Action::Shadow | Action::Peek))
            .filter_map(seed)
            .collect()
    }

    pub fn forget_before(&mut self, now: Millis) {
        self.rates.retain(|_, (_, until)| *until > now);
        self.slots.retain(|_, taken| taken.until > now);
    }
}
