//! Saves what this replica has counted, in one batch every few seconds however many requests there are.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::domain::traffic::{KEPT_FOR, TrafficBatch, hour_of};
use crate::store::traffic::{ROWS_PER_WRITE, WriteId};
use crate::store::{Result, Store};
use crate::telemetry::traffic::TrafficCounter;

const SHORTEST_PAUSE: Duration = Duration::from_secs(3);
/// With the time that saving takes, this keeps the counts at most 15 s behind.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Between those, a pause is this many times as long as the last save, since a larger batch has fewer rows a request.
const PAUSE_PER_SAVE: u32 = 300;
const EXPIRY_INTERVAL: Duration = Duration::from_secs(600);

pub struct TrafficLog {
    pub counter: Arc<TrafficCounter>,
    store: Store,
    unsaved: Mutex<Unsaved>,
}

/// What is left of a batch stays as it is until it is saved, because its next write may already have been committed.
struct Unsaved {
    batch: TrafficBatch,
    next_write: WriteId,
}

impl TrafficLog {
    pub fn new(store: &Store) -> Self {
        let unsaved =
            Unsaved { batch: TrafficBatch::default(), next_write: WriteId { writer: rand::random(), number: 1 } };
        Self { counter: Arc::default(), store: store.clone(), unsaved: Mutex::new(unsaved) }
    }

    pub async fn keep_saving(&self) {
        let mut took = Duration::ZERO;
        loop {
            sleep((took * PAUSE_PER_SAVE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            let began = Instant::now();
            // The store reports the database's outages, and the counts wait for its return.
            took = self.save().await.map_or(Duration::ZERO, |()| began.elapsed());
        }
    }

    pub async fn keep_expiring(&self) {
        loop {
            let _ = self.store.delete_traffic_before(hour_of(self.store.now() - KEPT_FOR)).await;
            sleep(EXPIRY_INTERVAL).await;
        }
    }

    pub async fn save(&self) -> Result<()> {
        let mut unsaved = self.unsaved.lock().await;
        unsaved.write(&self.store).await?;
        // Sorting the counts of many accounts would hold up a serving thread.
        let counter = self.counter.clone();
        unsaved.batch = tokio::task::spawn_blocking(move || counter.take()).await.unwrap_or_default();
        unsaved.write(&self.store).await
    }
}

impl Unsaved {
    async fn write(&mut self, store: &Store) -> Result<()> {
        let TrafficBatch { counts, uses } = &mut self.batch;
        while !(counts.is_empty() && uses.is_empty()) {
            let [counts_left, uses_left] = [counts.len(), uses.len()].map(|rows| rows.saturating_sub(ROWS_PER_WRITE));
            store.save_traffic(self.next_write, &counts[counts_left..], &uses[uses_left..]).await?;
            counts.truncate(counts_left);
            uses.truncate(uses_left);
            self.next_write.number += 1;
        }
        Ok(())
    }
}
