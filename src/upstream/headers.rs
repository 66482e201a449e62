//! Headers that belong to one connection, and do not pass through a proxy (RFC 9110, 7.6.1).

use http::Method;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http_body::Body;
use smallvec::SmallVec;

use super::Upload;

/// The comma-separated items of every header of this name.
pub fn items<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    values.map(|item| str::from_utf8(item).unwrap_or("?").trim()).filter(|item| !item.is_empty())
}

/// Removes hop-by-hop headers, and those that `also` picks.
pub fn strip(headers: &mut HeaderMap, also: impl Fn(&HeaderName, &HeaderValue) -> bool) {
    let named: SmallVec<[&str; 2]> = items(headers, &header::CONNECTION).collect();
    let is_doomed = |(name, value): &(&HeaderName, &HeaderValue)| {
        is_hop_by_hop(name) || named.iter().any(|item| item.eq_ignore_ascii_case(name.as_str())) || also(name, value)
    };
    let doomed: SmallVec<[HeaderName; 4]> = headers.iter().filter(is_doomed).map(|(name, _)| name.clone()).collect();
    drop(named);
    for name in doomed {
        headers.remove(name);
    }
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "te"
            | "transfer-encoding"
            | "upgrade"
    )
}

/// Frames the body by what it is, never by what the client said.
pub(super) fn frame(headers: &mut HeaderMap, method: &Method, body: &Upload) {
    match body.size_hint().exact() {
        Some(0) if !matches!(*method, Method::POST | Method::PUT | Method::PATCH) => None,
        Some(length) => headers.insert(header::CONTENT_LENGTH, length.into()),
        None => headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
    };
}
