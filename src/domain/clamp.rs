//! Ceilings on what one request may ask for.

use std::borrow::Cow;

use super::field::{Field, Location, RequestField, Step};
use super::form::{self, Edit, Pair, Shape};
use super::json::{self, Names, Object};
use super::payload::{Format, Payload, not_json};
use super::refusal::{Reason, Refusal};
use super::scalar::is_digits;
use super::splice::Splice;

/// JSON values on the way to one field. Each can need an edit, and a body of `{}`s has millions.
const MOST_VISITED: usize = 250_000;

#[derive(Debug)]
pub struct Clamp {
    pub field: RequestField,
    pub standard: Rule,
    pub extended: Rule,
}

/// What happens to a field, for one kind of account.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Leave,
    Remove,
    Number(Range),
    MaxItems(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub min: u64,
    pub ceiling: Option<u64>,
    pub default: Option<u64>,
}

impl Clamp {
    pub fn rule(&self, extended: bool) -> Rule {
        if extended { self.extended } else { self.standard }
    }

    /// Whether its default can go only in a body, so that a request without one must be given one.
    pub fn needs_body(&self, extended: bool) -> bool {
        let has_default = matches!(self.rule(extended), Rule::Number(Range { default: Some(_), .. }));
        has_default && self.field.location == Some(Location::Body) && !self.field.name.is_in_a_list()
    }

    /// Enforces the rule, and says whether a field that the client sent has changed.
    pub fn apply(&self, payload: &mut Payload, extended: bool) -> Result<bool, Refusal> {
        let mut pass = Pass { field: &self.field.name, rule: self.rule(extended), changed: false, visited: 0 };
        if self.field.is_sought_in(Location::Query) {
            let takes_default = payload.location_of(&self.field) == Location::Query;
            pass.form(&mut payload.query, takes_default)?;
        }
        match payload.format {
            _ if !self.field.is_sought_in(Location::Body) => {}
            Format::Absent => {}
            Format::Form => {
                pass.form(&mut payload.body, true)?;
                if pass.changed {
                    payload.check_still_a_form()?;
                }
            }
            Format::Json => pass.json(&mut payload.body)?,
            Format::JsonSentAsForm => {
                pass.json(&mut payload.body)?;
                pass.forbid_second_reading(&payload.body)?;
            }
        }
        Ok(pass.changed)
    }
}

impl Range {
    /// What `number` must become, unless it may stay. `None` goes in for anything but a number.
    fn correct(self, number: Option<f64>) -> Option<u64> {
        match (number, self.ceiling) {
            (Some(number), Some(ceiling)) if number > ceiling as f64 => Some(ceiling),
            (Some(number), _) if number >= self.min as f64 => None,
            _ => Some(self.default.or(self.ceiling).unwrap_or(self.min)),
        }
    }

    /// The same for text. Only plain decimals may stay: backends read `0.5e1` as 5 or as 0.
    fn correct_text(self, text: &str) -> Option<u64> {
        let number = json::is_number(text).then(|| text.parse().ok()).flatten();
        let plain = is_digits(text) || text.splitn(2, '.').all(is_digits);
        self.correct(number).or_else(|| if plain { None } else { self.correct(None) })
    }
}

/// One rule's pass over one request.
struct Pass<'a> {
    field: &'a Field,
    rule: Rule,
    changed: bool,
    visited: usize,
}

