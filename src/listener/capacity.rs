//! How many connections a listener holds.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Connections past the capacity, kept just long enough to be told so.
const MOST_SPARE: usize = 256;

pub struct Capacity {
    permits: Arc<Semaphore>,
    capacity: usize,
    spare: usize,
}

impl Capacity {
    pub fn new(capacity: usize) -> Self {
        // A small capacity means that files are scarce.
        let spare = MOST_SPARE.min(capacity.div_ceil(4));
        Self { permits: Arc::new(Semaphore::new(capacity + spare)), capacity, spare }
    }

    pub async fn acquire(&self) -> Option<OwnedSemaphorePermit> {
        self.permits.clone().acquire_owned().await.ok()
    }

    /// More than three quarters of the capacity is taken.
    pub fn is_crowded(&self) -> bool {
        self.permits.available_permits() < self.spare + self.capacity / 4
    }

    pub fn is_overfull(&self) -> bool {
        self.permits.available_permits() < self.spare
    }
}
