//! Tells a client that has only finished sending from one that has left.
//!
//! TCP shows both the same way, until something is sent: a socket that is really closed replies with a reset. Every
//! HTTP/1 response begins with the same byte, so that byte is sent ahead of the rest.

use std::io;
use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

const FIRST_BYTE: &[u8] = b"H";
/// A reset takes a round trip, and wakes nobody. The pauses between looks for it double from the first to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(500)];

pub struct HalfClosed {
    /// The response's first byte has been sent, and must be skipped when hyper writes it.
    pub is_ahead: bool,
    pause: Duration,
    next_look: Pin<Box<Sleep>>,
}

impl HalfClosed {
    /// Nothing of the response may have been written yet.
    pub fn probe(stream: &TcpStream) -> io::Result<Self> {
        stream.try_write(FIRST_BYTE)?;
        Ok(Self { is_ahead: true, pause: PAUSES[0], next_look: Box::pin(sleep(PAUSES[0])) })
    }

    /// Has the connection's task woken to look again.
    pub fn has_left(&mut self, stream: &TcpStream, context: &mut Context) -> io::Result<bool> {
        while self.next_look.as_mut().poll(context).is_ready() {
            self.pause = (self.pause * 2).min(PAUSES[1]);
            self.next_look.as_mut().reset(Instant::now() + self.pause);
        }
        Ok(stream.take_error()?.is_some())
    }
}
