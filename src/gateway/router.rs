//! The public port's application: its layers, outermost first, and the proxy behind them.

use axum::Router;
use http::{Request, header};
use tower::ServiceBuilder;
use tower_http::sensitive_headers::SetSensitiveRequestHeadersLayer;
use tower_http::trace::TraceLayer;
use tracing::Span;
use tracing::field::Empty;

use super::proxy::proxy;
use super::state::Gateway;
use crate::listener::HttpService;
use crate::telemetry::traces;

/// Routes come from the configuration and must match however a path is spelled, so the proxy is the fallback and
/// matches them itself. The layers go around the router, since `Router::layer` would box each of them for every request.
pub fn service(gateway: &'static Gateway) -> impl HttpService {
    // The access log has a line for each request, so the span adds no events of its own.
    let trace = TraceLayer::new_for_http().on_request(()).on_response(()).on_body_chunk(()).on_eos(()).on_failure(());
    ServiceBuilder::new()
        .layer(SetSensitiveRequestHeadersLayer::new([header::AUTHORIZATION]))
        .layer(trace.make_span_with(request_span))
        .service(Router::new().fallback(proxy).with_state(gateway))
}

/// It names no path or query, where secrets can be.
fn request_span<B>(request: &Request<B>) -> Span {
    let span = tracing::debug_span!("request", otel.kind = "server", request_id = Empty);
    traces::continue_from(&span, request.headers());
    span
}
