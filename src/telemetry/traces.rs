//! Traces, sent to an OpenTelemetry collector if the environment names one.
//!
//! Only spans are exported, never events, and their attributes come from the access log's line.

use std::env;
use std::sync::OnceLock;
use std::time::Duration;

use http::HeaderMap;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry::{KeyValue, Value};
use opentelemetry_http::{HeaderExtractor, HeaderInjector, HttpClient};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::resource::EnvResourceDetector;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::{Layer, Registry};

use super::access::Line;

const NAME: &str = env!("CARGO_CRATE_NAME");
/// A collector that is down must not hold up a shutdown.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

pub type TraceLayer = Box<dyn Layer<Registry> + Send + Sync>;

pub fn is_wanted() -> bool {
    let is_named =
        ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"].map(variable).iter().any(Option::is_some);
    let is = |name, value| variable(name).is_some_and(|text| text.eq_ignore_ascii_case(value));
    is_named && !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none")
}

/// The library reads the other standard variables: the sampler, the headers and the size of batches.
pub fn layer(client: impl HttpClient + 'static) -> anyhow::Result<TraceLayer> {
    let exporter = SpanExporter::builder().with_http().with_http_client(client).build()?;
    let resource = Resource::builder_empty()
        .with_service_name(NAME)
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)));
    let provider = SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter);
    let layer = tracing_opentelemetry::layer()
        .with_tracer(PROVIDER.get_or_init(|| provider.build()).tracer(NAME))
        .with_context_activation(false)
        .with_tracked_inactivity(false)
        .with_location(false)
        .with_threads(false)
        .with_target(false);
    let our_spans =
        filter_fn(|site| site.is_span() && site.target().starts_with(NAME) && *site.level() <= Level::DEBUG);
    Ok(layer.with_filter(our_spans.with_max_level_hint(Level::DEBUG)).boxed())
}

/// Makes `span` a part of the client's trace, if it sent a valid `traceparent`.
pub fn continue_from(span: &Span, headers: &HeaderMap) {
    if is_exported(span) {
        let _ = span.set_parent(TraceContextPropagator::new().extract(&HeaderExtractor(headers)));
    }
}

/// Names `span` in `traceparent`. Without traces, the client's own header passes unchanged.
pub fn pass_on(span: &Span, headers: &mut HeaderMap) {
    if is_exported(span) {
        headers.remove("tracestate");
        TraceContextPropagator::new().inject_context(&span.context(), &mut HeaderInjector(headers));
    }
}

pub fn is_exported(span: &Span) -> bool {
    !span.is_disabled() && PROVIDER.get().is_some()
}

/// Fields with a name in OpenTelemetry's conventions go by that.
pub fn describe(span: &Span, line: &Line) {
    let text = |text: Option<&str>| text.map(|text| Value::from(text.to_owned()));
    let attributes = [
        ("http.request.method", text(Some(line.method))),
        ("http.response.status_code", Some(i64::from(line.status).into())),
        ("client.address", Some(line.client_ip.to_string().into())),
        ("metergate.route", text(line.route)),
        ("metergate.account", text(line.account)),
        ("metergate.token", line.token.map(|id| id.to_string().into())),
        ("metergate.outcome", text(Some(line.outcome))),
        ("metergate.auth_error", text(line.auth_error)),
        ("metergate.bucket", text(line.bucket)),
        ("metergate.credits", line.credits.map(Value::from)),
        ("metergate.queue_ms", line.queue_ms.map(Value::from)),
        ("metergate.upstream_url", text(line.upstream_url)),
    ];
    for (key, value) in attributes {
        value.into_iter().for_each(|value| span.set_attribute(key, value));
    }
    if line.status >= 500 {
        span.set_status(Status::error(line.outcome.to_owned()));
    }
}

/// Sends the spans that are still waiting. It blocks.
pub fn flush() {
    if let Some(provider) = PROVIDER.get() {
        let _ = provider.shutdown_with_timeout(FLUSH_TIMEOUT);
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}
