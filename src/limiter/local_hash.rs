//! The hash that the script works on when it runs in this process.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use tokio::task::yield_now;

use super::call::ROSTER;
use super::shards::{SHARDS, Shards, is_sparse};
use super::state;
use crate::domain::counter::Counter;
use crate::domain::time::Millis;

/// Changes are taken this many at a time, since the script cannot run meanwhile.
const TAKEN_AT_ONCE: usize = 500;

type Name = [u8; Counter::SIZE];
type States = IndexMap<Name, State, RandomState>;

/// Clones share it.
#[derive(Clone, Default)]
pub struct LocalHash(Arc<Mutex<Hash>>);

#[derive(Default)]
pub(super) struct Hash {
    roster: Vec<u8>,
    /// Tallies, and the other fields that are no counters. They are not saved.
    others: HashMap<Vec<u8>, Vec<u8>>,
    states: Shards<States>,
    /// Set, if changes are being saved, to the names of those that are not yet.
    unsaved: Option<Vec<Name>>,
    /// Counters that are gone, and that the database still has.
    removed: Vec<Name>,
}

#[derive(Default)]
struct State {
    /// Inline if it is a window's or a token bucket's.
    value: SmallVec<[u8; 64]>,
    unsaved: bool,
    /// Whether the database may have a row for it.
    stored: bool,
}

impl LocalHash {
    /// Starts from saved states, and keeps track of changes for `take_unsaved`.
    pub fn restore(saved: Vec<(Vec<u8>, Vec<u8>)>) -> Self {
        let mut hash = Hash { unsaved: Some(Vec::new()), ..Hash::default() };
        for (name, value) in saved {
            let Ok(name) = Name::try_from(name) else { continue };
            count_value(&mut hash.others, &value, 1);
            insert(hash.states.of_mut(&name), name, State { value: value[..].into(), unsaved: false, stored: true });
        }
        Self(Arc::new(Mutex::new(hash)))
    }

    /// What has changed since the last time. A counter that is gone has an empty value. Those that are whole again by
    /// `horizon` are left for the next time, so that a flood of short-lived counters never reaches the database.
    pub async fn take_unsaved(&self, now: Millis, horizon: Millis) -> Vec<(Vec<u8>, Vec<u8>)> {
        let (changed, removed) = {
            let hash = &mut *self.lock();
            (hash.unsaved.as_mut().map(std::mem::take).unwrap_or_default(), std::mem::take(&mut hash.removed))
        };
        let mut changes = Vec::new();
        for names in removed.chunks(TAKEN_AT_ONCE) {
            self.lock().take_removed(names, &mut changes);
            yield_now().await;
        }
        for names in changed.chunks(TAKEN_AT_ONCE) {
            self.lock().take_changed(names, now, horizon, &mut changes);
            yield_now().await;
        }
        changes
    }

    /// Has `take_unsaved` return these again, after they could not be saved.
    pub async fn put_back(&self, changes: &[(Vec<u8>, Vec<u8>)]) {
        for changes in changes.chunks(TAKEN_AT_ONCE) {
            self.lock().put_back(changes.iter().filter_map(|(name, _)| Name::try_from(&name[..]).ok()));
            yield_now().await;
        }
    }

    /// Forgets some of what an outage left behind, which the script does not sweep while it runs on Redis.
    pub fn forget_some_before(&self, now: Millis) {
        let Hash { states, others, .. } = &mut *self.lock();
        let shard = states.next_to_clean();
        shard.retain(|_, State { value, .. }| {
            let is_stale = state::expiry(value) <= now;
            if is_stale {
                count_value(others, value, -1);
            }
            !is_stale
        });
        shrink(shard);
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Hash> {
        self.0.lock()
    }
}

impl Hash {
    pub fn get(&self, field: &[u8]) -> Option<&[u8]> {
        match Name::try_from(field) {
            Ok(name) => self.states.of(&name).get(&name).map(|state| &state.value[..]),
            Err(_) if field == ROSTER => Some(&self.roster),
            Err(_) => self.others.get(field).map(Vec::as_slice),
        }
    }

