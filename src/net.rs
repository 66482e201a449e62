//! What connections to clients and to backends have in common.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use rustls::crypto::CryptoProvider;
use smallvec::SmallVec;
use tokio::io::AsyncWrite;
use tokio::net::TcpStream;

/// Up to this, copying a message's parts together costs less than the kernel's way with a list of them.
const SMALL_MESSAGE: usize = 2048;

/// The process's one TLS provider. The Redis client finds it by itself, and panics if there is none.
pub fn tls_provider() -> Arc<CryptoProvider> {
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let _ = provider.clone().install_default();
    provider.into()
}

/// A vectored write, by the cheapest system call.
pub fn poll_write_parts(
    stream: Pin<&mut TcpStream>,
    context: &mut Context,
    parts: &[IoSlice],
) -> Poll<io::Result<usize>> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    match parts {
        [only] => stream.poll_write(context, only),
        _ if length > SMALL_MESSAGE => stream.poll_write_vectored(context, parts),
        _ => {
            let mut message = SmallVec::<[u8; SMALL_MESSAGE]>::new();
            parts.iter().for_each(|part| message.extend_from_slice(part));
            stream.poll_write(context, &message)
        }
    }
}
