//! The console's own queries. Its sums read the balances and the daily usage, never the ledger.

use serde::Deserialize;

use super::ledger::EntryKind;
use super::{Result, Session, usage};
use crate::domain::time::Millis;

/// Sums are floats, because many balances together can pass 64 bits.
#[derive(Deserialize)]
pub struct BalanceTotals {
    pub accounts: i64,
    /// The positive balances. One account's debt takes nothing from what the others can spend.
    pub spendable: f64,
    pub owed: f64,
    pub in_debt: i64,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Spending {
    pub requests: f64,
    pub credits: f64,
}

#[derive(Deserialize)]
pub struct Spender {
    pub name: String,
    pub plan: String,
    pub requests: f64,
    pub credits: f64,
    pub balance: i64,
}

impl Session {
    pub async fn balance_totals(&mut self) -> Result<BalanceTotals> {
        let [spendable, debt] = [">", "<"].map(|sign| sum(&format!("CASE WHEN credits {sign} 0 THEN credits END")));
        let columns = format!("COUNT(*), {spendable}, -{debt}, COUNT(*) FILTER (WHERE credits < 0)");
        self.only(&columns, "balances", &[]).await
    }

    pub async fn spending_on(&mut self, day: i64) -> Result<Spending> {
        let columns = format!("{}, {}", sum("requests"), sum("credits"));
        Ok(self.find(&columns, &usage::matching("day = $1"), &[day.into()]).await?.unwrap_or_default())
    }

    pub async fn top_spenders_on(&mut self, day: i64, most: i64) -> Result<Vec<Spender>> {
        let source = format!(
            "(SELECT account_id AS spender, {} AS made, {} AS spent FROM {}
                GROUP BY account_id ORDER BY spent DESC, made DESC LIMIT $2) AS top
            JOIN accounts ON id = spender JOIN balances ON account_id = spender ORDER BY spent DESC, made DESC, name",
            sum("requests"),
            sum("credits"),
            usage::matching("day = $1")
        );
        self.select("name, plan, made, spent, credits", &source, &[day.into(), most.into()]).await
    }

    /// The time, kind and credits of each, oldest first.
    pub async fn entries_of_request(&mut self, id: &str) -> Result<Vec<(Millis, EntryKind, i64)>> {
        self.select("at, kind, credits", "ledger WHERE request_id = $1 ORDER BY id", &[id.into()]).await
    }
}

fn sum(column: &str) -> String {
    format!("COALESCE(SUM(CAST({column} AS DOUBLE PRECISION)), 0)")
}
