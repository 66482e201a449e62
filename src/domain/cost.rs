//! What a request reserves, and how much of that its answer is charged.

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
    /// That field is known to be a list, which a form cannot show of one item, or of numbers.
    pub reserves_list: bool,
    /// The answer's field that says how many it got.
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
        let units = self.units_asked(payload.occurrences(field)?).ok_or_else(|| {
            let wanted = "a positive number or a list with items, each time that it is sent";
            Reason::InvalidRequest.because(format!("`{field}` is required: {wanted}"))
        })?;
        Ok(self.each.saturating_mul(units).min(MAX_CREDITS + 1))
    }

    /// The largest occurrence. Each must have units, since some backends read 0, -1 or null as "no limit".
    fn units_asked(&self, occurrences: Vec<Occurrence>) -> Option<i64> {
        let positive = |units: &i64| *units > 0;
        let (mut largest, mut largest_stray) = (None, None);
        let (mut in_form, mut is_list, mut has_word) = (0, false, false);
        for occurrence in occurrences {
            match occurrence {
                Occurrence::Json(value) => largest = largest.max(Some(units(value).filter(positive)?)),
                Occurrence::Stray(text) => largest_stray = largest_stray.max(number(&text)),
                Occurrence::Form(text, shape) => {
                    in_form += 1;
                    match number(&text) {
                        _ if self.reserves_list || shape == Shape::Element => is_list = true,
                        None => has_word = true,
                        units => largest = largest.max(Some(units.filter(positive)?)),
                    }
                }
            }
        }
        // A form writes a list by repeating the name, so a lone word is none.
        if is_list || has_word {
            largest = largest.max(Some((is_list || in_form > 1).then_some(in_form)?));
        }
        largest.map(|largest| largest.max(largest_stray.unwrap_or(0)))
    }

    /// The charge for a chargeable answer that was read whole. It has no document if it is not JSON after all.
    pub fn charge(&self, reserved: i64, answer: Option<&Document>) -> i64 {
        let Some(field) = &self.count else { return reserved };
        let units = answer.and_then(|answer| counted(answer, field)).unwrap_or(1);
        self.each.saturating_mul(units).min(reserved)
    }

    /// The charge for a stream that ends with nothing in it, if that is less than the reservation.
    pub fn price_if_empty(&self, reserved: i64) -> Option<i64> {
        Some(self.charge(reserved, None)).filter(|price| *price < reserved)
    }
}

/// The units in a response's field; for `a[].b`, those of all elements. `None` if the field is not there.
pub fn counted(response: &Document, field: &Field) -> Option<i64> {
    if let Some(entry) = response.index.and_then(|index| index.entry(field)) {
        return entry.units;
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

/// A JSON value's number, rounded up, or its length if it is a list.
fn units(value: &str) -> Option<i64> {
    match json::elements(value).ok()? {
        Some(elements) => i64::try_from(elements.len()).ok(),
        None => number(&json::string(value).unwrap_or(value.into())),
    }
}

/// As a lenient backend reads it: ` 5`, `+5` and `1_000` too.
fn number(text: &str) -> Option<i64> {
    let text = text.trim();
    let number: f64 = text.ends_with(|c: char| c.is_ascii_digit()).then(|| text.replace('_', "").parse().ok())??;
    Some((number.ceil() as i64).max(0))
}
