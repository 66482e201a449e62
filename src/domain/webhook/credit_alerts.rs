//! When an account is told that its credits are low, or gone.
//!
//! Its credits are its balance with what its open jobs hold, since a job gives back what it does not use.

use std::str::FromStr;

use serde::Serialize;

use crate::domain::scalar;

/// By default, credits are low below this fraction of the balance after the last grant or renewal.
const DEFAULT_DIVISOR: u64 = 5;

/// An account's own threshold, as an operator gives it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct LowCredits(pub i64);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CreditAlerts {
    /// The balance after the last grant or renewal.
    pub funded: i64,
    pub low_sent: bool,
    pub exhausted_sent: bool,
}

impl CreditAlerts {
    /// Credits are low below this. `own` is the account's `low_credits`.
    pub fn threshold(&self, own: Option<i64>) -> i64 {
        own.unwrap_or(self.funded.max(0).unsigned_abs().div_ceil(DEFAULT_DIVISOR).cast_signed())
    }

    /// A grant or a renewal has left this balance.
    pub fn fund(&mut self, balance: i64) {
        (self.funded, self.exhausted_sent) = (balance, false);
    }

    /// Follows a change to `credits`, and says whether `credits.low` is to be sent.
    pub fn update(&mut self, threshold: i64, credits: i64, has_fallen: bool) -> bool {
        let is_news = credits < threshold && has_fallen && !self.low_sent;
        self.low_sent = credits < threshold && (self.low_sent || is_news);
        is_news
    }

    /// Whether a request that is refused for credits is to cause `credits.exhausted`.
    pub fn is_newly_exhausted(&self, threshold: i64, credits: i64) -> bool {
        // An account that has nothing is low whatever its threshold.
        credits < threshold.max(1) && !self.exhausted_sent
    }
}

impl FromStr for LowCredits {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let credits = scalar::whole_number(text.trim()).and_then(|credits| i64::try_from(credits).ok());
        credits.map(Self).ok_or_else(|| "must be a whole number of credits, from 0 up".to_owned())
    }
}
