//! The `from` and `to` that narrow a list, as they arrive in a query string.

use jiff::Timestamp;

use super::{Error, Result, paging};
use crate::domain::time::{self, DAY, Millis};

/// Both ends are included.
#[derive(Clone, Copy, Default)]
pub struct Period {
    pub from: Option<Millis>,
    pub to: Option<Millis>,
}

impl Period {
    /// Each end is a UTC date, which stands for that whole day, or an RFC 3339 time.
    pub fn parse(from: Option<&str>, to: Option<&str>) -> Result<Self> {
        let (from, to) = (end("from", from, 0)?, end("to", to, DAY - 1)?);
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err(Error::field("from", "must not be after `to`"));
        }
        Ok(Self { from, to })
    }
}

fn end(field: &str, text: Option<&str>, into_day: Millis) -> Result<Option<Millis>> {
    let parse = |text: &str| {
        // The `+` of an offset arrives as a space, unless it was percent-encoded.
        let exact = || text.parse().or_else(|_| text.replace(' ', "+").parse()).ok().map(Timestamp::as_millisecond);
        let at = time::parse_day(text).map(|day| day * DAY + into_day).or_else(exact);
        at.ok_or_else(|| Error::field(field, "must be a date like 2030-01-31, or a time like 2030-01-31T09:00:00Z"))
    };
    paging::given(text.map(str::trim)).map(parse).transpose()
}
