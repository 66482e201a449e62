//! Values that people write as text or as a bare number, in YAML and JSON alike.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{Deserializer, Error, Visitor};

/// Reads a string or a number through `T`'s `FromStr`.
pub fn deserialize<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    deserializer.deserialize_any(Parse::default())
}

/// The visitor behind `deserialize`.
pub struct Parse<T>(PhantomData<T>);

impl<T> Default for Parse<T> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: FromStr<Err: Display>> Visitor<'_> for Parse<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text or a number")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

/// Reads a whole number, with `_` or `,` between its thousands or without.
pub fn whole_number(text: &str) -> Option<u64> {
    let mut groups = text.split([',', '_']);
    let first = groups.next()?;
    // `1,5` is one and a half to some, so only real thousands are accepted.
    let grouped = !first.is_empty() && groups.all(|group| group.len() == 3);
    let digits = text.replace([',', '_'], "");
    (grouped && is_digits(&digits)).then(|| digits.parse().ok())?
}

/// Like `whole_number`, after a hyphen or a minus sign if it is negative.
pub fn signed_number(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix(['-', '−']).map_or((1, text), |digits| (-1, digits));
    Some(sign * i64::try_from(whole_number(digits)?).ok()?)
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
