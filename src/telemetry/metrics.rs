//! What Prometheus scrapes. Label values come from the configuration, never from requests.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

use super::nodes::{NodeCollector, NodeStatus};
use crate::config::Config;
use crate::domain::job_ending::JobEnding;
use crate::domain::refusal::Reason;
use crate::domain::webhook::DeliveryState;

/// Scrapes take from milliseconds to minutes.
const DURATIONS: [f64; 14] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 120., 600.];
const OVERHEADS: [f64; 12] = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.];

const STATUS_CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];
const ENDINGS: usize = Reason::ALL.len() + 2;

/// Who responded to a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Forwarded,
    Served,
    Refused(Reason),
}

pub struct Metrics {
    registry: Registry,
    /// By name and label values. The library's own vectors would take (`ab`, `c`) for (`a`, `bc`).
    counters: Mutex<HashMap<Vec<String>, IntCounter>>,
    durations: HistogramVec,
    overhead: Histogram,
    store_up: IntGaugeVec,
    pub in_flight: IntGauge,
    pub open_jobs: IntGauge,
    pub certificate_expiry: IntGauge,
}

/// One route's series, each looked up once, when it is first used.
pub struct RouteMetrics {
    route: String,
    duration: OnceLock<Histogram>,
    /// For each plan, and last for requests that have none.
    plans: Vec<OnceLock<Box<PlanSeries>>>,
    /// For each of the route's buckets.
    refusals: Vec<OnceLock<IntCounter>>,
}

struct PlanSeries {
    requests: [[OnceLock<IntCounter>; STATUS_CLASSES.len()]; ENDINGS],
    credits: OnceLock<IntCounter>,
}

impl Ending {
    pub fn name(self) -> &'static str {
        match self {
            Self::Forwarded => "forwarded",
            Self::Served => "served",
            Self::Refused(reason) => reason.name(),
        }
    }

    fn index(self) -> usize {
        match self {
            Self::Forwarded => 0,
            Self::Served => 1,
            Self::Refused(reason) => 2 + reason as usize,
        }
    }
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let histogram = |name, help, buckets: &[f64]| HistogramOpts::new(name, help).buckets(buckets.to_vec());
        let duration = histogram("metergate_request_duration_seconds", "Time until a response begins.", &DURATIONS);
        let overhead = histogram(
            "metergate_overhead_seconds",
            "Of that time, what was not spent waiting for a backend, a client or a slot.",
            &OVERHEADS,
        );
        let store_up = IntGaugeVec::new(Opts::new("metergate_store_up", "Whether a store works."), &["store"])?;
        let gauge = |name, help| register(&registry, IntGauge::new(name, help)?);
        register(&registry, super::logs::dropped())?;
        Ok(Self {
            durations: register(&registry, HistogramVec::new(duration, &["route"])?)?,
            overhead: register(&registry, Histogram::with_opts(overhead)?)?,
            store_up: register(&registry, store_up)?,
            in_flight: gauge("metergate_in_flight", "Requests in flight on this replica.")?,
            open_jobs: gauge("metergate_open_jobs", "Open jobs of all replicas.")?,
            certificate_expiry: gauge(
                "metergate_tls_certificate_expiry_timestamp_seconds",
                "When the certificate in use expires, or 0 without TLS.",
            )?,
            counters: Mutex::default(),
            registry,
        })
    }

    /// Exports a zero for each counter of rare events. Prometheus sees no increase in one that first appears with a 1.
    pub fn start_at_zero(&self, config: &Config) {
        for flag in [true, false] {
            self.reloads(flag);
            for state in DeliveryState::ALL {
                self.webhook_attempts(flag, state);
            }
        }
        for result in ["applied", "ignored", "failed", "deferred", "rejected"] {
            self.stripe_events(result);
        }
        for result in ["done", "failed"] {
            self.stripe_invoice_attempts(result);
        }
        for route in config.routes.values().filter(|route| route.cost.counts().next().is_some()) {
            self.uncounted_responses(&route.name);
        }
        for kind in config.jobs.keys() {
            for ending in JobEnding::ALL {
                self.jobs_ended(kind, ending);
            }
        }
    }

    pub fn gather(&self) -> Vec<MetricFamily> {
        self.registry.gather()
    }

    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.gather()).unwrap_or_default()
    }

    pub fn set_store_up(&self, store: &str, up: bool) {
        self.store_up.with_label_values(&[store]).set(up.into());
    }

    pub fn observe_overhead(&self, overhead: Duration) {
        self.overhead.observe(overhead.as_secs_f64());
    }

    pub fn reloads(&self, ok: bool) -> Option<IntCounter> {
        let help = "Times that the file was read again.";
        self.counter("metergate_config_reloads_total", help, &[("result", if ok { "ok" } else { "error" })])
    }

    pub fn dropped_lines(&self) -> Option<IntCounter> {
        let help = "Lines dropped because the log was not read fast enough.";
        self.counter("metergate_access_log_dropped_total", help, &[])
    }

    pub fn bucket_refusals(&self, bucket: &str, shadow: bool) -> Option<IntCounter> {
        let labels = [("bucket", bucket), ("shadow", if shadow { "true" } else { "false" })];
        self.counter("metergate_bucket_refusals_total", "Requests that a bucket refused, or would have.", &labels)
    }

    pub fn credits_charged(&self, route: &str, plan: &str) -> Option<IntCounter> {
        let help = "Credits charged, before refunds.";
        self.counter("metergate_credits_charged_total", help, &[("route", route), ("plan", plan)])
    }

    pub fn uncounted_responses(&self, route: &str) -> Option<IntCounter> {
        let help = "Responses that lacked the route's `count` field, and so cost one unit.";
        self.counter("metergate_uncounted_responses_total", help, &[("route", route)])
    }

    pub fn jobs_ended(&self, kind: &str, ending: JobEnding) -> Option<IntCounter> {
        let help = "Jobs that have ended. Each is counted by one replica.";
        self.counter("metergate_jobs_ended_total", help, &[("kind", kind), ("result", ending.name())])
    }

    pub fn watch_nodes(&self, statuses: impl Fn() -> Vec<NodeStatus> + Send + Sync + 'static) {
        let _ = self.registry.register(Box::new(NodeCollector(statuses)));
    }

    pub fn webhook_attempts(&self, is_operators: bool, state: DeliveryState) -> Option<IntCounter> {
        let owner = if is_operators { "operator" } else { "customer" };
        let result = if state == DeliveryState::Pending { "retrying" } else { state.name() };
        let help = "Attempts to deliver a webhook, by whose URL it is and by what became of the delivery.";
        self.counter("metergate_webhook_attempts_total", help, &[("owner", owner), ("result", result)])
    }

    pub fn stripe_events(&self, result: &str) -> Option<IntCounter> {
        let help = "Deliveries of Stripe's events, by what became of them.";
        self.counter("metergate_stripe_events_total", help, &[("result", result)])
    }

    pub fn stripe_invoice_attempts(&self, result: &str) -> Option<IntCounter> {
        let help = "Attempts to put a period's overage on an invoice at Stripe.";
        self.counter("metergate_stripe_invoice_attempts_total", help, &[("result", result)])
    }

    fn counter(&self, name: &str, help: &str, labels: &[(&str, &str)]) -> Option<IntCounter> {
        let key = [name].into_iter().chain(labels.iter().map(|(_, value)| *value)).map(str::to_owned).collect();
        let mut counters = self.counters.lock();
        if let Some(counter) = counters.get(&key) {
            return Some(counter.clone());
        }
        let options =
            labels.iter().fold(Opts::new(name, help), |options, (label, value)| options.const_label(*label, *value));
        let counter = register(&self.registry, IntCounter::with_opts(options).ok()?).ok()?;
        counters.insert(key, counter.clone());
        Some(counter)
    }
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> prometheus::Result<C> {
    registry.register(Box::new(collector.clone())).map(|()| collector)
}

