//! CORS, so that pages can read the gateway's responses, its refusals too.
//!
//! tower-http's layer does not fit: it takes every `OPTIONS` for a preflight, and replaces the headers that a backend exposes.

use axum::response::Response;
use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, StatusCode};

use crate::config::Config;
use crate::upstream::Outgoing;

/// In seconds: as long as browsers will remember a preflight.
const REMEMBERED_FOR: HeaderValue = HeaderValue::from_static("7200");

pub fn allowed_origin(config: &Config, headers: &HeaderMap) -> Option<HeaderValue> {
    let (cors, origin) = (config.cors.as_ref()?, headers.get(header::ORIGIN)?);
    cors.origins.iter().find_map(|allowed| match allowed.as_str() {
        "*" => Some(HeaderValue::from_static("*")),
        allowed => allowed.as_bytes().eq_ignore_ascii_case(origin.as_bytes()).then(|| origin.clone()),
    })
}

/// Any method and header may be tried. The response's origin is what allows or forbids.
pub fn preflight(config: &Config, request: &Outgoing) -> Option<Response> {
    if config.cors.is_none() || request.method != Method::OPTIONS || !request.headers.contains_key(header::ORIGIN) {
        return None;
    }
    let method = request.headers.get(header::ACCESS_CONTROL_REQUEST_METHOD)?;
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, method.clone());
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, REMEMBERED_FOR);
    for asked in request.headers.get_all(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.append(header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone());
    }
    Some(response)
}

/// Which origins may read is the gateway's decision, whatever the backend said.
pub fn expose(config: &Config, origin: Option<&HeaderValue>, headers: &mut HeaderMap) {
    let Some(cors) = &config.cors else { return };
    headers.append(header::VARY, HeaderValue::from_static("Origin"));
    headers.remove(header::ACCESS_CONTROL_ALLOW_ORIGIN);
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        headers.append(header::ACCESS_CONTROL_EXPOSE_HEADERS, cors.exposed.clone());
        crate::upstream::headers::join(headers, header::ACCESS_CONTROL_EXPOSE_HEADERS, b", ");
    }
}
