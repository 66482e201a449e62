//! What a response says that it delivered: its units, and the backend's own figure for their cost.

use std::fmt::{self, Display};
use std::str::FromStr;

use http::{HeaderMap, HeaderName};
use serde::{Deserialize, Serialize};

use super::field::{Field, Step};
use super::index::{Index, Lookup};
use super::json::{self, Document, Names};
use super::outcome::Expected;
use super::reserve::units;
use super::stream::StreamUnit;

/// A cost's `count`. Open jobs store theirs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    Figure(Figure),
    /// The elements of a list that have these values.
    Matching {
        items: Field,
        expected: Expected,
    },
    Sum(Vec<Count>),
    /// Known only once the response has passed.
    Stream(StreamUnit),
}

/// Where a response has a number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Figure {
    Field(Field),
    Header(HeaderName),
}

/// A backend's response, as far as the gateway has read it.
#[derive(Clone, Copy)]
pub struct Delivery<'a> {
    pub headers: &'a HeaderMap,
    /// `None` if the body is not JSON, or was not read.
    pub document: Option<&'a Document<'a>>,
    /// The body is a stream, or too large, so nothing in it can be counted.
    pub is_unread: bool,
}

impl<'a> Delivery<'a> {
    pub fn empty(headers: &'a HeaderMap) -> Self {
        Self { headers, document: None, is_unread: false }
    }
}

impl Count {
    /// `None` if the response does not say.
    pub fn units(&self, delivery: Delivery) -> Option<i64> {
        match self {
            Self::Figure(Figure::Field(field)) => counted(delivery.document?, field),
            Self::Figure(header) => header.number(delivery),
            Self::Matching { items, expected } => matching(delivery.document?, items, expected),
            Self::Sum(counts) => counts.iter().filter_map(|count| count.units(delivery)).reduce(i64::saturating_add),
            Self::Stream(_) => None,
        }
    }

    pub fn stream_unit(&self) -> Option<StreamUnit> {
        if let Self::Stream(unit) = self { Some(*unit) } else { None }
    }

    pub fn reads_body(&self) -> bool {
        match self {
            Self::Figure(figure) => figure.field().is_some(),
            Self::Matching { .. } => true,
            Self::Stream(_) => false,
            Self::Sum(counts) => counts.iter().any(Self::reads_body),
        }
    }

    pub fn has(&self, is_wanted: &dyn Fn(&Figure) -> bool) -> bool {
        match self {
            Self::Figure(figure) => is_wanted(figure),
            Self::Matching { .. } | Self::Stream(_) => false,
            Self::Sum(counts) => counts.iter().any(|count| count.has(is_wanted)),
        }
    }

    pub fn lookups(&self) -> Vec<Lookup> {
        match self {
            Self::Figure(Figure::Field(field)) => vec![Lookup::Units(field.clone())],
            Self::Figure(Figure::Header(_)) | Self::Stream(_) => Vec::new(),
            Self::Matching { items, expected } => vec![Lookup::Matching(items.clone(), expected.0.clone())],
            Self::Sum(counts) => counts.iter().flat_map(Self::lookups).collect(),
        }
    }
}

impl Figure {
    /// Rounded up. `None` unless it is a number that is not negative.
    pub fn number(&self, delivery: Delivery) -> Option<i64> {
        let text = match self {
            Self::Header(name) => delivery.headers.get(name)?.to_str().ok()?.into(),
            Self::Field(field) => {
                delivery.document?.get(field).map(|value| json::string(value).unwrap_or(value.into()))?
            }
        };
        let number: f64 = json::is_number(text.trim()).then(|| text.trim().parse().ok())??;
        (number >= 0.0).then(|| number.ceil() as i64)
    }

    pub fn field(&self) -> Option<&Field> {
        if let Self::Field(field) = self { Some(field) } else { None }
    }
}

/// What is not among `lookups` can still be found later, by searching.
pub fn index(response: &Document, lookups: Vec<Lookup>) -> Index {
    let mut index = Index::default();
    for lookup in lookups {
        match lookup {
            Lookup::Value(field) if index.value(&field).is_none() => {
                let value = response.get(&field).map(|value| json::span(response.source, value));
                index.values.push((field, value));
            }
            Lookup::Units(field) if index.units(&field, None).is_none() => {
                let units = counted(response, &field);
                index.units.push((field, None, units));
            }
            Lookup::Matching(items, values) if index.units(&items, Some(&values)).is_none() => {
                let expected = Expected(values);
                let units = matching(response, &items, &expected);
                index.units.push((items, Some(expected.0), units));
            }
            _ => {}
        }
    }
    index
}

/// The units in a response's field; for `a[].b`, those of all elements. `None` if the field is not there.
pub fn counted(response: &Document, field: &Field) -> Option<i64> {
    if let Some(units) = response.index.and_then(|index| index.units(field, None)) {
        return units;
    }
    let measure = |value| str::parse::<bool>(value).ok().map(i64::from).or_else(|| units(response, value));
    total(response, response.root(), field.steps(), &measure)
}

/// How many elements of the list `items` have the `expected` values.
pub fn matching(response: &Document, items: &Field, expected: &Expected) -> Option<i64> {
    if let Some(units) = response.index.and_then(|index| index.units(items, Some(&expected.0))) {
        return units;
    }
    total(response, response.root(), items.steps(), &|list| {
        let fits = |element| expected.is_met(|field| response.get_in(element, field.steps()));
        list.starts_with('[').then(|| response.each(list).map(fits).map(i64::from).sum())
    })
}

fn total<'a>(
    response: &Document<'a>,
    value: &'a str,
    steps: &[Step],
    measure: &impl Fn(&'a str) -> Option<i64>,
) -> Option<i64> {
    match steps {
        // A list's units are its length, whether or not it is written with its `[]`.
        [] | [Step::Each] => measure(value),
        [Step::Each, ..] if value.starts_with('[') && json::is_empty(value) => Some(0),
        [Step::Each, later @ ..] => response
            .each(value)
            .filter_map(|element| total(response, element, later, measure))
            .reduce(i64::saturating_add),
        [Step::Name(name), later @ ..] => {
            total(response, response.named(value, name, Names::Exact).last()?.value, later, measure)
        }
    }
}

impl FromStr for Figure {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        super::field::header_in(text).map_or_else(|| text.parse().map(Self::Field), |name| name.map(Self::Header))
    }
}

impl TryFrom<String> for Figure {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Figure> for String {
    fn from(figure: Figure) -> Self {
        figure.to_string()
    }
}

impl Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Field(field) => field.fmt(f),
            Self::Header(name) => write!(f, "header:{name}"),
        }
    }
}

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Figure(figure) => figure.fmt(f),
            Self::Matching { items, expected } => write!(f, "{items} with {expected}"),
            Self::Sum(counts) => f.write_str(&counts.iter().map(Self::to_string).collect::<Vec<_>>().join(" + ")),
            Self::Stream(unit) => write!(f, "stream:{}", unit.name()),
        }
    }
}
