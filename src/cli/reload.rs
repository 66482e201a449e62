//! Reads the configuration again on SIGHUP, and when the file changes.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::admin;
use crate::config::Source;
use crate::gateway::Gateway;

/// Its content is compared, which also notices a rename or a swapped symlink.
const CHECK_INTERVAL: Duration = Duration::from_millis(400);
/// A file must stay the same for this long, or half of one that is being written could be taken for the whole.
const SETTLING: Duration = Duration::from_millis(150);

pub struct Reloader {
    pub source: Source,
    pub gateway: &'static Gateway,
    pub admin: admin::State,
}

impl Reloader {
    pub async fn run(self, mut hangup: Signal) {
        let running = self.admin.config.load().startup.clone();
        let mut last = Ok(self.source.clone());
        loop {
            let asked = timeout(CHECK_INTERVAL, hangup.recv()).await.is_ok();
            let current = self.read().await;
            if !asked && (current == last || !self.stays(&current).await) {
                continue;
            }
            last = current.clone();
            let parsed = spawn_blocking(move || current?.parse().map_err(|error| error.to_string())).await;
            let parsed = parsed.unwrap_or_else(|error| Err(error.to_string()));
            self.admin.metrics.reloads(parsed.is_ok()).inspect(|counter| counter.inc());
            match parsed {
                Ok(config) => {
                    for setting in running.differences(&config.startup) {
                        tracing::warn!(setting, "this setting has changed, and takes effect only with a restart");
                    }
                    let config = Arc::new(config);
                    self.gateway.reconfigure(config.clone());
                    self.admin.config.store(config);
                    tracing::info!("the configuration is reloaded");
                }
                Err(error) => tracing::error!(error, "the configuration has an error, so the old one stays in force"),
            }
        }
    }

    async fn stays(&self, seen: &Result<Source, String>) -> bool {
        sleep(SETTLING).await;
        self.read().await == *seen
    }

    async fn read(&self) -> Result<Source, String> {
        let path = self.source.path.clone();
        spawn_blocking(move || Source::read(&path))
            .await
            .map_err(|error| error.to_string())?
            .map_err(|error| error.to_string())
    }
}
