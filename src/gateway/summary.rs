//! What is known of a request so far, for its response's headers, its span, its metrics and its line in the access log.

use std::net::IpAddr;
use std::time::Duration;

use http::{HeaderValue, Method, StatusCode};

use super::authenticate::Identity;
use super::cors;
use super::live::Live;
use super::request::{ClientRequest, Timings};
use super::route::{ExtraHeader, Routed};
use super::state::Gateway;
use crate::admission::QuotaStatus;
use crate::domain::id::RequestId;
use crate::domain::template::Facts;
use crate::domain::time::Millis;
use crate::telemetry::Ending;
use crate::telemetry::access::{AccessLog, Line};

/// What nginx made the usual status for a client that left before its response.
const CLIENT_LEFT: u16 = 499;

/// No step decides anything by it. It reports on being dropped, so a request counts even if its client has left.
pub struct Summary<'a> {
    access_log: &'a AccessLog,
    pub live: &'a Live,
    pub id: RequestId,
    method: Method,
    pub origin: Option<HeaderValue>,
    /// On the database's clock.
    pub arrived_at: Millis,
    pub timings: Timings,
    pub identity: Option<Identity<'a>>,
    pub address: Option<IpAddr>,
    pub route: Option<usize>,
    /// The indices of the route's ceilings that changed a field.
    pub clamped: Vec<usize>,
    pub extra_header: ExtraHeader,
    /// Set once the backend is asked, or there is a response.
    pub ending: Option<Ending>,
    pub charged: i64,
    pub quota: QuotaStatus,
    pub status: Option<u16>,
}

impl<'a> Summary<'a> {
    pub fn new(gateway: &'a Gateway, live: &'a Live, request: &ClientRequest) -> Self {
        let arrived_at = gateway.store.now();
        let id = RequestId::generate(arrived_at);
        tracing::Span::current().record("request_id", id.as_str());
        Self {
            access_log: &gateway.access_log,
            live,
            id,
            method: request.outgoing.method.clone(),
            origin: cors::allowed_origin(&live.config, &request.outgoing.headers),
            arrived_at,
            timings: Timings::start(),
            identity: None,
            address: None,
            route: None,
            clamped: Vec::new(),
            extra_header: None,
            ending: None,
            charged: 0,
            quota: QuotaStatus::default(),
            status: None,
        }
    }

    pub fn routed(&self) -> Option<Routed<'_>> {
        Some(Routed::new(self.live, self.id, self.route?, self.identity.as_ref(), self.address))
    }

    pub fn facts(&self, status: StatusCode) -> Facts<'_> {
        Facts {
            status: status.as_u16(),
            request_id: self.id.as_str(),
            credits_charged: self.identity.as_ref().map(|_| self.charged),
            credits_remaining: self.quota.balance,
            ..Facts::default()
        }
    }
}

impl Drop for Summary<'_> {
    fn drop(&mut self) {
        let Some(ending) = self.ending else { return };
        let (metrics, timings, status) = (&self.live.metrics, &self.timings, self.status.unwrap_or(CLIENT_LEFT));
        let (caller, plan) = self.identity.as_ref().map(|identity| (&identity.caller, identity.plan)).unzip();
        let (took, plan) = (timings.arrived.elapsed(), plan.flatten().map(|plan| (plan.index, plan.name)));
        self.live.route_metrics(self.route).count_request(metrics, plan, ending, status, self.charged, took);
        if self.status.is_some() {
            metrics
                .observe_overhead(took.saturating_sub(timings.with_backend.unwrap_or_default() + timings.other_waits));
        }
        if self.live.config.access_log {
            let (route, quota) = (self.routed().map(|routed| routed.route), self.quota.quota);
            let milliseconds = |duration: Duration| duration.as_micros() as f64 / 1000.0;
            self.access_log.write(&Line {
                timestamp: self.arrived_at,
                request_id: self.id.as_str(),
                account: caller.map(|caller| caller.account.name.as_str()),
                token: caller.map(|caller| caller.token.id),
                // A client can make up a method of any length and content.
                method: Some(self.method.as_str()).filter(|method| method.len() <= "OPTIONS".len()).unwrap_or("OTHER"),
                route: route.map(|route| route.name.as_str()),
                status,
                outcome: ending.name(),
                limit: quota.map(|quota| quota.limit),
                remaining: quota.map(|quota| quota.remaining),
                credits: route.filter(|route| !route.cost.is_free()).map(|_| self.charged),
                duration_ms: milliseconds(took),
                upstream_ms: timings.with_backend.map(milliseconds),
            });
        }
    }
}
