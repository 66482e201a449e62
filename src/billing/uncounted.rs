//! Tells the operator of responses that lack their route's `count` field. Each costs one unit, which is usually wrong.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::config::{Config, Route};
use crate::domain::count::Delivery;
use crate::domain::job::JobKind;
use crate::telemetry::Metrics;

/// A misspelt field is missing from every response, and a line for each would flood the log.
const LOG_INTERVAL: Duration = Duration::from_mins(5);

/// By route.
static LAST_LOGGED: LazyLock<Mutex<HashMap<String, Instant>>> = LazyLock::new(Mutex::default);

pub fn note(metrics: &Metrics, route: &Route) {
    metrics.uncounted_responses(&route.name).inspect(|counter| counter.inc());
    let mut last_logged = LAST_LOGGED.lock();
    if last_logged.get(&route.name).is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
        last_logged.insert(route.name.clone(), Instant::now());
        tracing::warn!(
            route = route.name,
            count = route.cost.counts().map(ToString::to_string).collect::<Vec<_>>().join(", "),
            "a response has no number or list in the route's `count` field, so it costs one unit"
        );
    }
}

/// Checks the poll that shows a job to be done. Where routes count one kind of job differently, any of their fields will do.
pub fn check_poll(metrics: &Metrics, config: &Config, kind: &JobKind, poll: Delivery) {
    if config.routes_starting(kind).flat_map(|route| route.cost.counts()).all(|count| count.units(poll).is_none()) {
        let counted = config.routes_starting(kind).filter(|route| route.cost.counts().next().is_some());
        counted.for_each(|route| note(metrics, route));
    }
}
