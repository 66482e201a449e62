//! What credits sell for, in exact decimal arithmetic.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::scalar::{self, is_digits};

/// The largest amount, balance or debt. The script's doubles are exact to nine times this.
pub const MAX_CREDITS: i64 = 1_000_000_000_000_000;

const PLACES: usize = 6;
const ONE: u64 = 1_000_000;
const HIGHEST: u64 = 1_000_000_000 * ONE;

/// The price of 1,000 credits, in millionths of the currency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Price(u64);

#[derive(Debug)]
pub struct Prices {
    pub currency: String,
    pub minimum: i64,
    /// In rising order.
    pub tiers: Vec<Tier>,
}

#[derive(Debug)]
pub struct Tier {
    pub up_to: Option<i64>,
    pub price: Price,
}

#[derive(Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Quote {
    pub credits: i64,
    pub currency: String,
    #[schema(value_type = String, example = "1.50")]
    pub per_1000: Price,
    #[schema(example = "7.50")]
    pub total: String,
}

impl Prices {
    /// The whole purchase takes one rate: the account's own, or that of its tier.
    pub fn quote(&self, credits: i64, own: Option<Price>) -> Result<Quote, String> {
        if !(self.minimum..=MAX_CREDITS).contains(&credits) {
            return Err(format!("`credits` must be from {} to {MAX_CREDITS}", self.minimum));
        }
        let tier = || self.tiers.iter().find(|tier| tier.up_to.is_none_or(|top| credits <= top));
        let price = own.or_else(|| tier().map(|tier| tier.price)).ok_or(match self.tiers[..] {
            [] => "there are no `prices` in the configuration",
            _ => "`prices` has no tier for this number of `credits`",
        })?;
        let total = Price::total(&[(credits, price)]);
        Ok(Quote { credits, currency: self.currency.clone(), per_1000: price, total })
    }
}

impl Price {
    /// What these credits cost together, each at its price, rounded half up to two places.
    pub fn total(purchases: &[(i64, Self)]) -> String {
        let exact = purchases.iter().map(|(credits, price)| u128::from(credits.unsigned_abs()) * u128::from(price.0));
        let per_cent = u128::from(1000 * ONE / 100);
        let cents = (exact.sum::<u128>() + per_cent / 2) / per_cent;
        format!("{}.{:02}", cents / 100, cents % 100)
    }
}

impl FromStr for Price {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), "0"));
        let readable = is_digits(whole) && is_digits(fraction) && fraction.len() <= PLACES;
        let millionths = readable.then(|| format!("{whole}{fraction:0<PLACES$}").parse().ok()).flatten();
        millionths
            .filter(|millionths| *millionths <= HIGHEST)
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a price; write it like 1.50, with at most {PLACES} decimal places"))
    }
}

impl Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let fraction = format!("{:0PLACES$}", self.0 % ONE);
        write!(f, "{}.{:0<2}", self.0 / ONE, fraction.trim_end_matches('0'))
    }
}

impl Serialize for Price {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Price {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar::deserialize(deserializer)
    }
}
