//! The log of events, on standard error. A slow reader of the log never slows a request.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, IsTerminal, stderr};
use std::panic::{self, PanicHookInfo};
use std::sync::LazyLock;

use prometheus::IntCounter;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::traces::TraceLayer;
use super::writer::LogWriter;
use crate::config::{LogFormat, Startup};

/// About 5,000 events. A fatal error is written after them, so a longer backlog could keep it from a slow reader.
const LARGEST_BACKLOG: usize = 1 << 20;

static WRITER: LazyLock<LogWriter> = LazyLock::new(|| {
    let help = "Events dropped because standard error was not read fast enough.";
    let dropped = IntCounter::new("metergate_event_log_dropped_total", help).expect("the name is valid");
    LogWriter::new(stderr(), LARGEST_BACKLOG, dropped)
});

/// Writes the last events when it is dropped, so also when the main thread panics.
pub struct FlushGuard;

impl Drop for FlushGuard {
    fn drop(&mut self) {
        LogWriter::flush(&WRITER);
    }
}

/// Each stream goes by itself, so that one sent to a file is JSON even while the other is on a terminal.
pub fn format(startup: &Startup, stream: &impl IsTerminal) -> LogFormat {
    startup.log_format.unwrap_or(if stream.is_terminal() { LogFormat::Text } else { LogFormat::Json })
}

pub fn start(startup: &Startup, traces: Option<TraceLayer>) -> io::Result<()> {
    WRITER.start("event-log")?;
    // The default hook writes to standard error itself, and would block the thread that panicked.
    panic::set_hook(Box::new(report_panic));
    // Libraries stay silent at every level: their events can hold headers, queries and passwords.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), startup.log_level);
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(|| &*WRITER)
        .log_internal_errors(false)
        .with_target(startup.log_level > Level::INFO);
    let layer = match format(startup, &stderr()) {
        LogFormat::Text => layer.with_ansi(stderr().is_terminal()).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    let layers: Vec<_> = [layer.with_filter(ours).boxed()].into_iter().chain(traces).collect();
    let _ = tracing_subscriber::registry().with(layers).try_init();
    Ok(())
}

/// Says why something failed for good, in plain text and whatever the log's level.
pub fn fatal(message: &str) {
    WRITER.push_urgent(format!("{message}\n").as_bytes());
}

pub(super) fn dropped() -> IntCounter {
    WRITER.dropped().clone()
}

fn report_panic(panic: &PanicHookInfo) {
    let (thread, backtrace) = (std::thread::current(), Backtrace::capture());
    let trace = if backtrace.status() == BacktraceStatus::Captured { format!("\n{backtrace}") } else { String::new() };
    fatal(&format!("thread '{}' {panic}{trace}", thread.name().unwrap_or("unnamed")));
}
