//! Requests counted by the hour, for each account and for the whole fleet, and each token's last use.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Deserialize;

use super::sql::Column::{Int, Text};
use super::sql::{Conflict, Insert};
use super::{Result, Session, Store};
use crate::domain::id::{AccountId, TokenId};
use crate::domain::time::{HOUR, Millis};
use crate::domain::traffic::{NOT_REFUSALS, TrafficCount, TrafficKey};

const TRAFFIC: Insert = Insert {
    table: "traffic",
    columns: &[Int("hour"), Int("account_id"), Text("route"), Text("outcome"), Text("bucket"), Int("requests")],
    conflict: Conflict::Clause(
        "(hour, account_id, route, outcome, bucket) DO UPDATE SET requests = traffic.requests + excluded.requests",
    ),
};
const FLEET_TRAFFIC: Insert = Insert {
    table: "fleet_traffic",
    columns: &[Int("hour"), Text("route"), Text("outcome"), Text("bucket"), Int("requests"), Int("failed")],
    conflict: Conflict::Clause(
        "(hour, route, outcome, bucket) DO UPDATE SET
         requests = fleet_traffic.requests + excluded.requests, failed = fleet_traffic.failed + excluded.failed",
    ),
};
const WRITERS: Insert = Insert {
    table: "traffic_writers",
    columns: &[Int("id"), Int("last_write"), Int("saved_at")],
    conflict: Conflict::Clause(
        "(id) DO UPDATE SET last_write = excluded.last_write, saved_at = excluded.saved_at
         WHERE excluded.last_write > traffic_writers.last_write",
    ),
};
const TOKEN_USES: Insert = Insert {
    table: "token_uses",
    columns: &[Int("token_id"), Int("used_at")],
    conflict: Conflict::Clause(
        "(token_id) DO UPDATE SET used_at = excluded.used_at WHERE excluded.used_at > token_uses.used_at",
    ),
};
/// One transaction's worth, so that charges get their turn in between.
pub const ROWS_PER_WRITE: usize = 2000;

/// Each replica numbers its writes, so that one whose commit's reply was lost can be made again and counts once.
#[derive(Clone, Copy)]
pub struct WriteId {
    pub writer: i64,
    pub number: i64,
}

#[derive(Deserialize)]
pub struct TrafficRow {
    pub hour: i64,
    pub route: String,
    pub outcome: String,
    pub bucket: String,
    pub requests: i64,
}

impl Store {
    /// Rows must come in order, so that two replicas cannot each hold one that the other needs.
    pub async fn save_traffic(
        &self,
        id: WriteId,
        counts: &[(TrafficKey, TrafficCount)],
        uses: &[(TokenId, Millis)],
    ) -> Result<()> {
        let (mut rows, mut totals) = (Vec::new(), BTreeMap::<_, TrafficCount>::new());
        for (TrafficKey { hour, account, route, outcome, bucket }, count) in counts {
            *totals.entry((hour, route, outcome, bucket)).or_default() += *count;
            if *account != AccountId::NOBODY {
                rows.push((hour, account, route, outcome, bucket, count.requests));
            }
        }
        let total = |((hour, route, outcome, bucket), TrafficCount { requests, failed })| {
            (hour, route, outcome, bucket, requests, failed)
        };
        let totals: Vec<_> = totals.into_iter().map(total).collect();

        let mut db = self.session().await?;
        db.begin().await?;
        if db.insert(&WRITERS, &[(id.writer, id.number, self.now())]).await? > 0 {
            db.insert(&TRAFFIC, &rows).await?;
            db.insert(&TOKEN_USES, uses).await?;
            db.insert(&FLEET_TRAFFIC, &totals).await?;
        }
        db.commit().await
    }

    /// Removes the counts of all hours before this one.
    pub async fn delete_traffic_before(&self, hour: i64) -> Result<()> {
        let some = format!(
            "DELETE FROM traffic WHERE (hour, account_id) IN
             (SELECT hour, account_id FROM traffic WHERE hour < $1 ORDER BY hour, account_id LIMIT {ROWS_PER_WRITE})"
        );
        // The totals go last, so they show whether there is anything to do.
        let oldest = "fleet_traffic WHERE hour < $1 LIMIT 1";
        while self.session().await?.find::<(i64,)>("hour", oldest, &[hour.into()]).await?.is_some() {
            let mut db = self.session().await?;
            db.begin().await?;
            if db.run(&some, &[hour.into()]).await? == 0 {
                db.run("DELETE FROM fleet_traffic WHERE hour < $1", &[hour.into()]).await?;
                db.run("DELETE FROM traffic_writers WHERE saved_at < $1", &[(hour * HOUR).into()]).await?;
            }
            db.commit().await?;
        }
        Ok(())
    }
}

impl Session {
    /// Newest first.
    pub async fn traffic(&mut self, account: AccountId, hours: RangeInclusive<i64>) -> Result<Vec<TrafficRow>> {
        self.traffic_where("true", account, hours, i64::MAX).await
    }

    /// The newest `most` counts of refusals.
    pub async fn refusals(
        &mut self,
        account: AccountId,
        hours: RangeInclusive<i64>,
        most: i64,
    ) -> Result<Vec<TrafficRow>> {
        self.traffic_where(&is_refusal(), account, hours, most).await
    }

    async fn traffic_where(
        &mut self,
        condition: &str,
        account: AccountId,
        hours: RangeInclusive<i64>,
        most: i64,
    ) -> Result<Vec<TrafficRow>> {
        let source = format!(
            "traffic WHERE account_id = $1 AND hour BETWEEN $2 AND $3 AND {condition}
             ORDER BY hour DESC, route, outcome, bucket LIMIT $4"
        );
        let args = [account.0, *hours.start(), *hours.end(), most].map(Into::into);
        self.select("hour, route, outcome, bucket, requests", &source, &args).await
    }
}

/// The condition that a row counts refusals.
pub(super) fn is_refusal() -> String {
    format!("outcome NOT IN ('{}')", NOT_REFUSALS.join("', '"))
}
