//! Requests and credits, summed by day, account and route.
//!
//! An account's latest sum is kept in its balance's row, which a charge writes anyway. It is added to the `usage` table
//! only when another day or route takes its place, so most charges write no further row.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::Deserialize;

use super::sql::Column::{Int, Text};
use super::sql::{Conflict, Insert};
use super::{Result, Session};
use crate::domain::id::AccountId;

const USAGE: Insert = Insert {
    table: "usage",
    columns: &[Int("day"), Int("account_id"), Text("route"), Int("requests"), Int("credits")],
    conflict: Conflict::Clause(
        "(day, account_id, route) DO UPDATE
         SET requests = usage.requests + excluded.requests, credits = usage.credits + excluded.credits",
    ),
};

/// One account's usage of a route on a day, or a part of it.
#[derive(Default, Deserialize)]
pub(super) struct Sum {
    pub day: i64,
    pub route: CompactString,
    pub requests: i64,
    pub credits: i64,
}

/// The sums that have left their balances' rows in one transaction. In order, so that two cannot wait for each other.
#[derive(Default)]
pub(super) struct Displaced(BTreeMap<(i64, AccountId, CompactString), (i64, i64)>);

impl Displaced {
    /// Adds `more` to the account's `latest` sum, or puts it in that one's place.
    pub fn add(&mut self, account: AccountId, latest: &mut Sum, more: Sum) {
        if (latest.day, &latest.route) == (more.day, &more.route) {
            (latest.requests, latest.credits) = (latest.requests + more.requests, latest.credits + more.credits);
            return;
        }
        let Sum { day, route, requests, credits } = std::mem::replace(latest, more);
        if !route.is_empty() {
            let sum = self.0.entry((day, account, route)).or_default();
            *sum = (sum.0 + requests, sum.1 + credits);
        }
    }

    pub async fn save(self, db: &mut Session) -> Result<()> {
        let row = |((day, account, route), (requests, credits))| (day, account, route, requests, credits);
        db.insert(&USAGE, &self.0.into_iter().map(row).collect::<Vec<_>>()).await.map(drop)
    }
}

/// A table of the usage that fits `condition`. A day, an account and a route may have two rows, which add up.
pub(super) fn matching(condition: &str) -> String {
    joined_to("", condition)
}

/// The same, for a `condition` that also names the tables in `join`.
pub(super) fn joined_to(join: &str, condition: &str) -> String {
    let latest = "(SELECT usage_day AS day, account_id, usage_route AS route, usage_requests AS requests,
        usage_credits AS credits FROM balances WHERE usage_route <> '') AS latest";
    let [earlier, latest] = ["usage", latest]
        .map(|table| format!("SELECT day, account_id, route, requests, credits FROM {join} {table} WHERE {condition}"));
    format!("({earlier} UNION ALL {latest}) AS sums")
}
