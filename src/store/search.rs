//! Finding accounts by a part of their names, and what an id of unknown kind belongs to.

use serde::Deserialize;

use super::registry::StoredAccount;
use super::sql;
use super::sql::Column::{Int, Text};
use super::{Result, Session};
use crate::domain::account::{Account, Token};
use crate::domain::id::AccountId;
use crate::domain::search::fold;
use crate::domain::secret::SecretHash;
use crate::domain::time::Millis;

/// How many more names are read each time that too few have matched.
const GROWTH: i64 = 8;
const MOST_NAMES_AT_ONCE: i64 = 20_000;

/// An empty field matches every account.
#[derive(Clone, Copy, Default)]
pub struct AccountFilter<'a> {
    /// Any part of the name.
    pub search: &'a str,
    pub plan: &'a str,
    pub email: &'a str,
}

#[derive(Deserialize)]
pub struct FoundJob {
    pub kind: String,
    pub id: String,
    pub account: String,
    pub request: String,
}

#[derive(Deserialize)]
pub struct FoundGrant {
    pub reference: String,
    pub account: String,
    pub credits: i64,
    pub at: Millis,
}

impl<'a> AccountFilter<'a> {
    pub fn new(search: &'a Option<String>, plan: &'a Option<String>, email: &'a Option<String>) -> Self {
        let [search, plan, email] = [search, plan, email].map(|text| text.as_deref().unwrap_or_default());
        Self { search, plan, email }
    }
}

impl Session {
    /// Up to `count` accounts, in order of name from `first`. Rows that cannot be read are left out.
    ///
    /// Neither database can ignore accents, so SQL decides only for names in ASCII, and the rest are compared here.
    pub async fn accounts_from(
        &mut self,
        first: &str,
        filter: AccountFilter<'_>,
        count: usize,
    ) -> Result<Vec<StoredAccount>> {
        let (wanted, email) = (fold(filter.search), Account::email_key(filter.email));
        let pattern = format!("%{}%", wanted.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        let (mut found, mut after, mut at_once) = (Vec::new(), None, count as i64);
        loop {
            let source = format!(
                "accounts WHERE name {} $1 AND {} AND {}
                 AND (lower(name) LIKE $4 ESCAPE '!' OR octet_length(name) > length(name)) ORDER BY name LIMIT $5",
                if after.is_some() { ">" } else { ">=" },
                // A column that is not named lets the index of names serve alone.
                if filter.plan.is_empty() { "$2 = ''" } else { "plan = $2" },
                if email.is_empty() { "$3 = ''" } else { "email_key = $3" },
            );
            let from = after.as_deref().unwrap_or(first);
            let args = [from.into(), filter.plan.into(), (&email).into(), (&pattern).into(), at_once.into()];
            let mut names: Vec<(AccountId, String)> = self.select("id, name", &source, &args).await?;
            let ids: Vec<_> = names.iter().filter(|(_, name)| fold(name).contains(&wanted)).map(|(id, _)| id).collect();
            for some in ids.chunks(count) {
                let (condition, ids) = self.dialect().among(Int("id"), some.iter())?;
                let rows = self.each_account_where(&format!("{condition} ORDER BY name"), &[(&ids).into()]).await?;
                found.extend(rows.into_iter().flatten());
                if found.len() >= count {
                    found.truncate(count);
                    return Ok(found);
                }
            }
            if (names.len() as i64) < at_once {
                return Ok(found);
            }
            (after, at_once) = (names.pop().map(|(_, name)| name), (at_once * GROWTH).min(MOST_NAMES_AT_ONCE));
        }
    }

    /// Also by the secret that it had before its last rotation, if that was given a grace.
    pub async fn token_with_secret(&mut self, hash: SecretHash) -> Result<Option<Token>> {
        let found = self.tokens_where("hash = $1 OR previous_hash = $1", &[(&hash.to_hex()).into()]).await?;
        Ok(found.into_iter().map(|stored| stored.token).max_by_key(|token| token.hash == hash))
    }

    /// Each key is a job's kind and its id.
    pub async fn jobs_with_owners(&mut self, keys: &[(&str, &str)]) -> Result<Vec<FoundJob>> {
        let condition = self.dialect().among_given(&[Text("kind"), Text("id")]);
        let columns = "kind, id, (SELECT name FROM accounts WHERE accounts.id = account_id), request_id";
        self.select(columns, &format!("jobs WHERE {condition}"), &[(&sql::rows(keys.iter())?).into()]).await
    }

    /// The newest `most` grants with this `ref`, of any account.
    pub async fn grants_with_ref(&mut self, reference: &str, most: i64) -> Result<Vec<FoundGrant>> {
        let columns = "ref, (SELECT name FROM accounts WHERE accounts.id = account_id), credits, at";
        self.select(columns, "ledger WHERE ref = $1 ORDER BY id DESC LIMIT $2", &[reference.into(), most.into()]).await
    }
}
