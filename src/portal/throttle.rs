//! Bounds what one address or one account can ask of a replica's portal in a minute.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;

use http::StatusCode;
use parking_lot::Mutex;

use crate::domain::id::AccountId;
use crate::domain::time::Millis;
use crate::web::failure::Failure;

/// Keys are hashed onto these, so memory is fixed however many addresses call. Few ever share one.
const COUNTERS: usize = 1 << 16;
const MINUTE: Millis = 60_000;

#[derive(Clone, Copy, Hash)]
pub enum Use {
    Page(IpAddr),
    SignIn(IpAddr),
    Change(AccountId),
}

pub struct Throttle {
    hasher: RandomState,
    /// When each counter's minute ends, and its count.
    counters: Mutex<Vec<(Millis, u32)>>,
}

impl Use {
    /// Each is far more than an office full of people needs.
    fn most_per_minute(self) -> u32 {
        match self {
            Self::Page(_) => 1200,
            Self::SignIn(_) => 30,
            Self::Change(_) => 120,
        }
    }
}

impl Default for Throttle {
    fn default() -> Self {
        Self { hasher: RandomState::new(), counters: Mutex::new(vec![(0, 0); COUNTERS]) }
    }
}

impl Throttle {
    pub fn count(&self, what: Use, now: Millis) -> Result<(), Failure> {
        let mut counters = self.counters.lock();
        let (ends_at, count) = &mut counters[self.hasher.hash_one(what) as usize % COUNTERS];
        if *ends_at <= now {
            (*ends_at, *count) = (now + MINUTE, 0);
        }
        if *count >= what.most_per_minute() {
            return Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", "too many tries; wait a minute"));
        }
        *count += 1;
        Ok(())
    }
}
