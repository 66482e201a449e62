//! Names of fields: `limit`, `options.depth`, `queries[].limit`, and in a request also `query:limit` or `body:limit`.

use std::fmt::{self, Display};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    written: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Name(String),
    /// Each element of a list.
    Each,
}

/// A field of a request, and where rules look for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestField {
    pub name: Field,
    /// With none, they look in both.
    pub location: Option<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Location {
    Query,
    Body,
}

impl Field {
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn as_str(&self) -> &str {
        &self.written
    }

    /// Whether it is found in each element of a list.
    pub fn is_in_a_list(&self) -> bool {
        self.steps.contains(&Step::Each)
    }

    /// For `urls[]`, the list `urls`.
    pub fn list(&self) -> Option<Self> {
        self.written.strip_suffix("[]")?.parse().ok()
    }
}

/// As deep as JSON may nest. A search recurses once for each step, so more could overflow the stack.
const MAX_STEPS: usize = 128;

impl FromStr for Field {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let mut steps = Vec::new();
        for part in written.split('.') {
            let name = part.trim_end_matches("[]");
            let top_level_list = steps.is_empty() && !part.is_empty();
            if name.contains(|c: char| c.is_control() || "[]".contains(c)) || (name.is_empty() && !top_level_list) {
                return Err(format!(
                    "`{written}` is not a field; write it like limit, options.depth or queries[].limit"
                ));
            }
            if !name.is_empty() {
                steps.push(Step::Name(name.to_owned()));
            }
            steps.extend(part.matches("[]").map(|_| Step::Each));
            if steps.len() > MAX_STEPS {
                return Err(format!("a field's name may have at most {MAX_STEPS} levels"));
            }
        }
        Ok(Self { written: written.to_owned(), steps })
    }
}

impl Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl RequestField {
    pub fn is_sought_in(&self, location: Location) -> bool {
        self.location.is_none_or(|own| own == location)
    }

    /// Whether a request can have a field that is both this one and `other`.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.name == other.name && other.location.is_none_or(|location| self.is_sought_in(location))
    }

    /// Gives it its route's location, unless it has its own.
    pub fn or_in(self, location: Option<Location>) -> Self {
        Self { location: self.location.or(location), ..self }
    }
}

impl FromStr for RequestField {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let located = written.split_once(':').and_then(|(prefix, name)| {
            let is_named = |location: &Location| prefix.eq_ignore_ascii_case(location.name());
            Some(([Location::Query, Location::Body].into_iter().find(is_named)?, name.trim_start()))
        });
        let (location, name) = located.unzip();
        Ok(Self { name: name.unwrap_or(written).parse()?, location })
    }
}

impl Display for RequestField {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.location {
            Some(location) => write!(f, "{}:{}", location.name(), self.name),
            None => self.name.fmt(f),
        }
    }
}

impl Location {
    pub fn name(self) -> &'static str {
        match self {
            Self::Query => "query",
            Self::Body => "body",
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Query => Self::Body,
            Self::Body => Self::Query,
        }
    }
}
