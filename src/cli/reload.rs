//! Reads the configuration and the `tls` files again, on SIGHUP and when they change.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::admin;
use crate::config::{Source, Startup};
use crate::gateway::Gateway;
use crate::listener::{Certificate, Settings, TlsFiles};
use crate::telemetry::Metrics;

/// Contents are compared, which also notices a rename or a swapped symlink.
const CHECK_INTERVAL: Duration = Duration::from_millis(400);
/// A file must stay the same for this long, or half of one that is being written could be taken for the whole.
const SETTLING: Duration = Duration::from_millis(150);

pub struct Reloader {
    pub source: Source,
    /// As the listener was started with, if it speaks TLS.
    pub tls_files: Option<TlsFiles>,
    pub listener: Arc<ArcSwap<Settings>>,
    pub gateway: &'static Gateway,
    pub admin: admin::State,
}

impl Reloader {
    /// The two are reloaded apart, so that an error in the configuration cannot hold up a renewed certificate.
    pub async fn run(mut self, mut hangup: Signal) {
        let running = self.admin.config.load().startup.clone();
        let mut last_source = Ok(self.source.clone());
        loop {
            let asked = timeout(CHECK_INTERVAL, hangup.recv()).await.is_ok();
            let path = self.source.path.clone();
            let read = move || Source::read(&path).map_err(|error| error.to_string());
            if let Some(source) = read_if_due(asked, &last_source, read).await {
                last_source = source.clone();
                self.reload_config(source, &running).await;
            }
            // Turning TLS off takes a restart, so until then the files of the start are followed.
            let paths = self.admin.config.load().startup.tls.clone().or_else(|| running.tls.clone());
            if let Some((last, paths)) = self.tls_files.as_ref().zip(paths)
                && let Some(files) = read_if_due(asked, last, move || TlsFiles::read(&paths)).await
            {
                self.reload_certificate(&files);
                self.tls_files = Some(files);
            }
        }
    }

    async fn reload_config(&self, source: Result<Source, String>, running: &Startup) {
        let parsed = spawn_blocking(move || source?.parse().map_err(|error| error.to_string())).await;
        let parsed = parsed.unwrap_or_else(|error| Err(error.to_string()));
        self.admin.metrics.reloads(parsed.is_ok()).inspect(|counter| counter.inc());
        let config = match parsed {
            Ok(config) => Arc::new(config),
            Err(error) => {
                return tracing::error!(error, "the configuration has an error, so the old one stays in force");
            }
        };
        for setting in running.differences(&config.startup) {
            tracing::warn!(setting, "this setting has changed, and takes effect only with a restart");
        }
        self.listener.rcu(|settings| Settings { idle_timeout: config.idle_timeout, ..Settings::clone(settings) });
        self.gateway.reconfigure(config.clone());
        self.admin.config.store(config);
        tracing::info!("the configuration is reloaded");
        let gateway = self.gateway;
        let _ = spawn_blocking(move || gateway.report_missing_plans()).await;
    }

    fn reload_certificate(&self, files: &TlsFiles) {
        match files.parse() {
            Ok(certificate) => {
                self.listener.rcu(|settings| Settings { certificate: Some(certificate.clone()), ..**settings });
                report_certificate(&certificate, &self.admin.metrics);
            }
            Err(error) => {
                self.admin.metrics.reloads(false).inspect(|counter| counter.inc());
                tracing::error!(
                    error = format!("{error:#}"),
                    "the `tls` files have an error, so the old certificate stays in use"
                );
            }
        }
    }
}

/// For a certificate that has just been put in use.
pub fn report_certificate(certificate: &Certificate, metrics: &Metrics) {
    metrics.certificate_expiry.set(certificate.expires_at.as_second());
    match certificate.check_expiry() {
        Ok(()) => tracing::info!(expires_at = %certificate.expires_at, "the certificate is loaded"),
        Err(expired) => tracing::error!("{expired}"),
    }
}

/// What `read` gives, if a reload was asked for, or if that differs from `last` and has settled.
async fn read_if_due<T>(asked: bool, last: &T, read: impl Fn() -> T + Clone + Send + 'static) -> Option<T>
where
    T: PartialEq + Send + 'static,
{
    let current = spawn_blocking(read.clone()).await.ok()?;
    if asked {
        return Some(current);
    }
    if current == *last {
        return None;
    }
    sleep(SETTLING).await;
    spawn_blocking(read).await.ok().filter(|again| *again == current)
}
