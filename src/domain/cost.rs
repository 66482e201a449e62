//! What a request reserves, and how much of that its answer is charged.

use serde::{Deserialize, Serialize};

use super::field::{Field, Step};
use super::form::Shape;
use super::json::{self, Document, Names};
use super::payload::{Occurrence, Payload};
use super::refusal::{Reason, Refusal};

/// The largest amount, balance or debt. The script's doubles are exact to nine times this.
pub const MAX_CREDITS: i64 = 1_000_000_000_000_000;

#[derive(Clone, Debug, Default)]
pub struct Cost {
    /// Credits a unit. Without `reserve`, a request is one unit.
    pub each: i64,
    /// The request's field that says how many units it asks for.
    pub reserve: Option<Field>,
    /// The answer's field that says how many it got.
    pub count: Option<Field>,
}

/// The terms on which one request was admitted. A job keeps them, whatever the configuration becomes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    pub reserved: i64,
    each: i64,
    count: Option<String>,
}

impl Cost {
    pub fn is_free(&self) -> bool {
        self.each == 0
    }

    /// `payload` is the request after clamping.
    pub fn reservation(&self, payload: &Payload) -> Result<i64, Refusal> {
        let Some(field) = &self.reserve else {
            return Ok(self.each);
        };
        let (mut largest, mut listed, mut words) = (0, 0, 0);
        for occurrence in payload.occurrences(field)? {
            match occurrence {
                Occurrence::Json(value) => largest = largest.max(units(value).unwrap_or(0)),
                Occurrence::Form(_, Shape::Element) => listed += 1,
                Occurrence::Form(text, Shape::Scalar) => match number(&text) {
                    Some(units) => largest = largest.max(units),
                    None => words += 1,
                },
            }
        }
        // A form writes a list by repeating the name.
        let list = if listed > 0 || words > 1 { listed + words } else { 0 };
        match largest.max(list) {
            0 => Err(Reason::InvalidRequest
                .because(format!("`{field}` is required: a positive number, or a list with items"))),
            units => Ok(self.each.saturating_mul(units).min(MAX_CREDITS + 1)),
        }
    }

    /// The charge for a chargeable answer. `None` is a streamed one; `Some(None)`, one that is not JSON after all.
    pub fn charge(&self, reserved: i64, answer: Option<Option<&Document>>) -> i64 {
        match (&self.count, answer) {
            (Some(field), Some(document)) => {
                let units = document.and_then(|document| counted(document, field)).unwrap_or(1);
                self.each.saturating_mul(units).min(reserved)
            }
            _ => reserved,
        }
    }

    pub fn terms(&self, reserved: i64) -> Terms {
        Terms { reserved, each: self.each, count: self.count.as_ref().map(Field::to_string) }
    }
}

impl Terms {
    /// What a job that has ended keeps of its charge, going by its last poll.
    pub fn kept(&self, done: bool, poll: Option<&Document>) -> i64 {
        let cost =
            Cost { each: self.each, reserve: None, count: self.count.as_ref().and_then(|name| name.parse().ok()) };
        let has_count = poll.zip(cost.count.as_ref()).and_then(|(poll, field)| counted(poll, field)).is_some();
        if done || has_count { cost.charge(self.reserved, Some(poll)) } else { 0 }
    }
}

/// The units in an answer's field; for `a[].b`, those of all elements.
fn counted(answer: &Document, field: &Field) -> Option<i64> {
    if field.steps().contains(&Step::Each) {
        return answer.find(field, Names::Exact).into_iter().filter_map(units).reduce(i64::saturating_add);
    }
    units(answer.get(field)?)
}

/// A JSON value's number, rounded up, or its length if it is a list.
fn units(value: &str) -> Option<i64> {
    match json::elements(value).ok()? {
        Some(elements) => i64::try_from(elements.len()).ok(),
        None => number(&json::string(value).unwrap_or(value.into())),
    }
}

fn number(text: &str) -> Option<i64> {
    let number: f64 = json::is_number(text).then(|| text.parse().ok())??;
    Some((number.ceil() as i64).max(0))
}
