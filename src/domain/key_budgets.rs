//! The limits that a customer gives a key in the portal.

use serde::{Deserialize, Serialize};

use super::bucket::Limits;
use super::limit::Limit;

/// Which of a token's limits are its customer's own.
#[derive(Default, Deserialize, Serialize)]
pub struct Budgets {
    pub own: Limits,
    /// What staff had set on the token in their place.
    pub replaced: Limits,
}

impl Budgets {
    /// A token's limits without its customer's budgets. One that staff have changed since is theirs.
    pub fn staff_limits(&self, limits: &Limits) -> Limits {
        let staffs = |(name, limit): (&String, &Limit)| {
            let limit = if self.own.get(name) == Some(limit) { self.replaced.get(name)? } else { limit };
            Some((name.clone(), *limit))
        };
        limits.iter().filter_map(staffs).collect()
    }
}
