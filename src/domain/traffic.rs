//! How requests are counted for the question "why was I refused?".

use compact_str::CompactString;

use super::id::{AccountId, TokenId};
use super::time::{DAY, HOUR, Millis};

/// How long the counts are kept.
pub const KEPT_FOR: Millis = 90 * DAY;

/// What the requests of one count have in common. A route or a bucket that they lack is empty.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TrafficKey {
    /// Hours since 1970.
    pub hour: i64,
    pub account: AccountId,
    pub route: CompactString,
    pub outcome: &'static str,
    pub bucket: CompactString,
}

#[derive(Clone, Copy, Default)]
pub struct TrafficCount {
    pub requests: i64,
    /// Those for which the backend gave a 5xx or no response.
    pub failed: i64,
}

/// What one replica has counted since its last batch.
#[derive(Default)]
pub struct TrafficBatch {
    /// In order, with no key twice.
    pub counts: Vec<(TrafficKey, TrafficCount)>,
    /// When each token was last accepted, in order of id.
    pub uses: Vec<(TokenId, Millis)>,
}

pub fn hour_of(at: Millis) -> i64 {
    at.div_euclid(HOUR)
}

/// Whether the gateway declined a request with this outcome. A backend's failure is not a refusal.
pub fn is_refusal(outcome: &str) -> bool {
    !NOT_REFUSALS.contains(&outcome)
}

pub const NOT_REFUSALS: [&str; 4] = ["forwarded", "served", "upstream_error", "upstream_timeout"];

impl std::ops::AddAssign for TrafficCount {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.failed += other.failed;
    }
}
