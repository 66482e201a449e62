//! What a stream costs, once its response's head is known.

use std::time::Duration;

use super::count::{Count, Delivery};
use super::stream::{Gauge, Passed, StreamUnit};
use super::terms::{Bill, PartTerms, Terms};

/// The prices of a response that has been charged its reservation, and has yet to pass.
#[derive(Clone, Debug)]
pub struct StreamTerms {
    /// For the parts of the cost that the response's head has decided.
    decided: Bill,
    parts: Vec<(StreamUnit, PartTerms)>,
}

impl Terms {
    /// What is left to count as the response passes, if anything.
    pub fn for_stream(&self, delivery: Delivery) -> Option<StreamTerms> {
        if !self.counts_a_stream() {
            return None;
        }
        let (mut decided, mut parts) = (Self::default(), Vec::new());
        for part in self.parts.iter().cloned() {
            match part.count().and_then(Count::stream_unit).filter(|_| part.measure(delivery).reported.is_none()) {
                Some(unit) => parts.push((unit, part)),
                None => decided.parts.push(part),
            }
        }
        (!parts.is_empty()).then(|| StreamTerms { decided: decided.charge(delivery), parts })
    }
}

impl StreamTerms {
    /// How many of `unit` are reserved, if it is counted.
    pub fn reserved(&self, unit: StreamUnit) -> Option<i64> {
        self.parts.iter().filter(|(own, _)| *own == unit).map(|(_, part)| part.asked).min()
    }

    pub fn longest(&self) -> Option<Duration> {
        self.reserved(StreamUnit::Seconds).map(|seconds| Duration::from_secs(seconds.unsigned_abs()))
    }

    pub fn bill(&self, passed: Passed) -> Bill {
        let add = |bill: Bill, (unit, part): &(_, PartTerms)| bill.add(part, passed.count(*unit).min(part.asked), None);
        self.parts.iter().fold(self.decided, add)
    }

    pub fn gauge(&self, is_events: bool) -> Gauge {
        let most = |unit| self.reserved(unit).unwrap_or(i64::MAX);
        Gauge::new(most(StreamUnit::Lines), most(StreamUnit::Bytes), is_events)
    }
}
