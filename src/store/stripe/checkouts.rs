//! Each account's latest checkout for a subscription.

use serde::Deserialize;

use crate::domain::id::AccountId;
use crate::store::{Result, Session};

#[derive(Deserialize)]
pub struct Checkout {
    pub session: String,
    pub price: String,
}

impl Session {
    pub async fn last_checkout(&mut self, account: AccountId) -> Result<Option<Checkout>> {
        self.find("session, price", "stripe_checkouts WHERE account_id = $1", &[account.into()]).await
    }

    /// Says false, and changes nothing, if the latest is no longer `old`.
    pub async fn replace_checkout(
        &mut self,
        account: AccountId,
        old: Option<&Checkout>,
        new: &Checkout,
    ) -> Result<bool> {
        let sql = "INSERT INTO stripe_checkouts (account_id, session, price) VALUES ($1, $2, $3)
            ON CONFLICT (account_id) DO UPDATE SET session = $2, price = $3 WHERE stripe_checkouts.session = $4";
        let old = old.map_or("", |old| &old.session);
        Ok(self.run_alone(sql, &[account.into(), (&new.session).into(), (&new.price).into(), old.into()]).await? > 0)
    }
}
