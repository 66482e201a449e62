//! A response's body on its way to the client, and what happens at its end.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body::{Body as _, Frame, SizeHint};

use super::Gateway;
use super::budget::Permit;
use super::gzip;
use crate::billing::{Amendment, Refund};
use crate::limiter::{Release, Verdict};
use crate::upstream::{Download, Failure, IdleTimeout};

/// A whole body leaves in parts of this size, so that it counts as in flight until the client has taken it.
pub const SLICE: usize = 64 << 10;
/// A client that has held a stream up for this long may be why the backend gave up, and gets no refund.
const CLIENT_STALL: Duration = Duration::from_millis(500);
/// Having to wait this long in all for the backend shows that the client had caught up with it.
const CAUGHT_UP: Duration = Duration::from_millis(100);

type Part = Option<Result<Frame<Bytes>, Failure>>;

#[derive(Default)]
pub struct Body {
    ready: Bytes,
    stream: Option<Stream>,
    epilogue: Option<Box<Epilogue>>,
    /// The epilogue under way, which yields the last part once it is done.
    ending: Option<BoxFuture<'static, Part>>,
    permit: Option<Permit>,
}

struct Stream {
    download: Download,
    idle_timeout: IdleTimeout,
    /// When the last part was handed over, and how long the client has held things up since it last caught up.
    handed_at: Option<Instant>,
    stalled: Duration,
    /// For the backend, less what the client has held things up.
    waited: Duration,
    /// All that has passed, for as long as that could still be nothing in gzip.
    passed: Option<Vec<u8>>,
}

/// What must be done before the client sees the end, or its next request could run into this one.
pub struct Epilogue {
    pub gateway: &'static Gateway,
    pub slots: Option<Verdict>,
    /// Recorded if the backend breaks the response off, or sends nothing.
    pub refund: Option<Box<Refund>>,
    /// The credits that the charge is lowered to if the stream ends with nothing in it.
    pub price_if_empty: Option<i64>,
}

impl Body {
    pub fn new(
        ready: Bytes,
        rest: Option<(Download, Duration)>,
        epilogue: Option<Box<Epilogue>>,
        permit: Option<Permit>,
    ) -> Self {
        let stream = |(download, pause)| Stream {
            download,
            idle_timeout: IdleTimeout::new(pause),
            handed_at: None,
            stalled: Duration::ZERO,
            waited: Duration::ZERO,
            passed: epilogue.as_ref().and_then(|epilogue| epilogue.price_if_empty).map(|_| Vec::new()),
        };
        let stream = rest.map(stream);
        Self { ready, stream, epilogue, ending: None, permit }
    }

    /// Ends a body that carries nothing itself, such as a WebSocket's.
    pub async fn finish(mut self) {
        if let Some(epilogue) = self.epilogue.take() {
            epilogue.run(None).await;
        }
    }

    fn poll_part(&mut self, context: &mut Context) -> Poll<Part> {
        if !self.ready.is_empty() {
            let slice =
                if self.ready.len() > SLICE { self.ready.split_to(SLICE) } else { std::mem::take(&mut self.ready) };
            if let Some(permit) = self.permit.as_mut().filter(|_| self.ready.is_empty()) {
                permit.buffer.shrink_to(0);
            }
            return Poll::Ready(Some(Ok(Frame::data(slice))));
        }
        let Some(stream) = &mut self.stream else { return Poll::Ready(None) };
        let part = match Pin::new(&mut stream.download).poll_frame(context) {
            Poll::Ready(part) => part,
            Poll::Pending if stream.idle_timeout.has_run_out(context) => Some(Err(Failure::Timeout)),
            Poll::Pending => return Poll::Pending,
        };
        stream.waited += stream.idle_timeout.renew();
        if stream.waited >= CAUGHT_UP {
            (stream.stalled, stream.waited) = (Duration::ZERO, Duration::ZERO);
        }
        Poll::Ready(part)
    }

    fn is_exhausted(&self) -> bool {
        self.ready.is_empty() && self.stream.as_ref().is_none_or(|stream| stream.download.is_end_stream())
    }
}

impl Stream {
    fn note_passed(&mut self, data: &[u8]) {
        self.passed.take_if(|passed| passed.len() + data.len() > gzip::LARGEST_EMPTY);
        if let Some(passed) = &mut self.passed {
            passed.extend_from_slice(data);
        }
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Self { ready: text.into(), ..Self::default() }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Part> {
        let body = self.get_mut();
        if let Some(ending) = &mut body.ending {
            let last = ready!(ending.as_mut().poll(context));
            body.ending = None;
            return Poll::Ready(last);
        }
        if let Some(stream) = &mut body.stream {
            let held_up = stream.handed_at.take().map_or(Duration::ZERO, |at| at.elapsed());
            stream.stalled += held_up;
            stream.waited = stream.waited.saturating_sub(held_up);
        }
        let part = ready!(body.poll_part(context));
        if let (Some(stream), Some(Ok(frame))) = (&mut body.stream, &part) {
            stream.note_passed(frame.data_ref().map_or(&[], |data| data));
        }
        let goes_on = !body.is_exhausted() && matches!(&part, Some(Ok(frame)) if frame.is_data());
        let Some(epilogue) = body.epilogue.take_if(|_| !goes_on) else {
            if let Some(stream) = body.stream.as_mut().filter(|_| body.epilogue.is_some()) {
                stream.handed_at = Some(Instant::now());
            }
            return Poll::Ready(part);
        };
        let keep = body.stream.take().and_then(|stream| match &part {
            Some(Err(Failure::Broken(_) | Failure::Timeout)) => (stream.stalled < CLIENT_STALL).then_some(0),
            Some(Err(_)) => None,
            _ => epilogue.price_if_empty.filter(|_| stream.passed.is_some_and(|passed| gzip::holds_nothing(&passed))),
        });
        body.ending = Some(Box::pin(async move {
            epilogue.run(keep).await;
            part
        }));
        Pin::new(body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.is_exhausted() && self.epilogue.is_none() && self.ending.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.stream.as_ref().map_or(Some(0), |stream| stream.download.size_hint().exact());
        rest.filter(|_| self.ending.is_none())
            .map_or_else(SizeHint::default, |rest| SizeHint::with_exact(self.ready.len() as u64 + rest))
    }
}

impl Epilogue {
    /// With `keep`, all of the charge but that many credits is refunded.
    async fn run(self: Box<Self>, keep: Option<i64>) {
        let Self { gateway, slots, refund, .. } = *self;
        // A request that still costs something keeps its idempotency key, or a repeat would be charged again.
        let lower =
            |(refund, keep): (Box<Refund>, _)| Refund { keep, key: refund.key.filter(|_| keep == 0), ..*refund };
        let recorded = match refund.zip(keep).map(lower) {
            Some(refund) => gateway.ledger.amend(Amendment::Refund(refund)).await.unwrap_or_default(),
            None => Default::default(),
        };
        gateway
            .admission
            .limiter
            .release(&mut slots.unwrap_or_default(), Release::CreditsAndSlots, &recorded.snapshots)
            .await;
    }
}
