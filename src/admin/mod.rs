//! The admin port: health and metrics for anyone who can reach it, and the API and console for the operator.

mod access;
mod api;
mod console;
mod failure;
mod input;
mod probes;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn_with_state;
use axum::{Extension, Router};
use http::{HeaderValue, Response, StatusCode, header};
use tower_http::compression::CompressionLayer;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::RequestBodyDeadlineLayer;

use self::failure::Failure;
use crate::admission::Admission;
use crate::config::{Config, Startup};
use crate::store::Store;
use crate::telemetry::Metrics;
use crate::upstream::Nodes;

/// Room for an account with a thousand limits of its own.
const LARGEST_BODY: usize = 64 * 1024;
/// A body this small that takes longer is not coming. All other waiting is bounded by the stores.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// No scripts at all, nothing from elsewhere, and no framing.
const CONTENT_POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone)]
pub struct State {
    pub config: Arc<ArcSwap<Config>>,
    pub store: Store,
    pub admission: Arc<Admission>,
    pub nodes: Arc<Nodes>,
    pub metrics: Arc<Metrics>,
    pub ready: Arc<AtomicBool>,
}

/// The state, as a handler asks for it.
type App = axum::extract::State<State>;

/// The settings that the process started with. A reloaded file may name other stores, which are not in use.
type Running = Extension<Arc<Startup>>;

pub fn router(state: State) -> Router {
    let always = |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    api::router(&state)
        .merge(console::router(&state))
        .fallback(Failure::no_such_path)
        .layer(from_fn_with_state(state.clone(), access::only_if_on))
        .merge(probes::router())
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(RequestBodyDeadlineLayer::new(BODY_TIMEOUT))
        .layer(CompressionLayer::new())
        .layer(always(header::CONTENT_SECURITY_POLICY, CONTENT_POLICY))
        .layer(always(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(always(header::REFERRER_POLICY, "same-origin"))
        .layer(always(header::CACHE_CONTROL, "no-store"))
        .layer(SetResponseHeaderLayer::if_not_present(header::WWW_AUTHENTICATE, challenge))
        .layer(Extension(Arc::new(state.config.load().startup.clone())))
        .with_state(state)
}

/// Every 401 must name a scheme, the console's sign-in page too.
fn challenge<B>(response: &Response<B>) -> Option<HeaderValue> {
    (response.status() == StatusCode::UNAUTHORIZED).then(|| HeaderValue::from_static("Bearer"))
}
