//! This replica's traffic and health, read from its metrics.

use std::collections::BTreeMap;

use prometheus::proto::{Metric, MetricFamily};

#[derive(Default)]
pub struct Traffic {
    pub total: Tally,
    /// Busiest first.
    pub routes: Vec<(String, Tally)>,
    /// By the error's name, most first.
    pub refusals: Vec<(String, f64)>,
    /// By bucket and whether it is a shadow, most first.
    pub buckets: Vec<((String, bool), f64)>,
    pub in_flight: f64,
    pub open_jobs: f64,
    pub redis_is_up: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub requests: f64,
    /// By the gateway.
    pub refused: f64,
    /// By the backend: a 5xx, or no response.
    pub failed: f64,
    pub credits: f64,
}

impl Traffic {
    pub fn read(families: &[MetricFamily]) -> Self {
        let series = |name: &'static str| {
            families.iter().filter(move |family| family.name() == name).flat_map(MetricFamily::get_metric)
        };
        let counters = |name| {
            series(name).map(|metric| (metric, metric.get_counter().get_value())).filter(|(_, count)| *count > 0.0)
        };
        let gauge = |name| series(name).map(|metric| metric.get_gauge().get_value()).sum();

        let (mut total, mut routes) = (Tally::default(), BTreeMap::<String, Tally>::new());
        let (mut refusals, mut buckets) = (BTreeMap::new(), BTreeMap::new());
        for (metric, count) in counters("metergate_requests_total") {
            let (refused, failed) = match (label(metric, "outcome"), label(metric, "status")) {
                ("upstream_error" | "upstream_timeout", _) | ("forwarded", "5xx") => (0.0, count),
                ("forwarded" | "served", _) => (0.0, 0.0),
                (reason, _) => {
                    *refusals.entry(reason.to_owned()).or_default() += count;
                    (count, 0.0)
                }
            };
            for tally in [&mut total, routes.entry(label(metric, "route").to_owned()).or_default()] {
                tally.requests += count;
                tally.refused += refused;
                tally.failed += failed;
            }
        }
        for (metric, credits) in counters("metergate_credits_charged_total") {
            routes.entry(label(metric, "route").to_owned()).or_default().credits += credits;
        }
        for (metric, count) in counters("metergate_bucket_refusals_total") {
            buckets.insert((label(metric, "bucket").to_owned(), label(metric, "shadow") == "true"), count);
        }
        Self {
            total,
            routes: ranked(routes, |tally| tally.requests),
            refusals: ranked(refusals, |count| *count),
            buckets: ranked(buckets, |count| *count),
            in_flight: gauge("metergate_in_flight"),
            open_jobs: gauge("metergate_open_jobs"),
            redis_is_up: series("metergate_store_up")
                .any(|metric| label(metric, "store") == "redis" && metric.get_gauge().get_value() > 0.0),
        }
    }
}

fn label<'a>(metric: &'a Metric, name: &str) -> &'a str {
    metric.get_label().iter().find(|pair| pair.name() == name).map_or("", |pair| pair.value())
}

fn ranked<K, V>(map: BTreeMap<K, V>, size: impl Fn(&V) -> f64) -> Vec<(K, V)> {
    let mut rows: Vec<_> = map.into_iter().collect();
    rows.sort_by(|(_, a), (_, b)| size(b).total_cmp(&size(a)));
    rows
}
