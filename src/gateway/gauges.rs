//! Keeps the metrics that no request moves up to date.

use std::time::Duration;

use super::Gateway;

const GAUGE_INTERVAL: Duration = Duration::from_millis(100);
const JOB_COUNT_INTERVAL: Duration = Duration::from_secs(1);

impl Gateway {
    pub(super) async fn keep_gauges(&'static self) {
        let health = async {
            loop {
                self.metrics.set_store_up("database", self.store.is_up());
                if let Some(up) = self.admission.limiter.redis_is_up() {
                    self.metrics.set_store_up("redis", up);
                }
                tokio::time::sleep(GAUGE_INTERVAL).await;
            }
        };
        let jobs = async {
            loop {
                if let Ok(open) = async { self.store.session().await?.count_open_jobs().await }.await {
                    self.metrics.open_jobs.set(open);
                }
                tokio::time::sleep(JOB_COUNT_INTERVAL).await;
            }
        };
        tokio::join!(health, jobs);
    }
}
