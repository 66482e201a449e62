//! What a response's head says of its body.

use http::header::{self, HeaderMap};

use super::gzip;
use super::headers;

/// What frameworks send when a program does not name a type.
const VAGUE_TYPES: [&str; 8] = [
    "",
    "text/plain",
    "text/html",
    "text/javascript",
    "application/javascript",
    "application/x-javascript",
    "application/octet-stream",
    "binary/octet-stream",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Media {
    Json,
    /// Text, HTML, bytes or no type at all, any of which may be JSON.
    Vague,
    Events,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coding {
    Identity,
    Gzip,
    Other,
}

impl Media {
    pub fn of(headers: &HeaderMap) -> Self {
        let content_type = headers.get(header::CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        let essence = content_type.split(|byte| *byte == b';').next().unwrap_or_default().trim_ascii();
        let is = |name: &str| essence.eq_ignore_ascii_case(name.as_bytes());
        let ends_with =
            |ending: &[u8; 5]| essence.last_chunk::<5>().is_some_and(|own| own.eq_ignore_ascii_case(ending));
        if ends_with(b"/json") || ends_with(b"+json") {
            Self::Json
        } else if is("text/event-stream") {
            Self::Events
        } else if VAGUE_TYPES.into_iter().any(is) {
            Self::Vague
        } else {
            Self::Other
        }
    }
}

impl Coding {
    pub fn of(headers: &HeaderMap) -> Self {
        let mut codings = headers::items(headers, &header::CONTENT_ENCODING)
            .filter(|coding| !coding.eq_ignore_ascii_case("identity"));
        match (codings.next(), codings.next()) {
            (None, _) => Self::Identity,
            (Some(coding), None) if gzip::is_gzip(coding) => Self::Gzip,
            _ => Self::Other,
        }
    }
}