impl Pass<'_> {
    fn form(&mut self, text: &mut Cow<str>, takes_default: bool) -> Result<(), Refusal> {
        if let Rule::MaxItems(most) = self.rule {
            return self.count_items(form::pairs(text).filter(|pair| pair.holds(self.field).is_some()).count(), most);
        }
        if let Some(edited) = form::rewrite(text, |pair| self.edit(pair)) {
            *text = edited.into();
            self.changed = true;
        }
        if let Some(default) = self.default_for(self.field.steps()).filter(|_| takes_default)
            && !form::pairs(text).any(|pair| pair.is_exactly(self.field))
        {
            let separator = if text.is_empty() { "" } else { "&" };
            *text = format!("{text}{separator}{}={default}", form::encode(self.field.as_str())).into();
        }
        Ok(())
    }

    fn edit(&self, pair: Pair) -> Edit {
        let replace = |name: &str, number: Option<u64>| {
            number.map_or(Edit::Keep, |number| Edit::Replace(format!("{name}={number}")))
        };
        match (pair.holds(self.field), self.rule) {
            (Some(_), Rule::Remove) => Edit::Remove,
            (Some(Shape::Scalar), Rule::Number(range)) => replace(pair.sent_name(), range.correct_text(&pair.value())),
            (Some(Shape::Element), Rule::Number(range)) => {
                replace(&form::encode(self.field.as_str()), range.correct(None))
            }
            _ => Edit::Keep,
        }
    }

    /// Editing the form reading would change a JSON string, so a body that needs it is refused.
    fn forbid_second_reading(&mut self, body: &str) -> Result<(), Refusal> {
        let mut as_form = Cow::Borrowed(body);
        self.form(&mut as_form, false)?;
        match as_form {
            Cow::Borrowed(_) => Ok(()),
            Cow::Owned(_) => Err(Reason::InvalidRequest.because(format!(
                "the body is JSON sent as a form, and as a form it sets `{}`; send it as application/json",
                self.field
            ))),
        }
    }

    fn json(&mut self, text: &mut Cow<str>) -> Result<(), Refusal> {
        let mut splice = Splice::new(text);
        self.walk(json::trim(text), self.field.steps(), true, &mut splice)?;
        if let Some(edited) = splice.finish() {
            *text = edited.into();
        }
        Ok(())
    }

    /// `exact` is whether every name on the way here was spelled as configured.
    fn walk<'t>(
        &mut self,
        value: &'t str,
        steps: &[Step],
        exact: bool,
        splice: &mut Splice<'t>,
    ) -> Result<(), Refusal> {
        self.visited += 1;
        if self.visited > MOST_VISITED {
            return Err(
                Reason::InvalidRequest.because(format!("`{}` is in more than {MOST_VISITED} places", self.field))
            );
        }
        let (name, later) = match steps {
            [] => return self.leaf(value, splice),
            [Step::Each, later @ ..] => {
                let elements = json::each(value).map_err(not_json)?;
                return elements.into_iter().try_for_each(|element| self.walk(element, later, exact, splice));
            }
            [Step::Name(name), later @ ..] => (name.as_str(), later),
        };
        let Some(object) = Object::parse(value).map_err(not_json)? else {
            // Backends take these for an object with nothing in it.
            let is_empty = value == "null" || value.strip_prefix('[').is_some_and(|rest| rest.trim_start() == "]");
            let is_nested = steps.len() < self.field.steps().len();
            if let Some(default) = self.default_for(steps).filter(|_| exact && is_nested && is_empty) {
                splice.replace(value, nest(steps, default));
            }
            return Ok(());
        };
        if later.is_empty() && self.rule == Rule::Remove {
            self.changed |= splice.remove(&object, |member| member.is_named(name, Names::AnyCase));
            return Ok(());
        }
        let mut missing = exact;
        for member in object.members.iter().filter(|member| member.is_named(name, Names::AnyCase)) {
            let as_configured = member.is_named(name, Names::Exact);
            missing &= !as_configured;
            self.walk(member.value, later, exact && as_configured, splice)?;
        }
        if let Some(default) = self.default_for(later).filter(|_| missing) {
            splice.append(&object, [(name, nest(later, default))]);
        }
        Ok(())
    }

    fn leaf<'t>(&mut self, value: &'t str, splice: &mut Splice<'t>) -> Result<(), Refusal> {
        let range = match self.rule {
            Rule::Number(range) => range,
            Rule::MaxItems(most) => return self.count_items(json::each(value).map_err(not_json)?.len(), most),
            Rule::Leave | Rule::Remove => return Ok(()),
        };
        let corrected = match json::string(value) {
            Some(digits) if is_digits(&digits) => range.correct_text(&digits).map(|number| format!("\"{number}\"")),
            _ => range.correct(value.parse().ok()).map(|number| number.to_string()),
        };
        if let Some(corrected) = corrected {
            splice.replace(value, corrected);
            self.changed = true;
        }
        Ok(())
    }

    /// The default to add where `steps` are missing. Elements of a list are never made up.
    fn default_for(&self, steps: &[Step]) -> Option<u64> {
        match self.rule {
            Rule::Number(range) => range.default.filter(|_| !steps.contains(&Step::Each)),
            _ => None,
        }
    }

    fn count_items(&self, items: usize, most: u64) -> Result<(), Refusal> {
        if items as u64 > most {
            return Err(Reason::InvalidRequest
                .because(format!("`{}` has {items} items, and at most {most} are allowed", self.field)));
        }
        Ok(())
    }
}

/// `number` inside the objects that `steps` name.
fn nest(steps: &[Step], number: u64) -> String {
    steps.iter().rev().fold(number.to_string(), |inner, step| match step {
        Step::Name(name) => format!("{{{}:{inner}}}", serde_json::Value::from(name.as_str())),
        Step::Each => inner,
    })
}
