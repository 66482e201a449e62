//! Copies a WebSocket's bytes both ways, and can close it between two frames.

use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, copy_buf, sink, split};
use tokio::sync::SetOnce;

use crate::domain::frame::{Close, Cursor};

/// How often, within its timeout, a silent connection is checked.
const SILENCE_CHECKS: u32 = 4;
/// For the frames under way to end and the close frames to be taken. A peer that stalls cannot keep its connection.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(750);

/// What the two directions share.
#[derive(Default)]
struct Relay {
    heard: AtomicBool,
    close: SetOnce<Close>,
}

/// Returns when either side closes, when both are silent for `timeout`, or when both have been sent `close`.
/// `watch` sees how far the backend's frames have come, and may give a close of its own.
pub async fn run(
    client: impl AsyncRead + AsyncWrite,
    backend: impl AsyncRead + AsyncWrite,
    timeout: Duration,
    close: impl Future<Output = Close>,
    watch: impl Fn(&Cursor) -> Option<Close>,
) {
    let relay = Relay::default();
    let ((from_client, to_client), (from_backend, to_backend)) = (split(client), split(backend));
    // A client's frames must be masked, and a server's must not.
    let mut inward = pin!(relay.copy(from_client, to_backend, Some(rand::random()), |_| None));
    let mut outward = pin!(relay.copy(from_backend, to_client, None, watch));
    tokio::select! {
        _ = &mut inward => return,
        _ = &mut outward => return,
        () = relay.silence(timeout) => return,
        close = close => drop(relay.close.set(close)),
        _ = relay.close.wait() => {}
    }
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, join(inward, outward)).await;
}

impl Relay {
    async fn copy(
        &self,
        from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        mask: Option<[u8; 4]>,
        watch: impl Fn(&Cursor) -> Option<Close>,
    ) -> io::Result<()> {
        let (mut from, mut cursor) = (BufReader::new(from), Cursor::default());
        let close = loop {
            let bytes = tokio::select! {
                biased;
                close = self.close.wait(), if cursor.is_between_frames() => break close,
                bytes = from.fill_buf() => bytes?,
            };
            if bytes.is_empty() {
                return Ok(());
            }
            self.heard.store(true, Relaxed);
            let mut length = 0;
            while length == 0 || (length < bytes.len() && !self.close.initialized()) {
                length += cursor.advance(&bytes[length..]);
                watch(&cursor).into_iter().for_each(|close| drop(self.close.set(close)));
            }
            to.write_all(&bytes[..length]).await?;
            to.flush().await?;
            from.consume(length);
        };
        if !cursor.has_passed_close() {
            to.write_all(&close.frame(mask)).await?;
        }
        to.shutdown().await?;
        // Closing a socket with unread input resets it, which could destroy the other direction's close frame.
        copy_buf(&mut from, &mut sink()).await.map(drop)
    }

    async fn silence(&self, timeout: Duration) {
        let mut silent_checks = 0;
        while silent_checks < SILENCE_CHECKS {
            tokio::time::sleep(timeout / SILENCE_CHECKS).await;
            silent_checks = if self.heard.swap(false, Relaxed) { 0 } else { silent_checks + 1 };
        }
    }
}
