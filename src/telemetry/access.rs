//! One line a request, on standard output. A slow reader of the log never slows a request.

use std::fmt::Display;
use std::io::Write;
use std::net::IpAddr;

use prometheus::IntCounter;
use serde::{Serialize, Serializer};

use super::writer::LogWriter;
use crate::config::LogFormat;
use crate::domain::id::TokenId;
use crate::domain::time::{Millis, timestamp};

/// About 20,000 lines. Past it, lines are dropped and counted.
const LARGEST_BACKLOG: usize = 8 << 20;

/// It has no field for a path, a query or a body, where secrets can be.
#[derive(Serialize)]
pub struct Line<'a> {
    #[serde(serialize_with = "as_time")]
    pub timestamp: Millis,
    pub request_id: &'a str,
    pub client_ip: IpAddr,
    pub account: Option<&'a str>,
    #[serde(serialize_with = "as_token")]
    pub token: Option<TokenId>,
    pub method: &'a str,
    pub route: Option<&'a str>,
    pub status: u16,
    pub outcome: &'a str,
    pub auth_error: Option<&'a str>,
    pub bucket: Option<&'a str>,
    pub limit: Option<u64>,
    pub remaining: Option<u64>,
    pub credits: Option<i64>,
    pub duration_ms: f64,
    pub queue_ms: Option<f64>,
    pub upstream_ms: Option<f64>,
    pub upstream_url: Option<&'a str>,
}

pub struct AccessLog {
    format: LogFormat,
    writer: LogWriter,
}

impl AccessLog {
    pub fn start(format: LogFormat, dropped: IntCounter) -> std::io::Result<Self> {
        let writer = LogWriter::new(std::io::stdout(), LARGEST_BACKLOG, dropped);
        writer.start("access-log")?;
        Ok(Self { format, writer })
    }

    pub fn write(&self, line: &Line) {
        let mut text = Vec::with_capacity(512);
        let _ = match self.format {
            LogFormat::Json => serde_json::to_writer(&mut text, line).map_err(Into::into),
            LogFormat::Text => write_text(&mut text, line),
        };
        text.push(b'\n');
        self.writer.push(&text);
    }

    /// Writes what is left, unless nobody is reading.
    pub async fn flush(&self) {
        let writer = self.writer.clone();
        let _ = tokio::task::spawn_blocking(move || writer.flush()).await;
    }
}

fn write_text(text: &mut Vec<u8>, line: &Line) -> std::io::Result<()> {
    let Line { request_id, method, status, outcome, duration_ms, client_ip, .. } = line;
    let (at, route) = (timestamp(line.timestamp), line.route.unwrap_or("-"));
    write!(text, "{at:.3} {status} {method} {route} {outcome} {duration_ms:.1}ms {request_id}")?;
    if let Some(account) = line.account {
        write!(text, " account={account:?}")?;
    }
    write_field(text, "token", line.token)?;
    write_field(text, "limit", line.limit)?;
    write_field(text, "remaining", line.remaining)?;
    write_field(text, "credits", line.credits)?;
    write_field(text, "auth_error", line.auth_error)?;
    write_field(text, "bucket", line.bucket)?;
    write_field(text, "queue_ms", line.queue_ms)?;
    write_field(text, "upstream_url", line.upstream_url)?;
    write!(text, " client_ip={client_ip}")
}

fn write_field(text: &mut Vec<u8>, name: &str, value: Option<impl Display>) -> std::io::Result<()> {
    value.map_or(Ok(()), |value| write!(text, " {name}={value}"))
}

fn as_time<S: Serializer>(at: &Millis, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{:.3}", timestamp(*at)))
}

fn as_token<S: Serializer>(id: &Option<TokenId>, serializer: S) -> Result<S::Ok, S::Error> {
    match id {
        Some(id) => serializer.collect_str(id),
        None => serializer.serialize_none(),
    }
}
