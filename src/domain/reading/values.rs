//! Tests each value that is found, and compares it with its field's other occurrences.

use std::borrow::Cow;

use super::Reader;
use crate::domain::condition::{Input, Key, Source, Test};
use crate::domain::host::Host;
use crate::domain::literal::{self, Literal, Sent};
use crate::domain::refusal::Refusal;
use crate::domain::spelling;
use crate::domain::splice::Splice;

/// A value, for comparing with another occurrence of its field.
pub(super) struct Seen<'a> {
    text: Cow<'a, str>,
    is_present: bool,
}

impl PartialEq for Seen<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.is_present == other.is_present
            && spelling::same_name(literal::trim(&self.text), literal::trim(&other.text))
    }
}

pub(super) enum Rewrite<'a> {
    Value(&'a Literal),
    /// A text whose parts are the elements.
    Parts(String),
}

impl<'a> Reader<'_, 'a> {
    pub(super) fn occurrence(&mut self, sent: Sent<'a>) -> Result<Option<Rewrite<'a>>, Refusal> {
        let separator = if let Source::Field(field) = &self.input.source { field.separator } else { None };
        let (Some(separator), Sent::Untyped(text) | Sent::String(text)) = (separator, &sent) else {
            return Ok(self.value(sent)?.map(Rewrite::Value));
        };
        if !self.is_list() {
            let is_several = text.contains(separator);
            return Ok(self.value(if is_several { Sent::Nested(text.clone()) } else { sent })?.map(Rewrite::Value));
        }
        let mut splice = Splice::new(text);
        for part in literal::parts(text, separator) {
            self.visit()?;
            if let Some(value) = self.value(Sent::Untyped(part.to_owned().into()))? {
                splice.replace(part, value.to_string());
            }
        }
        Ok(splice.finish().map(Rewrite::Parts))
    }

    /// Runs the tests on one value, and returns what the backend must get in its place.
    fn value(&mut self, sent: Sent<'a>) -> Result<Option<&'a Literal>, Refusal> {
        let Input { tests, keys, .. } = self.input;
        let Some(text) = sent.text() else {
            let needs_text = !keys.is_empty() || tests.iter().any(|(_, test)| !matches!(test, Test::Present(_)));
            if needs_text && !self.is_list() {
                return Err(self.invalid("must be a single value, and not a list or an object"));
            }
            return self.note(sent, None).map(|_| None);
        };
        let meant = self.meaning(&sent, text)?;
        let text = meant.map_or(text, Literal::text);
        let wants_host =
            self.has(|test| matches!(test, Test::Host(_))) || keys.iter().any(|(_, key)| *key == Key::Site);
        let host = (wants_host && !text.is_empty()).then(|| Host::of_url(text));
        let host = host.transpose().map_err(|problem| self.invalid(problem))?;
        for (id, test) in tests {
            self.reading.passed[id.0] |= match test {
                Test::Is(value) => meant.is_some() && value.fits(text),
                Test::Above(least) => sent.number().is_some_and(|number| number > *least),
                Test::Host(pattern) => host.as_ref().is_some_and(|host| pattern.fits(host)),
                Test::Present(_) => false,
            };
        }
        if !self.is_repeat && (self.is_list() || self.seen.is_empty()) && !literal::trim(text).is_empty() {
            for (id, key) in keys {
                let site = host.as_ref().filter(|_| *key == Key::Site).map(Host::site);
                self.reading.keys[id.0].push(site.unwrap_or_else(|| spelling::fold(literal::trim(text)).into_owned()));
            }
        }
        let rewrite = meant.filter(|value| !value.is_spelled_by(&sent));
        self.note(sent, meant).map(|()| rewrite)
    }

    /// The flag, or the configuration's value, that `sent` stands for.
    fn meaning(&self, sent: &Sent, text: &str) -> Result<Option<&'a Literal>, Refusal> {
        let values =
            self.input.tests.iter().filter_map(|(_, test)| if let Test::Is(value) = test { Some(value) } else { None });
        if let Some(value) = values.clone().find(|value| value.flag().is_none() && value.fits(text)) {
            return Ok(Some(value));
        }
        if values.clone().any(|value| value.flag().is_some()) {
            let flag = if sent.is_blank() { Some(false) } else { literal::flag(text) };
            return flag.map(|flag| Some(Literal::of_flag(flag))).ok_or_else(|| self.invalid("must be true or false"));
        }
        if self.has(|test| matches!(test, Test::Above(_))) && sent.number().is_none() {
            return Err(self.invalid("must be a number"));
        }
        Ok(None)
    }

    /// Keeps a value, to compare it with the field's other occurrences.
    fn note(&mut self, sent: Sent<'a>, meant: Option<&'a Literal>) -> Result<(), Refusal> {
        let is_present = meant.map_or_else(|| sent.is_present(), |value| value.flag() != Some(false));
        let (text, is_single) = match (meant, sent) {
            (Some(value), _) => (value.text().into(), true),
            (_, Sent::Null) => ("".into(), true),
            (_, Sent::Bare(text)) => (text.into(), true),
            (_, Sent::Untyped(text) | Sent::String(text)) => (text, true),
            // A form writes one list or object as many pairs.
            (_, Sent::Nested(text)) => (text, false),
        };
        let seen = Seen { text, is_present };
        match self.seen.first().filter(|_| !self.is_list()) {
            None => self.seen.push(seen),
            Some(first) if *first == seen || (!is_single && first.is_present && is_present) => {}
            Some(_) => return Err(self.sent_twice()),
        }
        Ok(())
    }

    pub(super) fn finish(mut self) {
        if self.seen.is_empty() && !self.is_list() {
            self.pass_as_missing();
        }
        let is_present = self.seen.iter().any(|seen| seen.is_present);
        for (id, test) in &self.input.tests {
            self.reading.passed[id.0] |= *test == Test::Present(is_present);
        }
    }

    /// A flag that is missing is false.
    pub(super) fn pass_as_missing(&mut self) {
        for (id, test) in &self.input.tests {
            self.reading.passed[id.0] |= matches!(test, Test::Is(value) if value.flag() == Some(false));
        }
    }

    fn has(&self, is_wanted: impl Fn(&Test) -> bool) -> bool {
        self.input.tests.iter().any(|(_, test)| is_wanted(test))
    }

    fn is_list(&self) -> bool {
        matches!(&self.input.source, Source::Field(field) if field.name.is_in_a_list())
    }
}

impl Rewrite<'_> {
    pub(super) fn text(&self) -> &str {
        match self {
            Self::Value(value) => value.text(),
            Self::Parts(text) => text,
        }
    }

    pub(super) fn json(self) -> String {
        match self {
            Self::Value(value) => value.json(),
            Self::Parts(text) => serde_json::Value::from(text).to_string(),
        }
    }
}
