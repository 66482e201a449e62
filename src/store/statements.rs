//! Closed statements as rows, and the sums by route that they are made from.

use std::ops::RangeInclusive;

use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::sql::Column::{Int, Text};
use super::sql::{self, Conflict, Insert, JsonText};
use super::{Result, Session, usage};
use crate::domain::id::AccountId;
use crate::domain::statement::{RouteTotal, Statement, Totals};
use crate::domain::time::Millis;

const STATEMENTS: Insert = Insert {
    table: "statements",
    columns: &[
        Int("account_id"),
        Int("number"),
        Int("period_start"),
        Int("period_end"),
        Int("opening"),
        Int("granted"),
        Int("used"),
        Int("expired"),
        Int("overage"),
        Text("plan"),
        Text("overage_total"),
        Text("currency"),
        Text("routes"),
    ],
    conflict: Conflict::Fail,
};

/// In the order of the columns.
#[derive(Serialize, Deserialize)]
struct Row(AccountId, i64, Millis, Millis, i64, i64, i64, i64, i64, CompactString, String, CompactString, Routes);

type Routes = JsonText<Vec<RouteTotal>>;

pub type UsageByRoute = HashMap<AccountId, Vec<RouteTotal>>;

/// Which of an account's statements are wanted.
#[derive(Clone)]
pub struct Selection {
    /// Those whose last moment is in this.
    pub ending: RangeInclusive<Millis>,
    /// Among this many of the newest.
    pub newest: i64,
}

impl Selection {
    pub const ALL: Self = Self { ending: 0..=Millis::MAX, newest: i64::MAX };
}

impl Session {
    pub async fn save_statements(&mut self, statements: Vec<(AccountId, Statement)>) -> Result<()> {
        self.queue_overage(&statements).await?;
        let row = |(account, Statement { totals, plan, overage_total, currency, routes })| {
            let Totals { number, start, end, opening, granted, used, expired, overage } = totals;
            let routes = JsonText(routes);
            Row(
                account,
                number,
                start,
                end,
                opening,
                granted,
                used,
                expired,
                overage,
                plan,
                overage_total,
                currency,
                routes,
            )
        };
        self.insert(&STATEMENTS, &statements.into_iter().map(row).collect::<Vec<_>>()).await.map(drop)
    }

    /// Each account's usage from a day of its own on.
    pub async fn usage_by_route(&mut self, first_days: &[(AccountId, i64)]) -> Result<UsageByRoute> {
        let mut usage = UsageByRoute::default();
        if first_days.is_empty() {
            return Ok(usage);
        }
        let join = format!("({}) AS wanted CROSS JOIN", self.dialect().given(&[Int("id"), Int("first_day")]));
        let sums = usage::joined_to(&join, "account_id = wanted.id AND day >= wanted.first_day");
        let source = format!("{sums} GROUP BY account_id, route");
        let (columns, wanted) = ("account_id, route, SUM(requests), SUM(credits)", sql::rows(first_days.iter())?);
        for (account, route, requests, credits) in self.select(columns, &source, &[(&wanted).into()]).await? {
            usage.entry(account).or_default().push(RouteTotal { route, requests, credits });
        }
        Ok(usage)
    }

    /// These accounts' statements as they stood at one moment, each with whether it is closed.
    pub async fn statements(
        &mut self,
        accounts: &[AccountId],
        Selection { ending, newest }: &Selection,
    ) -> Result<Vec<(AccountId, Statement, bool)>> {
        self.begin_snapshot().await?;
        let mut wallets = self.wallets(accounts).await?;
        let source = format!(
            "({}) AS wanted CROSS JOIN statements WHERE account_id = wanted.id AND number > wanted.older
             AND period_end - 1 BETWEEN $2 AND $3",
            self.dialect().given(&[Int("id"), Int("older")])
        );
        let wanted = sql::rows(wallets.iter().map(|(account, wallet)| (account, wallet.period().number - newest)))?;
        let arguments = [(&wanted).into(), (*ending.start()).into(), (*ending.end()).into()];
        let closed: Vec<Row> = self.select(&sql::names(STATEMENTS.columns), &source, &arguments).await?;

        wallets.retain(|_, wallet| ending.contains(&(wallet.period().end - 1)));
        let first_days: Vec<_> = wallets.iter().map(|(account, wallet)| (*account, wallet.routes.first_day)).collect();
        let mut usage = self.usage_by_route(&first_days).await?;
        self.rollback().await?;

        let open = wallets.into_iter().map(|(account, wallet)| {
            let routes = wallet.routes.totals(&usage.remove(&account).unwrap_or_default());
            (account, Statement { routes, ..wallet.statement() }, false)
        });
        Ok(open.chain(closed.into_iter().map(|row| (row.0, row.into(), true))).collect())
    }
}

impl From<Row> for Statement {
    fn from(row: Row) -> Self {
        let Row(_, number, start, end, opening, granted, used, expired, overage, plan, overage_total, currency, routes) =
            row;
        let totals = Totals { number, start, end, opening, granted, used, expired, overage };
        Self { totals, plan, overage_total, currency, routes: routes.0 }
    }
}
