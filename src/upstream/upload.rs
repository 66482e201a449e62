//! A request's body, held to its size limit and kept from stalling.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::Patience;
use crate::domain::refusal::{Reason, Refusal};

/// The longest that a client may pause while it sends a body.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub enum Upload {
    Whole(Bytes),
    Streamed { body: Incoming, limit: u64, read: u64, patience: Patience },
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
    /// Refuses at once a body that says it is too large.
    pub fn new(body: Incoming, limit: u64) -> Result<Self, UploadError> {
        if body.size_hint().lower() > limit {
            return Err(UploadError::TooLarge(limit));
        }
        if body.is_end_stream() {
            return Ok(Self::Whole(Bytes::new()));
        }
        Ok(Self::Streamed { body, limit, read: 0, patience: Patience::new(LONGEST_PAUSE) })
    }

    pub fn try_clone(&self) -> Option<Self> {
        match self {
            Self::Whole(bytes) => Some(Self::Whole(bytes.clone())),
            Self::Streamed { .. } => None,
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = UploadError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, UploadError>>> {
        let (body, limit, read, patience) = match self.get_mut() {
            Self::Whole(bytes) => {
                return Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes)))));
            }
            Self::Streamed { body, limit, read, patience } => (body, *limit, read, patience),
        };
        let frame = match Pin::new(body).poll_frame(context) {
            Poll::Pending if patience.has_run_out(context) => Some(Err(UploadError::Stalled)),
            Poll::Pending => return Poll::Pending,
            Poll::Ready(Some(Err(_))) => Some(Err(UploadError::Broken)),
            // Trailers end the body and are dropped, since they could carry what headers may not.
            Poll::Ready(frame) => frame.and_then(|frame| frame.ok()?.into_data().ok()).map(|data| {
                *read += data.len() as u64;
                if *read > limit { Err(UploadError::TooLarge(limit)) } else { Ok(Frame::data(data)) }
            }),
        };
        patience.renew();
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Streamed { body, .. } => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Streamed { body, .. } => body.size_hint(),
        }
    }
}

impl UploadError {
    pub fn refusal(self) -> Refusal {
        let reason = if matches!(self, Self::TooLarge(_)) { Reason::BodyTooLarge } else { Reason::InvalidRequest };
        reason.because(self.to_string())
    }
}
