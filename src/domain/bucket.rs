//! Buckets, and which of the limits set on one applies.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::limit::{Limit, Period};
use super::named::named;
use super::refusal::ErrorShape;

/// A sliding window's state keeps a slot's units and its position in one double, which leaves this much for the units.
pub const MOST_SLIDING: u64 = 100_000_000_000_000;

/// Limits set by a plan, an account or a token, by `bucket` or `bucket.route`.
pub type Limits = BTreeMap<String, Limit>;

named! {
    /// Who shares one counter.
    #[derive(JsonSchema)]
    pub enum Scope {
        Token = "token",
        Account = "account",
        Gateway = "gateway",
        /// The client's address; for IPv6, its /64.
        Ip = "ip",
    }
}

named! {
    /// How a bucket counts.
    #[derive(JsonSchema)]
    pub enum Kind {
        /// Units per period, aligned to the UTC clock.
        Window = "window",
        /// Units in any span of the period.
        SlidingWindow = "sliding_window",
        /// Units that refill continuously.
        TokenBucket = "token_bucket",
        /// Requests in flight.
        Concurrency = "concurrency",
    }
}

named! {
    /// What a bucket's units are.
    #[derive(Default, JsonSchema)]
    pub enum Counts {
        /// The route's `weight`.
        #[default]
        Requests = "requests",
        /// The units that the cost reserves.
        Units = "units",
        /// The credits that the cost reserves. What is not charged goes back.
        Credits = "credits",
    }
}

/// Whose limit applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Token,
    Account,
    Plan,
    Bucket,
}

#[derive(Debug)]
pub struct Bucket {
    pub name: String,
    pub scope: Scope,
    pub kind: Kind,
    pub counts: Counts,
    pub limit: Limit,
    pub each_route: bool,
    pub shadow: bool,
    pub queue: Option<Duration>,
    /// As it was written. Each route reads it with its other fields.
    pub by: Option<String>,
    pub error: Option<Arc<ErrorShape>>,
    /// Whether some route hands this bucket's slots to jobs.
    pub holds_jobs: bool,
}

/// What a request's cost reserves.
#[derive(Clone, Copy, Default)]
pub struct Reservation {
    pub units: i64,
    pub credits: i64,
}

/// The limits that stand above a bucket's own.
#[derive(Clone, Copy, Default)]
pub struct Overrides<'a> {
    pub token: Option<&'a Limits>,
    pub account: Option<&'a Limits>,
    pub plan: Option<&'a Limits>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Applied {
    pub limit: Limit,
    pub origin: Origin,
    /// Whether the limit is a `bucket.route` one.
    pub for_route: bool,
    /// Whether the route has a counter to itself.
    pub own_counter: bool,
}

impl Scope {
    /// Whether its counters are one account's, so that plans and accounts may set its limit.
    pub fn is_an_accounts(self) -> bool {
        matches!(self, Self::Token | Self::Account)
    }
}

impl Kind {
    /// Says why `limit` makes no sense for this kind of bucket, if so.
    pub fn check(self, limit: Limit) -> Result<(), &'static str> {
        match (self, limit) {
            (Self::Concurrency, Limit::Rate { .. }) => Err("a concurrency bucket takes a number of slots, like 10"),
            (Self::Window | Self::SlidingWindow | Self::TokenBucket, Limit::Count(1..)) => {
                Err("this bucket takes a rate, like 60/min")
            }
            (Self::TokenBucket, Limit::Rate { period: Period::CalendarMonth, .. }) => {
                Err("only a window counts by the month; for a token bucket write 30day")
            }
            (Self::SlidingWindow, Limit::Rate { period: Period::CalendarMonth, .. }) => {
                Err("only a window counts by the month; for a sliding window write 30day")
            }
            (Self::SlidingWindow, Limit::Rate { count, .. }) if count > MOST_SLIDING => {
                Err("a sliding window counts up to 10^14")
            }
            _ => Ok(()),
        }
    }
}

impl Bucket {
    /// The limit on one route, whose `bucket.route` name is `qualified`.
    pub fn applied(&self, qualified: &str, overrides: Overrides) -> Applied {
        let (limit, origin, for_route) = self.first_limit(&[qualified, &self.name], overrides);
        // One counter can serve two limits, but it cannot have two periods or refill at two rates.
        let fits_shared = || {
            self.kind != Kind::TokenBucket && self.first_limit(&[&self.name], overrides).0.period() == limit.period()
        };
        Applied { limit, origin, for_route, own_counter: self.each_route || (for_route && !fits_shared()) }
    }

    /// Also says whose it is, and whether it was set under another name than the bucket's.
    fn first_limit(&self, names: &[&str], overrides: Overrides) -> (Limit, Origin, bool) {
        let levels =
            [(overrides.token, Origin::Token), (overrides.account, Origin::Account), (overrides.plan, Origin::Plan)];
        let skipped = match self.scope {
            Scope::Token => 0,
            Scope::Account => 1,
            Scope::Gateway | Scope::Ip => levels.len(),
        };
        for (limits, origin) in levels.into_iter().skip(skipped) {
            let Some(limits) = limits.filter(|limits| !limits.is_empty()) else { continue };
            for name in names {
                // A stored limit can outlive a change of the bucket's kind.
                if let Some(&limit) = limits.get(*name).filter(|limit| self.kind.check(**limit).is_ok()) {
                    return (limit, origin, *name != self.name);
                }
            }
        }
        (self.limit, Origin::Bucket, false)
    }

    /// The units that a request of this weight takes.
    pub fn units(&self, weight: u64, reservation: Reservation) -> u64 {
        match self.counts {
            Counts::Requests if self.kind == Kind::Concurrency => 1,
            Counts::Requests => weight,
            Counts::Units => reservation.units.unsigned_abs(),
            Counts::Credits => reservation.credits.unsigned_abs(),
        }
    }
}
