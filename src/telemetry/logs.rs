//! The log of events, on standard error.

use std::io::{IsTerminal, stderr};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{LogFormat, Startup};

/// Each stream goes by itself, so that one sent to a file is JSON even while the other is on a terminal.
pub fn format(startup: &Startup, stream: &impl IsTerminal) -> LogFormat {
    startup.log_format.unwrap_or(if stream.is_terminal() { LogFormat::Text } else { LogFormat::Json })
}

pub fn start(startup: &Startup) {
    // Libraries stay silent at every level: their events can hold headers, queries and passwords.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), startup.log_level);
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(stderr)
        .log_internal_errors(false)
        .with_target(startup.log_level > Level::INFO);
    let layer = match format(startup, &stderr()) {
        LogFormat::Text => layer.with_ansi(stderr().is_terminal()).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    let _ = tracing_subscriber::registry().with(layer.with_filter(ours)).try_init();
}
