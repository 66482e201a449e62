//! Where an account's periods begin and end.

use jiff::ToSpan;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::limit::Period;
use super::time::{self, Millis};

/// Periods of one length, numbered from the one that begins at `anchor`. Those before it have negative numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cycle {
    pub anchor: Millis,
    pub length: Period,
}

impl Cycle {
    /// The number of the period that holds `at`.
    pub fn index_at(self, at: Millis) -> i64 {
        if self.length != Period::CalendarMonth {
            return (at - self.anchor).div_euclid(self.length.millis());
        }
        let month = |at| i64::from(civil(at).year()) * 12 + i64::from(civil(at).month());
        let months = month(at) - month(self.anchor);
        months - i64::from(self.start_of(months) > at)
    }

    /// Always counted from the anchor, so that a month from the 31st returns to the 31st after a shorter one.
    pub fn start_of(self, index: i64) -> Millis {
        if self.length != Period::CalendarMonth {
            return self.anchor + index * self.length.millis();
        }
        self.anchor
            + civil(self.anchor).saturating_add(index.months()).duration_since(civil(self.anchor)).as_millis() as Millis
    }
}

fn civil(at: Millis) -> DateTime {
    TimeZone::UTC.to_datetime(time::timestamp(at))
}
