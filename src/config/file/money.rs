//! The sections on what requests cost, and how credits are got.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::Text;
use crate::config::section::{section, sections, written};
use crate::config::setting::{Choice, Either, Many, OneOrList, Setting, Whole};
use crate::domain::count::Figure;
use crate::domain::limit::Limit;
use crate::domain::outcome::{Outcome, Statuses};
use crate::domain::plan::{Cap, PlanCredits};
use crate::domain::price::Price;

pub type Costs = Either<Setting<Whole>, OneOrList<Cost>>;

sections! {
    /// N units cost base + (each + extras) * ceil(max(0, N - included) / per).
    Cost {
        /// Credits a block of units, or rows of which the first that fits decides. The last row has no condition.
        each: Either<Setting<Whole>, Vec<PriceRow>>,
        /// Every row that fits is added to `each`.
        #[serde(deserialize_with = "section")]
        extras: Vec<PriceRow>,
        /// The units asked for: a number, or a field like `limit`, `a[].b` (their sum), `query:limit`. Default: 1.
        reserve: Text,
        /// The units delivered: a field ("[]" if the response is a list), `header:NAME`, `{ items, where }`, or a list of these.
        count: Option<Value>,
        /// Charged once. Default: 0.
        base: Setting<Whole>,
        /// Units that `base` covers. Default: 0.
        included: Setting<Whole>,
        /// Units in a block. Default: 1.
        per: Setting<Whole>,
        /// The response's field, or `header:NAME`, in which the backend gives the charge in credits.
        reported: Setting<Figure>,
        /// Fields or `header:NAME`, each with a value, a list of values, or `above`, `present` or `host`. Of a list of these, any one.
        #[serde(deserialize_with = "written")]
        when: Option<Value>,
        /// Only for accounts on these plans.
        plans: Many<String>,
    }

    PriceRow {
        /// Fields or `header:NAME`, each with a value, a list of values, or `above`, `present` or `host`. Of a list of these, any one.
        #[serde(deserialize_with = "written")]
        when: Option<Value>,
        /// Only for accounts on these plans.
        plans: Many<String>,
        credits: Setting<Whole>,
    }

    OutcomeRule {
        /// Like 404 or 2xx, or a list of these.
        #[serde(deserialize_with = "written")]
        status: Option<Many<Statuses>>,
        /// Fields of a JSON response, each with a value or a list of values.
        #[serde(deserialize_with = "section")]
        body: Map<String, Value>,
        then: Setting<Choice<Outcome>>,
    }

    Plan {
        /// By `bucket` or `bucket.route`.
        #[serde(deserialize_with = "section")]
        limits: IndexMap<String, Setting<Limit>>,
        /// An allowance like `50000/month`, which is renewed each period; or a number, which an account gets once.
        credits: Setting<PlanCredits>,
        /// How much of what is left of the allowance is carried into the next period: a number, or `unlimited`.
        rollover: Setting<Cap>,
        overage: Overage,
        /// The id of the recurring price at Stripe that gives this plan, like price_123.
        stripe_price: Text,
    }

    /// Lets the balance go below zero, to be invoiced when the period ends.
    Overage {
        /// How far: a number, or `unlimited`.
        credits: Setting<Cap>,
        /// The price of 1,000 of them, in the currency of `prices`.
        per_1000: Setting<Price>,
    }

    /// For quotes. The whole purchase takes the rate of its tier.
    Prices {
        /// Default: USD.
        currency: Text,
        /// The smallest purchase, in credits.
        minimum: Setting<Whole>,
        #[serde(deserialize_with = "section")]
        tiers: Vec<Tier>,
    }

    Tier {
        /// The largest purchase at this rate. The last tier needs none.
        up_to: Setting<Whole>,
        per_1000: Setting<Price>,
    }

    /// Takes payments, in the portal. Unset: none are taken.
    Stripe {
        /// An API key: sk_... or rk_...
        secret_key: Text,
        /// The signing secret of the endpoint /webhooks/stripe on the portal's port: whsec_...
        webhook_secret: Text,
        /// Default: https://api.stripe.com.
        api_url: Text,
    }
}
