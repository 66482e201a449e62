//! A backend's socket, on which a failed write does not hide what the backend has said, and a request does not wait
//! on a connection that the network has dropped.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::net;

/// For the backend's host to acknowledge a request that follows a pause. Its kernel does that at once, however
/// busy the backend is, so this allows for a long round trip and a lost packet.
const ACK_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Socket {
    stream: TcpStream,
    may_be_dropped: Arc<AtomicBool>,
    ack_timeout: Option<Duration>,
}

impl Socket {
    pub fn new(stream: TcpStream, may_be_dropped: Arc<AtomicBool>) -> Self {
        Self { stream, may_be_dropped, ack_timeout: None }
    }

    /// The timeout is not left on, since it would also end an upload or a WebSocket that the backend is slow to read.
    fn for_writing(&mut self) -> Pin<&mut TcpStream> {
        let wanted = self.may_be_dropped.load(Relaxed).then_some(ACK_TIMEOUT);
        if self.ack_timeout != wanted {
            self.ack_timeout = wanted;
            #[cfg(target_os = "linux")]
            let _ = socket2::SockRef::from(&self.stream).set_tcp_user_timeout(wanted);
        }
        Pin::new(&mut self.stream)
    }
}

/// A backend may refuse an upload and close. Its response, or the lack of one, is for the next read to find.
fn discard_if_closed(written: io::Result<usize>, offered: impl FnOnce() -> usize) -> io::Result<usize> {
    match written {
        Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Ok(offered()),
        written => written,
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if read.is_ready() {
            self.may_be_dropped.store(false, Relaxed);
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.for_writing().poll_write(context, bytes).map(|written| discard_if_closed(written, || bytes.len()))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let offered = || parts.iter().map(|part| part.len()).sum();
        net::poll_write_parts(self.for_writing(), context, parts).map(|written| discard_if_closed(written, offered))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
