//! Which credits paid for a request.
//!
//! Each charge covers a span of its account's running total of charges. Payments mark the points of that total at
//! which the source changed, which is a few times in a period, so a span's sources can be looked up at any later time.

use serde::{Deserialize, Serialize};

use super::{Part, Source, Wallet};
use crate::domain::time::Millis;

/// Stands for the charges of a replica of format 1, which keeps no running total. Periods are numbered from 1.
pub(super) const UNPLACED: i64 = 0;

/// From this point of the running total on, charges were paid from this source. Before the first, none expired.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Payment {
    pub from: i64,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// Unset for a charge of format 1.
    pub from: Option<i64>,
    pub credits: i64,
}

/// What stands of a request's charges, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Paid(pub Vec<Span>);

impl Paid {
    pub fn credits(&self) -> i64 {
        self.0.iter().map(|span| span.credits).sum()
    }

    /// Takes off the credits that were spent last, which are the longest-lived.
    pub fn take_back(&mut self, mut credits: i64) -> Vec<Span> {
        let mut taken = Vec::new();
        for span in self.0.iter_mut().rev() {
            let part = super::take(&mut span.credits, &mut credits);
            taken.extend((part > 0).then(|| Span { from: span.from.map(|from| from + span.credits), credits: part }));
        }
        self.0.retain(|span| span.credits > 0);
        taken
    }
}

impl Wallet {
    pub(super) fn note_payment(&mut self, (source, credits): Part) {
        if source != self.paying {
            self.paying = source;
            self.journal.payments.push(Payment { from: self.charged, source });
        }
        self.charged += credits;
    }

    /// The longest-lived first. `stored` is in order, and has the payments within the span and the last before it.
    pub(super) fn sources_of(&self, span: Span, charged_at: Millis, stored: &[Payment]) -> Vec<Part> {
        let Some(from) = span.from else {
            return vec![(
                if charged_at < self.opened_at { Source::Permanent } else { Source::Debt(UNPLACED) },
                span.credits,
            )];
        };
        let first = Payment { from: 0, source: Source::Permanent };
        let (mut parts, mut end) = (Vec::new(), from + span.credits);
        for payment in [&first].into_iter().chain(stored).chain(&self.journal.payments).rev() {
            let start = payment.from.max(from);
            if start < end {
                parts.push((payment.source, end - start));
                end = start;
            }
        }
        parts
    }
}
