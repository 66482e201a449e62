//! Creating, changing and finding accounts.

use std::slice;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::input::{self, LimitChanges, Patch};
use super::{Error, Result, paging};
use crate::config::Config;
use crate::domain::account::Account;
use crate::domain::bucket::{Limits, Scope};
use crate::domain::price::Price;
use crate::domain::{spelling, time};
use crate::store::registry::StoredAccount;
use crate::store::{Session, Store};

/// Room for an e-mail address or a company's name, and small enough for a header.
pub(super) const LONGEST_NAME: usize = 128;

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAccount {
    #[schema(min_length = 1, max_length = 128, example = "acme")]
    pub name: String,
    /// By default, the first in the configuration.
    pub plan: Option<String>,
    pub extended: Option<bool>,
    pub suspended: Option<bool>,
    /// By `bucket` or `bucket.route`.
    #[serde(default)]
    #[schema(schema_with = super::schema::limit_changes)]
    pub limits: LimitChanges,
    #[serde(default)]
    #[schema(schema_with = super::schema::price)]
    pub price_per_1000: Patch<Price>,
}

/// What is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AccountChange {
    pub plan: Option<String>,
    pub extended: Option<bool>,
    pub suspended: Option<bool>,
    #[schema(schema_with = super::schema::limit_changes)]
    pub limits: LimitChanges,
    #[serde(skip_serializing_if = "Patch::is_keep")]
    #[schema(schema_with = super::schema::price)]
    pub price_per_1000: Patch<Price>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Account)]
