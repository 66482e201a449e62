//! The counts of windows of a day or longer, which must outlive Redis's data.
//!
//! Each replica knows them all: from its own readings, and from what the others have saved in the database.
//! Whenever it joins Redis, it raises Redis's counts to what it knows.

use foldhash::{HashMap, HashSet};

use super::claim::{Action, Claim, Measure, is_granted};
use crate::domain::counter::{Counter, WindowCount};
use crate::domain::limit::Period;
use crate::domain::time::Millis;

/// Counts that no request waits for are restored this many at a time, so that requests get their turn in between.
const RESTORED_AT_ONCE: usize = 250;
/// One period in a counter's state: its end, the units used, and its length.
const PERIOD_SIZE: usize = 24;

type Key = (Counter, Period);

#[derive(Default)]
pub struct LongWindows {
    counts: HashMap<Key, WindowCount>,
    unsaved: HashSet<Key>,
    unrestored: HashSet<Key>,
}

impl LongWindows {
    /// Follows a step that Redis has run.
    pub fn follow(&mut self, step: &[Claim], now: Millis) {
        for claim in step.iter().filter(|claim| claim.is_long_window()) {
            self.update(claim, now, |count| (count.used, count.added) = (claim.limit - claim.reading.left, 0));
        }
    }

    /// Follows a step that ran in this process, whose readings show only this replica's share.
    pub fn follow_outage(&mut self, step: &[Claim], now: Millis) {
        for claim in step.iter().filter(|claim| claim.is_long_window()) {
            let units = match claim.action {
                Action::GiveBack if claim.detail == claim.reading.mark => -claim.amount,
                _ if claim.took() && is_granted(step) => claim.amount,
                _ => continue,
            };
            self.update(claim, now, |count| (count.used, count.added) = (count.used + units, count.added + units));
        }
    }

    fn update(&mut self, claim: &Claim, now: Millis, change: impl FnOnce(&mut WindowCount)) {
        let fresh = WindowCount::new(claim.counter, claim.period, claim.reading.mark, 0);
        let before = *self.counts.get(&fresh.key()).filter(|known| known.ends_at == fresh.ends_at).unwrap_or(&fresh);
        let mut count = WindowCount { seen_at: now, ..before };
        change(&mut count);
        if count.used != before.used {
            self.counts.insert(count.key(), count);
            self.unsaved.insert(count.key());
        }
    }

    /// Takes in a saved count, and returns what is now known. Units can be given back, so the later reading wins,
    /// if both are `comparable` as readings of one Redis. Otherwise the higher one does.
    pub fn merge(&mut self, saved: WindowCount, comparable: bool) -> WindowCount {
        let known = self.counts.entry(saved.key()).or_insert(saved);
        if saved.ends_at == known.ends_at && !comparable {
            (known.used, known.seen_at) = (known.used.max(saved.used + known.added), known.seen_at.max(saved.seen_at));
        } else if (saved.ends_at, saved.seen_at, saved.used) > (known.ends_at, known.seen_at, known.used) {
            *known = saved;
        }
        *known
    }

    pub fn take_unsaved(&mut self) -> Vec<WindowCount> {
        let take = |key| {
            let count = self.counts.get_mut(&key)?;
            Some(std::mem::replace(count, WindowCount { added: 0, ..*count }))
        };
        std::mem::take(&mut self.unsaved).into_iter().filter_map(take).collect()
    }

    pub fn mark_unsaved(&mut self, counts: &[WindowCount]) {
        self.unsaved.extend(counts.iter().map(WindowCount::key));
    }

    pub fn mark_all_unrestored(&mut self) {
        self.unrestored = self.counts.keys().copied().collect();
    }

    pub fn is_restored(&self) -> bool {
        self.unrestored.is_empty()
    }

    /// The claims that restore the windows of `steps`, or with no steps some of the others. Each is given once.
    pub fn restores(&mut self, steps: &[Vec<Claim>]) -> Vec<Claim> {
        let keys: Vec<_> = match steps {
            [] => self.unrestored.extract_if(|_| true).take(RESTORED_AT_ONCE).collect(),
            _ => steps
                .iter()
                .flatten()
                .filter_map(|claim| self.unrestored.take(&(claim.counter, claim.period)))
                .collect(),
        };
        let restore = |count: &WindowCount| Claim {
            period: count.period,
            detail: count.ends_at,
            ..Claim::new(count.counter, Measure::Window, Action::Restore, count.used)
        };
        keys.iter().filter_map(|key| self.counts.get(key)).map(restore).collect()
    }

    pub fn forget_before(&mut self, now: Millis) {
        self.counts.retain(|_, count| count.ends_at > now);
    }
}

/// The long windows in a counter's state, as `script.lua` writes it. Other kinds of counter have other lengths.
pub fn long_windows_in((name, state): &(Vec<u8>, Vec<u8>)) -> impl Iterator<Item = WindowCount> {
    let is_window = state.len() == PERIOD_SIZE || state.len() % PERIOD_SIZE == 1;
    let counter = name[..].try_into().ok().filter(|_| is_window).map(Counter::from_bytes);
    state.as_chunks().0.as_chunks().0.iter().filter_map(move |numbers: &[_; 3]| {
        let [ends_at, used, period] = numbers.map(|bytes| f64::from_le_bytes(bytes) as i64);
        Some(WindowCount::new(counter?, Period::from_millis(period), ends_at, used))
            .filter(|count| count.period.is_long())
    })
}
