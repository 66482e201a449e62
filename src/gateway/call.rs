//! A client's request, which each step brings closer to what the backend will get.

use http::{Request, Uri, Version};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;

use super::idempotency::Retry;
use crate::upstream::{Outgoing, Upload};

pub struct Call {
    pub outgoing: Outgoing,
    pub version: Version,
    /// The client's connection, should it become a WebSocket.
    pub upgrade: Option<OnUpgrade>,
    /// The ids of the jobs that it names.
    pub job_ids: Vec<String>,
    pub retry: Option<Box<Retry>>,
}

impl Call {
    /// The call has no target until it is routed, so the URI that was sent comes apart from it.
    pub fn new(request: Request<Incoming>) -> (Self, Uri) {
        let (mut head, body) = request.into_parts();
        let body = Upload::new(&head, body);
        let outgoing = Outgoing { method: head.method, target: String::new(), headers: head.headers, body };
        (
            Self {
                outgoing,
                version: head.version,
                upgrade: head.extensions.remove(),
                job_ids: Vec::new(),
                retry: None,
            },
            head.uri,
        )
    }

    pub fn query(&self) -> &str {
        self.outgoing.target.split_once('?').map_or("", |(_, query)| query)
    }
}
