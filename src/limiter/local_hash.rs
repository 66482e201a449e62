//! The hash that the script works on when it runs in this process.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use crate::domain::counter::Counter;

type Name = [u8; Counter::SIZE];

/// Clones share it.
#[derive(Clone, Default)]
pub struct LocalHash(Arc<Mutex<Hash>>);

#[derive(Default)]
pub(super) struct Hash {
    roster: Vec<u8>,
    states: IndexMap<Name, State, RandomState>,
    /// Set, if changes are being saved, to the names of those that are not yet.
    unsaved: Option<Vec<Name>>,
}

#[derive(Default)]
struct State {
    /// Inline if it is a rate counter's.
    value: SmallVec<[u8; 48]>,
    unsaved: bool,
}

impl LocalHash {
    /// Starts from saved states, and keeps track of changes for `take_unsaved`.
    pub fn restore(saved: Vec<(Vec<u8>, Vec<u8>)>) -> Self {
        let states = saved
            .into_iter()
            .filter_map(|(name, value)| Some((name.try_into().ok()?, State { value: value.into(), unsaved: false })));
        Self(Arc::new(Mutex::new(Hash { states: states.collect(), unsaved: Some(Vec::new()), ..Hash::default() })))
    }

    /// What has changed since the last time. A counter that is gone has an empty value.
    pub fn take_unsaved(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut hash = self.0.lock();
        let mut names = hash.unsaved.as_mut().map(std::mem::take).unwrap_or_default();
        names.sort_unstable();
        names.dedup();
        let mut value = |name: &Name| {
            let state = hash.states.get_mut(name)?;
            state.unsaved = false;
            Some(state.value.to_vec())
        };
        names.iter().map(|name| (name.to_vec(), value(name).unwrap_or_default())).collect()
    }

    /// Has `take_unsaved` return these again, after they could not be saved.
    pub fn put_back(&self, changes: &[(Vec<u8>, Vec<u8>)]) {
        if let Some(unsaved) = &mut self.0.lock().unsaved {
            unsaved.extend(changes.iter().filter_map(|(name, _)| Name::try_from(&name[..]).ok()));
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Hash> {
        self.0.lock()
    }
}

impl Hash {
    pub fn get(&self, field: &[u8]) -> Option<&[u8]> {
        match Name::try_from(field) {
            Ok(name) => self.states.get(&name).map(|state| &state.value[..]),
            Err(_) => Some(&self.roster),
        }
    }

    pub fn set(&mut self, field: &[u8], value: &[u8]) {
        let Ok(name) = Name::try_from(field) else {
            return value.clone_into(&mut self.roster);
        };
        let state = self.states.entry(name).or_default();
        if state.value[..] == *value {
            return;
        }
        state.value = value.into();
        if let Some(unsaved) = self.unsaved.as_mut().filter(|_| !state.unsaved) {
            state.unsaved = true;
            unsaved.push(name);
        }
    }

    pub fn remove(&mut self, field: &[u8]) {
        if let Ok(name) = Name::try_from(field) {
            self.states.swap_remove(&name);
            self.unsaved.iter_mut().for_each(|unsaved| unsaved.push(name));
        }
    }

    /// Up to `count` fields with their values, and the cursor for the next ones.
    pub fn scan(&self, cursor: usize, count: usize) -> (impl Iterator<Item = [&[u8]; 2]>, usize) {
        let end = self.states.len().min(cursor + count);
        let page = self.states.get_range(cursor..end).unwrap_or_default();
        (page.iter().map(|(name, state)| [&name[..], &state.value]), if end < self.states.len() { end } else { 0 })
    }
}
