//! A client's request, which each step brings closer to what the backend will get.

use std::time::{Duration, Instant};

use axum::extract::Request;
use http::{Uri, Version};
use hyper::upgrade::OnUpgrade;

use crate::listener::Peer;
use crate::upstream::{Outgoing, Upload};

pub struct ClientRequest {
    pub outgoing: Outgoing,
    pub version: Version,
    pub peer: Peer,
    /// The client's connection, should it become a WebSocket.
    pub upgrade: Option<OnUpgrade>,
}

pub struct Timings {
    pub arrived: Instant,
    pub with_backend: Option<Duration>,
    pub queued: Duration,
    /// Such as for the client's body.
    pub other_waits: Duration,
}

impl Timings {
    pub fn start() -> Self {
        Self { arrived: Instant::now(), with_backend: None, queued: Duration::ZERO, other_waits: Duration::ZERO }
    }

    /// Counts the time that `wait` takes as not the gateway's own.
    pub async fn waiting<T>(&mut self, wait: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let result = wait.await;
        self.other_waits += began.elapsed();
        result
    }
}

impl ClientRequest {
    /// It has no target until it is routed, so the URI that was sent comes apart from it.
    pub fn new(request: Request, peer: Peer) -> (Self, Uri) {
        let (mut head, body) = request.into_parts();
        let body = Upload::new(&head, body);
        let outgoing = Outgoing { method: head.method, headers: head.headers, body, ..Outgoing::default() };
        (Self { outgoing, version: head.version, peer, upgrade: head.extensions.remove() }, head.uri)
    }

    pub fn query(&self) -> &str {
        self.outgoing.target.get(self.path_length() + 1..).unwrap_or_default()
    }

    pub fn set_query(&mut self, query: &str) {
        self.outgoing.target.truncate(self.path_length());
        if !query.is_empty() {
            self.outgoing.target.extend(["?", query]);
        }
    }

    fn path_length(&self) -> usize {
        let target = &self.outgoing.target;
        target.bytes().position(|byte| byte == b'?').unwrap_or(target.len())
    }
}
