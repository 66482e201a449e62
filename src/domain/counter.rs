//! The names of shared numbers: rate counters, slots and balances.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::bucket::{Bucket, Counts, Kind, Scope};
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

/// What divides a bucket's counter into many.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Address(IpAddr),
    Value(&'a [u8]),
    /// All the values that this owner has no room for.
    Overflow(i64),
}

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
    /// Then this is the count of one slot, whose units come back at `ends_at`.
    pub is_sliding: bool,
    pub ends_at: Millis,
    pub used: i64,
    /// The part of `used` that one replica has admitted while Redis was down, and has not yet saved.
    pub added: i64,
    /// When `used` was read, on Redis's clock, or 0 if that is not known.
    pub seen_at: Millis,
}

impl WindowCount {
    pub fn new(counter: Counter, period: Period, ends_at: Millis, used: i64) -> Self {
        Self { counter, period, is_sliding: false, ends_at, used, added: 0, seen_at: 0 }
    }

    /// Tells the counts of one sliding window apart.
    pub fn slot(&self) -> Millis {
        if self.is_sliding { self.ends_at } else { 0 }
    }

    pub fn key(&self) -> (Counter, Period, Millis) {
        (self.counter, self.period, self.slot())
    }
}

impl BucketKey {
    /// Open jobs and saved counters hold these keys, so the recipe is part of the stored format.
    pub fn new(bucket: &Bucket, route: Option<&str>) -> Self {
        let parts = [bucket.scope.name(), bucket.kind.name(), &bucket.name, route.unwrap_or("")];
        let counts = Some(bucket.counts).filter(|counts| *counts != Counts::Requests).map(Counts::name);
        Self(first_bits(&Sha256::digest(parts.into_iter().chain(counts).collect::<Vec<_>>().join("\n"))))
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
            Scope::Gateway | Scope::Ip => Self { account: AccountId::NOBODY, key },
        }
    }

    /// Another counter for each `variant` other than 0, which the client does not choose.
    pub fn vary(self, variant: u64) -> Self {
        // Multiplying by an odd number gives each variant its own bits, and spreads them.
        Self { key: self.key ^ variant.wrapping_mul(0x9E37_79B9_7F4A_7C15).cast_signed(), ..self }
    }

    /// Another counter for each `part`. A client could search for two values whose hashes meet, so the key also holds
    /// the bucket's kind: the script must never read one kind's state as another's.
    pub fn divide(self, kind: Kind, part: Part) -> Self {
        let hash = Sha256::new().chain_update(self.key.to_be_bytes());
        let hash = match part {
            Part::Address(IpAddr::V4(address)) => hash.chain_update("4").chain_update(address.octets()),
            Part::Address(IpAddr::V6(address)) => hash.chain_update("6").chain_update(&address.octets()[..8]),
            Part::Value(value) => hash.chain_update("v").chain_update(value),
            Part::Overflow(owner) => hash.chain_update("o").chain_update(owner.to_be_bytes()),
        };
        Self { key: first_bits(&hash.finalize()) & !3 | kind as i64, ..self }
    }

    pub fn from_bytes(bytes: [u8; Self::SIZE]) -> Self {
        let number = i128::from_be_bytes(bytes);
        Self { account: AccountId((number >> 64) as i64), key: number as i64 }
    }

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        (u128::from(self.account.0.cast_unsigned()) << 64 | u128::from(self.key.cast_unsigned())).to_be_bytes()
    }
}

fn first_bits(digest: &[u8]) -> i64 {
    digest.first_chunk().copied().map_or(0, i64::from_be_bytes)
}
