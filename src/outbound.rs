//! The HTTP client for all that is not a backend, such as the receivers of webhooks.
//!
//! Each call has a connection of its own, which closes when the call ends or is dropped. Redirects are not followed.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use http::uri::{PathAndQuery, Scheme};
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::AbortOnDropHandle;

use crate::domain::address;
use crate::net;

const USER_AGENT: &str = concat!("metergate/", env!("CARGO_PKG_VERSION"));
/// Far more than any API's reply that the gateway reads.
const LARGEST_RESPONSE: usize = 4 << 20;
const LARGEST_HEAD: usize = 64 << 10;
/// A look-up holds a thread and cannot be cancelled. Half of tokio's blocking threads stay free for requests.
const MOST_LOOKUPS: usize = 256;
/// The rest is kept for the operator's URLs, so that a customer's silent name server cannot cut Stripe off.
const MOST_PUBLIC_LOOKUPS: usize = 224;

/// Those under way. Calls to one name share its look-up, so a silent name server holds only one thread.
static LOOKUPS: LazyLock<Mutex<HashMap<String, Lookup>>> = LazyLock::new(Mutex::default);

type Lookup = Shared<BoxFuture<'static, Option<Arc<[IpAddr]>>>>;
type Connection = AbortOnDropHandle<hyper::Result<()>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// For the operator's own URLs.
    Anywhere,
    /// For customers' URLs: only HTTPS, and only to addresses on the public internet.
    Public,
}

/// None of these quotes the URL or the response.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the URL is not absolute")]
    BadUrl,
    #[error("the URL is not HTTPS, or its address is not on the public internet")]
    NotPublic,
    #[error("the host's name cannot be resolved")]
    Unresolved,
    #[error("cannot connect: {0}")]
    Connect(#[from] io::Error),
    #[error("the exchange failed: {0}")]
    Http(#[from] hyper::Error),
    #[error("the response broke off, or is too large")]
    Body,
    #[error("there was no response in time")]
    Timeout,
}

/// Sends a request with an absolute URL, and reads its whole response.
pub async fn fetch(request: Request<Bytes>, reach: Reach, timeout: Duration) -> Result<Response<Bytes>, Error> {
    let exchange = async {
        let (response, _connection) = send(request, reach).await?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, LARGEST_RESPONSE).collect().await.map_err(|_| Error::Body)?;
        Ok(Response::from_parts(head, body.to_bytes()))
    };
    tokio::time::timeout(timeout, exchange).await.map_err(|_| Error::Timeout)?
}

/// Like `fetch`, but reads no further than the response's head.
pub async fn status(request: Request<Bytes>, reach: Reach, timeout: Duration) -> Result<StatusCode, Error> {
    let (response, _) = tokio::time::timeout(timeout, send(request, reach)).await.map_err(|_| Error::Timeout)??;
    Ok(response.status())
}

async fn send(request: Request<Bytes>, reach: Reach) -> Result<(Response<Incoming>, Connection), Error> {
    let (mut head, body) = request.into_parts();
    let url = std::mem::take(&mut head.uri);
    let (authority, is_tls) = (url.authority().ok_or(Error::BadUrl)?, url.scheme() == Some(&Scheme::HTTPS));
    let host = authority.host().trim_matches(['[', ']']);
    let port = authority.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
    head.uri = url.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")).into();
    head.headers.insert(header::HOST, authority.as_str().parse().map_err(|_| Error::BadUrl)?);
    head.headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
    let request = Request::from_parts(head, Full::new(body));

    // The addresses that are checked are the very ones that are connected to, so a name cannot change in between.
    let is_allowed = |address: &IpAddr| reach == Reach::Anywhere || (is_tls && address::is_global(*address));
    let addresses: Vec<_> =
        resolve(host, reach).await.ok_or(Error::Unresolved)?.iter().copied().filter(is_allowed).collect();
    if addresses.is_empty() {
        return Err(Error::NotPublic);
    }
    let stream = net::connect_to_any(addresses.into_iter().zip(std::iter::repeat(port)).map(SocketAddr::from)).await?;
    stream.set_nodelay(true)?;
    if !is_tls {
        return exchange(stream, request).await;
    }
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    exchange(net::tls_connector()?.connect(name, stream).await?, request).await
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> Result<(Response<Incoming>, Connection), Error> {
    let handshake =
        hyper::client::conn::http1::Builder::new().max_buf_size(LARGEST_HEAD).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await?;
    let connection = AbortOnDropHandle::new(tokio::spawn(connection));
    Ok((sender.send_request(request).await?, connection))
}

async fn resolve(host: &str, reach: Reach) -> Option<Arc<[IpAddr]>> {
    match host.parse::<IpAddr>() {
        Ok(address) => Some([address].into()),
        Err(_) => join_lookup(host, if reach == Reach::Public { MOST_PUBLIC_LOOKUPS } else { MOST_LOOKUPS })?.await,
    }
}

fn join_lookup(host: &str, most: usize) -> Option<Lookup> {
    let mut lookups = LOOKUPS.lock();
    if lookups.len() < most && !lookups.contains_key(host) {
        let name = host.to_owned();
        let task = tokio::task::spawn_blocking(move || {
            let found = (name.as_str(), 0).to_socket_addrs();
            LOOKUPS.lock().remove(&name);
            Some(found.ok()?.map(|address| address.ip()).collect())
        });
        lookups.insert(host.to_owned(), task.map(|found| found.ok().flatten()).boxed().shared());
    }
    lookups.get(host).cloned()
}
