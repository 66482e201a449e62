//! New connections to backends. The name is resolved each time, so a backend may move.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::Upload;
use super::socket::Socket;
use crate::config::Address;
use crate::net;

/// With the TLS handshake. It allows for two lost SYNs, and leaves time to try another address.
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// The most that is read from a backend ahead of its client, and so the largest head.
const READ_AHEAD: usize = 256 << 10;

/// Dropping it closes the connection, even one that is stuck writing to a backend that does not read.
pub struct Link {
    pub sender: SendRequest<Upload>,
    _task: AbortOnDropHandle<hyper::Result<()>>,
}

#[derive(Default)]
pub struct Connector {
    /// Made when first needed, since reading the system's certificates takes time and memory.
    tls: OnceLock<Result<TlsConnector, rustls::Error>>,
}

impl Connector {
    pub(super) async fn connect(&self, address: &Address) -> io::Result<Link> {
        tokio::time::timeout(CONNECT_PATIENCE, async {
            let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
            stream.set_nodelay(true)?;
            let stream = Socket(stream);
            if !address.tls {
                return handshake(stream).await;
            }
            let name = ServerName::try_from(address.host.clone()).map_err(io::Error::other)?;
            let tls = self.tls.get_or_init(tls).clone().map_err(io::Error::other)?;
            handshake(tls.connect(name, stream).await?).await
        })
        .await?
    }
}

fn tls() -> Result<TlsConnector, rustls::Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let builder = ClientConfig::builder_with_provider(net::tls_provider()).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}

async fn handshake(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> io::Result<Link> {
    let handshake = Builder::new().max_buf_size(READ_AHEAD).handshake(TokioIo::new(stream));
    let (sender, connection) = handshake.await.map_err(io::Error::other)?;
    Ok(Link { sender, _task: AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades())) })
}
