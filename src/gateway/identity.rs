//! The headers that tell a backend who is calling. A client can neither set nor remove them.

use std::borrow::Cow;

use bytes::BytesMut;
use http::Uri;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::config::Config;
use crate::domain::id::RequestId;
use crate::listener::Peer;
use crate::store::directory::Caller;
use crate::upstream::headers;

const ACCOUNT: HeaderName = HeaderName::from_static("x-metergate-account");
const TOKEN: HeaderName = HeaderName::from_static("x-metergate-token");
const PLAN: HeaderName = HeaderName::from_static("x-metergate-plan");
const EXTENDED: HeaderName = HeaderName::from_static("x-metergate-extended");
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// With everything outside ASCII, which backends would read in different ways.
const ESCAPED_IN_NAMES: &AsciiSet = &CONTROLS.add(b'%');

/// Removes what must not pass, and says where the request came from.
pub fn sanitise(headers: &mut HeaderMap, config: &Config, uri: &Uri, peer: &Peer) {
    let trusted = config.trusted_proxies.iter().any(|network| network.contains(&peer.address));
    let host = uri
        .authority()
        .and_then(|authority| authority.as_str().parse().ok())
        .or_else(|| headers.get(header::HOST).cloned());
    headers::strip(headers, |name| is_reserved(name.as_str(), trusted));
    headers.reserve(10);
    if trusted && headers.contains_key(FORWARDED_FOR) {
        headers.append(FORWARDED_FOR, peer.address_text.clone());
        join(headers, FORWARDED_FOR, b", ");
    } else {
        headers.insert(FORWARDED_FOR, peer.address_text.clone());
    }
    headers.entry(FORWARDED_PROTO).or_insert(HeaderValue::from_static(if peer.tls { "https" } else { "http" }));
    if let Some(host) = host {
        headers.entry(FORWARDED_HOST).or_insert(host);
    }
}

pub fn identify(headers: &mut HeaderMap, caller: Option<&Caller>, request: RequestId) {
    // The values share one allocation.
    let mut buffer = BytesMut::with_capacity(128);
    let mut set = |name, value: &[u8]| {
        buffer.extend_from_slice(value);
        if let Ok(value) = HeaderValue::from_maybe_shared(buffer.split().freeze()) {
            headers.insert(name, value);
        }
    };
    set(REQUEST_ID, request.as_bytes());
    if let Some(Caller { account, token }) = caller {
        set(ACCOUNT, Cow::from(utf8_percent_encode(&account.name, ESCAPED_IN_NAMES)).as_bytes());
        set(TOKEN, &token.id.text());
        set(PLAN, account.plan.as_bytes());
        headers.insert(EXTENDED, HeaderValue::from_static(if account.extended { "true" } else { "false" }));
    }
}

/// Makes one header of several, as HTTP/1.1 needs for cookies.
pub fn join(headers: &mut HeaderMap, name: HeaderName, separator: &[u8]) {
    let values: Vec<_> = headers.get_all(&name).iter().map(HeaderValue::as_bytes).collect();
    if values.len() > 1
        && let Ok(joined) = values.join(separator).try_into()
    {
        headers.insert(name, joined);
    }
}

/// For text that is known to fit in a header.
pub fn text(value: impl AsRef<[u8]>) -> HeaderValue {
    HeaderValue::from_bytes(value.as_ref()).unwrap_or(HeaderValue::from_static(""))
}

fn is_reserved(name: &str, trusted: bool) -> bool {
    // Backends that follow CGI read `_` as `-`.
    if name.starts_with('x') && name.contains('_') {
        return is_reserved(&name.replace('_', "-"), false);
    }
    match name {
        // Framing is the gateway's, which has also dealt with any `Expect`.
        "content-length" | "expect" | "trailer" | "x-request-id" => true,
        // These would have the backend run another route than the one that was counted.
        "x-http-method-override" | "x-http-method" | "x-method-override" | "x-original-url" | "x-rewrite-url" => true,
        "forwarded" | "x-real-ip" => !trusted,
        _ => name.starts_with("x-metergate-") || (!trusted && name.starts_with("x-forwarded-")),
    }
}
