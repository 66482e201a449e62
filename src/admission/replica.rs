//! This process's place among the gateways on its database: its lock, its row in `replicas`, and its saved counters.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::sleep;

use super::persistence::{Persistence, SAVE_INTERVAL};
use crate::domain::time::Millis;
use crate::limiter::Limiter;
use crate::store::lock::GatewayLock;
use crate::store::replicas::ReplicaReport;
use crate::store::{Result, Store};
use crate::{config, supervisor};

/// A check only reads, and decides how soon a new replica or a restored database is noticed.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How often a replica renews its row, which is all that an idle one writes.
const RENEW_AFTER: Millis = 5000;
/// A replica counts as running until it has missed two renewals.
pub const ALIVE_FOR: Millis = 3 * RENEW_AFTER;

pub struct Replica {
    pub limiter: Arc<Limiter>,
    /// Locked while saving, so that an older state cannot overtake a newer one.
    persistence: Arc<Mutex<Persistence>>,
    /// Unset once the replica has stopped.
    membership: Arc<Mutex<Option<Membership>>>,
}

struct Membership {
    store: Store,
    limiter: Arc<Limiter>,
    lock: GatewayLock,
    /// A gateway without Redis has no row.
    id: Option<i64>,
    renewed_at: Option<Millis>,
    report: ReplicaReport,
}

impl Replica {
    /// Fails if the database has gateways that this one could not share limits with.
    pub async fn start(store: &Store, redis: Option<&config::Redis>, port: u16) -> anyhow::Result<Self> {
        let lock = store.lock_for_gateway(redis.is_some()).await?;
        let persistence = Persistence::load(store, redis).await?;
        let (limiter, id) = (persistence.limiter.clone(), redis.map(|_| rand::random()));
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let (name, version) = (format!("{}:{port}", host.trim()), env!("CARGO_PKG_VERSION").to_owned());
        let report = ReplicaReport { name, version, started_at: store.now(), reaches_redis: false };
        let mut membership =
            Membership { store: store.clone(), limiter: limiter.clone(), lock, id, renewed_at: None, report };
        if let Err(error) = membership.check().await {
            tracing::warn!(%error, "cannot count the replicas");
        }
        let (persistence, membership) = (Arc::new(Mutex::new(persistence)), Arc::new(Mutex::new(Some(membership))));
        let replica = Self { limiter, persistence: persistence.clone(), membership: membership.clone() };
        // The store reports the database's outages, and both tasks catch up afterwards.
        supervisor::spawn("counter saver", async move {
            loop {
                sleep(SAVE_INTERVAL).await;
                let mut persistence = persistence.lock().await;
                persistence.save(SAVE_INTERVAL).await;
                let _ = persistence.refresh().await;
            }
        });
        supervisor::spawn("replica heartbeat", async move {
            loop {
                sleep(CHECK_INTERVAL).await;
                if let Some(membership) = &mut *membership.lock().await {
                    let _ = membership.check().await;
                }
            }
        });
        Ok(replica)
    }

    /// Saves the counters, and then makes way for the next gateway.
    pub async fn stop(&self) {
        self.persistence.lock().await.save(Duration::ZERO).await;
        if let Some(Membership { store, id: Some(id), .. }) = self.membership.lock().await.take() {
            let _ = store.remove_replica(id).await;
        }
    }
}

impl Membership {
    async fn check(&mut self) -> Result<()> {
        // The connection may now lead to a standby that lacks the last commits.
        if self.lock.renew().await? {
            self.limiter.distrust_copies();
        }
        let Some(id) = self.id else { return Ok(()) };
        let now = self.store.now();
        let (others, stored) = self.store.replicas(id, now - ALIVE_FOR).await?;
        self.limiter.set_replicas(others + 1);
        // The database has lost a write, so it was restored.
        if stored < self.renewed_at {
            self.limiter.distrust_copies();
            self.renewed_at = None;
        }
        if self.renewed_at.is_none_or(|renewed_at| (now - renewed_at).abs() >= RENEW_AFTER) {
            self.report.reaches_redis = self.limiter.redis_is_up() == Some(true);
            self.store.renew_replica(id, now, &self.report).await?;
            self.renewed_at = Some(now);
        }
        Ok(())
    }
}
