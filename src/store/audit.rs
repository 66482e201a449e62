//! The audit log. An edit gathers its entries as it saves accounts and tokens, and writes them with its commit.

use foldhash::HashMap;
use serde::Deserialize;

use super::registry::Edit;
use super::sql::Column::{Int, Text};
use super::sql::{Conflict, Insert, JsonText};
use super::{Result, Session};
use crate::domain::account::{Account, Token};
use crate::domain::audit::{Changes, Pending};
use crate::domain::id::AccountId;
use crate::domain::time::Millis;

const AUDIT: Insert = Insert {
    table: "audit",
    columns: &[Int("id"), Int("at"), Text("actor"), Text("action"), Int("account_id"), Text("target"), Text("changes")],
    conflict: Conflict::Fail,
};

#[derive(Deserialize)]
pub struct AuditRow {
    pub id: i64,
    pub at: Millis,
    pub actor: String,
    pub action: String,
    /// Its name as it is now.
    pub account: Option<String>,
    pub target: Option<String>,
    pub changes: JsonText<Changes>,
}

impl Edit {
    /// For what saving an account or a token does not show. `target` is the id of what changed, if not the account.
    pub fn record(&mut self, account: impl Into<Option<AccountId>>, target: Option<&str>, changes: Changes) {
        if let Some(audit) = &mut self.audit {
            audit.entries.entry((account.into(), target.map(str::to_owned))).or_default().followed_by(changes);
        }
    }

    /// Leaves nothing personal in the account's entries, this edit's own included.
    pub fn erase_from_audit(&mut self, account: AccountId) {
        if let Some(audit) = &mut self.audit {
            audit.erased.push(account);
        }
    }

    /// Before they are saved.
    pub(super) async fn record_accounts(&mut self, accounts: &[Account]) -> Result<()> {
        if self.audit.is_none() || accounts.is_empty() {
            return Ok(());
        }
        let (condition, ids) = self.db.dialect().among(Int("id"), accounts.iter().map(|account| account.id))?;
        let stored = self.db.each_account_where(&condition, &[(&ids).into()]).await?;
        let old: HashMap<_, _> = stored.iter().flatten().map(|old| (old.account.id, &old.account)).collect();
        for account in accounts {
            let changes = Changes::of_account(old.get(&account.id).copied(), account);
            if !changes.0.is_empty() {
                self.record(account.id, None, changes);
            }
        }
        Ok(())
    }

    /// Before they are saved.
    pub(super) async fn record_tokens(&mut self, tokens: &[Token]) -> Result<()> {
        if self.audit.is_none() || tokens.is_empty() {
            return Ok(());
        }
        let (condition, ids) = self.db.dialect().among(Int("id"), tokens.iter().map(|token| token.id))?;
        let stored = self.db.each_token_where(&condition, &[(&ids).into()]).await?;
        let old: HashMap<_, _> = stored.iter().flatten().map(|old| (old.token.id, &old.token)).collect();
        for token in tokens {
            let old = old.get(&token.id).copied();
            if old != Some(token) {
                self.record(token.account, Some(&token.id.to_string()), Changes::of_token(old, token));
            }
        }
        Ok(())
    }

    /// Edits run one at a time, so ids are in the order of their commits.
    pub(super) async fn write_audit(&mut self) -> Result<()> {
        let Some(Pending { author, entries, erased }) = self.audit.take() else { return Ok(()) };
        let first: i64 = self.db.value("COALESCE(MAX(id), 0) + 1", "audit", &[]).await?;
        let now = self.db.store.now();
        let rows = (first..).zip(entries).map(|(id, ((account, target), changes))| {
            (id, now, &author.actor, author.action, account, target, JsonText(changes))
        });
        self.db.insert(&AUDIT, &rows.collect::<Vec<_>>()).await?;
        for account in erased {
            self.db.remove_personal_data(account).await?;
        }
        Ok(())
    }
}

impl Session {
    /// Newest first, from the id `first` down.
    pub async fn audit(&mut self, account: Option<AccountId>, first: i64, count: usize) -> Result<Vec<AuditRow>> {
        let columns =
            "id, at, actor, action, (SELECT name FROM accounts WHERE accounts.id = account_id), target, changes";
        let condition = if account.is_some() { "AND account_id = $3" } else { "" };
        let source = format!("audit WHERE id <= $1 {condition} ORDER BY id DESC LIMIT $2");
        let args: Vec<_> = [first.into(), (count as i64).into()].into_iter().chain(account.map(Into::into)).collect();
        self.select(columns, &source, &args).await
    }

    async fn remove_personal_data(&mut self, account: AccountId) -> Result<()> {
        let entries: Vec<(i64, Millis, String, String, JsonText<Changes>)> =
            self.select("id, at, actor, action, changes", "audit WHERE account_id = $1", &[account.into()]).await?;
        let rows = entries.into_iter().map(|(id, at, actor, action, JsonText(changes))| {
            (id, at, actor, action, account, (), JsonText(changes.without_personal_data()))
        });
        self.insert(&Insert { conflict: Conflict::Replace, ..AUDIT }, &rows.collect::<Vec<_>>()).await.map(drop)
    }
}
