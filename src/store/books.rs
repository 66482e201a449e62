//! The one way that money moves: entries are appended, and balances and usage follow, in one transaction.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::sql::Column::{Int, Text};
use super::sql::{self, Conflict, Dialect, Insert};
use super::{Result, Session, StoreError};
use crate::domain::counter::{Counter, Snapshot};
use crate::domain::id::{AccountId, TokenId};
use crate::domain::time::{Millis, day_of};

const LEDGER: Insert = Insert {
    table: "ledger",
    columns: &[
        Int("id"),
        Int("account_id"),
        Int("at"),
        Text("kind"),
        Int("credits"),
        Text("ref"),
        Text("request_id"),
        Text("route"),
        Int("token_id"),
        Int("status"),
        Int("previous_request"),
        Int("previous_movement"),
    ],
    conflict: Conflict::Fail,
};

const BALANCES: Insert = Insert {
    table: "balances",
    columns: &[Int("account_id"), Int("credits"), Int("version"), Int("last_request"), Int("last_movement")],
    conflict: Conflict::Replace,
};

const USAGE: Insert = Insert {
    table: "usage",
    columns: &[Int("day"), Int("account_id"), Text("route"), Int("requests"), Int("credits")],
    conflict: Conflict::Clause(
        "(day, account_id, route) DO UPDATE
         SET requests = usage.requests + excluded.requests, credits = usage.credits + excluded.credits",
    ),
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    /// Credits added or removed by the operator.
    Grant,
    /// A forwarded request, which may have been free.
    Charge,
    /// What a job did not deliver, or a stream that the backend broke off.
    Refund,
    /// A charge that was committed although its client was told otherwise.
    Reversal,
}

pub struct Entry<'a> {
    pub account: AccountId,
    pub kind: EntryKind,
    /// Negative when the balance falls.
    pub credits: i64,
    pub cause: Cause<'a>,
}

pub enum Cause<'a> {
    Reference(&'a str),
    Request(Served<'a>),
}

#[derive(Clone, Copy)]
pub struct Served<'a> {
    pub id: &'a str,
    pub route: &'a str,
    pub token: TokenId,
    pub status: u16,
    /// When it was charged. Its refunds count against that day's usage.
    pub at: Millis,
}

#[derive(Deserialize)]
struct Balance {
    account: AccountId,
    credits: i64,
    version: i64,
    /// The heads of the account's two chains of entries.
    last_request: Option<i64>,
    last_movement: Option<i64>,
}

/// Some accounts' balances, locked until the transaction ends, and the entries to add to them.
pub struct Books<'a> {
    balances: BTreeMap<AccountId, Balance>,
    entries: Vec<Entry<'a>>,
    pub now: Millis,
}

impl<'a> Books<'a> {
    /// Locks in order of id, so that two transactions cannot wait for each other.
    pub async fn open(db: &mut Session, accounts: &[AccountId]) -> Result<Self> {
        let (condition, ids) = sql::among(Int("account_id"), accounts.iter())?;
        let source = format!("balances WHERE {condition} ORDER BY account_id FOR UPDATE");
        let columns = "account_id, credits, version, last_request, last_movement";
        let balances: Vec<Balance> = db.select(columns, &source, &[(&ids).into()]).await?;
        let balances = balances.into_iter().map(|balance| (balance.account, balance)).collect();
        Ok(Self { balances, entries: Vec::with_capacity(accounts.len()), now: db.store.now() })
    }

    /// With the entries posted so far.
    pub fn balance(&self, account: AccountId) -> Option<Snapshot> {
        let Balance { credits: amount, version, .. } = *self.balances.get(&account)?;
        Some(Snapshot { counter: Counter::balance(account), amount, version })
    }

    /// An entry for an account that was not opened, or does not exist, fails the whole transaction.
    pub fn post(&mut self, entry: Entry<'a>) {
        if let Some(Balance { credits, version, .. }) = self.balances.get_mut(&entry.account) {
            *credits += entry.credits;
            *version += 1;
        }
        self.entries.push(entry);
    }

    /// Writes everything. The caller commits.
    pub async fn close(mut self, db: &mut Session) -> Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        let ids = entry_ids(db, self.entries.len()).await?;
        let mut rows = Vec::with_capacity(ids.len());
        let mut usage: BTreeMap<_, (i64, i64)> = BTreeMap::new();
        for (Entry { account, kind, credits, cause }, id) in self.entries.into_iter().zip(ids) {
            let missing = || StoreError(format!("account {} is not in the database", account.0));
            let Balance { last_request, last_movement, .. } = self.balances.get_mut(&account).ok_or_else(missing)?;
            let previous_request = (kind == EntryKind::Charge).then(|| last_request.replace(id)).flatten();
            let previous_movement = (credits != 0).then(|| last_movement.replace(id)).flatten();
            let (reference, served) = match cause {
                Cause::Reference(reference) => (Some(reference), None),
                Cause::Request(served) => (None, Some(served)),
            };
            if let Some(served) = served {
                let (requests, spent) = usage.entry((day_of(served.at), account, served.route)).or_default();
                *requests += i64::from(kind == EntryKind::Charge);
                *spent -= credits;
            }
            let (request, route) = served.map(|served| (served.id, served.route)).unzip();
            let (token, status) = served.map(|served| (served.token, served.status)).unzip();
            rows.push((
                id,
                account,
                self.now,
                kind,
                credits,
                reference,
                request,
                route,
                token,
                status,
                previous_request,
                previous_movement,
            ));
        }
        let usage: Vec<_> = usage
            .into_iter()
            .map(|((day, account, route), (requests, spent))| (day, account, route, requests, spent))
            .collect();
        db.insert(&LEDGER, &rows).await?;
        db.insert(&BALANCES, &self.balances.into_values().map(Balance::row).collect::<Vec<_>>()).await?;
        db.insert(&USAGE, &usage).await.map(drop)
    }
}

impl Balance {
    fn row(self) -> impl Serialize + Sync {
        (self.account, self.credits, self.version, self.last_request, self.last_movement)
    }
}

async fn entry_ids(db: &mut Session, count: usize) -> Result<Vec<i64>> {
    if db.dialect() == Dialect::Sqlite {
        let last: i64 = db.value("COALESCE(MAX(id), 0)", "ledger", &[]).await?;
        return Ok((last + 1..).take(count).collect());
    }
    let ids: Vec<(i64,)> =
        db.select("nextval('ledger_ids')", "generate_series(1, $1)", &[(count as i64).into()]).await?;
    Ok(ids.into_iter().map(|(id,)| id).collect())
}
