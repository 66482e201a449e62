//! A route's `clamp` rules.

use indexmap::IndexMap;

use super::diagnostic::{Checked, Place};
use super::file;
use crate::domain::clamp::{Clamp, Range, Rule};
use crate::domain::field::{Location, RequestField, Step};
use crate::domain::limit::MAX_COUNT;

/// `fields` is where the route says that its fields are.
pub fn compile(rules: &IndexMap<String, file::Clamp>, fields: Option<Location>, place: &Place) -> Checked<Vec<Clamp>> {
    rules.iter().map(|(field, rule)| clamp(field, fields, rule, &place.key(field))).collect()
}

fn clamp(field: &str, fields: Option<Location>, written: &file::Clamp, place: &Place) -> Checked<Clamp> {
    let field = field.parse::<RequestField>().map_err(|problem| place.error(problem))?.or_in(fields);
    let (standard, extended) = limits(written, place)?;
    let (remove, only_extended) = (written.remove.is_on(), written.only.get().is_some());
    if remove || only_extended {
        place.require(field.name.steps().last() != Some(&Step::Each), "remove the list itself, without its []")?;
    }
    place.require(
        !remove || (standard == Rule::Leave && !only_extended),
        "a field that is removed takes no other rule",
    )?;
    let empty = standard == Rule::Leave && !only_extended && written.remove.get().is_none();
    place.require(!empty, "a rule is required: `max`, `max_items`, `default`, `only` or `remove`")?;
    Ok(Clamp {
        field,
        standard: if remove || only_extended { Rule::Remove } else { standard },
        extended: if remove { Rule::Remove } else { extended },
    })
}

/// The rule on the field's value, for standard and for extended accounts.
fn limits(written: &file::Clamp, place: &Place) -> Checked<(Rule, Rule)> {
    let min = written.min.within(0..=MAX_COUNT, &place.key("min"))?;
    let lowest = min.unwrap_or(1);
    let max = written.max.within(lowest..=MAX_COUNT, &place.key("max"))?;
    let default = written.default.within(lowest..=max.unwrap_or(MAX_COUNT), &place.key("default"))?;
    let max_items = written.max_items.within(0..=MAX_COUNT, &place.key("max_items"))?;
    let ceiling = max.or(max_items);
    let extended = written.extended.within(ceiling.unwrap_or(0)..=MAX_COUNT, &place.key("extended"))?;
    place.require(extended.is_none() || ceiling.is_some(), "`extended` raises `max`, which is missing")?;

    let is_number = min.or(max).or(default).is_some();
    match max_items {
        Some(_) if is_number => {
            Err(place.error("a field is a list (`max_items`) or a number (`max`, `min`, `default`), not both"))
        }
        Some(most) => Ok((Rule::MaxItems(most), Rule::MaxItems(extended.unwrap_or(most)))),
        None if is_number => {
            let rule = |ceiling| Rule::Number(Range { min: lowest, ceiling, default });
            Ok((rule(max), rule(extended.or(max))))
        }
        None => Ok((Rule::Leave, Rule::Leave)),
    }
}
