//! A configuration, with what is built from it once for all its requests.

use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;

use crate::config::{Config, RedisNodes, Route};
use crate::domain::account::Account;
use crate::domain::bucket::{Limits, Scope};
use crate::domain::spelling::counted;
use crate::store::directory::Directory;
use crate::telemetry::{Metrics, RouteMetrics};
use crate::upstream::Backends;

pub struct Live {
    pub config: Arc<Config>,
    pub backends: Arc<Backends>,
    pub metrics: Arc<Metrics>,
    /// For each route, whether no replica ever gives units back to its buckets.
    pub refusals_last: Vec<bool>,
    /// Whether any bucket is `per: ip`.
    pub counts_addresses: bool,
    /// For each route, and last for requests that have none.
    route_metrics: Vec<RouteMetrics>,
    missing_plans: Mutex<HashSet<String>>,
}

#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub index: usize,
    pub name: &'a str,
    pub limits: &'a Limits,
}

impl Live {
    pub fn new(backends: Arc<Backends>, metrics: Arc<Metrics>) -> Self {
        let config = backends.config.clone();
        metrics.start_at_zero(&config);
        let routes = config.routes.values().map(|route| (route.name.as_str(), route.buckets.len())).chain([("", 0)]);
        Self {
            route_metrics: routes.map(|(name, buckets)| RouteMetrics::new(name, config.plans.len(), buckets)).collect(),
            refusals_last: refusals_last(&config),
            counts_addresses: config.buckets.values().any(|bucket| bucket.scope == Scope::Ip),
            missing_plans: Mutex::default(),
            config,
            backends,
            metrics,
        }
    }

    pub fn route_metrics(&self, route: Option<usize>) -> &RouteMetrics {
        &self.route_metrics[route.unwrap_or(self.config.routes.len())]
    }

    pub fn plan(&self, account: &Account) -> Option<Plan<'_>> {
        let name = account.plan.as_str();
        let plan = self.config.plans.get_full(name).map(|(index, name, limits)| Plan { index, name, limits });
        if plan.is_none() && self.missing_plans.lock().insert(name.to_owned()) {
            tracing::error!(
                plan = name,
                account = account.name.as_str(),
                "this plan is not configured, so its accounts get the buckets' own limits"
            );
        }
        plan
    }

    pub fn report_missing_plans(&self, directory: &Directory) {
        for (plan, accounts) in directory.accounts_by_plan() {
            if !self.config.plans.contains_key(plan.as_str()) {
                let whose = counted(accounts, "account");
                tracing::error!(
                    plan = plan.as_str(),
                    accounts,
                    "this plan is not configured, so the buckets' own limits apply to its {whose}"
                );
                self.missing_plans.lock().insert(plan.into());
            }
        }
    }
}

/// Units go back after a backend's `busy`, a `serve` route's refusal, or that of a second step: a bucket on another
/// shard, or the rest of a long list.
fn refusals_last(config: &Config) -> Vec<bool> {
    let is_cluster = config.startup.redis.as_ref().is_some_and(|redis| matches!(redis.nodes, RedisNodes::Cluster(_)));
    let any_route_can = config.outcomes.can_be_busy()
        || (is_cluster && config.buckets.values().any(|bucket| !bucket.scope.is_an_accounts()));
    let gives_back = |route: &&Route| route.serve.is_some() || route.buckets.iter().any(|draw| draw.by.is_some());
    let refilled = config.routes.values().filter(gives_back).flat_map(|route| &route.buckets);
    let refilled: HashSet<_> = refilled.map(|draw| &draw.bucket.name).collect();
    let lasts =
        |route: &Route| !any_route_can && route.buckets.iter().all(|draw| !refilled.contains(&draw.bucket.name));
    config.routes.values().map(lasts).collect()
}
