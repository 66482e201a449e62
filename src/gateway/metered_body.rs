//! A response's body that is counted as it passes, and is ended cleanly when the reserved units are used up.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{self, HeaderMap};
use http_body::{Body as _, Frame};

use super::body::Body;
use super::meter::Meter;
use crate::domain::stream::StreamUnit;
use crate::domain::stream_terms::StreamTerms;
use crate::upstream::gzip::StreamUnpacker;
use crate::upstream::media::Coding;
use crate::upstream::{Failure, headers};

type Part = Option<Result<Frame<Bytes>, Failure>>;

pub struct MeteredBody {
    body: Body,
    /// The backend was asked for no coding. If it sends gzip anyway, that can be neither counted nor cut.
    unpacker: Option<StreamUnpacker>,
    /// Present until the stream has ended.
    meter: Option<Meter>,
    time_up: BoxFuture<'static, ()>,
    /// Settles the stream, and then yields the last part.
    ending: Option<BoxFuture<'static, Part>>,
}

impl MeteredBody {
    /// Removes from `head` what may not be true of the body that the client gets.
    pub fn new(body: Body, head: &mut HeaderMap, terms: &StreamTerms, meter: Meter) -> Self {
        let is_gzip = !body.is_end_stream() && Coding::of(head) == Coding::Gzip;
        let only_bytes = terms.reserved(StreamUnit::Lines).is_none() && terms.longest().is_none();
        let most_bytes = terms.reserved(StreamUnit::Bytes).filter(|_| only_bytes && !is_gzip);
        let fits = body.size_hint().exact().zip(most_bytes).is_some_and(|(size, most)| size <= most.unsigned_abs());
        if !fits && !body.is_end_stream() {
            head.remove(header::CONTENT_LENGTH);
            headers::remove_checksums(head);
        }
        if is_gzip {
            head.remove(header::CONTENT_ENCODING);
        }
        let (unpacker, time_up) = (is_gzip.then(StreamUnpacker::default), Box::pin(meter.time_up()));
        Self { body, unpacker, meter: Some(meter), time_up, ending: None }
    }

    fn poll_plain(&mut self, context: &mut Context) -> Poll<Part> {
        let Some(unpacker) = &mut self.unpacker else { return Pin::new(&mut self.body).poll_frame(context) };
        let damaged = |_| Failure::Unusable("its gzip is damaged");
        loop {
            if let Some(plain) = unpacker.next_part().transpose() {
                return Poll::Ready(Some(plain.map(Frame::data).map_err(damaged)));
            }
            match ready!(Pin::new(&mut self.body).poll_frame(context)).map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(packed))) => unpacker.feed(packed),
                Some(Err(failure)) => return Poll::Ready(Some(Err(failure))),
                Some(Ok(Err(_))) | None => return Poll::Ready(unpacker.finish().map_err(damaged).err().map(Err)),
            }
        }
    }

    /// Also says whether it is the last.
    fn poll_counted(&mut self, context: &mut Context) -> Poll<(Part, bool)> {
        if self.time_up.as_mut().poll(context).is_ready() {
            return Poll::Ready((None, true));
        }
        Poll::Ready(match (ready!(self.poll_plain(context)), &self.meter) {
            (Some(Ok(mut frame)), Some(meter)) if frame.is_data() => {
                let mut gauge = meter.gauge.lock();
                frame.data_mut().into_iter().for_each(|data| data.truncate(gauge.take(data)));
                (Some(Ok(frame)), gauge.is_used_up() || (self.unpacker.is_none() && self.body.is_end_stream()))
            }
            (last, _) => (last, true),
        })
    }
}

impl http_body::Body for MeteredBody {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Part> {
        let body = self.get_mut();
        if body.meter.is_some() {
            let (part, is_last) = ready!(body.poll_counted(context));
            let Some(meter) = body.meter.take_if(|_| is_last) else { return Poll::Ready(part) };
            body.ending = Some(Box::pin(async move {
                meter.finish(matches!(part, Some(Err(_)))).await;
                part
            }));
        }
        let Some(ending) = &mut body.ending else { return Poll::Ready(None) };
        let last = ready!(ending.as_mut().poll(context));
        body.ending = None;
        Poll::Ready(last)
    }
}
