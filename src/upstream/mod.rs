//! The HTTP client for backends, and whose fault a failure was.

mod backends;
mod client;
mod connect;
pub mod content;
mod download;
pub mod gather;
pub mod gzip;
pub mod headers;
mod health;
pub mod identity;
mod idle_timeout;
pub mod location;
pub mod media;
mod node;
mod nodes;
pub mod pieces;
mod pool;
mod reply;
pub mod sniff;
mod socket;
mod upload;

use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, Method, StatusCode};

pub use self::backends::Backends;
pub use self::client::Client;
pub use self::download::Download;
pub use self::idle_timeout::IdleTimeout;
pub use self::node::{Attempt, Node};
pub use self::nodes::Nodes;
pub use self::reply::Reply;
use self::upload::Progress;
pub use self::upload::{Upload, UploadError};
use crate::domain::refusal::{Reason, Refusal};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Client(UploadError),
    #[error("the request's target is too long")]
    Target,
    #[error("no node is left to try")]
    NoNode,
    #[error("the job's node cannot be reached, and another does not know it")]
    WrongNode,
    #[error("cannot connect: {0}")]
    Unreachable(std::io::Error),
    #[error("the response broke off or is malformed: {0}")]
    Broken(hyper::Error),
    #[error("the response is unusable: {0}")]
    Unusable(&'static str),
    #[error("no response in time")]
    Timeout,
    #[error("the gateway has no room for the response")]
    OverBudget,
}

/// A request for a backend. Sending it uses it up.
#[derive(Default)]
pub struct Outgoing {
    pub method: Method,
    /// The path and the query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Upload,
    pub placement: Placement,
    /// When the sender will stop waiting, which then counts against the node.
    pub deadline: Option<Instant>,
    /// The node that was tried last.
    pub node: Option<Arc<Node>>,
}

/// Which of an upstream's nodes a request goes to.
#[derive(Default)]
pub enum Placement {
    /// The one with the least work.
    #[default]
    Any,
    /// The one that has its job. Others are tried only if that one cannot be reached.
    On(Arc<Node>),
    /// Any that is in service, apart from this one.
    NotOn(Arc<Node>),
}

impl Outgoing {
    /// Whether another node has stood in for the one that has its job.
    pub fn went_elsewhere(&self) -> bool {
        matches!((&self.placement, &self.node), (Placement::On(own), Some(node)) if !Arc::ptr_eq(own, node))
    }

    /// A copy that can be sent too, unless the body is streamed.
    pub fn try_clone(&self) -> Option<Self> {
        let (body, headers) = (self.body.try_clone()?, self.headers.clone());
        let (method, target) = (self.method.clone(), self.target.clone());
        Some(Self { method, target, headers, body, deadline: self.deadline, ..Self::default() })
    }
}

pub fn is_gone(status: StatusCode) -> bool {
    matches!(status, StatusCode::NOT_FOUND | StatusCode::GONE)
}

impl Failure {
    /// An upload that fails takes the backend's connection with it, which is not the backend's doing.
    fn blame(error: hyper::Error, upload: Option<&Progress>) -> Self {
        upload.and_then(|upload| upload.error.get()).map_or(Self::Broken(error), |error| Self::Client(*error))
    }

    /// What the client is told. It learns nothing of the backend's address.
    pub fn refusal(&self) -> Refusal {
        match self {
            Self::Client(error) => error.refusal(),
            Self::Target => Reason::InvalidRequest.because(self.to_string()),
            Self::NoNode | Self::WrongNode | Self::Unreachable(_) | Self::Broken(_) | Self::Unusable(_) => {
                Reason::UpstreamError.because("the backend gave no usable response")
            }
            Self::Timeout => Reason::UpstreamTimeout.because("the backend did not respond in time"),
            Self::OverBudget => Refusal::busy(),
        }
    }
}
