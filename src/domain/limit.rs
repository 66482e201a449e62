//! How much a bucket allows: `60/min`, `10` or `unlimited`.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::scalar;
use super::time::Millis;

/// The script counts in doubles, which are exact well past this.
pub const MAX_COUNT: u64 = 1_000_000_000_000_000;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
const WEEK: u64 = 7 * DAY;
const LONGEST_PERIOD: u64 = 366 * DAY;

/// Each unit's length and spellings. The first spelling is the one shown.
const UNITS: [(u64, &[&str]); 5] = [
    (WEEK, &["week", "weeks", "w", "wk"]),
    (DAY, &["day", "days", "d"]),
    (HOUR, &["h", "hr", "hrs", "hour", "hours"]),
    (MINUTE, &["min", "m", "mins", "minute", "minutes"]),
    (1, &["s", "sec", "secs", "second", "seconds"]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Unlimited,
    Rate {
        count: u64,
        period: Period,
    },
    /// A number of slots; or 0, which closes a bucket of any kind.
    Count(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Period {
    Seconds(u64),
    CalendarMonth,
}

impl Limit {
    pub fn count(self) -> Option<u64> {
        match self {
            Self::Unlimited => None,
            Self::Rate { count, .. } | Self::Count(count) => Some(count),
        }
    }

    pub fn period(self) -> Option<Period> {
        match self {
            Self::Rate { period, .. } => Some(period),
            Self::Unlimited | Self::Count(_) => None,
        }
    }

    /// Whether it plainly allows no more than `other`. Different periods cannot be compared.
    pub fn is_within(self, other: Self) -> bool {
        other.count().is_none_or(|most| self.count().is_some_and(|own| own <= most) && self.period() == other.period())
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let text = written.trim().to_ascii_lowercase();
        if text == "unlimited" {
            return Ok(Self::Unlimited);
        }
        let (count, period) = match text.split_once('/').or_else(|| text.split_once(" per ")) {
            Some((count, period)) => (count, Some(period)),
            None => (text.as_str(), None),
        };
        let count = scalar::whole_number(count.trim()).filter(|count| *count <= MAX_COUNT).ok_or_else(|| {
            format!("`{written}` is not a limit; write a rate like 60/min, a number of slots, or `unlimited` (counts are whole, up to 10^15)")
        })?;
        let Some(period) = period else {
            return Ok(Self::Count(count));
        };
        let period = Period::parse(period.trim()).ok_or_else(|| {
            format!("`{written}` has no usable period; write s, min, h, day, week, month, or a multiple like 10s, up to 366 days")
        })?;
        Ok(Self::Rate { count, period })
    }
}

impl Period {
    /// A day or longer: a quota that a customer has paid for, and whose count must not be lost.
    pub fn is_long(self) -> bool {
        !matches!(self, Self::Seconds(..DAY))
    }

    /// As the script and the database have it, with 0 for the calendar month.
    pub fn millis(self) -> Millis {
        match self {
            Self::Seconds(seconds) => seconds.cast_signed() * 1000,
            Self::CalendarMonth => 0,
        }
    }

    pub fn from_millis(millis: Millis) -> Self {
        if millis == 0 { Self::CalendarMonth } else { Self::Seconds(millis.unsigned_abs() / 1000) }
    }

    fn parse(text: &str) -> Option<Self> {
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let multiple: u64 = match text.strip_suffix(unit)? {
            "" => 1,
            digits => digits.parse().ok()?,
        };
        let unit = unit.trim_start();
        if matches!(unit, "month" | "months" | "mo") {
            return (multiple == 1).then_some(Self::CalendarMonth);
        }
        let (length, _) = UNITS.iter().find(|(_, spellings)| spellings.contains(&unit))?;
        let seconds = length.checked_mul(multiple)?;
        (1..=LONGEST_PERIOD).contains(&seconds).then_some(Self::Seconds(seconds))
    }
}

impl Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unlimited => f.write_str("unlimited"),
            Self::Rate { count, period } => write!(f, "{count}/{period}"),
            Self::Count(count) => write!(f, "{count}"),
        }
    }
}

impl Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::Seconds(seconds) = *self else {
            return f.write_str("month");
        };
        let [.., second] = UNITS;
        let (length, spellings) = UNITS.into_iter().find(|(length, _)| seconds % length == 0).unwrap_or(second);
        if seconds != length {
            write!(f, "{}", seconds / length)?;
        }
        f.write_str(spellings[0])
    }
}

impl Serialize for Limit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => serializer.serialize_u64(*count),
            _ => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar::deserialize(deserializer)
    }
}
