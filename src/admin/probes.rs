//! What load balancers and Prometheus ask for. None of it needs the admin token, or waits for a store.

use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::get;
use http::{StatusCode, header};

use super::{App, State};

pub fn router() -> Router<State> {
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readiness)).route("/metrics", get(metrics))
}

async fn readiness(app: App) -> (StatusCode, &'static str) {
    if app.ready.load(Relaxed) { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}

async fn metrics(app: App) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], app.metrics.render())
}
