//! One day's sums over all accounts and replicas, for the console's overview.

use serde::Deserialize;

use super::traffic::is_refusal;
use super::{Result, Session, usage};
use crate::domain::time::DAY;
use crate::domain::traffic::hour_of;

/// Sums are floats, like the overview's others.
#[derive(Deserialize)]
pub struct FleetTraffic {
    pub route: String,
    pub outcome: String,
    pub bucket: String,
    pub requests: f64,
    pub failed: f64,
}

#[derive(Deserialize)]
pub struct Refused {
    pub account: String,
    pub outcome: String,
    pub bucket: String,
    pub requests: i64,
}

#[derive(Deserialize)]
pub struct RouteSpending {
    pub route: String,
    pub requests: f64,
    /// Less refunds.
    pub credits: f64,
}

impl Session {
    pub async fn fleet_traffic_on(&mut self, day: i64) -> Result<Vec<FleetTraffic>> {
        let source = "fleet_traffic WHERE hour >= $1 GROUP BY route, outcome, bucket";
        self.select("route, outcome, bucket, SUM(requests), SUM(failed)", source, &[hour_of(day * DAY).into()]).await
    }

    pub async fn most_refused_on(&mut self, day: i64, most: i64) -> Result<Vec<Refused>> {
        let source = format!(
            "(SELECT account_id, outcome, bucket, SUM(requests) AS refused FROM traffic WHERE hour >= $1 AND {}
                GROUP BY account_id, outcome, bucket ORDER BY refused DESC LIMIT $2) AS top
            JOIN accounts ON id = account_id ORDER BY refused DESC, name",
            is_refusal()
        );
        self.select("name, outcome, bucket, refused", &source, &[hour_of(day * DAY).into(), most.into()]).await
    }

    pub async fn spending_by_route_on(&mut self, day: i64) -> Result<Vec<RouteSpending>> {
        let columns = "route, SUM(requests), SUM(CAST(credits AS DOUBLE PRECISION))";
        self.select(columns, &format!("{} GROUP BY route", usage::matching("day = $1")), &[day.into()]).await
    }
}
