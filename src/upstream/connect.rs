//! New connections to backends. The name is resolved each time, so a backend may move.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::lookup_host;
use tokio_util::task::AbortOnDropHandle;

use super::Upload;
use super::socket::Socket;
use crate::config::Address;
use crate::net;

/// With the TLS handshake. It allows for two lost SYNs, and leaves time to try another address.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The most that is read from a backend ahead of its client, and so the largest head. Most scraped pages fit, and
/// then need not be copied together.
const READ_AHEAD: usize = 512 << 10;
/// While it parses a head, hyper holds two uninitialised arrays of 32 bytes for each header allowed. Up to 64 KiB
/// each, mimalloc provides them in about 20 ns. With 4,096 headers or more, every response would pay 800 ns.
const MAX_HEADERS: usize = 2048;

/// Dropping it closes the connection, even one that is stuck writing to a backend that does not read.
pub struct Link {
    pub sender: SendRequest<Upload>,
    /// Set for a request that follows a pause, in which the network may have dropped the connection, until the
    /// backend is heard from.
    pub may_be_dropped: Arc<AtomicBool>,
    _task: AbortOnDropHandle<hyper::Result<()>>,
}

#[derive(Default)]
pub struct Connector {}

impl Connector {
    pub(super) async fn connect(&self, address: &Address) -> io::Result<Link> {
        tokio::time::timeout(CONNECT_TIMEOUT, async {
            let stream = net::connect_to_any(lookup_host((address.host.as_str(), address.port)).await?).await?;
            stream.set_nodelay(true)?;
            let may_be_dropped = Arc::<AtomicBool>::default();
            let stream = Socket::new(stream, may_be_dropped.clone());
            if !address.tls {
                return handshake(stream, may_be_dropped).await;
            }
            let name = ServerName::try_from(address.host.clone()).map_err(io::Error::other)?;
            handshake(net::tls_connector()?.connect(name, stream).await?, may_be_dropped).await
        })
        .await?
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    may_be_dropped: Arc<AtomicBool>,
) -> io::Result<Link> {
    let handshake = Builder::new().max_buf_size(READ_AHEAD).max_headers(MAX_HEADERS).handshake(TokioIo::new(stream));
    let (sender, connection) = handshake.await.map_err(io::Error::other)?;
    Ok(Link { sender, may_be_dropped, _task: AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades())) })
}