    pub fn set(&mut self, field: &[u8], value: &[u8]) {
        let name = match Name::try_from(field) {
            Ok(name) => name,
            Err(_) if field == ROSTER => return value.clone_into(&mut self.roster),
            Err(_) => return drop(self.others.insert(field.to_vec(), value.to_vec())),
        };
        let shard = self.states.of_mut(&name);
        let was_unsaved = match shard.get_mut(&name) {
            Some(state) if state.value[..] == *value => return,
            Some(state) => {
                state.value = SmallVec::from_slice(value);
                std::mem::replace(&mut state.unsaved, true)
            }
            None => {
                insert(shard, name, State { value: SmallVec::from_slice(value), unsaved: true, stored: false });
                false
            }
        };
        if let Some(unsaved) = self.unsaved.as_mut().filter(|_| !was_unsaved) {
            unsaved.push(name);
        }
    }

    pub fn remove(&mut self, field: &[u8]) {
        let Ok(name) = Name::try_from(field) else { return drop(self.others.remove(field)) };
        let shard = self.states.of_mut(&name);
        if shard.swap_remove(&name).is_some_and(|state| state.stored) {
            self.removed.push(name);
        }
        shrink(shard);
    }

    /// Up to `count` fields with their values, and the cursor for the next ones. A cursor is a shard, and how many of
    /// its fields are left. Each shard is read from its end, since removing a field moves the last one into its place.
    pub fn scan(&self, cursor: usize, count: usize) -> (Vec<&[u8]>, usize) {
        let mut page = Vec::with_capacity(2 * count);
        let mut left = Some(cursor / SHARDS).filter(|left| *left > 0);
        for (index, shard) in self.states.maps.iter().enumerate().skip(cursor % SHARDS) {
            let end = left.take().map_or(shard.len(), |left| left.min(shard.len()));
            let start = end.saturating_sub(count - page.len() / 2);
            page.extend(shard[start..end].iter().flat_map(|(name, state)| [&name[..], &state.value]));
            if start > 0 {
                return (page, start * SHARDS + index);
            }
        }
        (page, 0)
    }

    fn take_removed(&mut self, names: &[Name], changes: &mut Vec<(Vec<u8>, Vec<u8>)>) {
        for name in names {
            match self.states.of_mut(name).get_mut(name) {
                // It has come back, and its row is now that of the new counter.
                Some(state) => state.stored = true,
                None => changes.push((name.to_vec(), Vec::new())),
            }
        }
    }

    fn take_changed(&mut self, names: &[Name], now: Millis, horizon: Millis, changes: &mut Vec<(Vec<u8>, Vec<u8>)>) {
        for name in names {
            match self.states.of_mut(name).get_mut(name).filter(|state| state.unsaved) {
                Some(state) if state.stored || state::expiry(&state.value) > horizon => {
                    (state.unsaved, state.stored) = (false, true);
                    changes.push((name.to_vec(), state.value.to_vec()));
                }
                Some(state) if state::expiry(&state.value) > now => {
                    self.unsaved.iter_mut().for_each(|unsaved| unsaved.push(*name));
                }
                Some(state) => state.unsaved = false,
                None => {}
            }
        }
    }

    fn put_back(&mut self, names: impl Iterator<Item = Name>) {
        for name in names {
            match self.states.of_mut(&name).get_mut(&name) {
                Some(state) => {
                    (state.unsaved, state.stored) = (true, true);
                    self.unsaved.iter_mut().for_each(|unsaved| unsaved.push(name));
                }
                None => self.removed.push(name),
            }
        }
    }
}

/// At a random position, so that any page of a scan is a fair sample of old and new counters.
fn insert(shard: &mut States, name: Name, state: State) {
    let (last, _) = shard.insert_full(name, state);
    shard.swap_indices(last, rand::random_range(0..=last));
}

fn shrink(shard: &mut States) {
    if is_sparse(shard.len(), shard.capacity()) {
        shard.shrink_to(2 * shard.len());
    }
}

fn count_value(tallies: &mut HashMap<Vec<u8>, Vec<u8>>, state: &[u8], change: i64) {
    if let (_, Some(name)) = state::split_tally(state) {
        let tally = tallies.entry(name.to_vec()).or_default();
        *tally = state::changed_tally(tally, change);
    }
}
