//! What the ports with pages share: the frame, widgets and style, input and failures, forms, and sessions.
//!
//! Pages are rendered here and work without scripts. The one script only adds conveniences.

pub mod charges;
pub mod chart;
pub mod failure;
pub mod form;
pub mod frame;
pub mod input;
pub mod resubmit;
pub mod session;
pub mod widgets;

use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use http::{HeaderValue, header};
use tower_http::compression::CompressionLayer;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::RequestBodyDeadlineLayer;

/// Room for an account with a thousand limits of its own.
const LARGEST_BODY: usize = 64 * 1024;
/// A body this small that takes longer is not coming. All other waiting is bounded by the stores.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// Nothing inline, nothing from elsewhere, and no framing.
pub const CONTENT_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Bounds requests' bodies, and gives each response the headers that protect a page, unless it has its own.
pub fn protect<S: Clone + Send + Sync + 'static>(router: Router<S>) -> Router<S> {
    let always = |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    router
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(RequestBodyDeadlineLayer::new(BODY_TIMEOUT))
        .layer(CompressionLayer::new())
        .layer(always(header::CONTENT_SECURITY_POLICY, CONTENT_POLICY))
        .layer(always(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(always(header::REFERRER_POLICY, "same-origin"))
        .layer(always(header::CACHE_CONTROL, "no-store"))
}
