//! Granting, removing, quoting and verifying credits.

use std::slice;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result, accounts, input};
use crate::config::Config;
use crate::domain::cost::MAX_CREDITS;
use crate::domain::id::AccountId;
use crate::domain::price::Quote;
use crate::store::Store;
use crate::store::ledger::{Balances, Cause, Entry, EntryKind};

/// Payment providers' ids are up to this long.
const LONGEST_REF: usize = 255;

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// Negative to remove credits. Not 0, and at most 10^15 either way.
    #[schema(example = 5000)]
    pub credits: i64,
    /// Such as a payment's id. The same `ref` for the same account counts once.
    #[serde(rename = "ref")]
    #[schema(min_length = 1, max_length = 255, example = "payment-1")]
    pub reference: String,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct GrantReceipt {
    pub account: String,
    #[serde(rename = "ref")]
    pub reference: String,
    /// Negative for a removal.
    pub granted: i64,
    /// Whether this `ref` had been counted before, so that nothing moved now.
    pub repeated: bool,
    /// The balance.
    pub credits: i64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Verification {
    pub accounts: usize,
    pub entries: i64,
    pub mismatches: Vec<Mismatch>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Mismatch {
    pub account: String,
    pub balance: i64,
    /// The sum of its entries.
    pub ledger: i64,
}

pub async fn grant(store: &Store, account: &str, Grant { credits, reference }: Grant) -> Result<GrantReceipt> {
    if credits == 0 || !(-MAX_CREDITS..=MAX_CREDITS).contains(&credits) {
        return Err(Error::field("credits", "an amount is from 1 to 10^15"));
    }
    input::check_text("ref", &reference, 1..=LONGEST_REF)?;
    // Edits run one at a time, so none may wait long for a balance.
    let id = accounts::find(store, account).await?.account.id;
    store.session().await?.lock_balances(&[id]).await?;
    let mut edit = store.edit().await?;
    let stored = accounts::named(&mut edit.db, account).await?;
    let earlier = edit.db.granted(stored.account.id, &reference).await?;
    let balance = match earlier {
        Some(earlier) if earlier == credits => stored.balance.amount,
        Some(earlier) => {
            let problem = format!("`ref`: `{reference}` was already used for {earlier} credits, not {credits}");
            return Err(Error::Conflict(problem));
        }
        None => {
            let mut balances = edit.db.lock_balances(&[stored.account.id]).await?;
            let balance = post(&mut balances, stored.account.id, credits, &reference)?;
            balances.save(&mut edit.db).await?;
            // This is how replicas learn of the new balance.
            edit.save_accounts(slice::from_ref(&stored.account)).await?;
            edit.commit().await?;
            balance
        }
    };
    let repeated = earlier.is_some();
    Ok(GrantReceipt { account: stored.account.name.into(), reference, granted: credits, repeated, credits: balance })
}

/// Returns the new balance.
pub(super) fn post<'a>(
    balances: &mut Balances<'a>,
    account: AccountId,
    credits: i64,
    reference: &'a str,
) -> Result<i64> {
    let balance = balance_after(balances.balance(account).map_or(0, |balance| balance.amount), credits)?;
    balances.post(Entry { account, kind: EntryKind::Grant, credits, cause: Cause::Reference(reference) });
    Ok(balance)
}

pub(super) fn balance_after(before: i64, credits: i64) -> Result<i64> {
    let balance = before + credits;
    if balance * credits.signum() > MAX_CREDITS {
        return Err(Error::field("credits", format!("the balance would be {balance}, and must stay within ±10^15")));
    }
    Ok(balance)
}

pub async fn quote(store: &Store, config: &Config, credits: i64, account: Option<&str>) -> Result<Quote> {
    let own = match account {
        Some(name) => accounts::find(store, name).await?.account.price,
        None => None,
    };
    config.prices.quote(credits, own).map_err(Error::Invalid)
}

/// Recomputes every balance from the ledger, as both stood at one moment.
pub async fn verify(store: &Store) -> Result<Verification> {
    let mut db = store.session().await?;
    let totals = db.totals().await?;
    let mut mismatches = Vec::new();
    for total in totals.iter().filter(|total| total.balance != total.ledger) {
        let account = db.account_name(total.account).await?;
        mismatches.push(Mismatch { account, balance: total.balance, ledger: total.ledger });
    }
    Ok(Verification { accounts: totals.len(), entries: totals.iter().map(|total| total.entries).sum(), mismatches })
}
