//! Where an account or a token stands in each of its buckets.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;

use super::{Admission, Quota, Subject};
use crate::config::{Config, RouteBucket};
use crate::domain::account::{Account, Token};
use crate::domain::bucket::{Counts, Kind, Limits, Origin, Scope};
use crate::domain::limit::Limit;
use crate::domain::refusal::Refusal;
use crate::limiter::Action;

/// With `each_route` there can be more counters than one call of the script takes.
const READ_AT_ONCE: usize = 100;

pub struct Position {
    /// `bucket`, or `bucket.route` where a route has its own counter or limit.
    pub bucket: String,
    pub scope: Scope,
    pub kind: Kind,
    pub counts: Counts,
    /// With this, the position is that of requests without the value.
    pub by: Option<String>,
    pub limit: Limit,
    pub origin: Origin,
    pub shadow: bool,
    pub remaining: u64,
    /// In Unix seconds. Slots have none.
    pub reset: Option<u64>,
}

impl Admission {
    /// The account's limited buckets; with a token, the token's too, on the routes that it may call. With an
    /// address, also the `per: ip` ones.
    pub async fn positions(
        &self,
        config: &Config,
        account: &Account,
        token: Option<&Token>,
        address: Option<IpAddr>,
    ) -> Result<Vec<Position>, Refusal> {
        let subject = Subject { account: Some(account), token, address, plan: config.plans.get(account.plan.as_str()) };
        let allowed: HashSet<_> = token.iter().flat_map(|token| &token.routes).map(|name| name.as_str()).collect();
        let routes = config.routes.values().filter(|route| allowed.is_empty() || allowed.contains(route.name.as_str()));
        let is_theirs = |draw: &&RouteBucket| {
            draw.when.allows_plan(&account.plan)
                && match draw.bucket.scope {
                    Scope::Account => true,
                    Scope::Token => token.is_some(),
                    Scope::Ip => address.is_some(),
                    Scope::Gateway => false,
                }
        };
        let (mut positions, mut claims) = (Vec::new(), HashMap::default());
        let limits = [token.map(|token| &token.limits), Some(&account.limits), subject.plan];
        let limited_by_route: HashSet<_> = limits
            .into_iter()
            .flatten()
            .flat_map(Limits::keys)
            .filter_map(|name| Some(name.split_once('.')?.0))
            .collect();
        // Most buckets are the same on every route, so their limit is looked up once.
        let mut seen = HashSet::default();
        let is_new = |RouteBucket { bucket, .. }: &&RouteBucket| {
            bucket.each_route
                || limited_by_route.contains(bucket.name.as_str())
                || seen.insert(Arc::as_ptr(bucket).addr())
        };
        for draw in routes.flat_map(|route| &route.buckets).filter(is_theirs).filter(is_new) {
            let Some((mut claim, applied)) = subject.claim(draw, Action::Peek, 1) else { continue };
            let name = draw.name(applied);
            claims.entry(name).or_insert_with(|| {
                let (bucket, limit, origin) = (&draw.bucket, applied.limit, applied.origin);
                let (scope, kind, shadow) = (bucket.scope, bucket.kind, bucket.shadow);
                claim.tag = positions.len();
                positions.push(Position {
                    bucket: name.clone(),
                    scope,
                    kind,
                    counts: bucket.counts,
                    by: bucket.by.clone(),
                    limit,
                    origin,
                    shadow,
                    remaining: 0,
                    reset: None,
                });
                claim
            });
        }
        let claims: Vec<_> = claims.into_values().collect();
        for verdict in join_all(claims.chunks(READ_AT_ONCE).map(|claims| self.ask(claims.to_vec()))).await {
            for claim in verdict?.claims() {
                if let Some(position) = positions.get_mut(claim.tag) {
                    let Quota { remaining, reset, .. } = Quota::of(claim);
                    (position.remaining, position.reset) = (remaining, claim.is_rate().then_some(reset));
                }
            }
        }
        Ok(positions)
    }
}
