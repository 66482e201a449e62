//! A script for one of the backend's responses.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use super::{Connection, Headers, LONGEST_WAIT, Request, gzip, pause};

/// Scripts stay in this process, and a request's header holds only its script's number.
static SCRIPTS: Mutex<Vec<Arc<Mock>>> = Mutex::new(Vec::new());

/// Holds responses back until the test opens it, so that "still in flight" never depends on timing.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn closed() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    fn pass(&self) {
        self.0.1.wait_while_for(&mut self.0.0.lock(), |is_open| !*is_open, 4 * LONGEST_WAIT);
    }
}

#[derive(Clone, Default)]
#[must_use]
pub struct Mock {
    status: u16,
    headers: Headers,
    content_type: String,
    /// One piece, unless it is streamed.
    pieces: Vec<Vec<u8>>,
    /// If streamed, the milliseconds after each piece.
    gap: Option<u64>,
    delay: u64,
    head_gate: Option<Gate>,
    end_gate: Option<Gate>,
    is_cut: bool,
    raw: Option<Vec<u8>>,
}

impl Mock {
    pub const HEADER: &str = "X-Mock";

    /// 200, with `{"data":"ok"}`.
    pub fn ok() -> Self {
        Self::status(200)
    }

    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }.json(json!({ "data": "ok" }))
    }

    /// Reads the request, then closes the connection without a word.
    pub fn hang_up() -> Self {
        Self::raw("")
    }

    /// Sends exactly these bytes, then closes the connection.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self { raw: Some(bytes.into()), ..Self::default() }
    }

    pub fn json(self, value: Value) -> Self {
        self.body("application/json", value.to_string())
    }

    pub fn body(self, content_type: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self { content_type: content_type.to_owned(), pieces: vec![bytes.into()], ..self }
    }

    /// A chunked body, with `gap` milliseconds after each piece.
    pub fn stream(self, content_type: &str, pieces: Vec<Vec<u8>>, gap: u64) -> Self {
        Self { content_type: content_type.to_owned(), pieces, gap: Some(gap), ..self }
    }

    /// Server-sent events: `data: 0`, `data: 1` and so on.
    pub fn events(self, count: usize, gap: u64) -> Self {
        self.stream("text/event-stream", (0..count).map(|n| format!("data: {n}\n\n").into_bytes()).collect(), gap)
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.add(name, value);
        self
    }

    /// Compresses the body that was set before.
    pub fn gzip(self) -> Self {
        Self { pieces: vec![gzip(&self.pieces.concat())], ..self }.header("Content-Encoding", "gzip")
    }

    /// Milliseconds before the first byte.
    pub fn delay(self, delay: u64) -> Self {
        Self { delay, ..self }
    }

    /// Sends nothing until the gate opens.
    pub fn after(self, gate: &Gate) -> Self {
        Self { head_gate: Some(gate.clone()), ..self }
    }

    /// Sends a stream's pieces or half of a plain body, and ends (or is cut) once the gate opens.
    pub fn ending_after(self, gate: &Gate) -> Self {
        Self { end_gate: Some(gate.clone()), ..self }
    }

    /// Closes the connection after half of a plain body, or in place of a stream's end.
    pub fn cut(self) -> Self {
        Self { is_cut: true, ..self }
    }

    pub fn register(self) -> usize {
        let mut scripts = SCRIPTS.lock();
        scripts.push(Arc::new(self));
        scripts.len() - 1
    }

    pub(super) fn asked_by(request: &Request) -> Option<Arc<Self>> {
        SCRIPTS.lock().get(request.header(Self::HEADER)?.parse::<usize>().ok()?).cloned()
    }

    /// An error means that the connection is to be closed.
    pub(super) fn play(&self, request: &Request, connection: &mut Connection) -> io::Result<()> {
        let close = Err(ErrorKind::ConnectionAborted.into());
        self.head_gate.iter().for_each(Gate::pass);
        pause(self.delay);
        if let Some(bytes) = &self.raw {
            return connection.send(bytes).and(close);
        }
        connection.send(self.head())?;
        if request.method == "HEAD" || self.is_bodiless() {
            return Ok(());
        }
        let end = if let Some(gap) = self.gap {
            self.pieces.iter().try_for_each(|piece| connection.send_chunk(piece).map(|()| pause(gap)))?;
            b"0\r\n\r\n"
        } else {
            let (first_half, second_half) = self.pieces[0].split_at(self.pieces[0].len() / 2);
            connection.send(first_half)?;
            second_half
        };
        self.end_gate.iter().for_each(Gate::pass);
        if self.is_cut { close } else { connection.send(end) }
    }

    fn is_bodiless(&self) -> bool {
        matches!(self.status, 204 | 304)
    }

    fn head(&self) -> Vec<u8> {
        let mut headers = self.headers.clone();
        if !self.is_bodiless() {
            headers.add("Content-Type", &self.content_type);
            match self.gap {
                Some(_) => headers.add("Transfer-Encoding", "chunked"),
                None => headers.add("Content-Length", self.pieces[0].len()),
            }
        }
        headers.after(&format!("HTTP/1.1 {} Scripted", self.status))
    }
}
