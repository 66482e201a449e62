//! The price at which a job was started. The job keeps it, whatever the configuration becomes.

use serde::{Deserialize, Serialize};

use super::cost::{self, Cost};
use super::field::Field;
use super::json::Document;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    pub reserved: i64,
    each: i64,
    count: Option<String>,
}

impl Terms {
    pub fn new(cost: &Cost, reserved: i64) -> Self {
        Self { reserved, each: cost.each, count: cost.count.as_ref().map(Field::to_string) }
    }

    /// What a job that has ended keeps of its charge, going by its last poll.
    pub fn kept(&self, done: bool, poll: &Document) -> i64 {
        let Some(field) = self.count.as_ref().and_then(|name| name.parse().ok()) else {
            return if done { self.reserved } else { 0 };
        };
        let units = cost::counted(poll, &field).unwrap_or(i64::from(done));
        self.each.saturating_mul(units).min(self.reserved)
    }
}
