//! Turns refusals for credits into `credits.exhausted`. A refusal writes nothing itself, and waits for none of this.

use std::time::Duration;

use tokio::time::sleep;

use crate::batch::{Queue, Worker};
use crate::domain::id::AccountId;
use crate::store::{Store, StoreError};

/// However many requests are refused, the database is asked no more often.
const INTERVAL: Duration = Duration::from_millis(250);

/// Takes the accounts whose requests are refused for credits.
pub fn watch_exhaustion(store: &Store) -> Queue<AccountId> {
    Queue::start("exhausted credits", Reporter(store.clone()))
}

struct Reporter(Store);

impl Worker for Reporter {
    type Item = AccountId;

    async fn run(&mut self, refused: &mut Vec<AccountId>) {
        refused.sort_unstable();
        refused.dedup();
        match async { self.0.session().await?.report_exhausted(refused).await }.await {
            Ok(locked) => *refused = locked,
            Err(error @ StoreError::BadRow(_)) => {
                tracing::error!(%error, "`credits.exhausted` cannot be stored");
                refused.clear();
            }
            // The change feed reports the database's outages.
            Err(_) => {}
        }
        sleep(INTERVAL).await;
    }
}
