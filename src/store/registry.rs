//! Accounts and tokens as rows.

use compact_str::CompactString;
use serde::Deserialize;

use super::sql::Column::{Int, Text};
use super::sql::{Arg, Conflict, Insert};
use super::{Result, Session, Store};
use crate::domain::account::{Account, Token};
use crate::domain::counter::{Counter, Snapshot};
use crate::domain::id::{AccountId, TokenId};
use crate::domain::price::Price;
use crate::domain::secret::SecretHash;
use crate::domain::time::Millis;

const ACCOUNTS: Insert = Insert {
    table: "accounts",
    columns: &[
        Int("id"),
        Text("name"),
        Text("plan"),
        Int("extended"),
        Int("suspended"),
        Text("limits"),
        Text("price"),
        Int("created_at"),
        Int("revision"),
    ],
    conflict: Conflict::Replace,
};

const TOKENS: Insert = Insert {
    table: "tokens",
    columns: &[
        Int("id"),
        Int("account_id"),
        Text("name"),
        Text("hash"),
        Text("previous_hash"),
        Int("previous_until"),
        Text("limits"),
        Text("routes"),
        Int("expires_at"),
        Int("revoked"),
        Int("created_at"),
        Int("revision"),
    ],
    conflict: Conflict::Replace,
};

const NEW_BALANCES: Insert = Insert { table: "balances", columns: &[Int("account_id")], conflict: Conflict::Ignore };

pub struct StoredAccount {
    pub account: Account,
    pub balance: Snapshot,
    pub revision: i64,
}

pub struct StoredToken {
    pub token: Token,
    pub revision: i64,
}

/// A change to accounts and tokens: all or nothing, and one at a time across all processes.
pub struct Edit {
    pub db: Session,
    pub revision: i64,
}

impl Store {
    pub async fn edit(&self) -> Result<Edit> {
        let mut db = self.session().await?;
        db.begin().await?;
        db.run("UPDATE meta SET revision = revision + 1", &[]).await?;
        let revision = db.revision().await?;
        Ok(Edit { db, revision })
    }
}

impl Edit {
    pub async fn next_account_id(&mut self) -> Result<AccountId> {
        self.db.value("COALESCE(MAX(id), 0) + 1", "accounts", &[]).await
    }

    /// Creates or replaces. Replicas read a saved account again, with its balance.
    pub async fn save_accounts(&mut self, accounts: &[Account]) -> Result<()> {
        let mut rows = Vec::with_capacity(accounts.len());
        for Account { id, name, plan, extended, suspended, limits, price, created_at } in accounts {
            let limits = serde_json::to_string(limits)?;
            rows.push((
                id,
                name,
                plan,
                u8::from(*extended),
                u8::from(*suspended),
                limits,
                price,
                created_at,
                self.revision,
            ));
        }
        self.db.insert(&ACCOUNTS, &rows).await?;
        let ids: Vec<_> = accounts.iter().map(|account| (account.id,)).collect();
        self.db.insert(&NEW_BALANCES, &ids).await.map(drop)
    }

    pub async fn save_tokens(&mut self, tokens: &[Token]) -> Result<()> {
        let mut rows = Vec::with_capacity(tokens.len());
        for Token { id, account, name, hash, previous, limits, routes, expires_at, revoked, created_at } in tokens {
            let (previous, until) = previous.unzip();
            let (limits, routes) = (serde_json::to_string(limits)?, serde_json::to_string(routes)?);
            rows.push((
                id,
                account,
                name,
                hash,
                previous,
                until,
                limits,
                routes,
                expires_at,
                u8::from(*revoked),
                created_at,
                self.revision,
            ));
        }
        self.db.insert(&TOKENS, &rows).await.map(drop)
    }

    pub async fn commit(mut self) -> Result<()> {
        self.db.commit().await
    }
}

impl Session {
    /// The latest revision. Also sets the store's clock.
    pub(super) async fn revision(&mut self) -> Result<i64> {
        let columns = "revision, CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";
        let (revision, now) = self.find(columns, "meta", &[]).await?.ok_or(sqlx::Error::RowNotFound)?;
        self.store.set_clock(now);
        Ok(revision)
    }

    pub async fn account_named(&mut self, name: &str) -> Result<Option<StoredAccount>> {
        Ok(self.accounts_where("name = $1", &[name.into()]).await?.pop())
    }

    /// `condition` is all that follows `WHERE`.
    pub(super) async fn accounts_where(&mut self, condition: &str, args: &[Arg<'_>]) -> Result<Vec<StoredAccount>> {
        #[derive(Deserialize)]
        struct Row(AccountId, CompactString, CompactString, u8, u8, String, Option<Price>, Millis, i64, i64, i64);

        let columns = "id, name, plan, extended, suspended, limits, price, created_at, revision, credits, version";
        let source = format!("accounts JOIN balances ON account_id = id WHERE {condition}");
        let stored =
            |Row(id, name, plan, extended, suspended, limits, price, created_at, revision, amount, version)| {
                let limits = serde_json::from_str(&limits)?;
                Ok(StoredAccount {
                    account: Account {
                        id,
                        name,
                        plan,
                        extended: extended != 0,
                        suspended: suspended != 0,
                        limits,
                        price,
                        created_at,
                    },
                    balance: Snapshot { counter: Counter::balance(id), amount, version },
                    revision,
                })
            };
        self.select(columns, &source, args).await?.into_iter().map(stored).collect()
    }

    /// `condition` is all that follows `WHERE`.
    pub(super) async fn tokens_where(&mut self, condition: &str, args: &[Arg<'_>]) -> Result<Vec<StoredToken>> {
        #[derive(Deserialize)]
        struct Row(
            TokenId,
            AccountId,
            String,
            SecretHash,
            Option<SecretHash>,
            Option<Millis>,
            String,
            String,
            Option<Millis>,
            u8,
            Millis,
            i64,
        );

        let columns = "id, account_id, name, hash, previous_hash, previous_until, limits, routes, expires_at, revoked, created_at, revision";
        let stored = |Row(
            id,
            account,
            name,
            hash,
            previous,
            until,
            limits,
            routes,
            expires_at,
            revoked,
            created_at,
            revision,
        )| {
            let (limits, routes) = (serde_json::from_str(&limits)?, serde_json::from_str(&routes)?);
            let previous = previous.zip(until);
            let token = Token {
                id,
                account,
                name,
                hash,
                previous,
                limits,
                routes,
                expires_at,
                revoked: revoked != 0,
                created_at,
            };
            Ok(StoredToken { token, revision })
        };
        self.select(columns, &format!("tokens WHERE {condition}"), args).await?.into_iter().map(stored).collect()
    }
}