fn add(series: Option<&OnceLock<IntCounter>>, amount: u64, look_up: impl FnOnce() -> Option<IntCounter>) {
    let Some(series) = series else { return };
    if let Some(counter) = series.get().or_else(|| look_up().map(|found| series.get_or_init(|| found))) {
        counter.inc_by(amount);
    }
}

impl RouteMetrics {
    pub fn new(route: &str, plans: usize, buckets: usize) -> Self {
        let plans = (0..=plans).map(|_| OnceLock::new()).collect();
        Self { route: route.to_owned(), duration: OnceLock::new(), plans, refusals: vec![OnceLock::new(); buckets] }
    }

    /// `plan` is an index into the configuration's plans, and its name.
    pub fn count_request(
        &self,
        metrics: &Metrics,
        plan: Option<(usize, &str)>,
        ending: Ending,
        status: u16,
        credits: i64,
        took: Duration,
    ) {
        self.duration.get_or_init(|| metrics.durations.with_label_values(&[&self.route])).observe(took.as_secs_f64());
        let (index, plan) = plan.unwrap_or((self.plans.len() - 1, ""));
        let Some(series) = self.plans.get(index) else { return };
        let series =
            series.get_or_init(|| Box::new(PlanSeries { requests: Default::default(), credits: OnceLock::new() }));
        let class = usize::from(status / 100).clamp(1, STATUS_CLASSES.len()) - 1;
        add(series.requests[ending.index()].get(class), 1, || {
            let labels = [
                ("route", &*self.route),
                ("plan", plan),
                ("outcome", ending.name()),
                ("status", STATUS_CLASSES[class]),
            ];
            metrics.counter("metergate_requests_total", "Requests that got a response.", &labels)
        });
        if credits > 0 {
            add(Some(&series.credits), credits.unsigned_abs(), || metrics.credits_charged(&self.route, plan));
        }
    }

    /// `draw` is the bucket's place among the route's.
    pub fn count_refusal(&self, metrics: &Metrics, draw: usize, bucket: &str, shadow: bool) {
        add(self.refusals.get(draw), 1, || metrics.bucket_refusals(bucket, shadow));
    }
}
