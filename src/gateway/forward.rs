//! Sends the call, and reads as much of the response as the rules need.

use std::time::Instant;

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::response::Parts;
use http::{StatusCode, Uri, Version};
use http_body::Body;
use tokio::time::timeout_at;

use super::call::Call;
use super::content::{Content, LARGEST_DOCUMENT};
use super::exchange::Exchange;
use super::idempotency::LARGEST_STORED;
use super::media::{Coding, Media};
use super::sniff::sniff;
use super::{gzip, identity, websocket};
use crate::config::Route;
use crate::domain::refusal::Refusal;
use crate::listener::Peer;
use crate::telemetry::Ending;
use crate::upstream::{Download, Failure, Node, Outgoing, headers};

pub struct Reply {
    pub head: Parts,
    pub content: Content,
    pub node: Option<Node>,
}

impl Exchange<'_> {
    /// Makes the call's headers fit for the backend.
    pub fn address(&self, route: &Route, call: &mut Call, uri: &Uri, peer: &Peer) {
        let headers = &mut call.outgoing.headers;
        call.upgrade.take_if(|_| !(route.websocket && websocket::is_requested(headers)));
        identity::sanitise(headers, self.config, uri, peer);
        if call.version == Version::HTTP_2 {
            identity::join(headers, header::COOKIE, b"; ");
        }
        if call.upgrade.is_some() {
            websocket::announce(headers);
        }
        // Otherwise a client could hide its response from the rules by asking for a coding that they cannot read.
        if (self.looks_into_responses(route) || self.key.is_some()) && headers.contains_key(header::ACCEPT_ENCODING) {
            let readable = if gzip::is_accepted(headers) { "gzip" } else { "identity" };
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static(readable));
        }
    }

    pub async fn forward(&mut self, route: &Route, outgoing: &mut Outgoing) -> Result<Reply, Refusal> {
        self.ending = Some(Ending::Forwarded);
        if route.is_recorded() {
            self.commitment.make();
            self.unrecorded = !route.cost.is_free();
        }
        let began = Instant::now();
        let response = timeout_at((began + route.timeout).into(), self.fetch(route, outgoing)).await;
        self.clock.with_backend = Some(began.elapsed());
        response.unwrap_or(Err(Failure::Timeout)).map_err(|failure| {
            if !matches!(failure, Failure::Client(_) | Failure::Target | Failure::OverBudget) {
                tracing::warn!(route = route.name, request_id = self.id.as_str(), error = %failure, "the backend failed");
            }
            failure.refusal()
        })
    }

    /// Whether any rule depends on what a JSON response holds.
    pub fn looks_into_responses(&self, route: &Route) -> bool {
        self.judges_by_body(route) || self.config.wire.success_fields.is_some()
    }

    /// Whether the outcome, the charge or a job depends on it.
    fn judges_by_body(&self, route: &Route) -> bool {
        let outcomes = &self.config.outcomes;
        let for_outcomes = if route.is_recorded() { outcomes.read_bodies() } else { outcomes.read_bodies_for_busy() };
        let for_jobs = route.starts_job.is_some() || !self.jobs.is_empty();
        for_outcomes || for_jobs || route.cost.count.is_some()
    }

    async fn fetch(&mut self, route: &Route, outgoing: &mut Outgoing) -> Result<Reply, Failure> {
        let wants_upgrade = route.websocket && outgoing.headers.contains_key(header::UPGRADE);
        let identify = |headers: &mut _| identity::identify(headers, self.caller.as_ref(), self.id);
        let (mut head, download) = self.live.clients[route.upstream].send(outgoing, identify).await?.into_parts();
        if head.status == StatusCode::SWITCHING_PROTOCOLS && !wants_upgrade {
            return Err(Failure::Unusable("it switched protocols unasked"));
        }
        headers::strip(&mut head.headers, |name| self.config.wire.headers.includes(name));
        head.version = Version::default();

        let mut content = self.read_response(route, &head, download).await?;
        if !route.is_recorded() {
            content.take_arrived()?;
        }
        Ok(Reply { head, content, node: outgoing.node.take() })
    }

    /// Reads the body whole if it will be judged or stored, and otherwise leaves it to be streamed.
    async fn read_response(&mut self, route: &Route, head: &Parts, download: Download) -> Result<Content, Failure> {
        let (looks, judges) = (self.looks_into_responses(route), self.judges_by_body(route));
        let (config, account, has_key) = (self.config, self.account(), self.key.is_some());
        if !looks && !route.is_recorded() {
            return Ok(Content::begun(Bytes::new(), download));
        }
        let mut hold = |bytes| self.hold(bytes);
        let (media, coding) = (Media::of(&head.headers), Coding::of(&head.headers));
        let is_tiny = download.size_hint().exact().is_some_and(|size| size <= gzip::LARGEST_EMPTY as u64);
        let (content, is_document) = match media {
            // A part of a document cannot be counted, so it is treated as a stream.
            _ if head.status == StatusCode::PARTIAL_CONTENT => (Content::begun(Bytes::new(), download), false),
            Media::Vague if judges && coding != Coding::Other => Box::pin(sniff(download, coding, &mut hold)).await?,
            _ => (Content::begun(Bytes::new(), download), media == Media::Json),
        };
        let mut content = match media {
            _ if is_document => content.read_up_to(LARGEST_DOCUMENT, &mut hold).await?,
            Media::Events => content,
            _ if has_key => content.read_up_to(LARGEST_STORED, &mut hold).await?,
            // It may hold nothing, and then the charge in the response's head should say so.
            _ if is_tiny && coding == Coding::Gzip && judges => content.read_up_to(LARGEST_DOCUMENT, &mut hold).await?,
            _ => content,
        };
        if looks && is_document {
            content.decode(&head.headers, account, || config.response_fields(route), hold).await?;
        }
        if !(is_document && media == Media::Json) {
            content.distrust_label();
        }
        Ok(content)
    }
}