pub struct AccountView {
    pub name: String,
    pub plan: String,
    pub extended: bool,
    pub suspended: bool,
    #[schema(schema_with = super::schema::limits)]
    pub limits: Limits,
    /// The balance.
    pub credits: i64,
    #[schema(value_type = Option<String>, example = "1.50")]
    pub price_per_1000: Option<Price>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// Names the database, so that `import` does not grant a balance to the account that it was read from.
    pub database: String,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct AccountPage {
    pub accounts: Vec<AccountView>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}

pub async fn create(store: &Store, config: &Config, new: NewAccount) -> Result<AccountView> {
    create_once(store, config, new, None).await
}

/// If this `submission` has already created the account, that account is returned.
pub async fn create_once(
    store: &Store,
    config: &Config,
    new: NewAccount,
    submission: Option<&str>,
) -> Result<AccountView> {
    let (name, change) = new.split();
    check_name(&name)?;
    let mut edit = store.edit().await?;
    if let Some(id) = submission
        && !edit.record_submission(id).await?
    {
        return Ok(AccountView::of(store, named(&mut edit.db, &name).await?));
    }
    if edit.db.account_named(&name).await?.is_some() {
        return Err(Error::Conflict(format!("account `{name}` already exists")));
    }
    let mut account = Account::new(edit.db.next_account_id().await?, &name, config.default_plan(), store.now());
    change.apply(&mut account, config)?;
    edit.save_accounts(slice::from_ref(&account)).await?;
    edit.commit().await?;
    Ok(AccountView::new(store, account, 0))
}

pub async fn set(store: &Store, config: &Config, name: &str, change: AccountChange) -> Result<AccountView> {
    let mut edit = store.edit().await?;
    let mut stored = named(&mut edit.db, name).await?;
    change.apply(&mut stored.account, config)?;
    edit.save_accounts(slice::from_ref(&stored.account)).await?;
    edit.commit().await?;
    Ok(AccountView::of(store, stored))
}

/// Fills the account's windows and token buckets again, and those of its tokens.
pub async fn reset_limits(store: &Store, name: &str) -> Result<AccountView> {
    let mut edit = store.edit().await?;
    let id = named(&mut edit.db, name).await?.account.id;
    edit.reset_limits(id).await?;
    edit.commit().await?;
    show(store, name).await
}

pub async fn show(store: &Store, name: &str) -> Result<AccountView> {
    Ok(AccountView::of(store, find(store, name).await?))
}

pub async fn find(store: &Store, name: &str) -> Result<StoredAccount> {
    named(&mut store.session().await?, name).await
}

/// In order of name. `search` is any part of a name, in either ASCII letter case.
pub async fn list(
    store: &Store,
    search: Option<&str>,
    limit: Option<&str>,
    cursor: Option<&str>,
) -> Result<AccountPage> {
    let size = paging::size(limit)?;
    let decode = |cursor| String::from_utf8(hex::decode(cursor).ok()?).ok().filter(|name| check_name(name).is_ok());
    let first = paging::given(cursor).map(|cursor| decode(cursor).ok_or_else(paging::bad_cursor)).transpose()?;
    let mut accounts = matching(store, search, &first.unwrap_or_default(), size as i64 + 1).await?;
    let next_cursor = paging::take_next(&mut accounts, size).map(|next| hex::encode(next.name));
    Ok(AccountPage { accounts, next_cursor })
}

/// Like `list`, without pages.
pub async fn all(store: &Store, search: Option<&str>) -> Result<Vec<AccountView>> {
    /// Read in parts, whose buffers are used again: fresh memory costs more than the queries.
    const AT_ONCE: usize = 2000;
    let (mut all, mut first) = (Vec::new(), Some(String::new()));
    while let Some(name) = first {
        let mut part = matching(store, search, &name, AT_ONCE as i64 + 1).await?;
        first = paging::take_next(&mut part, AT_ONCE).map(|next| next.name);
        all.append(&mut part);
    }
    Ok(all)
}

async fn matching(store: &Store, search: Option<&str>, first: &str, count: i64) -> Result<Vec<AccountView>> {
    let search = search.unwrap_or_default().trim();
    input::check_text("search", search, 0..=LONGEST_NAME)?;
    let found = store.session().await?.accounts_from(first, search, count).await?;
    Ok(found.into_iter().map(|stored| AccountView::of(store, stored)).collect())
}

pub(super) async fn named(db: &mut Session, name: &str) -> Result<StoredAccount> {
    // PostgreSQL fails on some text that no name can hold.
    let found = if check_name(name).is_ok() { db.account_named(name).await? } else { None };
    found.ok_or_else(|| Error::NotFound(format!("there is no account `{}`", name.escape_debug())))
}

pub(super) fn check_name(name: &str) -> Result<()> {
    if matches!(name, "." | "..") {
        return Err(Error::field("name", "cannot be `.` or `..`, which no URL can hold"));
    }
    input::check_text("name", name, 1..=LONGEST_NAME)
}

impl NewAccount {
    pub fn new(name: String, change: AccountChange) -> Self {
        let AccountChange { plan, extended, suspended, limits, price_per_1000 } = change;
        Self { name, plan, extended, suspended, limits, price_per_1000 }
    }

    fn split(self) -> (String, AccountChange) {
        let Self { name, plan, extended, suspended, limits, price_per_1000 } = self;
        (name, AccountChange { plan, extended, suspended, limits, price_per_1000 })
    }
}

impl AccountChange {
    pub(super) fn apply(&self, account: &mut Account, config: &Config) -> Result<()> {
        if let Some(plan) = &self.plan {
            if !config.plans.contains_key(plan) {
                let known = config.plans.keys().map(String::as_str);
                return Err(Error::field("plan", spelling::unknown("plan", plan, known)));
            }
            account.plan = plan.into();
        }
        account.extended = self.extended.unwrap_or(account.extended);
        account.suspended = self.suspended.unwrap_or(account.suspended);
        account.price = self.price_per_1000.over(account.price);
        input::change_limits(&mut account.limits, &self.limits, Scope::Account, config)
    }
}

impl AccountView {
    pub fn of(store: &Store, stored: StoredAccount) -> Self {
        Self::new(store, stored.account, stored.balance.amount)
    }

    fn new(store: &Store, account: Account, credits: i64) -> Self {
        let Account { name, plan, extended, suspended, limits, price, created_at, .. } = account;
        let (name, plan, created_at) = (name.into(), plan.into(), time::timestamp(created_at));
        let database = store.instance().to_owned();
        Self { name, plan, extended, suspended, limits, credits, price_per_1000: price, created_at, database }
    }
}
