//! Chooses one of an upstream's nodes for a request, and sends it there.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use parking_lot::Mutex;

use super::node::{Attempt, Node};
use super::pool::Connection;
use super::{Download, Failure, Outgoing, Placement, Upload, headers, is_gone};
use crate::config::Address;

#[derive(Default)]
pub struct Client {
    nodes: Vec<Arc<Node>>,
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The node that wins the next tie. It is held during a choice, so that each choice sees the one before.
    turn: Mutex<usize>,
}

impl Client {
    pub(super) fn new(nodes: Vec<Arc<Node>>, headers: Vec<(HeaderName, HeaderValue)>) -> Self {
        Self { nodes, headers, turn: Mutex::new(0) }
    }

    pub fn has_several_nodes(&self) -> bool {
        self.nodes.len() > 1
    }

    /// The headers that the configuration sets.
    pub fn headers(&self) -> &[(HeaderName, HeaderValue)] {
        &self.headers
    }

    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.nodes.iter().map(|node| node.address())
    }

    /// Returns at the response's head. A node that cannot be connected to is passed over.
    /// `identify` sets headers on each attempt, which is cheaper than keeping a copy of them.
    pub async fn send(
        &self,
        outgoing: &mut Outgoing,
        identify: impl Fn(&mut HeaderMap),
    ) -> Result<Response<Download>, Failure> {
        headers::frame(&mut outgoing.headers, &outgoing.method, &outgoing.body);
        let (mut unreachable, mut last_failure) = (Vec::new(), Failure::NoNode);
        while let Some(mut attempt) = self.choose(&outgoing.placement, &unreachable) {
            attempt.expect_response(outgoing.deadline, outgoing.body.progress());
            outgoing.node = Some(attempt.node.clone());
            last_failure = match self.exchange(&attempt, outgoing, &identify).await {
                Ok((response, connection)) => return accept(response, connection, attempt, outgoing),
                Err(failure) => failure,
            };
            unreachable.push(attempt.node.clone());
            attempt.failed(&last_failure);
            if !matches!(last_failure, Failure::Unreachable(_)) {
                break;
            }
        }
        Err(last_failure)
    }

    pub(super) fn node(&self, url: &str) -> Option<&Arc<Node>> {
        self.nodes.iter().find(|node| *node.url == *url)
    }

    fn choose(&self, placement: &Placement, unreachable: &[Arc<Node>]) -> Option<Attempt> {
        let is_untried = |node: &Arc<Node>| !unreachable.iter().any(|tried| Arc::ptr_eq(tried, node));
        // A job's node is asked even while it is out, unless it has been drained too and is probably gone for good.
        let is_gone_for_good = |node: &Node| {
            node.is_draining.load(Relaxed) && node.open_jobs.load(Relaxed) == 0 && !node.takes_requests(Instant::now())
        };
        match (placement, &self.nodes[..]) {
            (Placement::On(own), _) if is_untried(own) && !is_gone_for_good(own) => Some(own.begin()),
            (Placement::NotOn(busy), _) => {
                self.least_loaded(|node, now| !Arc::ptr_eq(node, busy) && is_untried(node) && node.takes_requests(now))
            }
            (_, [only]) => is_untried(only).then(|| only.begin()),
            _ => self
                .least_loaded(|node, now| is_untried(node) && node.takes_requests(now))
                .or_else(|| self.least_loaded(|node, _| is_untried(node))),
        }
    }

    fn least_loaded(&self, is_eligible: impl Fn(&Arc<Node>, Instant) -> bool) -> Option<Attempt> {
        let (now, mut turn) = (Instant::now(), self.turn.lock());
        let in_turn = (*turn..self.nodes.len()).chain(0..*turn);
        let eligible = in_turn.filter(|index| is_eligible(&self.nodes[*index], now));
        let chosen = eligible.min_by_key(|index| self.nodes[*index].load(now))?;
        *turn = chosen + 1;
        Some(self.nodes[chosen].begin())
    }

    /// A request that the node may have begun is sent again only if it is a GET or HEAD.
    async fn exchange(
        &self,
        attempt: &Attempt,
        outgoing: &mut Outgoing,
        identify: impl Fn(&mut HeaderMap),
    ) -> Result<(Response<Incoming>, Connection), Failure> {
        let repeatable =
            matches!(outgoing.method, Method::GET | Method::HEAD) && matches!(outgoing.body, Upload::Whole(_));
        let pool = &attempt.node.pool;
        let mut idle = pool.reuse(repeatable);
        loop {
            let mut connection = match idle.take() {
                Some(connection) => connection,
                // Boxed, since connecting is rare and its state is large.
                None => Box::pin(pool.connect()).await?,
            };
            // A backend may close an idle connection just as it is used again.
            let spare = outgoing.body.try_clone().filter(|_| connection.reused && repeatable);
            let has_spare = spare.is_some();
            let request = self.request(outgoing, spare, &pool.address, &identify)?;
            let mut failed = match connection.link.sender.try_send_request(request).await {
                Ok(response) => return Ok((response, connection)),
                Err(failed) => failed,
            };
            match failed.take_message().filter(|_| connection.reused).map(Request::into_parts) {
                Some((unsent, body)) => (outgoing.headers, outgoing.body) = (unsent.headers, body),
                None if has_spare => {}
                None => return Err(Failure::blame(failed.into_error(), attempt.upload.as_deref())),
            }
        }
    }

    /// With a `spare` of its body, `outgoing` is left fit to be sent again.
    fn request(
        &self,
        outgoing: &mut Outgoing,
        spare: Option<Upload>,
        address: &Address,
        identify: impl Fn(&mut HeaderMap),
    ) -> Result<Request<Upload>, Failure> {
        let (mut headers, body) = (take(&mut outgoing.headers), take(&mut outgoing.body));
        if let Some(spare) = spare {
            (outgoing.headers, outgoing.body) = (headers.clone(), spare);
        }
        identify(&mut headers);
        let mut request = Request::new(body);
        (*request.method_mut(), *request.headers_mut()) = (outgoing.method.clone(), headers);
        address_request(&mut request, address, &outgoing.target, &self.headers)?;
        Ok(request)
    }
}

/// Sets the request's target, its `Host` and the upstream's own headers.
pub(super) fn address_request(
    request: &mut Request<Upload>,
    address: &Address,
    target: &str,
    headers: &[(HeaderName, HeaderValue)],
) -> Result<(), Failure> {
    *request.uri_mut() = Uri::try_from([&*address.prefix, target].concat()).map_err(|_| Failure::Target)?;
    request.headers_mut().insert(header::HOST, address.authority.clone());
    for (name, value) in headers {
        request.headers_mut().insert(name, value.clone());
    }
    Ok(())
}

fn accept(
    mut response: Response<Incoming>,
    connection: Connection,
    mut attempt: Attempt,
    outgoing: &Outgoing,
) -> Result<Response<Download>, Failure> {
    attempt.responded(response.status());
    if crate::net::has_other_coding(response.headers()) {
        return Err(Failure::Unusable("it has a transfer coding other than chunked"));
    }
    if is_gone(response.status()) && outgoing.went_elsewhere() {
        return Err(Failure::WrongNode);
    }
    // A WebSocket has no body, and is in flight for as long as its relay keeps this.
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        response.extensions_mut().insert(Arc::new(attempt.node.begin()));
    }
    Ok(response.map(|body| Download::new(body, connection, attempt)))
}
