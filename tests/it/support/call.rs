//! One request, on a connection of its own.

use std::io;

use serde_json::Value;

use super::{Connection, Headers, Mock, Reply};

#[derive(Clone)]
#[must_use]
pub struct Call {
    ports: Vec<u16>,
    replica: usize,
    line: String,
    headers: Headers,
    body: Option<Vec<u8>>,
    is_chunked: bool,
}

impl Call {
    /// `line` is like `GET /search?q=x`, and is sent as written.
    pub fn to(port: u16, line: &str) -> Self {
        Self::among(vec![port], line)
    }

    pub(super) fn among(ports: Vec<u16>, line: &str) -> Self {
        Self { ports, replica: 0, line: line.to_owned(), headers: Headers::default(), body: None, is_chunked: false }
    }

    /// Chooses the replica, counting round and round.
    pub fn on(self, replica: usize) -> Self {
        Self { replica, ..self }
    }

    /// Adds a header, beside any of the same name.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.add(name, value);
        self
    }

    pub fn bearer(self, secret: &str) -> Self {
        self.header("Authorization", format!("Bearer {secret}"))
    }

    pub fn body(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { body: Some(bytes.into()), ..self }
    }

    pub fn json(self, value: Value) -> Self {
        self.header("Content-Type", "application/json").body(value.to_string())
    }

    /// Sends the body with no stated length.
    pub fn chunked(self) -> Self {
        Self { is_chunked: true, ..self }
    }

    /// Tells the backend how to respond to this request.
    pub fn mock(self, response: Mock) -> Self {
        self.header(Mock::HEADER, response.register())
    }

    #[track_caller]
    pub fn send(&self) -> Reply {
        match self.try_send() {
            Ok(reply) => reply,
            Err(error) => panic!("{}: {error}", self.line),
        }
    }

    pub fn try_send(&self) -> io::Result<Reply> {
        self.try_begin()?.reply()
    }

    /// Sends it `count` times, one after another, to each replica in turn.
    #[track_caller]
    pub fn times(&self, count: usize) -> Vec<Reply> {
        (0..count).map(|turn| self.clone().on(self.replica + turn).send()).collect()
    }

    /// Sends the request, and leaves it to the caller to read the reply or hang up.
    #[track_caller]
    pub fn begin(&self) -> Connection {
        self.try_begin().expect("the server accepts a connection")
    }

    fn try_begin(&self) -> io::Result<Connection> {
        let port = self.ports[self.replica % self.ports.len()];
        let mut connection = Connection::open(port)?;
        connection.sent_head_request = self.line.starts_with("HEAD ");
        // A server may refuse a body before it has read it all; the reply then tells more than the failed write.
        self.write(&mut connection, port).ok();
        Ok(connection)
    }

    fn write(&self, connection: &mut Connection, port: u16) -> io::Result<()> {
        let mut headers = self.headers.clone();
        if headers.all("Host").is_empty() {
            headers.add("Host", format!("127.0.0.1:{port}"));
        }
        match &self.body {
            _ if self.is_chunked => headers.add("Transfer-Encoding", "chunked"),
            Some(body) => headers.add("Content-Length", body.len()),
            None => {}
        }
        let (head, body) = (headers.after(&format!("{} HTTP/1.1", self.line)), self.body.as_deref().unwrap_or(&[]));
        if !self.is_chunked {
            return connection.send([&head, body].concat());
        }
        connection.send(head)?;
        body.chunks(1024).chain([&[][..]]).try_for_each(|chunk| connection.send_chunk(chunk))
    }
}
