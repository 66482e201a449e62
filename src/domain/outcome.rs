//! Which of a backend's responses are charged.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;

use compact_str::{CompactString, format_compact};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::field::Field;
use super::index::FieldValues;
use super::json::{self, Document};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Charge,
    Free,
    /// Free, refused as `busy`, and its rate units go back.
    Busy,
}

#[derive(Debug)]
pub struct Outcomes(pub Vec<OutcomeRule>);

#[derive(Debug)]
pub struct OutcomeRule {
    /// Any of these; none means any status.
    pub statuses: Vec<Statuses>,
    pub body: Expected,
    pub then: Outcome,
    /// How a charge's explanation names it, like `status 2xx: charge`.
    pub label: CompactString,
}

/// Fields of a response, each of which must have one of its values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Expected(pub FieldValues);

/// `404` or `4xx`.
#[derive(Clone, Debug)]
pub struct Statuses(RangeInclusive<u16>);

impl Outcomes {
    /// What the first rule that fits says.
    pub fn judge(&self, status: u16, body: Option<&Document>) -> Option<Outcome> {
        self.rule_for(status, body).map(|rule| rule.then)
    }

    pub fn rule_for(&self, status: u16, body: Option<&Document>) -> Option<&OutcomeRule> {
        self.0.iter().find(|rule| rule.fits(status, body))
    }

    /// The fields that the rules look at.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.0.iter().flat_map(|rule| &rule.body.0).map(|(field, _)| field)
    }

    pub fn read_bodies(&self) -> bool {
        self.0.iter().any(|rule| !rule.body.0.is_empty())
    }

    /// Whether bodies matter even where nothing is charged.
    pub fn read_bodies_for_busy(&self) -> bool {
        self.read_bodies() && self.can_be_busy()
    }

    pub fn can_be_busy(&self) -> bool {
        self.0.iter().any(|rule| rule.then == Outcome::Busy)
    }
}

impl Default for Outcomes {
    fn default() -> Self {
        Self(vec![OutcomeRule::new(vec![Statuses(200..=299)], Expected::default(), Outcome::Charge)])
    }
}

impl OutcomeRule {
    pub fn new(statuses: Vec<Statuses>, body: Expected, then: Outcome) -> Self {
        let listed = statuses.iter().map(Statuses::to_string).collect::<Vec<_>>().join(" or ");
        let status = if listed.is_empty() { "any status".to_owned() } else { format!("status {listed}") };
        let with = if body.0.is_empty() { "" } else { " with " };
        let label = format_compact!("{status}{with}{body}: {}", format!("{then:?}").to_lowercase());
        Self { statuses, body, then, label }
    }

    /// Whether this rule fits every response that `other` does, going by status alone.
    pub fn covers(&self, other: &Self) -> bool {
        let has = |rule: &Self, status| {
            rule.statuses.is_empty() || rule.statuses.iter().any(|range| range.0.contains(&status))
        };
        self.body.0.is_empty() && (100..=599).all(|status| has(self, status) || !has(other, status))
    }

    fn fits(&self, status: u16, body: Option<&Document>) -> bool {
        // An accepted WebSocket is a success.
        let has_status =
            |Statuses(range): &Statuses| range.contains(&status) || (status == 101 && *range == (200..=299));
        let has_fields = || self.body.0.is_empty() || body.is_some_and(|body| self.body.fits(body));
        (self.statuses.is_empty() || self.statuses.iter().any(has_status)) && has_fields()
    }
}

impl Expected {
    pub fn fits(&self, document: &Document) -> bool {
        self.is_met(|field| document.get(field))
    }

    pub fn is_met<'a>(&self, value_of: impl Fn(&Field) -> Option<&'a str>) -> bool {
        self.0.iter().all(|(field, values)| {
            let found = value_of(field);
            values.iter().any(|value| json::equals(found, value))
        })
    }
}

impl Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let entry = |(field, values): &(Field, Vec<Value>)| {
            format!("{field}={}", values.iter().map(text).collect::<Vec<_>>().join("|"))
        };
        f.write_str(&self.0.iter().map(entry).collect::<Vec<_>>().join(", "))
    }
}

impl Display for Statuses {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (first, last) = (self.0.start(), self.0.end());
        if first == last { first.fmt(f) } else { write!(f, "{}xx", first / 100) }
    }
}

impl FromStr for Statuses {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = match text.trim().to_ascii_lowercase().strip_suffix("xx") {
            Some(class) => class
                .parse()
                .ok()
                .filter(|class| (1..=5).contains(class))
                .map(|class: u16| class * 100..=class * 100 + 99),
            None => {
                text.trim().parse().ok().filter(|status| (100..=599).contains(status)).map(|status| status..=status)
            }
        };
        range.map(Self).ok_or_else(|| format!("`{text}` is not a status; write it like 404 or 2xx"))
    }
}
