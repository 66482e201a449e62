//! The counts of windows of a day or longer, which must outlive Redis's data.
//!
//! Each replica knows them all: from its own readings, and from what the others have saved in the database.
//! Whenever it joins Redis, it raises Redis's counts to what it knows, unless Redis cannot have lost them. Its count
//! is then the better one, since a budget's may have gone down.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::claim::{Action, Claim, Measure, is_granted};
use super::shards::{SHARDS, Shards};
use crate::domain::counter::{Counter, WindowCount};
use crate::domain::limit::Period;
use crate::domain::time::Millis;

/// Counts that no request waits for are restored this many at a time, so that requests get their turn in between.
const RESTORED_AT_ONCE: usize = 250;

type Key = (Counter, Period);

#[derive(Default)]
pub struct LongWindows {
    windows: Shards<HashMap<Key, Window>>,
    unsaved: Vec<Key>,
    /// Counts the times that all windows were to be restored.
    round: u32,
    /// What the round has yet to look at: these keys, and so many shards.
    unrestored: Vec<Key>,
    unrestored_shards: usize,
    /// The host has all that was read from it at other times.
    silences: Vec<RangeInclusive<Millis>>,
}

struct Window {
    /// One count, or one for each slot of a sliding window, each with whether it is unsaved.
    counts: SmallVec<[(WindowCount, bool); 1]>,
    restored_in: u32,
    /// It has counted where Redis could not see.
    is_ahead: bool,
}

impl LongWindows {
    /// Follows a step that Redis has run.
    pub fn follow(&mut self, step: &[Claim], now: Millis) {
        for claim in step.iter().filter(|claim| claim.is_long_window() && !claim.is_crowded()) {
            let used = match claim.measure {
                Measure::SlidingWindow => claim.reading.in_slot,
                _ => claim.limit - claim.reading.left,
            };
            self.update(claim, now, |count| (count.used, count.added) = (used, 0));
        }
    }

    /// Follows a step that ran in this process, whose readings show only this replica's share.
    pub fn follow_outage(&mut self, step: &[Claim], now: Millis) {
        let granted = is_granted(step);
        for claim in step.iter().filter(|claim| claim.is_long_window()) {
            let units = match claim.action {
                Action::GiveBack if claim.detail == ends_at(claim) => -claim.amount,
                _ if claim.took() && granted => claim.amount,
                _ => continue,
            };
            self.update(claim, now, |count| {
                let units = units.max(-count.used);
                (count.used, count.added) = (count.used + units, count.added + units);
            });
            self.window((claim.counter, claim.period)).is_ahead = true;
        }
    }

    fn update(&mut self, claim: &Claim, now: Millis, change: impl FnOnce(&mut WindowCount)) {
        let is_sliding = claim.measure == Measure::SlidingWindow;
        let fresh = WindowCount { is_sliding, ..WindowCount::new(claim.counter, claim.period, ends_at(claim), 0) };
        let key = key(&fresh);
        let window = self.windows.of_mut(&key).get_mut(&key);
        let known = window.and_then(|window| window.counts.iter_mut().rfind(|(known, _)| known.slot() == fresh.slot()));
        let before = known.as_ref().map(|(known, _)| *known).filter(|known| known.ends_at == fresh.ends_at);
        let mut count = WindowCount { seen_at: now, ..before.unwrap_or(fresh) };
        change(&mut count);
        // What was given back may have been taken on another replica, which has saved the higher count.
        if count.used == before.map_or(0, |before| before.used) && claim.action != Action::GiveBack {
            return;
        }
        let known = match known {
            Some(known) => known,
            None => self.window(key).count(fresh),
        };
        if let (_, false) = std::mem::replace(known, (count, true)) {
            self.unsaved.push(key);
        }
    }

    fn window(&mut self, key: Key) -> &mut Window {
        self.windows.of_mut(&key).entry(key).or_insert(Window {
            counts: SmallVec::new(),
            restored_in: self.round,
            is_ahead: false,
        })
    }

    /// Takes in a saved count, and returns what is now known of its whole window. Units can be given back, so the
    /// later reading wins, if both are `comparable` as readings of one Redis. Otherwise the higher one does.
    pub fn merge(&mut self, saved: WindowCount, comparable: bool) -> WindowCount {
        let window = self.window(key(&saved));
        window.is_ahead |= saved.seen_at == 0;
        let (known, _) = window.count(saved);
        if saved.ends_at == known.ends_at && !comparable {
            (known.used, known.seen_at) = (known.used.max(saved.used + known.added), known.seen_at.max(saved.seen_at));
        } else if (saved.ends_at, saved.seen_at, saved.used) > (known.ends_at, known.seen_at, known.used) {
            *known = saved;
        }
        window.counts.iter().fold(WindowCount { used: 0, ..saved }, |sum, (count, _)| WindowCount {
            used: sum.used + count.used,
            ends_at: sum.ends_at.max(count.ends_at),
            ..sum
        })
    }

