//! What became of an account's requests, hour by hour, over all replicas.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::Result;
use super::period::Period;
use crate::domain::id::AccountId;
use crate::domain::time::{self, HOUR};
use crate::domain::traffic::{KEPT_FOR, hour_of};
use crate::store::Store;
use crate::store::traffic::TrafficRow;

#[derive(Debug, Serialize, ToSchema)]
pub struct Traffic {
    /// Newest first.
    pub traffic: Vec<HourTraffic>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct HourTraffic {
    /// When the hour began.
    #[schema(value_type = String, format = DateTime)]
    pub hour: Timestamp,
    /// Null if no route matched, or the token was not valid.
    pub route: Option<String>,
    /// `forwarded`, `served`, or the name of the gateway's error.
    pub outcome: String,
    /// The bucket that refused, if one did.
    pub bucket: Option<String>,
    pub requests: i64,
}

/// Every hour that lies partly in the period. By default, all that are kept.
pub async fn list(store: &Store, account: AccountId, Period { from, to }: Period) -> Result<Traffic> {
    let hours = hour_of(from.unwrap_or(store.now() - KEPT_FOR))..=to.map_or(i64::MAX, hour_of);
    let rows = store.session().await?.traffic(account, hours).await?;
    Ok(Traffic { traffic: rows.into_iter().map(HourTraffic::from).collect() })
}

/// The newest `most` counts of requests that the gateway refused.
pub async fn recent_refusals(store: &Store, account: AccountId, most: i64) -> Result<Vec<HourTraffic>> {
    let rows = store.session().await?.refusals(account, hour_of(store.now() - KEPT_FOR)..=i64::MAX, most).await?;
    Ok(rows.into_iter().map(HourTraffic::from).collect())
}

impl From<TrafficRow> for HourTraffic {
    fn from(TrafficRow { hour, route, outcome, bucket, requests }: TrafficRow) -> Self {
        let [route, bucket] = [route, bucket].map(|name| Some(name).filter(|name| !name.is_empty()));
        Self { hour: time::timestamp(hour * HOUR), route, outcome, bucket, requests }
    }
}
