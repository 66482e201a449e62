//! Where each account's `stripe_customer` came from.

use serde::Deserialize;

use crate::domain::id::AccountId;
use crate::domain::time::Millis;
use crate::store::sql::Column::{Int, Text};
use crate::store::sql::{Conflict, Insert};
use crate::store::{Result, Session};

const CUSTOMERS: Insert = Insert {
    table: "stripe_customers",
    columns: &[Int("account_id"), Text("customer"), Int("since")],
    conflict: Conflict::Replace,
};

/// The customer of the account's earliest session or subscription.
#[derive(Deserialize)]
pub struct FirstCustomer {
    pub id: String,
    pub since: Millis,
}

impl Session {
    pub async fn first_customer(&mut self, account: AccountId) -> Result<Option<FirstCustomer>> {
        self.find("customer, since", "stripe_customers WHERE account_id = $1", &[account.into()]).await
    }

    pub async fn save_first_customer(&mut self, account: AccountId, first: &FirstCustomer) -> Result<()> {
        self.insert(&CUSTOMERS, &[(account, &first.id, first.since)]).await.map(drop)
    }
}