    /// The windows that have changed since the last time, for `take_counts`.
    pub fn take_unsaved(&mut self) -> Vec<Key> {
        std::mem::take(&mut self.unsaved)
    }

    pub fn take_counts(&mut self, keys: &[Key]) -> Vec<WindowCount> {
        let mut taken = Vec::new();
        for key in keys {
            let Some(window) = self.windows.of_mut(key).get_mut(key) else { continue };
            for (count, unsaved) in window.counts.iter_mut().filter(|(_, unsaved)| *unsaved) {
                taken.push(*count);
                (count.added, *unsaved) = (0, false);
            }
        }
        taken
    }

    pub fn mark_unsaved(&mut self, counts: &[WindowCount]) {
        for count in counts {
            self.window(key(count)).count(*count).1 = true;
            self.unsaved.push(key(count));
        }
    }

    /// Takes what the host said when it was joined, at `now`.
    pub fn set_silences(&mut self, silences: Vec<RangeInclusive<Millis>>, now: Millis) {
        self.silences = silences;
        // This replica has ended the silence, and its readings may be from a host whose clock was ahead.
        if let Some(last) = self.silences.last_mut().filter(|last| *last.end() == now) {
            *last = *last.start()..=Millis::MAX;
        }
    }

    pub fn mark_all_unrestored(&mut self) {
        let is_empty = self.windows.maps.iter().all(HashMap::is_empty);
        (self.round, self.unrestored, self.unrestored_shards) =
            (self.round.wrapping_add(1), Vec::new(), if is_empty { 0 } else { SHARDS });
    }

    pub fn is_restored(&self) -> bool {
        self.unrestored_shards == 0 && self.unrestored.is_empty()
    }

    /// The claims that restore the windows of `steps`, or with no steps some of the others. Each is given once.
    pub fn restores(&mut self, steps: &[Vec<Claim>]) -> Vec<Claim> {
        let mut restores = Vec::new();
        for claim in steps.iter().flatten() {
            self.restore((claim.counter, claim.period), &mut restores);
        }
        while steps.is_empty() && restores.len() < RESTORED_AT_ONCE && !self.is_restored() {
            match self.unrestored.pop() {
                Some(key) => self.restore(key, &mut restores),
                None => {
                    self.unrestored_shards -= 1;
                    self.unrestored = self.windows.maps[self.unrestored_shards].keys().copied().collect();
                }
            }
        }
        restores
    }

    fn restore(&mut self, key: Key, restores: &mut Vec<Claim>) {
        let Some(window) = self.windows.of_mut(&key).get_mut(&key) else { return };
        if std::mem::replace(&mut window.restored_in, self.round) != self.round {
            let is_ahead = std::mem::take(&mut window.is_ahead);
            let may_be_lost = |seen_at| is_ahead || self.silences.iter().any(|silence| silence.contains(seen_at));
            restores.extend(window.counts.iter().filter(|(count, _)| may_be_lost(&count.seen_at)).map(|(count, _)| {
                let measure = if count.is_sliding { Measure::SlidingWindow } else { Measure::Window };
                let claim = Claim::new(count.counter, measure, Action::Restore, count.used);
                Claim { period: count.period, detail: count.ends_at, ..claim }
            }));
        }
    }

    pub fn forget_some_before(&mut self, now: Millis) {
        self.windows.retain_some(|window| {
            window.counts.retain(|(count, _)| count.ends_at > now);
            !window.counts.is_empty()
        });
    }
}

impl Window {
    /// What is known of the same slot as `count`, which is `count` if nothing was.
    fn count(&mut self, count: WindowCount) -> &mut (WindowCount, bool) {
        let index = self.counts.iter().position(|(known, _)| known.slot() == count.slot()).unwrap_or_else(|| {
            self.counts.push((count, false));
            self.counts.len() - 1
        });
        &mut self.counts[index]
    }
}

fn key(count: &WindowCount) -> Key {
    (count.counter, count.period)
}

/// The end of the window, or the slot, that the claim's reading is of.
fn ends_at(claim: &Claim) -> Millis {
    match (claim.measure, claim.action) {
        (Measure::SlidingWindow, Action::GiveBack) => claim.detail,
        _ => claim.reading.mark,
    }
}
