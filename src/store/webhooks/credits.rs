//! Follows a locked balance for `credits.low` and `credits.exhausted`.
//!
//! All that is needed is read with the balance. A charge adds no statement unless it changes what is stored here.

use serde::Deserialize;

use crate::domain::id::AccountId;
use crate::domain::webhook::{CreditAlerts, Event, EventKind};
use crate::store::sql;
use crate::store::sql::Column::Int;
use crate::store::{Result, Session};

/// The events that are caused while a balance is locked.
const OF_BALANCES: [EventKind; 5] = [
    EventKind::CreditsLow,
    EventKind::CreditsExhausted,
    EventKind::JobCompleted,
    EventKind::JobFailed,
    EventKind::PeriodClosed,
];

#[derive(Deserialize)]
#[serde(from = "Row")]
pub(in crate::store) struct CreditWatch {
    /// The account or the operator has an endpoint.
    pub has_listener: bool,
    low_credits: Option<i64>,
    stored: (CreditAlerts, i64),
    alerts: CreditAlerts,
    /// Open jobs hold at least this. It is kept only while it matters, and spares counting them for every charge.
    held: i64,
    /// What this transaction has done to the balance.
    moved: i64,
    is_funded: bool,
    has_risen: bool,
    has_fallen: bool,
}

/// An account, its balance as the transaction leaves it, and its watch.
pub(in crate::store) type Watched<'a> = (AccountId, i64, &'a mut CreditWatch);

impl CreditWatch {
    pub fn note_entry(&mut self, credits: i64, is_grant: bool) {
        self.moved = self.moved.saturating_add(credits);
        self.is_funded |= is_grant && credits > 0;
        self.has_risen |= credits > 0;
        self.has_fallen |= credits < 0;
    }

    pub fn note_held(&mut self, change: i64) {
        self.held = self.held.saturating_add(change).max(0);
        self.has_fallen |= change < 0;
    }

    fn threshold(&self) -> i64 {
        self.alerts.threshold(self.low_credits)
    }
}

impl Session {
    /// A column of `balances` that is read as a `CreditWatch`.
    pub(in crate::store) fn credit_watch_column(&self) -> String {
        let has_listener = if self.store.operator_wants(&OF_BALANCES) { "1" } else { "has_webhooks" };
        let own =
            format!("CASE WHEN {has_listener} = 1 THEN (SELECT low_credits FROM accounts WHERE id = account_id) END");
        format!("{}({has_listener}, {own}, funded, low_sent, exhausted_sent, held)", self.dialect().json_array)
    }

    /// Stores `credits.low` for the accounts that this transaction has made low. Its jobs must be saved already.
    pub(in crate::store) async fn watch_credits(&mut self, mut accounts: Vec<Watched<'_>>) -> Result<()> {
        let mut events = Vec::new();
        for (account, balance, watch) in &mut accounts {
            // Its `low_credits` may have been lowered since it was told.
            watch.alerts.low_sent &= watch.has_listener && balance.saturating_sub(watch.moved) < watch.threshold();
            if watch.is_funded {
                watch.alerts.fund(*balance);
            }
            let threshold = watch.threshold();
            let may_have_crossed = if watch.alerts.low_sent { watch.has_risen } else { watch.has_fallen };
            if !watch.has_listener || *balance >= threshold {
                watch.held = 0;
            } else if may_have_crossed && (watch.is_funded || balance.saturating_add(watch.held) < threshold) {
                watch.held = self.held_by_jobs(*account).await?;
            }
            let credits = balance.saturating_add(watch.held);
            if watch.has_listener && watch.alerts.update(threshold, credits, watch.has_fallen) {
                events.push(Event::of_credits(*account, EventKind::CreditsLow, credits));
            }
        }
        self.save_watches(&accounts).await?;
        self.emit(&events).await
    }

    /// Stores `credits.exhausted` for those of these refused accounts that are due one, in a transaction of its own.
    /// Returns the accounts that have to be tried again, because their balances were locked.
    pub async fn report_exhausted(&mut self, refused: &[AccountId]) -> Result<Vec<AccountId>> {
        let mut due = Vec::new();
        for (account, balance, mut watch) in self.watches(refused, "").await? {
            due.extend(self.exhaustion(account, balance, &mut watch).await?.map(|_| account));
        }
        if due.is_empty() {
            return Ok(due);
        }
        self.begin().await?;
        let (mut locked, mut events) = (self.watches(&due, self.dialect().skip_locked).await?, Vec::new());
        for (account, balance, watch) in &mut locked {
            events.extend(self.exhaustion(*account, *balance, watch).await?);
        }
        due.retain(|account| locked.iter().all(|(other, ..)| other != account));
        let locked: Vec<_> = locked.iter_mut().map(|(account, balance, watch)| (*account, *balance, watch)).collect();
        self.save_watches(&locked).await?;
        self.emit(&events).await?;
        self.commit().await.map(|()| due)
    }

    async fn exhaustion(&mut self, account: AccountId, balance: i64, watch: &mut CreditWatch) -> Result<Option<Event>> {
        let threshold = watch.threshold();
        // Jobs only add to the balance, so most accounts are ruled out before theirs are counted.
        if !watch.has_listener || !watch.alerts.is_newly_exhausted(threshold, balance) {
            return Ok(None);
        }
        let credits = balance.saturating_add(self.held_by_jobs(account).await?);
        watch.alerts.exhausted_sent = watch.alerts.is_newly_exhausted(threshold, credits);
        Ok(watch.alerts.exhausted_sent.then(|| Event::of_credits(account, EventKind::CreditsExhausted, credits)))
    }

    async fn watches(&mut self, accounts: &[AccountId], locking: &str) -> Result<Vec<(AccountId, i64, CreditWatch)>> {
        let (condition, ids) = self.dialect().among(Int("account_id"), accounts.iter())?;
        let columns = format!("account_id, credits, {}", self.credit_watch_column());
        self.select(&columns, &format!("balances WHERE {condition} {locking}"), &[(&ids).into()]).await
    }

    async fn save_watches(&mut self, accounts: &[Watched<'_>]) -> Result<()> {
        let mut rows = Vec::new();
        for (account, _, watch) in accounts.iter().filter(|(.., watch)| watch.stored != (watch.alerts, watch.held)) {
            let CreditAlerts { funded, low_sent, exhausted_sent } = watch.alerts;
            rows.push((*account, funded, u8::from(low_sent), u8::from(exhausted_sent), watch.held));
        }
        if rows.is_empty() {
            return Ok(());
        }
        let update = format!(
            "UPDATE balances SET funded = saved.funds, low_sent = saved.low, exhausted_sent = saved.gone, held = saved.jobs
             FROM ({}) AS saved WHERE account_id = saved.id",
            self.dialect().given(&[Int("id"), Int("funds"), Int("low"), Int("gone"), Int("jobs")])
        );
        self.run(&update, &[(&sql::rows(rows.iter())?).into()]).await.map(drop)
    }
}

#[derive(Deserialize)]
struct Row(u8, Option<i64>, i64, u8, u8, i64);

impl From<Row> for CreditWatch {
    fn from(Row(has_listener, low_credits, funded, low_sent, exhausted_sent, held): Row) -> Self {
        let alerts = CreditAlerts { funded, low_sent: low_sent != 0, exhausted_sent: exhausted_sent != 0 };
        Self {
            has_listener: has_listener != 0,
            low_credits,
            stored: (alerts, held),
            alerts,
            held,
            moved: 0,
            is_funded: false,
            has_risen: false,
            has_fallen: false,
        }
    }
}
