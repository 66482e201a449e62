//! A large map in many small parts, so that growing, shrinking or cleaning it never holds requests up.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::fast::RandomState;

/// With a million entries, work on one part takes well under a millisecond.
pub const SHARDS: usize = 64;

pub struct Shards<M> {
    pub maps: Box<[M; SHARDS]>,
    hasher: RandomState,
    next_to_clean: usize,
}

impl<M: Default> Default for Shards<M> {
    fn default() -> Self {
        Self { maps: Box::new(std::array::from_fn(|_| M::default())), hasher: RandomState::default(), next_to_clean: 0 }
    }
}

impl<M> Shards<M> {
    pub fn of(&self, key: &impl Hash) -> &M {
        &self.maps[self.hasher.hash_one(key) as usize % SHARDS]
    }

    pub fn of_mut(&mut self, key: &impl Hash) -> &mut M {
        &mut self.maps[self.hasher.hash_one(key) as usize % SHARDS]
    }

    /// Each part in turn.
    pub fn next_to_clean(&mut self) -> &mut M {
        self.next_to_clean = (self.next_to_clean + 1) % SHARDS;
        &mut self.maps[self.next_to_clean]
    }
}

impl<K: Eq + Hash, V> Shards<HashMap<K, V>> {
    /// Cleans the next part, and frees the memory that it no longer needs.
    pub fn retain_some(&mut self, mut keep: impl FnMut(&mut V) -> bool) {
        let map = self.next_to_clean();
        map.retain(|_, value| keep(value));
        if is_sparse(map.len(), map.capacity()) {
            map.shrink_to(2 * map.len());
        }
    }
}

/// Whether a map is worth shrinking. Shrunk to twice its length, it neither grows nor shrinks again soon.
pub fn is_sparse(length: usize, capacity: usize) -> bool {
    capacity > 8 * (length + 4)
}
