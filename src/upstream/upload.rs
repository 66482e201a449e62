//! A request's body, held to its size limit and kept from stalling.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Version, header};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;

use super::IdleTimeout;
use crate::domain::refusal::{Reason, Refusal};
use crate::net::UploadGuard;

/// The longest that a client may pause while it sends a body.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// For the rest of a body that is not wanted.
const LONGEST_DRAIN: Duration = Duration::from_secs(30);

pub enum Upload {
    Whole(Bytes),
    Streamed(Box<Stream>),
}

pub struct Stream {
    /// Present until the stream is dropped.
    body: Option<axum::body::Body>,
    limit: u64,
    read: u64,
    idle_timeout: IdleTimeout,
    progress: Option<Arc<Progress>>,
    /// The connection can carry another request after this one.
    is_reusable: bool,
    /// The client waits to be asked for the body.
    expects_continue: bool,
    guard: Option<UploadGuard>,
}

/// What a streamed body notes while a connection sends it, so that a client's faults are not blamed on the backend.
#[derive(Default)]
pub(super) struct Progress {
    pub error: OnceLock<UploadError>,
    pub waits_for_client: AtomicBool,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum UploadError {
    #[error("the body is larger than {0} bytes")]
    TooLarge(u64),
    #[error("the body broke off or is malformed")]
    Broken,
    #[error("the body did not arrive in time")]
    Stalled,
}

impl Upload {
    /// None of it can be read until it is given a limit.
    pub fn new(head: &Parts, body: axum::body::Body) -> Self {
        if body.is_end_stream() {
            return Self::default();
        }
        Self::Streamed(Box::new(Stream {
            body: Some(body),
            limit: 0,
            read: 0,
            idle_timeout: IdleTimeout::new(LONGEST_PAUSE),
            progress: None,
            is_reusable: head.version != Version::HTTP_10,
            expects_continue: head.headers.contains_key(header::EXPECT),
            guard: head.extensions.get().cloned(),
        }))
    }

    /// Refuses at once a body that says it is too large.
    pub fn limit(&mut self, limit: u64) -> Result<(), UploadError> {
        if let Self::Streamed(stream) = self {
            stream.limit = limit;
        }
        if self.size_hint().lower() > limit { Err(UploadError::TooLarge(limit)) } else { Ok(()) }
    }

    pub(super) fn progress(&mut self) -> Option<Arc<Progress>> {
        let Self::Streamed(stream) = self else { return None };
        Some(stream.progress.get_or_insert_default().clone())
    }

    /// Nothing, if it is streamed.
    pub fn whole(&self) -> &[u8] {
        if let Self::Whole(bytes) = self { bytes } else { &[] }
    }

    pub fn try_clone(&self) -> Option<Self> {
        match self {
            Self::Whole(bytes) => Some(Self::Whole(bytes.clone())),
            Self::Streamed(_) => None,
        }
    }
}

impl Default for Upload {
    fn default() -> Self {
        Self::Whole(Bytes::new())
    }
}

impl Stream {
    fn poll_data(&mut self, context: &mut Context) -> Poll<Option<Result<Bytes, UploadError>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = Pin::new(body).poll_frame(context);
        if let Some(progress) = &self.progress {
            progress.waits_for_client.store(frame.is_pending(), Relaxed);
        }
        let data = match frame {
            Poll::Pending if self.idle_timeout.has_run_out(context) => Some(Err(UploadError::Stalled)),
            Poll::Pending => return Poll::Pending,
            Poll::Ready(Some(Err(_))) => Some(Err(UploadError::Broken)),
            // Trailers end the body and are dropped, since they could carry what headers may not.
            Poll::Ready(frame) => frame.and_then(|frame| frame.ok()?.into_data().ok()).map(|data| {
                self.read += data.len() as u64;
                if self.read > self.limit { Err(UploadError::TooLarge(self.limit)) } else { Ok(data) }
            }),
        };
        self.idle_timeout.renew();
        if let (Some(Err(error)), Some(progress)) = (&data, &self.progress) {
            let _ = progress.error.set(*error);
        }
        Poll::Ready(data)
    }
}

impl Drop for Stream {
    /// With a body left unread, hyper closes an HTTP/1.1 connection unannounced, which loses the client's next request.
    /// It resets an HTTP/2 stream, which makes some clients discard the response.
    fn drop(&mut self) {
        let Some(mut body) = self.body.take_if(|body| self.is_reusable && !body.is_end_stream()) else { return };
        if self.expects_continue && self.read == 0 {
            return self.guard.iter().for_each(|guard| guard.0.decline());
        }
        // Most bodies have come with their head, and need no task.
        let first = Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop()));
        if matches!(first, Poll::Ready(None | Some(Err(_)))) || body.is_end_stream() {
            return;
        }
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let guard = self.guard.take();
        runtime.spawn(tokio::time::timeout(LONGEST_DRAIN, async move {
            while let Some(Ok(_)) = body.frame().await {}
            drop(guard);
        }));
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = UploadError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, UploadError>>> {
        match self.get_mut() {
            Self::Whole(bytes) => Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes))))),
            Self::Streamed(stream) => stream.poll_data(context).map_ok(Frame::data),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Streamed(stream) => stream.body.as_ref().is_none_or(axum::body::Body::is_end_stream),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Streamed(stream) => stream.body.as_ref().map(axum::body::Body::size_hint).unwrap_or_default(),
        }
    }
}

impl UploadError {
    pub fn refusal(self) -> Refusal {
        let reason = if matches!(self, Self::TooLarge(_)) { Reason::BodyTooLarge } else { Reason::InvalidRequest };
        reason.because(self.to_string())
    }
}
