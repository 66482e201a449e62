//! Tells the operator of responses that lack their route's `count` field. Each costs one unit, which is usually wrong.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::config::{Config, Route};
use crate::domain::cost;
use crate::domain::job::JobKind;
use crate::domain::json::Document;
use crate::telemetry::Metrics;

/// A misspelt field is missing from every response, and a line for each would flood the log.
const LOG_INTERVAL: Duration = Duration::from_mins(5);

/// By route.
static LAST_LOGGED: LazyLock<Mutex<HashMap<String, Instant>>> = LazyLock::new(Mutex::default);

/// Exports a zero for each route with `count`, so that the alert sees its first such response as an increase.
pub fn start_at_zero(metrics: &Metrics, config: &Config) {
    for route in config.routes.values().filter(|route| route.cost.count.is_some()) {
        metrics.uncounted_responses(&route.name);
    }
}

/// Checks a response that is charged by its count. It has no `document` if it is not JSON after all.
pub fn check(metrics: &Metrics, route: &Route, document: Option<&Document>) {
    let Some(field) = &route.cost.count else { return };
    if document.is_some_and(|document| cost::counted(document, field).is_some()) {
        return;
    }
    metrics.uncounted_responses(&route.name).inspect(|counter| counter.inc());
    let mut last_logged = LAST_LOGGED.lock();
    if last_logged.get(&route.name).is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
        last_logged.insert(route.name.clone(), Instant::now());
        tracing::warn!(
            route = route.name,
            count = field.as_str(),
            "a response has no number or list in the route's `count` field, so it costs one unit"
        );
    }
}

/// Checks the poll that shows a job to be done. Where routes count one kind of job differently, any of their fields will do.
pub fn check_poll(metrics: &Metrics, config: &Config, kind: &JobKind, poll: &Document) {
    let mut counts = config.routes_starting(kind).filter_map(|route| route.cost.count.as_ref());
    if counts.all(|field| cost::counted(poll, field).is_none()) {
        config.routes_starting(kind).for_each(|route| check(metrics, route, Some(poll)));
    }
}
