//! Accounts' endpoints, and the secrets that sign what they are sent.

use foldhash::HashMap;
use serde::Deserialize;

use crate::domain::id::AccountId;
use crate::domain::time::Millis;
use crate::domain::webhook::{EventKind, SigningSecret};
use crate::store::sql::Column::{Int, Text};
use crate::store::sql::{Arg, Conflict, Insert, JsonText};
use crate::store::{Result, Session, StoreError};

pub(super) const ENDPOINTS: Insert = Insert {
    table: "webhook_endpoints",
    columns: &[Text("id"), Int("account_id"), Text("url"), Text("events"), Int("disabled")],
    conflict: Conflict::Replace,
};

const NEW_SECRETS: Insert = Insert {
    table: "webhook_secrets",
    columns: &[Int("account_id"), Text("secret")],
    conflict: Conflict::Clause("(account_id) DO NOTHING"),
};

#[derive(Clone, Deserialize)]
#[serde(from = "EndpointRow")]
pub struct Endpoint {
    pub id: String,
    pub account: AccountId,
    pub url: String,
    pub events: Vec<EventKind>,
    /// It has responded with 410.
    pub disabled: bool,
}

#[derive(Deserialize)]
pub struct Secrets {
    account: AccountId,
    pub current: SigningSecret,
    previous: Option<SigningSecret>,
    previous_until: Option<Millis>,
}

impl Secrets {
    pub fn signing_at(&self, now: Millis) -> Vec<SigningSecret> {
        let previous = self.previous.as_ref().filter(|_| self.previous_until.is_some_and(|until| now < until));
        [&self.current].into_iter().chain(previous).cloned().collect()
    }
}

impl Session {
    /// Oldest first.
    pub async fn endpoints_of(&mut self, accounts: impl Iterator<Item = AccountId>) -> Result<Vec<Endpoint>> {
        let (condition, ids) = self.dialect().among(Int("account_id"), accounts)?;
        self.endpoints_where(&format!("{condition} ORDER BY id"), &[(&ids).into()]).await
    }

    pub async fn endpoint(&mut self, id: &str) -> Result<Option<Endpoint>> {
        Ok(self.endpoints_where("id = $1 AND account_id <> 0", &[id.into()]).await?.pop())
    }

    /// Creates or replaces.
    pub async fn save_endpoint(&mut self, endpoint: &Endpoint) -> Result<()> {
        let Endpoint { id, account, url, events, disabled } = endpoint;
        self.insert(&ENDPOINTS, &[(id, account, url, JsonText(events), u8::from(*disabled))]).await?;
        self.note_endpoints(*account).await
    }

    /// Its pending deliveries fail when they are next due.
    pub async fn delete_endpoint(&mut self, endpoint: &Endpoint) -> Result<()> {
        self.run("DELETE FROM webhook_endpoints WHERE id = $1", &[(&endpoint.id).into()]).await?;
        self.note_endpoints(endpoint.account).await
    }

    /// Makes those that are missing, in a transaction of its own. An account's secret is made when it is first needed.
    pub async fn webhook_secrets(&mut self, accounts: &[AccountId]) -> Result<HashMap<AccountId, Secrets>> {
        let found = self.stored_secrets(accounts, "").await?;
        let mut missing: Vec<_> = accounts.iter().copied().filter(|account| !found.contains_key(account)).collect();
        if missing.is_empty() {
            return Ok(found);
        }
        missing.sort_unstable();
        self.begin().await?;
        self.make_secrets(&missing).await?;
        self.commit().await?;
        self.stored_secrets(accounts, "").await
    }

    /// Keeps other transactions from changing the account's endpoints or secrets until this one ends.
    pub async fn lock_webhooks(&mut self, account: AccountId) -> Result<Secrets> {
        self.make_secrets(&[account]).await?;
        let mut locked = self.stored_secrets(&[account], self.dialect().for_update).await?;
        locked.remove(&account).ok_or_else(|| StoreError::BadRow("it is missing".to_owned()))
    }

    /// The present secret goes on signing `until` then.
    pub async fn rotate_secret(&mut self, account: AccountId, new: &SigningSecret, until: Millis) -> Result<()> {
        let sql =
            "UPDATE webhook_secrets SET previous = secret, previous_until = $1, secret = $2 WHERE account_id = $3";
        self.run(sql, &[until.into(), (&new.expose()).into(), account.into()]).await.map(drop)
    }

    /// Keeps a flag beside the balance, from which a charge learns without a query that nobody is listening.
    async fn note_endpoints(&mut self, account: AccountId) -> Result<()> {
        let has_any = "CASE WHEN EXISTS (SELECT 1 FROM webhook_endpoints WHERE account_id = $1) THEN 1 ELSE 0 END";
        let sql =
            format!("UPDATE balances SET has_webhooks = {has_any} WHERE account_id = $1 AND has_webhooks <> {has_any}");
        self.run(&sql, &[account.into()]).await.map(drop)
    }

    async fn make_secrets(&mut self, accounts: &[AccountId]) -> Result<()> {
        let rows: Vec<_> = accounts.iter().map(|account| (account, SigningSecret::generate().expose())).collect();
        self.insert(&NEW_SECRETS, &rows).await.map(drop)
    }

    /// An account whose row is damaged is left out.
    async fn stored_secrets(&mut self, accounts: &[AccountId], locking: &str) -> Result<HashMap<AccountId, Secrets>> {
        let (condition, ids) = self.dialect().among(Int("account_id"), accounts.iter())?;
        let (columns, condition) = ("account_id, secret, previous, previous_until", format!("{condition} {locking}"));
        let (key, args) = ([Int("account_id")], [(&ids).into()]);
        let rows =
            self.select_each::<(AccountId,), Secrets>(&key, columns, "webhook_secrets", &condition, &args).await?;
        Ok(rows.into_iter().flatten().map(|secrets| (secrets.account, secrets)).collect())
    }

    async fn endpoints_where(&mut self, condition: &str, args: &[Arg<'_>]) -> Result<Vec<Endpoint>> {
        self.select("id, account_id, url, events, disabled", &format!("webhook_endpoints WHERE {condition}"), args)
            .await
    }
}

#[derive(Deserialize)]
struct EndpointRow(String, AccountId, String, JsonText<Vec<EventKind>>, u8);

impl From<EndpointRow> for Endpoint {
    fn from(EndpointRow(id, account, url, JsonText(events), disabled): EndpointRow) -> Self {
        Self { id, account, url, events, disabled: disabled != 0 }
    }
}
