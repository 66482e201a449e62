//! Saves counters in the database, in the background.
//!
//! A gateway without Redis saves all of its counters. Replicas with Redis save the windows of a day or longer, and
//! read each other's. Every gateway starts from both, so Redis can be added, removed or emptied.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use crate::config;
use crate::domain::time::{Millis, millis};
use crate::limiter::{Limiter, LocalHash, long_windows_in};
use crate::store::{Result, Store};

/// A count takes one interval to be saved and one to be read, which together stay under the promised 10 s.
pub const SAVE_INTERVAL: Duration = Duration::from_secs(4);
/// A row is stamped before its commit, so reading goes back this far for those that committed late.
const OVERLAP: Millis = 5000;
const CLEANUP_INTERVAL: Millis = 60_000;

pub struct Persistence {
    store: Store,
    pub limiter: Arc<Limiter>,
    /// Set if there is no Redis.
    local: Option<LocalHash>,
    read_at: Millis,
    cleaned_at: Millis,
}

impl Persistence {
    /// Starts the limiter from what was saved.
    pub async fn load(store: &Store, redis: Option<&config::Redis>) -> anyhow::Result<Self> {
        let (now, counters) = (store.now(), store.load_counters().await?);
        let mut windows = store.load_windows(0).await?;
        let has_saved_none = windows.is_empty();
        let (limiter, local) = match redis {
            Some(redis) => {
                let limiter = Limiter::shared(redis, store.instance()).await.context("cannot use Redis")?;
                windows.extend(counters.iter().flat_map(long_windows_in).filter(|count| count.ends_at > now));
                (limiter, None)
            }
            None => {
                let local_hash = LocalHash::restore(counters);
                (Limiter::local(local_hash.clone()).await, Some(local_hash))
            }
        };
        limiter.merge_windows(&windows, true).await;
        // Only now, or what is read from Redis would be restored to it, perhaps over a refund.
        if has_saved_none {
            limiter.adopt_long_windows();
        }
        Ok(Self { store: store.clone(), limiter: limiter.into(), local, read_at: now, cleaned_at: 0 })
    }

    /// What cannot be saved now is kept for the next time, which is `next_in` from now.
    pub async fn save(&mut self, next_in: Duration) {
        let saved = match &self.local {
            Some(local_hash) => {
                let now = self.store.now();
                let changes = local_hash.take_unsaved(now, now + millis(next_in)).await;
                let saved = self.store.save_counters(&changes).await;
                if saved.is_err() {
                    local_hash.put_back(&changes).await;
                }
                saved
            }
            None => {
                let counts = self.limiter.take_unsaved_windows().await;
                let saved = self.store.save_windows(&counts).await;
                if saved.is_err() {
                    self.limiter.put_back_windows(&counts).await;
                }
                saved
            }
        };
        if let Err(error) = saved {
            tracing::warn!(%error, "cannot save the counters");
        }
    }

    /// Reads what other replicas have saved, and now and then deletes counters that are unused.
    pub async fn refresh(&mut self) -> Result<()> {
        let now = self.store.now();
        if self.local.is_none() {
            self.limiter.merge_windows(&self.store.load_windows(self.read_at - OVERLAP).await?, false).await;
            self.read_at = now;
        }
        if now - self.cleaned_at > CLEANUP_INTERVAL {
            self.cleaned_at = now;
            self.store.delete_unused_counters().await?;
        }
        Ok(())
    }
}
