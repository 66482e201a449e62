//! What all requests share, from the gateway's start to its stop.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::identity::Identity;
use super::live::Live;
use super::meter::Meters;
use super::traffic::TrafficLog;
use crate::admission::Admission;
use crate::batch::Queue;
use crate::billing::Billing;
use crate::budget::Capacity;
use crate::config::Config;
use crate::domain::id::AccountId;
use crate::domain::refusal::{Reason, Refusal};
use crate::limiter::{Limiter, SharedMap};
use crate::store::feed::Feed;
use crate::store::snapshots::Publish;
use crate::store::{Store, StoreError};
use crate::supervisor;
use crate::telemetry::Metrics;
use crate::telemetry::access::AccessLog;
use crate::upstream::{Backends, Nodes};
use crate::webhooks;

const HEALTH_INTERVAL: Duration = Duration::from_millis(100);
const JOB_COUNT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Gateway {
    pub(super) live: ArcSwap<Live>,
    pub nodes: Arc<Nodes>,
    pub(super) store: Store,
    pub(super) feed: Arc<Feed>,
    pub admission: Arc<Admission>,
    pub(super) billing: Billing,
    pub(super) capacity: Capacity,
    pub(super) meters: Meters,
    refused_for_credits: Queue<AccountId>,
    metrics: Arc<Metrics>,
    pub(super) access_log: AccessLog,
    pub(super) traffic: TrafficLog,
    /// Cancelled at shutdown, to close the listener and every WebSocket.
    pub closing: CancellationToken,
}

/// What a gateway is made from.
pub struct Parts {
    pub config: Arc<Config>,
    pub store: Store,
    pub limiter: Arc<Limiter>,
    /// Where replicas leave refunds for each other, if there is a Redis.
    pub owed: Option<SharedMap>,
    pub metrics: Arc<Metrics>,
    pub access_log: AccessLog,
    /// The most requests in flight.
    pub capacity: usize,
}

impl Gateway {
    /// Returns once all accounts are loaded. A gateway lasts as long as its process.
    pub async fn start(
        Parts { config, store, limiter, owed, metrics, access_log, capacity }: Parts,
    ) -> Result<&'static Self, StoreError> {
        let admission = Arc::new(Admission::new(limiter.clone(), &store));
        let publish: Publish = Arc::new(move |snapshots| limiter.publish(snapshots));
        let (feed, nodes) = (Arc::new(Feed::start(&store, publish.clone()).await?), Arc::default());
        let backends = Backends::new(config, &nodes);
        let gateway = &*Box::leak(Box::new(Self {
            live: ArcSwap::from_pointee(Live::new(backends.clone(), metrics.clone())),
            billing: Billing::start(&store, feed.clone(), admission.limiter.clone(), owed, backends, metrics.clone()),
            capacity: Capacity::new(capacity, metrics.in_flight.clone()),
            meters: Meters::default(),
            traffic: TrafficLog::new(&store),
            refused_for_credits: webhooks::watch_exhaustion(&store),
            closing: CancellationToken::new(),
            nodes,
            store,
            feed,
            admission,
            metrics,
            access_log,
        }));
        gateway.metrics.watch_nodes(|| gateway.nodes.statuses());
        gateway.billing.start_renewals(publish).await;
        supervisor::spawn("job poller", gateway.billing.poll_jobs());
        supervisor::spawn("store gauges", gateway.report_health());
        supervisor::spawn("job gauge", gateway.report_open_jobs());
        supervisor::spawn("traffic saver", gateway.traffic.keep_saving());
        supervisor::spawn("traffic expiry", gateway.traffic.keep_expiring());
        Ok(gateway)
    }

    /// Requests in flight keep the configuration that they began with.
    pub fn reconfigure(&self, config: Arc<Config>) {
        self.store.set_operator_endpoints(&config.webhooks.endpoints);
        let backends = Backends::new(config, &self.nodes);
        self.billing.reconfigure(backends.clone());
        self.live.store(Arc::new(Live::new(backends, self.metrics.clone())));
    }

    pub(super) fn note_refusal(&self, refusal: &Refusal, identity: Option<&Identity>) {
        if let Some(identity) = identity.filter(|_| refusal.reason == Reason::InsufficientCredits) {
            self.refused_for_credits.push(identity.caller.account.id);
        }
    }

    /// Logs each plan that accounts have and the configuration lacks. It goes through every account.
    pub fn report_missing_plans(&self) {
        self.live.load().report_missing_plans(&self.feed.directory);
    }

    /// Returns once every request has ended and settled, those whose clients have gone included.
    pub async fn drain(&self) {
        while self.metrics.in_flight.get() > 0 {
            sleep(Duration::from_millis(20)).await;
        }
        self.billing.ledger.drain().await;
    }

    pub async fn stop(&self) {
        tokio::join!(self.meters.stop(), self.billing.ledger.stop());
        self.admission.limiter.leave().await;
        self.access_log.flush().await;
    }

    /// Saves what only reports need. It comes last at shutdown, so that it cannot delay what limits and bills need.
    pub async fn flush_reports(&self) {
        if let Err(error) = self.traffic.save().await {
            tracing::warn!(%error, "cannot save the last counts of requests");
        }
    }

    async fn report_health(&self) {
        loop {
            self.metrics.set_store_up("database", self.store.is_up());
            self.admission.limiter.redis_is_up().inspect(|is_up| self.metrics.set_store_up("redis", *is_up));
            sleep(HEALTH_INTERVAL).await;
        }
    }

    async fn report_open_jobs(&self) {
        loop {
            let counts = async { self.store.session().await?.count_open_jobs().await };
            if let Ok(open) = self.nodes.recount_jobs(counts).await {
                self.metrics.open_jobs.set(open);
            }
            sleep(JOB_COUNT_INTERVAL).await;
        }
    }
}
