//! Buckets, and the limits that may be set on them.

use std::sync::Arc;

use indexmap::IndexMap;

use super::diagnostic::{Checked, Place};
use super::file::File;
use super::{Config, Route, wire};
use crate::domain::bucket::{Bucket, Counts, Kind, Scope};
use crate::domain::limit::Limit;
use crate::domain::spelling;

pub fn compile(file: &File) -> Checked<IndexMap<String, Arc<Bucket>>> {
    let submits = file.routes.values().filter(|route| route.starts_job.get().is_some());
    let held_by_jobs: Vec<_> = submits
        .flat_map(|route| if route.buckets.is_set() { &route.buckets } else { &file.defaults.buckets }.values())
        .collect();

    Place::of("buckets").each(&file.buckets, |name, bucket, place| {
        let kind = bucket.kind.required(&place.key("kind"))?.0;
        let limit = *bucket.limit.required(&place.key("limit"))?;
        place.key("limit").check(kind.check(limit))?;
        let queue = bucket.queue.duration().filter(|wait| !wait.is_zero());
        let can_queue = matches!(kind, Kind::Concurrency | Kind::TokenBucket);
        place.key("queue").require(queue.is_none() || can_queue, "only a concurrency or a token bucket has a queue")?;
        let counts = bucket.counts.choice().unwrap_or_default();
        place
            .key("counts")
            .require(counts == Counts::Requests || kind != Kind::Concurrency, "a concurrency bucket counts requests")?;
        let error = bucket.error.as_ref().map(|error| wire::error_shape(error, &place.key("error"))).transpose()?;
        Ok(Arc::new(Bucket {
            name: name.to_owned(),
            scope: bucket.per.required(&place.key("per"))?.0,
            kind,
            counts,
            limit,
            each_route: bucket.each_route.is_on(),
            shadow: bucket.shadow.is_on(),
            queue,
            by: bucket.by.get().cloned(),
            error: error.map(Arc::new),
            holds_jobs: kind == Kind::Concurrency && held_by_jobs.iter().any(|held| *held == name),
        }))
    })
}

impl Config {
    /// Says why a token or an account cannot have `limit` on `bucket` or `bucket.route`, if so.
    pub fn check_limit(&self, name: &str, limit: Limit, holder: Scope) -> Result<(), String> {
        match self.limit_target(name, limit, holder)? {
            (bucket, Some(route)) if !route.uses_bucket(&bucket.name) => {
                Err(format!("route `{}` does not draw on bucket `{}`", route.name, bucket.name))
            }
            _ => Ok(()),
        }
    }

    /// What `name` refers to, if `holder` may set `limit` on that bucket. A plan needs no more,
    /// so that taking a bucket off a route does not break the file.
    pub(super) fn limit_target(
        &self,
        name: &str,
        limit: Limit,
        holder: Scope,
    ) -> Result<(&Bucket, Option<&Route>), String> {
        let (bucket, route) = name.split_once('.').map_or((name, None), |(bucket, route)| (bucket, Some(route)));
        let unknown = || spelling::unknown("bucket", bucket, self.buckets.keys().map(String::as_str));
        let bucket = self.buckets.get(bucket).ok_or_else(unknown)?;
        let route = route.map(|name| self.route(name)).transpose()?;
        match (bucket.scope, holder) {
            (scope @ (Scope::Gateway | Scope::Ip), _) => {
                Err(format!("bucket `{}` is per {}, so it has only its own limit", bucket.name, scope.name()))
            }
            (Scope::Account, Scope::Token) => {
                Err(format!("bucket `{}` is per account, so set its limit on the account", bucket.name))
            }
            _ => match bucket.kind.check(limit) {
                Ok(()) => Ok((bucket, route)),
                Err(problem) => Err(format!("`{name}` cannot be {limit}: {problem}")),
            },
        }
    }
}
