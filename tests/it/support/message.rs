//! Requests and replies as they were on the wire.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::Value;

/// In the order sent. Look-ups ignore letter case.
#[derive(Clone, Debug, Default)]
pub struct Headers(pub Vec<(String, String)>);

impl Headers {
    pub fn all(&self, name: &str) -> Vec<&str> {
        self.0.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str()).collect()
    }

    /// Fails if the header is repeated.
    #[track_caller]
    pub fn get(&self, name: &str) -> Option<&str> {
        let values = self.all(name);
        assert!(values.len() <= 1, "{name} is repeated: {values:?}");
        values.first().copied()
    }

    pub fn add(&mut self, name: &str, value: impl ToString) {
        self.0.push((name.to_owned(), value.to_string()));
    }

    /// A message's head, with its closing blank line.
    pub(super) fn after(&self, first_line: &str) -> Vec<u8> {
        let lines: String = self.0.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("{first_line}\r\n{lines}\r\n").into_bytes()
    }
}

/// What the backend received.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and query.
    pub target: String,
    pub headers: Headers,
    pub body: Vec<u8>,
    /// Tells the backend's connections apart.
    pub peer_port: u16,
}

impl Request {
    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        parse(&self.body)
    }
}

/// What a client received.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Reply {
    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)
    }

    /// The body, with its gzip undone if it has any.
    pub fn text(&self) -> String {
        let is_gzip = self.header("Content-Encoding") == Some("gzip");
        String::from_utf8_lossy(&if is_gzip { gunzip(&self.body) } else { self.body.clone() }).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        parse(self.text().as_bytes())
    }

    /// The status and the error's code, like `429 rate_limited`; just the status if the body has no code.
    pub fn verdict(&self) -> String {
        let body: Value = serde_json::from_str(&self.text()).unwrap_or_default();
        body["error"]["code"].as_str().map_or(self.status.to_string(), |code| format!("{} {code}", self.status))
    }

    /// A header that must be there once, as a whole number.
    #[track_caller]
    pub fn number(&self, name: &str) -> i64 {
        let Some(number) = self.header(name).and_then(|value| value.parse().ok()) else {
            panic!("no number in {name}: {} {:?} {}", self.status, self.headers, self.text())
        };
        number
    }

    #[track_caller]
    pub fn limit(&self) -> i64 {
        self.number("X-RateLimit-Limit")
    }

    #[track_caller]
    pub fn remaining(&self) -> i64 {
        self.number("X-RateLimit-Remaining")
    }

    #[track_caller]
    pub fn charged(&self) -> i64 {
        self.number("X-Credits-Charged")
    }

    #[track_caller]
    pub fn request_id(&self) -> String {
        self.header("X-Request-Id").expect("a request id").to_owned()
    }

    /// The two amounts of a `serve: balance` response.
    #[track_caller]
    pub fn balance(&self) -> Value {
        let body = self.json();
        serde_json::json!({ "credits": body["credits"], "reserved": body["reserved"] })
    }
}

pub fn statuses(replies: &[Reply]) -> Vec<u16> {
    replies.iter().map(|reply| reply.status).collect()
}

pub fn verdicts(replies: &[Reply]) -> Vec<String> {
    replies.iter().map(Reply::verdict).collect()
}

/// How many of `replies` have this status.
pub fn count(replies: &[Reply], status: u16) -> usize {
    replies.iter().filter(|reply| reply.status == status).count()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

pub fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

#[track_caller]
pub(super) fn parse(bytes: &[u8]) -> Value {
    match serde_json::from_slice(bytes) {
        Ok(value) => value,
        Err(error) => panic!("not JSON ({error}): {}", String::from_utf8_lossy(bytes)),
    }
}
