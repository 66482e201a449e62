//! Counts requests in memory, by account, hour, route and outcome, until they are taken to be saved.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::mem::{replace, take};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::domain::id::{AccountId, TokenId};
use crate::domain::time::Millis;
use crate::domain::traffic::{TrafficBatch, TrafficCount, TrafficKey};

/// Each thread keeps to one, so that threads do not wait for each other even when all serve one account.
const SHARDS: usize = 32;
/// About 10 MB. A shard grows this far only while the database is down, and then takes no new keys.
const MOST_KEYS: usize = 200_000;

#[derive(Default)]
pub struct TrafficCounter([Shard; SHARDS]);

/// With the number of its counts. It is aligned so that no two share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<(usize, Counts)>);

/// By the key without its account, and then by who called. Thousands of callers share a few such keys, so this keeps
/// their table small. The token is there so that one look-up serves both the count and the token's last use.
type Counts = HashMap<TrafficKey, HashMap<(AccountId, TokenId), (TrafficCount, Millis)>>;

impl TrafficCounter {
    /// `token` is the one that was accepted, if any.
    pub fn count(&self, mut key: TrafficKey, token: Option<TokenId>, at: Millis, failed: bool) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);

        let caller = (replace(&mut key.account, AccountId::NOBODY), token.unwrap_or(TokenId::NONE));
        let (size, counts) = &mut *self.0[SHARD.with(|shard| *shard)].0.lock();
        let (count, latest) = match counts.entry(key).or_default().entry(caller) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if *size >= MOST_KEYS => return,
            Entry::Vacant(new) => {
                *size += 1;
                new.insert(Default::default())
            }
        };
        *count += TrafficCount { requests: 1, failed: failed.into() };
        *latest = at.max(*latest);
    }

    /// Returns all that has been counted, and starts again from nothing.
    pub fn take(&self) -> TrafficBatch {
        let (mut counts, mut uses) = (BTreeMap::<_, TrafficCount>::new(), BTreeMap::new());
        for shard in &self.0 {
            let (_, taken) = take(&mut *shard.0.lock());
            for (key, callers) in taken {
                for ((account, token), (count, at)) in callers {
                    *counts.entry(TrafficKey { account, ..key.clone() }).or_default() += count;
                    if token != TokenId::NONE {
                        uses.entry(token.0).and_modify(|latest| *latest = at.max(*latest)).or_insert(at);
                    }
                }
            }
        }
        let uses = uses.into_iter().map(|(token, at)| (TokenId(token), at)).collect();
        TrafficBatch { counts: counts.into_iter().collect(), uses }
    }
}
