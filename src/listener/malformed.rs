//! HTTP/1 requests that hyper accepts, but that RFC 9112 has a server refuse.

use http::{Request, StatusCode, Version, header};

use crate::net;

/// The status with which to refuse the request, if it must be refused.
pub fn status<B>(request: &Request<B>) -> Option<StatusCode> {
    if request.version() == Version::HTTP_2 {
        return None;
    }
    let mut hosts = request.headers().get_all(header::HOST).iter();
    let lacks_host = hosts.next().is_none() && request.version() == Version::HTTP_11;
    if lacks_host || hosts.next().is_some() {
        return Some(StatusCode::BAD_REQUEST);
    }
    net::has_other_coding(request.headers()).then_some(StatusCode::NOT_IMPLEMENTED)
}
