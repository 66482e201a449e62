//! The price at which a job was started. The job keeps it, whatever the configuration becomes.

use serde::{Deserialize, Serialize};

use super::cost::{self, Cost};
use super::field::Field;
use super::json::Document;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    each: i64,
    count: Option<String>,
}

impl Terms {
    pub fn new(cost: &Cost) -> Self {
        Self { each: cost.each, count: cost.count.as_ref().map(Field::to_string) }
    }

    /// The units that a poll shows as delivered.
    pub fn units_in(&self, poll: &Document) -> Option<i64> {
        cost::counted(poll, &self.count.as_ref()?.parse().ok()?)
    }

    /// What a job that has ended costs, before its reservation caps that.
    pub fn price(&self, delivered: Option<i64>, is_done: bool) -> i64 {
        match self.count {
            Some(_) => self.each.saturating_mul(delivered.unwrap_or(is_done.into())),
            None if is_done => i64::MAX,
            None => 0,
        }
    }

    /// Takes the higher of the two prices, or a cheap submit could be continued with expensive work.
    pub fn raise_to(&mut self, other: &Self) {
        self.each = self.each.max(other.each);
        self.count = self.count.take().or_else(|| other.count.clone());
    }
}
