//! What a request reserves, and how much of that its response is charged.

use super::field::{Field, RequestField, Step};
use super::json::{self, Document, Names};
use super::payload::Payload;
use super::refusal::Refusal;
use super::reserve::{self, units};

/// The largest amount, balance or debt. The script's doubles are exact to nine times this.
pub const MAX_CREDITS: i64 = 1_000_000_000_000_000;

#[derive(Clone, Debug, Default)]
pub struct Cost {
    /// Credits a unit. Without `reserve`, a request is one unit.
    pub each: i64,
    /// The request's field that says how many units it asks for.
    pub reserve: Option<RequestField>,
    /// That field is known to be a list, which a form cannot show of one item, or of numbers.
    pub reserves_list: bool,
    /// The response's field that says how many it got.
    pub count: Option<Field>,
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
        let units = reserve::units_asked(payload, field, self.reserves_list)?;
        Ok(self.each.saturating_mul(units).min(MAX_CREDITS + 1))
    }

    /// The charge for a chargeable response that was read whole. It has no document if it is not JSON after all.
    pub fn charge(&self, reserved: i64, response: Option<&Document>) -> i64 {
        let Some(field) = &self.count else { return reserved };
        let units = response.and_then(|response| counted(response, field)).unwrap_or(1);
        self.each.saturating_mul(units).min(reserved)
    }

    /// The charge for a stream that ends with nothing in it, if that is less than the reservation.
    pub fn price_if_empty(&self, reserved: i64) -> Option<i64> {
        Some(self.charge(reserved, None)).filter(|price| *price < reserved)
    }
}

/// The units in a response's field; for `a[].b`, those of all elements. `None` if the field is not there.
pub fn counted(response: &Document, field: &Field) -> Option<i64> {
    if let Some(units) = response.index.and_then(|index| index.units(field)) {
        return *units;
    }
    let (values, steps) = response.enter(field.steps(), Names::Exact);
    delivered(values.first()?, steps)
}

fn delivered(value: &str, steps: &[Step]) -> Option<i64> {
    match steps {
        // A list's units are its length, whether or not it is written with its `[]`.
        [] | [Step::Each] => value.parse::<bool>().ok().map(i64::from).or_else(|| units(value)),
        [step, later @ ..] => match &json::follow(value, step, Names::Exact)[..] {
            [] if *step == Step::Each => Some(0),
            values => values.iter().filter_map(|inner| delivered(inner, later)).reduce(i64::saturating_add),
        },
    }
}
