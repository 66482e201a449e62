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

/// How much of each rate was used when Redis last said, or how many slots other replicas had; and until when that matters.
#[derive(Default)]
pub struct LastKnown(HashMap<Counter, (i64, Millis)>);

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
    /// `own` has followed this step already.
    pub fn follow(&mut self, step: &[Claim], own: &Holdings, now: Millis) {
        for claim in step {
            let (used, Reading { mark, .. }) = (claim.limit - claim.reading.left, claim.reading);
            if claim.is_rate() {
                self.0.insert(claim.counter, (used, mark));
            } else if claim.measure != Measure::Balance && claim.limit > 0 {
                let others = used - mark - own.0.get(&claim.counter).unwrap_or(&0);
                self.0.insert(claim.counter, (others, now + OTHERS_KEEP_SLOTS));
            }
        }
    }

    /// Lowers the limits of slots by what other replicas had, so that only what was left is shared out.
    pub fn leave_others_their_slots(&self, steps: &mut [Vec<Claim>], now: Millis) {
        for claim in steps.iter_mut().flatten().filter(|claim| !claim.is_rate()) {
            if let Some((others, _)) = self.0.get(&claim.counter).filter(|(_, until)| *until > now) {
                claim.limit -= others;
            }
        }
    }

    /// The claims that start the counters of `steps` from what Redis last said. Each is given once.
    pub fn seeds(&mut self, steps: &[Vec<Claim>], now: Millis) -> Vec<Claim> {
        let seed = |claim: &Claim| {
            let (used, until) = self.0.remove(&claim.counter)?;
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
        self.0.retain(|_, (_, until)| *until > now);
    }
}
