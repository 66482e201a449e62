//! Delivers the events that transactions have left in the outbox.
//!
//! Each is delivered at least once, by whichever replica takes it first. Nothing here runs in a request's task, and
//! nothing holds a database connection while it waits for a receiver.

mod attempt;
mod deliverer;
mod demand;
mod exhaustion;
mod load;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::time::sleep;

use self::deliverer::Deliverer;
pub use self::exhaustion::watch_exhaustion;
use crate::config::Config;
use crate::domain::webhook::RETENTION;
use crate::store::Store;
use crate::supervisor;
use crate::telemetry::Metrics;

const CLEANUP_INTERVAL: Duration = Duration::from_mins(1);
/// On SQLite, charges wait for each deletion, so deletions are small and leave gaps.
const DELETED_AT_ONCE: usize = 200;
const BETWEEN_DELETIONS: Duration = Duration::from_millis(100);

/// `config` always holds the configuration that is in force.
pub fn start(store: &Store, config: Arc<ArcSwap<Config>>, metrics: Arc<Metrics>) {
    supervisor::spawn("webhook deliverer", Deliverer::new(store.clone(), config, metrics).run());
    supervisor::spawn("webhook cleanup", delete_old(store.clone()));
}

async fn delete_old(store: Store) {
    loop {
        let step =
            async { store.session().await?.delete_old_deliveries(store.now() - RETENTION, DELETED_AT_ONCE).await };
        sleep(if step.await.unwrap_or(false) { BETWEEN_DELETIONS } else { CLEANUP_INTERVAL }).await;
    }
}
