//! The fleet's traffic of one day, arranged for the overview.

use std::collections::BTreeMap;

use prometheus::proto::{Metric, MetricFamily};

use crate::domain::traffic::is_refusal;
use crate::store::fleet::{FleetTraffic, RouteSpending};

pub struct Traffic {
    pub total: Tally,
    /// Busiest first.
    pub routes: Vec<(String, Tally)>,
    /// By the error's name and the bucket, most first.
    pub refusals: Vec<((String, String), f64)>,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub requests: f64,
    /// By the gateway.
    pub refused: f64,
    /// By the backend: a 5xx, or no response.
    pub failed: f64,
    /// Less refunds.
    pub credits: f64,
}

impl Traffic {
    pub fn new(counts: Vec<FleetTraffic>, spending: Vec<RouteSpending>) -> Self {
        let (mut total, mut routes, mut refusals) = (Tally::default(), BTreeMap::<_, Tally>::new(), BTreeMap::new());
        for FleetTraffic { route, outcome, bucket, requests, failed } in counts {
            let refused = if is_refusal(&outcome) { requests } else { 0.0 };
            if refused > 0.0 {
                *refusals.entry((outcome, bucket)).or_default() += refused;
            }
            for tally in [&mut total, routes.entry(route).or_default()] {
                tally.requests += requests;
                tally.refused += refused;
                tally.failed += failed;
            }
        }
        for RouteSpending { route, credits, .. } in spending {
            routes.entry(route).or_default().credits += credits;
        }
        Self { total, routes: ranked(routes, |tally| tally.requests), refusals: ranked(refusals, |count| *count) }
    }
}

/// What each shadow bucket would have refused on this replica, most first. Only its metrics know that.
pub fn shadow_refusals(families: &[MetricFamily]) -> Vec<(String, f64)> {
    let family = families.iter().filter(|family| family.name() == "metergate_bucket_refusals_total");
    let shadows = family.flat_map(MetricFamily::get_metric).filter(|metric| label(metric, "shadow") == "true");
    let counts = shadows.map(|metric| (label(metric, "bucket").to_owned(), metric.get_counter().get_value()));
    ranked(counts.collect(), |count| *count)
}

fn label<'a>(metric: &'a Metric, name: &str) -> &'a str {
    metric.get_label().iter().find(|pair| pair.name() == name).map_or("", |pair| pair.value())
}

fn ranked<K, V>(map: BTreeMap<K, V>, size: impl Fn(&V) -> f64) -> Vec<(K, V)> {
    let mut rows: Vec<_> = map.into_iter().collect();
    rows.sort_by(|(_, a), (_, b)| size(b).total_cmp(&size(a)));
    rows
}
