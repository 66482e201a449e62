//! A backend's response, with as much of its body as has been read.

use std::sync::Arc;

use bytes::Bytes;
use http::response::Parts;
use http::{Response, StatusCode};

use super::Node;
use super::content::Content;
use super::pieces::SMALL_BODY;

pub struct Reply {
    pub head: Parts,
    pub content: Content,
    /// Unset if the gateway made the response itself.
    pub node: Option<Arc<Node>>,
}

impl Reply {
    /// Whether all of it can be handed to the client's connection in one go.
    pub fn leaves_at_once(&self) -> bool {
        self.head.status != StatusCode::SWITCHING_PROTOCOLS
            && self.content.as_sent().is_some_and(|body| body.len() <= SMALL_BODY)
    }
}

impl From<Response<Bytes>> for Reply {
    fn from(response: Response<Bytes>) -> Self {
        let (head, body) = response.into_parts();
        Self { head, content: Content::whole(body), node: None }
    }
}
