//! Whether anybody uses webhooks. While nobody does, the outbox is not polled.

use std::time::Duration;

use tokio::time::Instant;

use crate::config::Config;
use crate::store::{Result, Store};

/// A replica with another configuration may store deliveries and die. They must resume within 30 s.
const RECHECK_AFTER: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Demand {
    is_in_database: bool,
    /// The revision at the last look, and its time. Adding an endpoint or replaying a delivery takes a new revision.
    checked: Option<(i64, Instant)>,
}

impl Demand {
    pub async fn exists(&mut self, store: &Store, config: &Config) -> Result<bool> {
        if !config.webhooks.endpoints.is_empty() || config.jobs.values().any(|kind| kind.webhook.is_some()) {
            self.checked = None;
            return Ok(true);
        }
        let revision = store.followed_revision();
        if self.checked.is_none_or(|(seen, at)| seen != revision || at.elapsed() >= RECHECK_AFTER) {
            self.is_in_database = store.session().await?.has_endpoints_or_pending_deliveries().await?;
            self.checked = Some((revision, Instant::now()));
        }
        Ok(self.is_in_database)
    }
}
