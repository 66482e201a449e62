//! The HTTP client for backends, and whose fault a failure was.

mod backends;
mod connect;
pub mod content;
mod download;
pub mod gather;
pub mod gzip;
pub mod headers;
pub mod identity;
mod idle_timeout;
pub mod location;
pub mod media;
mod pool;
mod reply;
pub mod sniff;
mod socket;
mod upload;

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Request, Response, StatusCode, Uri};

pub use self::backends::Backends;
pub use self::connect::Connector;
pub use self::download::Download;
pub use self::idle_timeout::IdleTimeout;
use self::pool::{Connection, Pool};
pub use self::reply::Reply;
use self::upload::ErrorNote;
pub use self::upload::{Upload, UploadError};
use crate::config::{Address, Upstream};
use crate::domain::refusal::{Reason, Refusal};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Client(UploadError),
    #[error("the request's target is too long")]
    Target,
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
    /// The node to try first, such as the one that has the job. Once there is a response, the node that gave it.
    pub node: Option<Node>,
}

/// One of an upstream's URLs.
pub type Node = Arc<str>;

/// One upstream, which may have several addresses.
pub struct Client {
    pools: Vec<Arc<Pool>>,
    /// For each pool.
    nodes: Vec<Node>,
    headers: Vec<(HeaderName, HeaderValue)>,
    turn: AtomicUsize,
}

impl Client {
    pub fn new(upstream: &Upstream, connector: &Arc<Connector>) -> Self {
        let pools = upstream.addresses.iter().map(|address| Pool::start(address.clone(), connector.clone())).collect();
        let nodes = upstream.addresses.iter().map(node).collect();
        Self { pools, nodes, headers: upstream.headers.clone(), turn: AtomicUsize::new(0) }
    }

    /// Returns at the response's head. A request that a backend may have begun is sent again only if it is a GET or HEAD.
    /// `identify` sets headers on each attempt, which is cheaper than keeping a copy of them.
    pub async fn send(
        &self,
        outgoing: &mut Outgoing,
        identify: impl Fn(&mut HeaderMap),
    ) -> Result<Response<Download>, Failure> {
        let repeatable =
            matches!(outgoing.method, Method::GET | Method::HEAD) && matches!(outgoing.body, Upload::Whole(_));
        headers::frame(&mut outgoing.headers, &outgoing.method, &outgoing.body);
        let upload = outgoing.body.error_note();
        let mut may_reuse = true;
        loop {
            let (index, mut connection) = self.connection(outgoing.node.as_ref(), repeatable, may_reuse).await?;
            // A backend may close an idle connection just as it is used again.
            let spare = outgoing.body.try_clone().filter(|_| connection.reused && repeatable);
            let has_spare = spare.is_some();
            let request = self.request(outgoing, spare, connection.address(), &identify)?;
            let mut failed = match connection.link.sender.try_send_request(request).await {
                Ok(response) if crate::net::has_other_coding(response.headers()) => {
                    return Err(Failure::Unusable("it has a transfer coding other than chunked"));
                }
                Ok(response) => {
                    let wanted = std::mem::replace(&mut outgoing.node, self.nodes.get(index).cloned());
                    let is_stand_in =
                        wanted.is_some_and(|node| self.nodes.contains(&node) && self.nodes[index] != node);
                    if is_stand_in && is_gone(response.status()) {
                        return Err(Failure::Unusable(
                            "the job's node cannot be reached, and another does not know it",
                        ));
                    }
                    return Ok(response.map(|body| Download::new(body, connection, upload)));
                }
                Err(failed) => failed,
            };
            match failed.take_message().filter(|_| connection.reused).map(Request::into_parts) {
                Some((unsent, body)) => (outgoing.headers, outgoing.body) = (unsent.headers, body),
                None if has_spare => {}
                None => return Err(Failure::blame(failed.into_error(), &upload)),
            }
            may_reuse = false;
        }
    }

    /// From the `wanted` node, or else from each in turn. One that refuses connections is passed over.
    async fn connection(
        &self,
        wanted: Option<&Node>,
        repeatable: bool,
        may_reuse: bool,
    ) -> Result<(usize, Connection), Failure> {
        let (count, wanted) = (self.pools.len(), wanted.and_then(|node| self.nodes.iter().position(|own| own == node)));
        let first = wanted.unwrap_or_else(|| if count > 1 { self.turn.fetch_add(1, Relaxed) % count } else { 0 });
        if let Some(idle) = self.pools.get(first).filter(|_| may_reuse).and_then(|pool| pool.reuse(repeatable)) {
            return Ok((first, idle));
        }
        // Boxed, since connecting is rare and its state is large.
        Box::pin(async {
            let mut order: Vec<_> = (first..count).chain(0..first).collect();
            order.sort_by_cached_key(|index| Some(*index) != wanted && self.pools[*index].is_resting());
            let mut result = Err(Failure::Unusable("the upstream has no address"));
            for index in order {
                let pool = &self.pools[index];
                result = match may_reuse.then(|| pool.reuse(repeatable)).flatten() {
                    Some(idle) => Ok((index, idle)),
                    None => pool.connect().await.map(|connection| (index, connection)),
                };
                if result.is_ok() {
                    break;
                }
            }
            result
        })
        .await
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
        headers.insert(header::HOST, address.authority.clone());
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
        let mut request = Request::new(body);
        *request.uri_mut() =
            Uri::try_from([&*address.prefix, &outgoing.target].concat()).map_err(|_| Failure::Target)?;
        (*request.method_mut(), *request.headers_mut()) = (outgoing.method.clone(), headers);
        Ok(request)
    }
}

pub fn is_gone(status: StatusCode) -> bool {
    matches!(status, StatusCode::NOT_FOUND | StatusCode::GONE)
}

/// Jobs store this text, so it is part of the stored format.
fn node(Address { tls, host, port, prefix, .. }: &Address) -> Node {
    let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
    format!("{}://{host}:{port}{prefix}", if *tls { "https" } else { "http" }).into()
}

impl Failure {
    /// An upload that fails takes the backend's connection with it, which is not the backend's doing.
    fn blame(error: hyper::Error, upload: &ErrorNote) -> Self {
        upload.as_ref().and_then(|note| note.get()).map_or(Self::Broken(error), |error| Self::Client(*error))
    }

    /// What the client is told. It learns nothing of the backend's address.
    pub fn refusal(&self) -> Refusal {
        match self {
            Self::Client(error) => error.refusal(),
            Self::Target => Reason::InvalidRequest.because(self.to_string()),
            Self::Unreachable(_) | Self::Broken(_) | Self::Unusable(_) => {
                Reason::UpstreamError.because("the backend gave no usable response")
            }
            Self::Timeout => Reason::UpstreamTimeout.because("the backend did not respond in time"),
            Self::OverBudget => Refusal::busy(),
        }
    }
}
