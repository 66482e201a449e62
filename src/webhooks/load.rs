//! The attempts under way on one replica, and the limits that keep receivers that hang from crowding out the rest.

use foldhash::HashMap;

use crate::domain::id::AccountId;

/// Each attempt holds a socket.
const MOST_ATTEMPTS: usize = 2000;
/// For one receiver, and for all of one customer's. The second leaves room for each of its endpoints and its jobs.
const USUAL: Limits = Limits { receiver: 64, customer: 750 };
/// Once half of the room is taken, the rest is kept for those that have little under way.
const CROWDED: Limits = Limits { receiver: 2, customer: 24 };

struct Limits {
    receiver: usize,
    customer: usize,
}

#[derive(Clone, Default)]
pub struct Load {
    total: usize,
    receivers: HashMap<i64, usize>,
    /// Without the operator, whose receivers are few and trusted.
    customers: HashMap<AccountId, usize>,
}

impl Load {
    pub fn is_full(&self) -> bool {
        self.total >= MOST_ATTEMPTS
    }

    pub fn has_room(&self, owner: AccountId, receiver: i64) -> bool {
        let limits = self.limits();
        !self.is_full()
            && self.receivers.get(&receiver).is_none_or(|count| *count < limits.receiver)
            && self.customers.get(&owner).is_none_or(|count| *count < limits.customer)
    }

    /// The receivers and the customers that are at their limits.
    pub fn at_limit(&self) -> (Vec<i64>, Vec<AccountId>) {
        let limits = self.limits();
        (reaching(&self.receivers, limits.receiver), reaching(&self.customers, limits.customer))
    }

    pub fn add(&mut self, owner: AccountId, receiver: i64) {
        self.total += 1;
        *self.receivers.entry(receiver).or_default() += 1;
        if owner != AccountId::NOBODY {
            *self.customers.entry(owner).or_default() += 1;
        }
    }

    fn limits(&self) -> Limits {
        if self.total < MOST_ATTEMPTS / 2 { USUAL } else { CROWDED }
    }
}

fn reaching<K: Copy>(counts: &HashMap<K, usize>, limit: usize) -> Vec<K> {
    counts.iter().filter(|(_, count)| **count >= limit).map(|(key, _)| *key).collect()
}
