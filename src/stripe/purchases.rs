//! Credits that are bought, and taken back again by refunds and disputes.
//!
//! Each event only adds a fact. What is taken back is computed from all facts, so their order does not matter.

use super::objects::{Charge, CheckoutSession, Dispute, Seconds};
use super::{ACCOUNT_KEY, CREDITS_KEY, Error, Result, Stripe, account_in, customer};
use crate::domain::id::AccountId;
use crate::manage::credits::{self, Grant};
use crate::manage::input::Patch;
use crate::manage::{Action, accounts};
use crate::store::registry::Edit;
use crate::store::stripe::{Purchase, Reversal};

/// `amount_refunded` is cumulative, so the largest is the latest.
pub fn refunds(Charge { amount_refunded, payment_intent }: Charge) -> Reversal {
    Reversal { payment_intent, id: "refunds".to_owned(), amount: amount_refunded, version: amount_refunded }
}

/// A closing outranks the opening, and a later closing an earlier one, since a lost dispute can still be won.
pub fn dispute(Dispute { id, amount, status, payment_intent }: Dispute, closed_at: Option<Seconds>) -> Reversal {
    let is_returned = closed_at.is_some() && matches!(status.as_str(), "won" | "warning_closed");
    let version = closed_at.map_or(-1, Seconds::millis);
    Reversal { payment_intent, id, amount: if is_returned { 0 } else { amount }, version }
}

impl Stripe<'_> {
    /// `has_succeeded` is for a payment that takes days, such as a bank transfer, once it has arrived.
    pub(super) async fn complete_session(self, session: CheckoutSession, has_succeeded: bool) -> Result<()> {
        let is_paid = has_succeeded || matches!(session.payment_status.as_str(), "paid" | "no_payment_required");
        // A repeat is known before its account is looked for, since that may have been erased.
        if !is_paid || self.store.session().await?.has_purchase(&session.id).await? {
            return Ok(());
        }
        let name = session.metadata.metergate_account.as_deref().ok_or_else(|| missing(ACCOUNT_KEY))?;
        let (account, credits) = (accounts::find(self.store, name).await?.account.id, credits_of(&session)?);
        let action = if credits.is_some() { Action::GrantCredits } else { Action::ChangeAccount };
        let mut edit = self.edit(action, Some(account)).await?;
        if let Some(id) = &session.customer {
            customer::note(&mut edit, account, id, session.created.millis()).await?;
        }
        edit.db.remove_stripe_problem(&session.id).await?;
        if let Some(credits) = credits
            && !edit.db.has_purchase(&session.id).await?
        {
            self.grant(&mut edit, account, credits, session.id.clone()).await?;
            let CheckoutSession { id: session, payment_intent, amount_total, .. } = session;
            let amount = amount_total.unwrap_or(0);
            let purchase =
                Purchase { session, account, payment_intent, credits, amount, taken_back: 0, corrections: 0 };
            self.settle(&mut edit, purchase).await?;
        }
        Ok(edit.commit().await?)
    }

    /// It is recorded even if no session has this payment, since that session's event may be yet to come.
    pub(super) async fn reverse(self, reversal: Reversal, subject: &str) -> Result<()> {
        let known = self.store.session().await?.purchase_paid_by(&reversal.payment_intent).await?;
        let mut edit = self.edit(Action::GrantCredits, known.map(|purchase| purchase.account)).await?;
        edit.db.save_reversal(&reversal).await?;
        edit.db.remove_stripe_problem(subject).await?;
        if let Some(purchase) = edit.db.purchase_paid_by(&reversal.payment_intent).await? {
            self.settle(&mut edit, purchase).await?;
        }
        Ok(edit.commit().await?)
    }

    /// Takes or returns the difference between what has been taken back and what should be, and saves the purchase.
    async fn settle(self, edit: &mut Edit, mut purchase: Purchase) -> Result<()> {
        let reversed = match &purchase.payment_intent {
            Some(payment) => edit.db.reversed_amount(payment).await?,
            None => 0,
        };
        let due = share(&purchase, reversed);
        if due != purchase.taken_back {
            purchase.corrections += 1;
            let reference = format!("{}/{}", purchase.session, purchase.corrections);
            self.grant(edit, purchase.account, purchase.taken_back - due, reference).await?;
            purchase.taken_back = due;
        }
        Ok(edit.db.save_purchase(&purchase).await?)
    }

    async fn grant(self, edit: &mut Edit, account: AccountId, credits: i64, reference: String) -> Result<()> {
        let account = account_in(edit, account).await?;
        credits::grant_in(edit, self.config, account, Grant { credits, reference, expires: Patch::Keep }).await?;
        Ok(())
    }
}

/// A session that starts a subscription or saves a card need not buy any.
fn credits_of(session: &CheckoutSession) -> Result<Option<i64>> {
    let Some(written) = &session.metadata.metergate_credits else {
        let is_payment = session.mode.as_deref().is_none_or(|mode| mode == "payment");
        return if is_payment { Err(missing(CREDITS_KEY)) } else { Ok(None) };
    };
    let problem = || format!("`metadata.{CREDITS_KEY}` is `{}`, not a whole number above 0", written.escape_debug());
    written.trim().parse().ok().filter(|credits| *credits > 0).map(Some).ok_or_else(|| Error::Invalid(problem()))
}

fn missing(key: &str) -> Error {
    Error::Invalid(format!("the session has no `metadata.{key}`"))
}

/// The credits that this much of the payment bought, rounded down.
fn share(Purchase { credits, amount, .. }: &Purchase, reversed: i64) -> i64 {
    let share = (i128::from(*credits) * i128::from(reversed)).checked_div(i128::from(*amount));
    share.map_or(0, |share| share.clamp(0, i128::from(*credits)) as i64)
}
