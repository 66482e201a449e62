//! Amendments that wait for the database, kept in Redis so that they outlive the replica that owes them.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::work::Amendment;
use crate::limiter::SharedMap;
use crate::supervisor;

/// How often Redis is searched for what others owe, and how often an entry is written again in case Redis has lost it.
const INTERVAL: Duration = Duration::from_secs(2);
/// A client hears of a failure only once its amendment is safe, unless Redis is failing too.
const SHARING_TIMEOUT: Duration = Duration::from_millis(500);

type Entry = (String, Vec<u8>);

pub struct Owed {
    map: SharedMap,
    /// The names of the entries that this replica is trying to record.
    queued: Mutex<HashSet<String>>,
}

impl Owed {
    pub fn new(map: SharedMap) -> Arc<Self> {
        Arc::new(Self { map, queued: Mutex::default() })
    }

    /// Keeps the amendment in Redis until `recorded` is ready.
    pub async fn share(self: &Arc<Self>, amendment: &Amendment, recorded: impl Future + Send + 'static) {
        let name = hex::encode(rand::random::<[u8; 16]>());
        let entry = (name.clone(), serde_json::to_vec(amendment).unwrap_or_default());
        self.queued.lock().insert(name);
        tokio::spawn(self.clone().keep(entry.clone(), recorded));
        let _ = timeout(SHARING_TIMEOUT, self.map.put(&[entry])).await;
    }

    /// Has this replica `record` whatever any replica has shared.
    pub fn adopt_others<F: Future + Send + 'static>(
        self: Arc<Self>,
        record: impl Fn(Box<Amendment>) -> F + Send + 'static,
    ) {
        supervisor::spawn("owed refunds", async move {
            loop {
                for (name, bytes) in self.map.entries().await.unwrap_or_default() {
                    // One that cannot be read is left for the version that wrote it.
                    if let Ok(amendment) = serde_json::from_slice(&bytes)
                        && self.queued.lock().insert(name.clone())
                    {
                        tokio::spawn(self.clone().keep((name, bytes), record(amendment)));
                    }
                }
                sleep(INTERVAL).await;
            }
        });
    }

    async fn keep(self: Arc<Self>, entry: Entry, recorded: impl Future) {
        let (mut recorded, name, entries) = (pin!(recorded), [entry.0.clone()], [entry]);
        while timeout(INTERVAL, &mut recorded).await.is_err() {
            let _ = self.map.put(&entries).await;
        }
        // If this fails, the entry is found and recorded again, which is harmless.
        let _ = self.map.remove(&name).await;
        self.queued.lock().remove(&name[0]);
    }
}
