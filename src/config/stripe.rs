//! The Stripe account that takes payments, and the plans that it sells.

use indexmap::IndexMap;
use secrecy::SecretString;
use url::Url;

use super::diagnostic::{Checked, Diagnostic, Place};
use super::file::File;
use super::{Config, stores};

const DEFAULT_API_URL: &str = "https://api.stripe.com";

#[derive(Debug)]
pub struct Stripe {
    pub secret_key: SecretString,
    pub webhook_secret: SecretString,
    pub api_url: Url,
    /// The id of each plan's price, for the plans that are sold.
    pub prices: IndexMap<String, String>,
}

impl Stripe {
    pub fn plan_with_price(&self, price: &str) -> Option<&str> {
        self.prices.iter().find(|(_, id)| *id == price).map(|(plan, _)| plan.as_str())
    }
}

pub fn compile(file: &File) -> Checked<Option<Stripe>> {
    let (written, section, prices) = (&file.stripe, Place::of("stripe"), prices(file)?);
    if written.secret_key.get().is_none() && written.webhook_secret.get().is_none() {
        return Ok(None);
    }
    let place = section.key("secret_key");
    let secret_key = written.secret_key.required(&place)?.trim();
    let is_key = is_one_word(secret_key) && !secret_key.starts_with("pk_") && !secret_key.starts_with("whsec_");
    place.require(is_key, "must be a secret key (`sk_...`) or a restricted key (`rk_...`)")?;

    let place = section.key("webhook_secret");
    let webhook_secret = written.webhook_secret.required(&place)?.trim();
    let is_api_key = ["sk_", "rk_", "pk_"].iter().any(|prefix| webhook_secret.starts_with(prefix));
    place.require(is_one_word(webhook_secret) && !is_api_key, "must be the endpoint's signing secret (`whsec_...`)")?;

    let api_url = Url::parse(written.api_url.get().map_or(DEFAULT_API_URL, |url| url.trim())).ok().filter(is_base_url);
    let api_url =
        api_url.ok_or_else(|| section.key("api_url").error(format!("must be a URL like {DEFAULT_API_URL}")))?;

    let is_code = |code: &String| code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_alphabetic());
    let rule = "Stripe needs a currency's three-letter code, like USD";
    Place::of("prices").key("currency").require(file.prices.currency.get().is_none_or(is_code), rule)?;
    Ok(Some(Stripe { secret_key: secret_key.into(), webhook_secret: webhook_secret.into(), api_url, prices }))
}

pub fn warnings(config: &Config, found: &mut Vec<Diagnostic>) {
    let (Some(stripe), first_plan) = (&config.stripe, config.default_plan()) else { return };
    if stripe.prices.contains_key(first_plan) {
        let problem = "new accounts and ended subscriptions get the first plan without paying; put a free plan first";
        found.push(Place::of("plans").key(first_plan).key("stripe_price").error(problem));
    }
    if config.portal.is_none() {
        found.push(Place::of("stripe").error("there is no `portal`, on whose port Stripe's events arrive"));
    }
}

fn prices(file: &File) -> Checked<IndexMap<String, String>> {
    let mut prices = IndexMap::<String, String>::new();
    for (name, plan) in &file.plans {
        let Some(price) = plan.stripe_price.get().map(|price| price.trim()) else { continue };
        let place = Place::of("plans").key(name).key("stripe_price");
        let is_id = is_one_word(price) && !price.starts_with("prod_") && price.parse::<f64>().is_err();
        place.require(is_id, "must be the id of a recurring price, like `price_123`")?;
        if let Some((other, _)) = prices.iter().find(|(_, id)| *id == price) {
            return Err(place.error(format!("plan `{other}` has this price too, so a subscription could mean either")));
        }
        prices.insert(name.clone(), price.to_owned());
    }
    Ok(prices)
}

fn is_one_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn is_base_url(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https") && stores::is_bare(url)
}
