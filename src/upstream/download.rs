//! A response's body. Read to its end, it frees its connection for another request.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::Failure;
use super::pool::Connection;
use super::upload::ErrorNote;

pub struct Download {
    body: Incoming,
    connection: Option<Connection>,
    upload: ErrorNote,
}

impl Download {
    pub(super) fn new(body: Incoming, connection: Connection, upload: ErrorNote) -> Self {
        let mut download = Self { body, connection: Some(connection), upload };
        if download.is_end_stream() {
            download.finish();
        }
        download
    }

    fn finish(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.recycle();
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if frame.is_none() || self.is_end_stream() {
            self.finish();
        }
        Poll::Ready(frame.map(|frame| frame.map_err(|error| Failure::blame(error, &self.upload))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
