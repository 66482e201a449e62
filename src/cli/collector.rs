//! Lets the exporter of traces use the gateway's own HTTP client.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use opentelemetry_http::{HttpClient, HttpError};
use tokio::runtime::{Builder, Runtime};

use crate::outbound::{self, Reach};
use crate::telemetry::traces::{self, TraceLayer};

/// OpenTelemetry's usual default.
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);

/// The exporter has a thread of its own, and this runtime keeps its work there, away from requests.
#[derive(Debug)]
struct Collector(Runtime);

/// None unless the environment asks for traces.
pub fn trace_layer() -> anyhow::Result<Option<TraceLayer>> {
    let layer = || traces::layer(Collector(Builder::new_current_thread().enable_all().build()?));
    traces::is_wanted().then(layer).transpose()
}

#[async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let result = self.0.block_on(outbound::fetch(request, Reach::Anywhere, EXPORT_TIMEOUT));
        match &result {
            Ok(response) if response.status().is_success() => {}
            Ok(response) => tracing::warn!(status = response.status().as_u16(), "the collector refuses traces"),
            Err(error) => tracing::warn!(%error, "cannot send traces to the collector"),
        }
        Ok(result?)
    }
}
