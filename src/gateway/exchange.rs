//! One request, and the order of its steps.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use http::{HeaderValue, Method, Response, Uri};

use super::authenticate::Credential;
use super::body::Body;
use super::budget::Permit;
use super::call::Call;
use super::live::{Live, Plan};
use super::outlive::Commitment;
use super::secrets::Carriers;
use super::{Gateway, cors};
use crate::admission::QuotaStatus;
use crate::billing::Lease;
use crate::config::{Config, Route};
use crate::domain::id::RequestId;
use crate::domain::job_record::JobKey;
use crate::domain::refusal::Refusal;
use crate::domain::time::Millis;
use crate::limiter::Verdict;
use crate::listener::Peer;
use crate::store::directory::Caller;
use crate::telemetry::Ending;

/// What the steps have learned and taken. Whatever is still held when it is dropped is let go.
pub struct Exchange<'a> {
    pub gateway: &'static Gateway,
    pub live: &'a Live,
    pub config: &'a Config,
    pub commitment: Commitment,
    pub id: RequestId,
    pub method: Method,
    pub origin: Option<HeaderValue>,
    pub clock: Clock,

    pub caller: Option<Caller>,
    pub credential: Option<Credential>,
    pub plan: Option<Plan<'a>>,
    pub route: Option<(usize, &'a Route)>,
    /// The path's methods, when the request's is not among them.
    pub allow: Option<String>,
    pub permit: Option<Permit>,
    pub clamped: Vec<&'a str>,
    /// Jobs that the request names. Those known to have ended drop out.
    pub jobs: Vec<JobKey>,
    pub key: Option<Box<Lease>>,
    pub reserved: i64,
    pub verdict: Option<Verdict>,

    /// Set once the backend is asked, or there is a response.
    pub ending: Option<Ending>,
    /// The request reached a backend on a route with a cost, and is not in the ledger yet.
    pub unrecorded: bool,
    pub charged: i64,
    pub quota_status: QuotaStatus,
    pub status: Option<u16>,
}

pub struct Clock {
    /// On the database's clock.
    pub arrived_at: Millis,
    pub arrived: Instant,
    pub with_backend: Option<Duration>,
    /// For the client's body or for a slot.
    pub other_waits: Duration,
}

impl<'a> Exchange<'a> {
    pub async fn run(&mut self, call: &mut Call, uri: &Uri, peer: &Peer) -> Result<Response<Body>, Refusal> {
        if let Some(preflight) = cors::preflight(self.config, &call.outgoing) {
            self.ending = Some(Ending::Served);
            return Ok(preflight);
        }
        let mut query = uri.query().map(Cow::Borrowed);
        let selection = self.config.router.select(&self.method, uri.path());

        let secrets =
            self.authenticate(&selection, Carriers { headers: &mut call.outgoing.headers, query: &mut query }).await?;
        let (route, selected) = self.route(selection, peer)?;
        self.receive(route, &selected, query.as_deref(), call).await?;
        self.clamp(route, &selected, secrets, call).await?;
        let must_poll = self.check_ownership(call).await?;
        let mut replay = self.look_up_key(call).await?;
        self.admit(route, replay.is_some()).await?;
        call.unpaid.admitted();
        if replay.is_none() {
            replay = self.claim_key(call).await?;
        }

        // Rare steps are boxed, so that other requests do not carry their state.
        if let Some(stored) = replay {
            return Box::pin(self.replay(&stored, call)).await;
        }
        if let Some(report) = route.serve {
            return Box::pin(self.serve(report, call)).await;
        }
        if must_poll {
            Box::pin(self.poll_named_jobs()).await;
        }
        self.address(route, call, uri, peer);
        let response = self.forward(route, &mut call.outgoing).await?;
        self.settle(route, response, call.upgrade.take()).await
    }

    pub fn new(gateway: &'static Gateway, live: &'a Live, call: &Call, commitment: Commitment) -> Self {
        let arrived_at = gateway.store.now();
        Self {
            gateway,
            live,
            config: &live.config,
            commitment,
            id: RequestId::generate(arrived_at),
            method: call.outgoing.method.clone(),
            origin: cors::allowed_origin(&live.config, &call.outgoing.headers),
            clock: Clock { arrived_at, arrived: Instant::now(), with_backend: None, other_waits: Duration::ZERO },
            caller: None,
            credential: None,
            plan: None,
            route: None,
            allow: None,
            permit: None,
            clamped: Vec::new(),
            jobs: Vec::new(),
            key: None,
            reserved: 0,
            verdict: None,
            ending: None,
            unrecorded: false,
            charged: 0,
            quota_status: QuotaStatus::default(),
            status: None,
        }
    }

    /// Counts bytes that are kept in memory against the caller's share.
    pub fn hold(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.permit.as_mut().map_or(Ok(()), |permit| permit.buffer.hold(bytes))
    }
}
