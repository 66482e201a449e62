//! The way of a request. `exchange.rs` shows it from top to bottom, and each step has a file.

mod admit;
mod authenticate;
mod body;
mod budget;
mod caching;
mod call;
mod clamp;
mod content;
mod cors;
mod exchange;
mod forward;
mod gather;
mod gauges;
mod gzip;
mod idempotency;
mod identity;
mod live;
mod location;
mod media;
mod offload;
mod outlive;
mod ownership;
mod poller;
mod receive;
mod report;
mod respond;
mod route;
mod secrets;
mod serve;
mod settle;
mod sniff;
mod uncounted;
mod unpaid;
mod websocket;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use http::{Request, Response};
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;

use self::body::Body;
use self::budget::Budget;
use self::call::Call;
use self::exchange::Exchange;
use self::live::Live;
use crate::admission::Admission;
use crate::billing::{Jobs, Keys, Ledger};
use crate::config::Config;
use crate::limiter::{Limiter, SharedMap};
use crate::listener::{Handler, Peer};
use crate::store::feed::Feed;
use crate::store::snapshots::Publish;
use crate::store::{Store, StoreError};
use crate::supervisor;
use crate::telemetry::Metrics;
use crate::telemetry::access::AccessLog;
use crate::upstream::Connector;

/// Bodies held whole, over all requests. One account may have a quarter.
const MOST_BUFFERED: usize = 1 << 30;

pub struct Gateway {
    live: ArcSwap<Live>,
    connector: Arc<Connector>,
    store: Store,
    feed: Feed,
    ledger: Ledger,
    jobs: Jobs,
    keys: Arc<Keys>,
    pub admission: Arc<Admission>,
    metrics: Arc<Metrics>,
    access_log: AccessLog,
    requests: Budget,
    buffers: Budget,
    /// Apart from those of requests, or a client could fill its share to keep its job from being billed.
    poll_buffers: Budget,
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
    /// The most requests in flight. One account may have three quarters: many operators have one large customer.
    pub capacity: usize,
}

impl Gateway {
    /// Returns once all accounts are loaded. A gateway lasts as long as its process.
    pub async fn start(
        Parts { config, store, limiter, owed, metrics, access_log, capacity }: Parts,
    ) -> Result<&'static Self, StoreError> {
        let admission = Arc::new(Admission::new(limiter.clone(), &store));
        let publish: Publish = Arc::new(move |snapshots| limiter.publish(snapshots));
        uncounted::start_at_zero(&metrics, &config);
        let connector = Arc::<Connector>::default();
        let gateway = &*Box::leak(Box::new(Self {
            live: ArcSwap::from_pointee(Live::new(config, &connector)),
            feed: Feed::start(&store, publish.clone()).await?,
            ledger: Ledger::start(&store, &publish, owed),
            jobs: Jobs::new(&store),
            keys: Keys::start(&store),
            requests: Budget::new(capacity, capacity / 4 * 3),
            buffers: Budget::new(MOST_BUFFERED, MOST_BUFFERED / 4),
            poll_buffers: Budget::new(MOST_BUFFERED / 4, MOST_BUFFERED / 8),
            closing: CancellationToken::new(),
            connector,
            store,
            admission,
            metrics,
            access_log,
        }));
        supervisor::spawn("job poller", gateway.poll_jobs());
        supervisor::spawn("gauges", gateway.keep_gauges());
        Ok(gateway)
    }

    /// Requests in flight keep the configuration that they began with.
    pub fn reconfigure(&self, config: Arc<Config>) {
        uncounted::start_at_zero(&self.metrics, &config);
        self.live.store(Arc::new(Live::new(config, &self.connector)));
    }

    /// Returns once every request has ended and settled, those whose clients have gone included.
    pub async fn drain(&self) {
        while self.metrics.in_flight.get() > 0 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        self.ledger.drain().await;
    }

    pub async fn stop(&self) {
        self.ledger.stop().await;
        self.admission.limiter.leave().await;
        self.access_log.flush().await;
    }
}

impl Handler for &'static Gateway {
    type Body = Body;

    fn handle(
        &self,
        request: Request<Incoming>,
        peer: &Peer,
    ) -> impl Future<Output = Response<Body>> + Send + 'static + use<> {
        let (gateway, peer) = (*self, peer.clone());
        let (mut call, uri) = Call::new(request);
        outlive::once_committed(|commitment| async move {
            let live = gateway.live.load_full();
            let mut exchange = Exchange::new(gateway, &live, &call, commitment);
            let result = exchange.run(&mut call, &uri, &peer).await;
            exchange.respond(result).await
        })
    }
}
