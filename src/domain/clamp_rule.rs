//! What a `clamp` rule makes of one value.

use std::fmt::{self, Display};

use super::json;
use super::literal::{self, Literal, Sent};
use super::scalar::is_digits;

/// What happens to a field, for one kind of account.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    Leave,
    Remove,
    Number(Range),
    MaxItems(u64),
    Choice(Choice),
    Set(Literal),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub min: u64,
    pub ceiling: Option<u64>,
    pub default: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    /// None means that any value is allowed.
    pub one_of: Vec<Literal>,
    pub default: Option<Literal>,
}

/// A value that is not among a field's `one_of`.
pub struct NotAllowed;

impl Rule {
    /// What is added if the field is missing.
    pub fn default_value(&self) -> Option<Literal> {
        match self {
            Self::Number(range) => range.default.map(Literal::from),
            Self::Choice(choice) => choice.default.clone(),
            Self::Set(value) => Some(value.clone()),
            Self::Leave | Self::Remove | Self::MaxItems(_) => None,
        }
    }
}

impl Range {
    /// What `number` must become, unless it may stay. `None` goes in for anything but a number.
    pub(super) fn correct(self, number: Option<f64>) -> Option<u64> {
        match (number, self.ceiling) {
            (Some(number), Some(ceiling)) if number > ceiling as f64 => Some(ceiling),
            (Some(number), _) if number >= self.min as f64 => None,
            _ => Some(self.default.or(self.ceiling).unwrap_or(self.min)),
        }
    }

    /// The same for text. Only plain decimals may stay: backends read `0.5e1` as 5 or as 0.
    pub(super) fn correct_text(self, text: &str) -> Option<u64> {
        let number = json::is_number(text).then(|| text.parse().ok()).flatten();
        let plain = is_digits(text) || text.splitn(2, '.').all(is_digits);
        self.correct(number).or_else(|| if plain { None } else { self.correct(None) })
    }
}

impl Choice {
    /// What `sent` must become, unless it may stay.
    pub(super) fn correct(&self, sent: &Sent, separator: Option<char>) -> Result<Option<Literal>, NotAllowed> {
        if sent.is_blank() && (self.default.is_some() || matches!(sent, Sent::Null)) {
            return Ok(self.default.clone());
        }
        if self.one_of.is_empty() {
            return Ok(None);
        }
        let find = |text| self.one_of.iter().find(|value| value.fits(text)).ok_or(NotAllowed);
        let text = sent.text().ok_or(NotAllowed)?;
        let Some(separator) = separator.filter(|separator| text.contains(*separator)) else {
            return find(text).map(|value| (!value.is_spelled_by(sent)).then(|| value.clone()));
        };
        let parts: Vec<_> =
            literal::parts(text, separator).map(|part| Ok(find(part)?.text())).collect::<Result<_, _>>()?;
        let joined = parts.join(&separator.to_string());
        Ok(if joined == text { None } else { Literal::new(&joined.into()) })
    }

    pub(super) fn allowed(&self) -> String {
        self.one_of.iter().map(Literal::text).collect::<Vec<_>>().join(", ")
    }
}

impl Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Leave => f.write_str("allowed"),
            Self::Remove => f.write_str("removed"),
            Self::MaxItems(most) => write!(f, "at most {most} items"),
            Self::Set(value) => return write!(f, "always {value}"),
            Self::Number(Range { min, ceiling: Some(ceiling), .. }) => write!(f, "{min} to {ceiling}"),
            Self::Number(Range { min, .. }) => write!(f, "at least {min}"),
            Self::Choice(choice) if choice.one_of.is_empty() => f.write_str("any value"),
            Self::Choice(choice) => write!(f, "one of {}", choice.allowed()),
        }?;
        self.default_value().map_or(Ok(()), |default| write!(f, ", by default {default}"))
    }
}
