//! The names of shared numbers: rate counters, slots and balances.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::bucket::{Bucket, Scope};
use super::id::{AccountId, TokenId};
use super::limit::Period;
use super::time::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Counter {
    pub account: AccountId,
    pub key: i64,
}

/// A bucket, or one route's part of it, named alike by every replica and after every reload.
#[derive(Clone, Copy, Debug)]
pub struct BucketKey(i64);

/// What the database holds of a counter: a balance, or the slots that open jobs have taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub counter: Counter,
    pub amount: i64,
    /// Grows with each change, so that a late snapshot cannot replace a newer one.
    pub version: i64,
}

/// How much of one window has been used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowCount {
    pub counter: Counter,
    pub period: Period,
    pub ends_at: Millis,
    pub used: i64,
    /// The part of `used` that one replica has admitted while Redis was down, and has not yet saved.
    pub added: i64,
    /// When `used` was read, on Redis's clock, or 0 if that is not known.
    pub seen_at: Millis,
}

impl WindowCount {
    pub fn new(counter: Counter, period: Period, ends_at: Millis, used: i64) -> Self {
        Self { counter, period, ends_at, used, added: 0, seen_at: 0 }
    }

    pub fn key(&self) -> (Counter, Period) {
        (self.counter, self.period)
    }
}

impl BucketKey {
    /// Open jobs and saved counters hold these keys, so the recipe is part of the stored format.
    pub fn new(bucket: &Bucket, route: Option<&str>) -> Self {
        let parts = [bucket.scope.name(), bucket.kind.name(), &bucket.name, route.unwrap_or("")];
        let digest = Sha256::digest(parts.join("\n"));
        Self(digest.iter().take(8).fold(0, |key, byte| key << 8 | i64::from(*byte)))
    }
}

impl Counter {
    pub const SIZE: usize = 16;

    pub fn balance(account: AccountId) -> Self {
        Self { account, key: 0 }
    }

    pub fn is_balance(self) -> bool {
        self.key == 0
    }

    pub fn of_bucket(BucketKey(key): BucketKey, scope: Scope, account: AccountId, token: TokenId) -> Self {
        match scope {
            // Both halves are random, so within one account they do not collide.
            Scope::Token => Self { account, key: key ^ token.0 },
            Scope::Account => Self { account, key },
            Scope::Gateway => Self { account: AccountId::NOBODY, key },
        }
    }

    pub fn from_bytes(bytes: [u8; Self::SIZE]) -> Self {
        let number = i128::from_be_bytes(bytes);
        Self { account: AccountId((number >> 64) as i64), key: number as i64 }
    }

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        (u128::from(self.account.0.cast_unsigned()) << 64 | u128::from(self.key.cast_unsigned())).to_be_bytes()
    }
}
