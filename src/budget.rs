//! What the gateway has only so much of, shared out so that no account can take it all.

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus::IntGauge;

use crate::domain::id::AccountId;
use crate::domain::refusal::Refusal;

/// Bodies up to this are bounded by the number of requests, and so are never refused for memory.
const SMALL_BODY: usize = 64 << 10;
/// Bodies held whole, over all requests. One account may have a quarter.
const MOST_BUFFERED: usize = 1 << 30;

pub struct Budget {
    total: usize,
    each: usize,
    taken: Mutex<(usize, HashMap<AccountId, usize>)>,
}

/// Bytes that are kept in memory for one account.
pub struct Buffer<'a> {
    budget: &'a Budget,
    account: AccountId,
    held: usize,
}

/// How many requests a replica takes, and how much memory their bodies may use.
pub struct Capacity {
    requests: Budget,
    buffers: Budget,
    in_flight: IntGauge,
}

/// One request's share of the capacity, until its response's last byte.
pub struct Permit {
    capacity: &'static Capacity,
    pub buffer: Buffer<'static>,
}

impl Budget {
    pub fn new(total: usize, each: usize) -> Self {
        Self { total, each, taken: Mutex::default() }
    }

    pub fn buffer(&self, account: AccountId) -> Buffer<'_> {
        Buffer { budget: self, account, held: 0 }
    }

    fn take(&self, account: AccountId, amount: usize) -> Result<(), Refusal> {
        let (total, by_account) = &mut *self.taken.lock();
        let own = by_account.get(&account).copied().unwrap_or(0);
        if *total + amount > self.total || own + amount > self.each {
            return Err(Refusal::busy());
        }
        *total += amount;
        by_account.insert(account, own + amount);
        Ok(())
    }

    fn give_back(&self, account: AccountId, amount: usize) {
        let (total, by_account) = &mut *self.taken.lock();
        *total -= amount;
        if let Some(own) = by_account.remove(&account).filter(|own| *own > amount) {
            by_account.insert(account, own - amount);
        }
    }
}

impl Buffer<'_> {
    pub fn hold(&mut self, bytes: usize) -> Result<(), Refusal> {
        let counted = (self.held + bytes).saturating_sub(SMALL_BODY) - self.counted();
        if counted > 0 {
            self.budget.take(self.account, counted)?;
        }
        self.held += bytes;
        Ok(())
    }

    /// Lets go of all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let before = self.counted();
        self.held = self.held.min(bytes);
        if before > self.counted() {
            self.budget.give_back(self.account, before - self.counted());
        }
    }

    fn counted(&self) -> usize {
        self.held.saturating_sub(SMALL_BODY)
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl Capacity {
    /// One account may have three quarters of the `requests`: many operators have one large customer.
    pub fn new(requests: usize, in_flight: IntGauge) -> Self {
        Self {
            requests: Budget::new(requests, requests / 4 * 3),
            buffers: Budget::new(MOST_BUFFERED, MOST_BUFFERED / 4),
            in_flight,
        }
    }

    pub fn enter(&'static self, account: AccountId) -> Result<Permit, Refusal> {
        self.requests.take(account, 1)?;
        self.in_flight.inc();
        Ok(Permit { capacity: self, buffer: self.buffers.buffer(account) })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.capacity.requests.give_back(self.buffer.account, 1);
        self.capacity.in_flight.dec();
    }
}
