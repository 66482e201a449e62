//! Counts requests in memory, by account, hour, route and outcome, until they are taken to be saved.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::domain::id::TokenId;
use crate::domain::time::Millis;
use crate::domain::traffic::{TrafficBatch, TrafficCount, TrafficKey};

/// Each thread keeps to one, so that threads do not wait for each other even when all serve one account.
const SHARDS: usize = 32;
/// About 25 MB. A shard grows this far only while the database is down, and then takes no new keys.
const MOST_KEYS: usize = 200_000;

#[derive(Default)]
pub struct TrafficCounter([Shard; SHARDS]);

/// Aligned so that no two share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Counts>);

/// The token is part of the key, so that one look-up serves both the count and the token's last use.
type Counts = HashMap<(TrafficKey, Option<TokenId>), (TrafficCount, Millis)>;

impl TrafficCounter {
    /// `token` is the one that was accepted, if any.
    pub fn count(&self, key: TrafficKey, token: Option<TokenId>, at: Millis, failed: bool) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);

        let (mut counts, key) = (self.0[SHARD.with(|shard| *shard)].0.lock(), (key, token));
        if counts.len() < MOST_KEYS || counts.contains_key(&key) {
            let (count, latest) = counts.entry(key).or_default();
            *count += TrafficCount { requests: 1, failed: failed.into() };
            *latest = at.max(*latest);
        }
    }

    /// Returns all that has been counted, and starts again from nothing.
    pub fn take(&self) -> TrafficBatch {
        let (mut counts, mut uses) = (BTreeMap::<_, TrafficCount>::new(), BTreeMap::new());
        for shard in &self.0 {
            let taken = take(&mut *shard.0.lock());
            for ((key, token), (count, at)) in taken {
                *counts.entry(key).or_default() += count;
                if let Some(TokenId(token)) = token {
                    uses.entry(token).and_modify(|latest| *latest = at.max(*latest)).or_insert(at);
                }
            }
        }
        let uses = uses.into_iter().map(|(token, at)| (TokenId(token), at)).collect();
        TrafficBatch { counts: counts.into_iter().collect(), uses }
    }
}
