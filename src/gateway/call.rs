//! A client's request, which each step brings closer to what the backend will get.

use http::{Request, Uri, Version};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;

use super::idempotency::Retry;
use super::unpaid::Unpaid;
use crate::upstream::{Outgoing, Upload};

pub struct Call {
    pub outgoing: Outgoing,
    pub version: Version,
    /// The client's connection, should it become a WebSocket.
    pub upgrade: Option<OnUpgrade>,
    pub retry: Option<Box<Retry>>,
    pub unpaid: Unpaid,
}

impl Call {
    /// The call has no target until it is routed, so the URI that was sent comes apart from it.
    pub fn new(request: Request<Incoming>) -> (Self, Uri) {
        let (mut head, body) = request.into_parts();
        let body = Upload::new(&head, body);
        let outgoing = Outgoing { method: head.method, target: String::new(), headers: head.headers, body, node: None };
        (
            Self {
                outgoing,
                version: head.version,
                upgrade: head.extensions.remove(),
                retry: None,
                unpaid: Unpaid::default(),
            },
            head.uri,
        )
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
