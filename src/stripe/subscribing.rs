//! Starts a subscription. An account has one checkout that can be paid, so two tabs cannot start two.

use http::StatusCode;
use serde::de::IgnoredAny;

use super::api::Form;
use super::objects::CheckoutProgress;
use super::{ACCOUNT_KEY, Buyer, Error, Result, Stripe};
use crate::domain::id::AccountId;
use crate::store::stripe::Checkout;

/// A try is repeated only if another tab got in between, and the next one finds what that tab did.
const MOST_TRIES: usize = 3;

impl Stripe<'_> {
    /// Returns the page on which to pay.
    pub(super) async fn subscribe(self, buyer: &Buyer<'_>, price: &str) -> Result<String> {
        for _ in 0..MOST_TRIES {
            if let Some(url) = self.try_to_subscribe(buyer, price).await? {
                return Ok(url);
            }
        }
        Err(Error::Invalid("another checkout of yours is under way; finish that one, or try again".to_owned()))
    }

    async fn try_to_subscribe(self, buyer: &Buyer<'_>, price: &str) -> Result<Option<String>> {
        let account = buyer.account;
        let last = self.store.session().await?.last_checkout(account.id).await?;
        if let Some(last) = &last {
            match self.progress_of(&last.session).await? {
                CheckoutProgress { subscription: Some(id), .. } => self.refuse_while_billed(account.id, &id).await?,
                open if open.is_open() && last.price == price => return Ok(open.url),
                open if open.is_open() && !self.expire(&last.session).await? => return Ok(None),
                _ => {}
            }
        }
        let form = Form::of("mode", "subscription")
            .with("line_items[0][price]", price)
            .with(format!("subscription_data[metadata][{ACCOUNT_KEY}]"), &account.name);
        let page = self.checkout(buyer, form).await?;
        // If another tab has stored its own meanwhile, nobody learns this one's URL.
        let new = Checkout { session: page.id, price: price.to_owned() };
        let is_stored = self.store.session().await?.replace_checkout(account.id, last.as_ref(), &new).await?;
        Ok(is_stored.then_some(page.url))
    }

    async fn progress_of(self, session: &str) -> Result<CheckoutProgress> {
        match self.get(&["checkout", "sessions", session], Form::default()).await {
            // It was made with another key, such as a sandbox's.
            Err(Error::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(CheckoutProgress::default()),
            progress => progress,
        }
    }

    /// False if it is no longer open, perhaps because it has just been paid.
    async fn expire(self, session: &str) -> Result<bool> {
        match self.post::<IgnoredAny>(&["checkout", "sessions", session, "expire"], Form::default()).await {
            Err(Error::Refused { status: StatusCode::BAD_REQUEST, .. }) => Ok(false),
            expired => expired.map(|_| true),
        }
    }

    /// The event of a checkout's subscription may be yet to come, so this asks Stripe.
    async fn refuse_while_billed(self, account: AccountId, id: &str) -> Result<()> {
        self.follow(id).await?;
        let found = self.store.session().await?.subscription(id).await?;
        let problem = match found.filter(|found| found.account == Some(account)) {
            Some(found) if found.is_live() => "you have just subscribed; load the Billing page again to see your plan",
            Some(found) if found.awaits_payment() => "your payment for a subscription is still being processed",
            _ => return Ok(()),
        };
        Err(Error::Invalid(problem.to_owned()))
    }
}
