//! What earlier imports said of an account, so that a repeat does not undo what happened since.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::domain::id::TokenId;
use crate::domain::secret::SecretHash;
use crate::domain::time::Millis;
use crate::manage::accounts::AccountChange;
use crate::manage::input::LimitChanges;
use crate::manage::tokens::TokenChange;

/// Each field's latest value. One that a later line leaves out is not forgotten.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub account: AccountChange,
    /// All that imports have granted for good.
    pub credits: i64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub expiring: BTreeMap<Millis, i64>,
    /// With the id, because a rotated token no longer has the hash.
    pub tokens: HashMap<SecretHash, (TokenId, TokenChange)>,
}

/// The part of `given` that is news, which `last` then holds too.
pub fn account_news(given: &AccountChange, last: &mut AccountChange) -> AccountChange {
    AccountChange {
        plan: news(&given.plan, &mut last.plan),
        extended: news(&given.extended, &mut last.extended),
        suspended: news(&given.suspended, &mut last.suspended),
        limits: limit_news(&given.limits, &mut last.limits),
        price_per_1000: news(&given.price_per_1000, &mut last.price_per_1000),
        email: news(&given.email, &mut last.email),
        metadata: news(&given.metadata, &mut last.metadata),
        billing_anchor: news(&given.billing_anchor, &mut last.billing_anchor),
        next_plan: news(&given.next_plan, &mut last.next_plan),
        plan_credits: news(&given.plan_credits, &mut last.plan_credits),
        overage: news(&given.overage, &mut last.overage),
        low_credits: news(&given.low_credits, &mut last.low_credits),
        stripe_customer: news(&given.stripe_customer, &mut last.stripe_customer),
    }
}

pub fn token_news(given: &TokenChange, last: &mut TokenChange) -> TokenChange {
    TokenChange {
        name: news(&given.name, &mut last.name),
        limits: limit_news(&given.limits, &mut last.limits),
        routes: news(&given.routes, &mut last.routes),
        ips: news(&given.ips, &mut last.ips),
        expires: news(&given.expires, &mut last.expires),
    }
}

fn limit_news(given: &LimitChanges, last: &mut LimitChanges) -> LimitChanges {
    given.iter().map(|(name, limit)| (name.clone(), news(limit, last.entry(name.clone()).or_default()))).collect()
}

/// A default value is one that says nothing.
fn news<T: Clone + Default + PartialEq>(given: &T, last: &mut T) -> T {
    if given == last || *given == T::default() {
        return T::default();
    }
    last.clone_from(given);
    given.clone()
}
