//! Outcomes and prices.

use serde_json::{Map, Value, json};

use super::diagnostic::{Checked, Place};
use super::file::{self, File};
use super::setting::{Many, Setting, Whole};
use crate::domain::field::Field;
use crate::domain::outcome::{Expected, OutcomeRule, Outcomes};
use crate::domain::price::{MAX_CREDITS, Prices, Tier};

pub fn outcomes(file: &File) -> Checked<Outcomes> {
    let Some(rules) = &file.outcomes else {
        return Ok(Outcomes::default());
    };
    let rule = |(index, rule): (usize, &file::OutcomeRule)| {
        let place = Place::of("outcomes").index(index);
        let statuses: Vec<_> = rule.status.iter().flat_map(Many::values).cloned().collect();
        let is_blank = rule.status.is_some() && statuses.is_empty();
        place.key("status").require(!is_blank, "this is empty; name a status, or leave the key out to fit any")?;
        let body = expected(&rule.body, &place.key("body"))?;
        Ok(OutcomeRule::new(statuses, body, rule.then.required(&place.key("then"))?.0))
    };
    rules.iter().enumerate().map(rule).collect::<Checked<_>>().map(Outcomes)
}

pub fn expected(fields: &Map<String, Value>, place: &Place) -> Checked<Expected> {
    let mut flat = Vec::new();
    flatten("", fields, place, &mut flat).map(|()| Expected(flat))
}

/// Flattens `{ a: { b: 1 } }` to `a.b`.
fn flatten(
    prefix: &str,
    fields: &Map<String, Value>,
    place: &Place,
    into: &mut Vec<(Field, Vec<Value>)>,
) -> Checked<()> {
    for (name, value) in fields {
        let (path, place) = (format!("{prefix}{name}"), place.key(name));
        place.require(
            *value != json!({}) && *value != json!([]),
            "this is empty; give a value, or leave the field out",
        )?;
        match value {
            Value::Object(inner) => flatten(&format!("{path}."), inner, &place, into)?,
            _ => into.push((place.check(path.parse())?, scalars(value, &place)?)),
        }
    }
    Ok(())
}

/// One JSON scalar, or a list of them.
pub fn scalars(value: &Value, place: &Place) -> Checked<Vec<Value>> {
    let values = value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    let plain = values.iter().all(|value| !value.is_array() && !value.is_object());
    place.require(plain, "each value is text, a number, true, false or null").map(|()| values)
}

pub fn prices(file: &File) -> Checked<Prices> {
    let (prices, section) = (&file.prices, Place::of("prices"));
    let mut tiers: Vec<Tier> = Vec::new();
    for (index, tier) in prices.tiers.iter().enumerate() {
        let place = section.key("tiers").index(index);
        let below = tiers.last().map_or(Some(0), |last| last.up_to);
        let below = below.ok_or_else(|| place.error("the tier before has no `up_to`, so this one is never reached"))?;
        tiers.push(Tier {
            up_to: credits(&tier.up_to, below + 1, &place.key("up_to"))?,
            price: *tier.per_1000.required(&place.key("per_1000"))?,
        });
    }
    Ok(Prices {
        currency: prices.currency.get().map_or("USD", String::as_str).to_owned(),
        minimum: credits(&prices.minimum, 0, &section.key("minimum"))?.unwrap_or(1).max(1),
        tiers,
    })
}

pub fn credits(written: &Setting<Whole>, least: i64, place: &Place) -> Checked<Option<i64>> {
    Ok(written.within(least.unsigned_abs()..=MAX_CREDITS.unsigned_abs(), place)?.map(u64::cast_signed))
}
