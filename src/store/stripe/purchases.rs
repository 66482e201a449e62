//! Paid checkout sessions, and the refunds and disputes of their payments.

use serde::Deserialize;

use super::erasure::erased_id;
use crate::domain::id::AccountId;
use crate::store::sql::Column::{Int, Text};
use crate::store::sql::{self, Conflict, Insert};
use crate::store::{Result, Session};

const PURCHASES: Insert = Insert {
    table: "stripe_purchases",
    columns: &[
        Text("session"),
        Int("account_id"),
        Text("payment_intent"),
        Int("credits"),
        Int("amount"),
        Int("taken_back"),
        Int("corrections"),
    ],
    conflict: Conflict::Replace,
};

const REVERSALS: Insert = Insert {
    table: "stripe_reversals",
    columns: &[Text("payment_intent"), Text("id"), Int("amount"), Int("version")],
    conflict: Conflict::Clause(
        "(payment_intent, id) DO UPDATE SET amount = excluded.amount, version = excluded.version
         WHERE (excluded.version, -excluded.amount) > (stripe_reversals.version, -stripe_reversals.amount)",
    ),
};

#[derive(Deserialize)]
pub struct Purchase {
    pub session: String,
    pub account: AccountId,
    pub payment_intent: Option<String>,
    pub credits: i64,
    /// What was paid, in the currency's smallest unit.
    pub amount: i64,
    pub taken_back: i64,
    /// How often `taken_back` has changed.
    pub corrections: i64,
}

/// Money that has gone back to the payer: all of a payment's refunds, or one dispute.
pub struct Reversal {
    pub payment_intent: String,
    pub id: String,
    pub amount: i64,
    /// Of two reports, the one with the higher version holds, or else the smaller amount.
    pub version: i64,
}

impl Session {
    pub async fn has_purchase(&mut self, session: &str) -> Result<bool> {
        let source = "stripe_purchases WHERE session IN ($1, $2)";
        Ok(self.value::<i64>("COUNT(*)", source, &[session.into(), (&erased_id(session)).into()]).await? > 0)
    }

    pub async fn purchase_paid_by(&mut self, payment_intent: &str) -> Result<Option<Purchase>> {
        let source = "stripe_purchases WHERE payment_intent IN ($1, $2)";
        self.find(&sql::names(PURCHASES.columns), source, &[payment_intent.into(), (&erased_id(payment_intent)).into()])
            .await
    }

    pub async fn save_purchase(&mut self, purchase: &Purchase) -> Result<()> {
        let Purchase { session, account, payment_intent, credits, amount, taken_back, corrections } = purchase;
        let row = (session, account, payment_intent, credits, amount, taken_back, corrections);
        self.insert(&PURCHASES, &[row]).await.map(drop)
    }

    pub async fn save_reversal(&mut self, Reversal { payment_intent, id, amount, version }: &Reversal) -> Result<()> {
        let is_erased = self.purchase_paid_by(&erased_id(payment_intent)).await?.is_some();
        let [payment_intent, id] = [payment_intent, id].map(|id| if is_erased { erased_id(id) } else { id.clone() });
        self.insert(&REVERSALS, &[(payment_intent, id, amount, version)]).await.map(drop)
    }

    pub async fn reversed_amount(&mut self, payment_intent: &str) -> Result<i64> {
        let source = "stripe_reversals WHERE payment_intent = $1";
        self.value("COALESCE(SUM(amount), 0)", source, &[payment_intent.into()]).await
    }
}
