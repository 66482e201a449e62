//! The `limit` and `cursor` of a list, as they arrive in a query string.

use super::{Error, Result};
use crate::domain::scalar;

const DEFAULT_SIZE: usize = 100;
/// Keeps every page within a few milliseconds of the database's time.
const LARGEST_SIZE: usize = 1000;

/// An empty parameter is one that was not given.
pub fn given(parameter: Option<&str>) -> Option<&str> {
    parameter.filter(|text| !text.is_empty())
}

pub fn size(limit: Option<&str>) -> Result<usize> {
    match given(limit) {
        None => Ok(DEFAULT_SIZE),
        Some(text) if scalar::is_digits(text) && text.bytes().any(|digit| digit != b'0') => {
            Ok(text.parse().unwrap_or(LARGEST_SIZE).min(LARGEST_SIZE))
        }
        Some(_) => Err(Error::field("limit", format!("must be a whole number from 1 to {LARGEST_SIZE}"))),
    }
}

pub fn bad_cursor() -> Error {
    Error::field("cursor", "must be the `next_cursor` of an earlier page of this list")
}

/// Lists ask for one row more than a page holds. That row, if it came, begins the next page.
pub fn take_next<T>(rows: &mut Vec<T>, size: usize) -> Option<T> {
    if rows.len() > size { rows.pop() } else { None }
}
