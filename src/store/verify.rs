//! Adds up the whole ledger, in memory that grows with the accounts and not with their entries.

use std::collections::BTreeMap;

use super::{Result, Session};
use crate::domain::id::AccountId;

/// The database groups one range of ids at a time, because it sorts in memory to do so.
const IDS_AT_ONCE: i64 = 100_000;

pub struct Total {
    pub account: AccountId,
    pub balance: i64,
    /// The sum of its entries.
    pub ledger: i64,
    pub entries: i64,
}

impl Session {
    /// All of it is read as it stood at one moment, so traffic meanwhile does no harm.
    pub async fn totals(&mut self) -> Result<Vec<Total>> {
        let blank = |account| Total { account, balance: 0, ledger: 0, entries: 0 };
        self.begin_snapshot().await?;
        let balances: Vec<(AccountId, i64)> = self.select("account_id, credits", "balances", &[]).await?;
        let mut totals: BTreeMap<_, _> =
            balances.into_iter().map(|(account, balance)| (account, Total { balance, ..blank(account) })).collect();
        let mut from = i64::MIN;
        while let Some(first) = self.value::<Option<i64>>("MIN(id)", "ledger WHERE id >= $1", &[from.into()]).await? {
            from = first.saturating_add(IDS_AT_ONCE);
            let range = "ledger WHERE id >= $1 AND id < $2 GROUP BY account_id";
            let sums: Vec<(AccountId, i64, i64)> =
                self.select("account_id, SUM(credits), COUNT(*)", range, &[first.into(), from.into()]).await?;
            for (account, credits, entries) in sums {
                let total = totals.entry(account).or_insert_with(|| blank(account));
                (total.ledger, total.entries) = (total.ledger.saturating_add(credits), total.entries + entries);
            }
        }
        self.rollback().await?;
        Ok(totals.into_values().collect())
    }
}
