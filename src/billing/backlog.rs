//! The ledger's three queues, which of them an order joins, and how far behind each is.
//!
//! Nearly everything goes through the main queue. An account is set aside while its rows are locked or damaged, or
//! while it stores large responses, so that it delays no other.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::order::Order;
use crate::batch::Queue;
use crate::domain::id::AccountId;

/// A request is not forwarded while older work has waited this long, since its own charge might not be made in time.
const LONGEST_LAG: Duration = Duration::from_secs(5);
/// A stored response over this size takes longer to write than the rest of its batch.
const LARGE_RESPONSE: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Main,
    Stuck,
    Bulky,
}

#[derive(Default)]
pub struct Backlog {
    /// For each class.
    queues: [Queue<Order>; 3],
    waiting: Mutex<Waiting>,
}

/// Since when the oldest order has waited.
#[derive(Default)]
struct Waiting {
    main: Option<Instant>,
    stuck: HashMap<AccountId, Instant>,
    bulky: HashMap<AccountId, Instant>,
}

impl Backlog {
    pub fn queue(&self, class: Class) -> &Queue<Order> {
        &self.queues[class as usize]
    }

    pub fn push(&self, order: Order) {
        let (account, waiting) = (order.work.account(), self.waiting.lock());
        let class = if order.is_stuck || waiting.stuck.contains_key(&account) {
            Class::Stuck
        } else if is_bulky(&order) || waiting.bulky.contains_key(&account) {
            Class::Bulky
        } else {
            Class::Main
        };
        drop(waiting);
        self.queue(class).push(order);
    }

    pub fn is_behind(&self, account: AccountId) -> bool {
        let waiting = self.waiting.lock();
        let oldest = [waiting.main.as_ref(), waiting.stuck.get(&account), waiting.bulky.get(&account)];
        oldest.into_iter().flatten().any(|since| since.elapsed() > LONGEST_LAG)
    }

    /// Notes all that a queue's writer has yet to record.
    pub fn note(&self, class: Class, orders: &[Order]) {
        let by_account = |belongs: fn(&Order) -> bool| {
            let mut oldest = HashMap::default();
            for order in orders.iter().filter(|order| belongs(order)) {
                let since = oldest.entry(order.work.account()).or_insert(order.since);
                *since = order.since.min(*since);
            }
            oldest
        };
        match class {
            Class::Main => self.waiting.lock().main = orders.iter().map(|order| order.since).min(),
            Class::Stuck => self.waiting.lock().stuck = by_account(|order| order.is_stuck),
            Class::Bulky => self.waiting.lock().bulky = by_account(is_bulky),
        }
    }
}

fn is_bulky(order: &Order) -> bool {
    order.work.bytes() > LARGE_RESPONSE
}
