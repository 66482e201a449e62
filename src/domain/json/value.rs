//! What a single value of a valid text holds.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

pub const BOM: &[u8] = "\u{feff}".as_bytes();

/// The text without a byte-order mark and the white space around it.
pub fn trim(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text).trim_matches([' ', '\t', '\r', '\n'])
}

/// Where `part`, which is a slice of `source`, lies in it.
pub fn span(source: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - source.as_ptr().addr();
    start..start + part.len()
}

/// Whether it begins with `{` or `[`, after any byte-order mark and white space.
pub fn begins_like_a_document(text: &[u8]) -> bool {
    matches!(text.strip_prefix(BOM).unwrap_or(text).trim_ascii_start(), [b'{' | b'[', ..])
}

/// The content of `value`, if it is a string. One with half a surrogate pair has none.
pub fn string(value: &str) -> Option<Cow<'_, str>> {
    let inner = value.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') { serde_json::from_str(value).ok().map(Cow::Owned) } else { Some(Cow::Borrowed(inner)) }
}

/// Whether `value` is a list or an object with nothing in it.
pub fn is_empty(value: &str) -> bool {
    value.strip_prefix(['[', '{']).is_some_and(|rest| matches!(rest.trim_ascii_start(), "]" | "}"))
}

pub fn is_object(value: &str) -> bool {
    value.starts_with('{')
}

pub fn is_number(value: &str) -> bool {
    value.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

/// Whether `value`, or its absence, is the scalar `expected`. Absence equals null.
pub fn equals(value: Option<&str>, expected: &Value) -> bool {
    let value = value.unwrap_or("null");
    match expected {
        Value::String(expected) => string(value).is_some_and(|found| found == *expected),
        Value::Number(expected) => is_number(value) && value.parse().ok() == expected.as_f64(),
        Value::Bool(expected) => value.parse() == Ok(*expected),
        Value::Null => value == "null",
        Value::Array(_) | Value::Object(_) => false,
    }
}
