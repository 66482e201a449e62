//! Reads a request for its route's conditions.
//!
//! The backend must run what was priced. So a value that fits is rewritten as the configuration spells it, and a request
//! that two backends could read differently is refused.

mod values;

use std::fmt::Display;

use http::header::CONNECTION;
use http::{HeaderMap, HeaderName, HeaderValue};
use smallvec::{SmallVec, smallvec};

use self::values::Seen;
use super::condition::{Input, Reading, Source, TestSet};
use super::field::{Location, RequestField, Step};
use super::form::{self, Shape};
use super::json::{self, Document, Names};
use super::literal::Sent;
use super::payload::{Format, MAX_VALUES, Payload};
use super::refusal::{Reason, Refusal};
use super::splice::Splice;

impl TestSet {
    pub fn read(&self, payload: &mut Payload, headers: &HeaderMap) -> Result<Reading, Refusal> {
        if self.inputs.is_empty() {
            return Ok(Reading::default());
        }
        let mut reading = Reading {
            passed: smallvec![false; self.tests.len()],
            keys: vec![Vec::new(); self.keys],
            headers: Vec::new(),
        };
        let reads_body = self.fields().any(|field| field.is_sought_in(Location::Body));
        let document = if reads_body { payload.document()? } else { None };
        let mut edits = Edits { query: Splice::new(&payload.query), body: Splice::new(&payload.body) };
        for input in &self.inputs {
            let mut reader =
                Reader { input, reading: &mut reading, seen: SmallVec::new(), visited: 0, is_repeat: false };
            match &input.source {
                Source::Field(field) => reader.field(field, payload, document.as_ref(), &mut edits)?,
                Source::Header(name) => reader.header(name, headers)?,
            }
            reader.finish();
        }
        let (query, body) = (edits.query.finish(), edits.body.into_patch());
        if let Some(query) = query {
            payload.query = query.into();
        }
        if let Some(body) = body {
            payload.body.apply(&body);
        }
        Ok(reading)
    }
}

struct Edits<'a> {
    query: Splice<'a>,
    body: Splice<'a>,
}

/// Reads one field or header.
struct Reader<'r, 'a> {
    input: &'a Input,
    reading: &'r mut Reading,
    /// The value, or the elements, in the place that is being read.
    seen: SmallVec<[Seen<'a>; 1]>,
    visited: usize,
    /// These values have been read elsewhere in the request, so keys must not take them again.
    is_repeat: bool,
}

impl<'a> Reader<'_, 'a> {
    fn field(
        &mut self,
        field: &RequestField,
        payload: &'a Payload,
        document: Option<&Document<'a>>,
        edits: &mut Edits<'a>,
    ) -> Result<(), Refusal> {
        let here = payload.location_of(field);
        self.place(field, here, payload, document, edits)?;
        if !field.is_sought_in(here.other()) {
            return Ok(());
        }
        let own = std::mem::take(&mut self.seen);
        self.is_repeat = true;
        self.place(field, here.other(), payload, document, edits)?;
        let other = std::mem::replace(&mut self.seen, own);
        if other.is_empty() || other == self.seen {
            return Ok(());
        }
        let (here, there) = (here.name(), here.other().name());
        Err(self.invalid(format_args!("is in the {there}, but is read from the {here}; send it only there")))
    }

    fn place(
        &mut self,
        field: &RequestField,
        location: Location,
        payload: &'a Payload,
        document: Option<&Document<'a>>,
        edits: &mut Edits<'a>,
    ) -> Result<(), Refusal> {
        let splice = if location == Location::Query { &mut edits.query } else { &mut edits.body };
        if let Some(form) = payload.form(location) {
            return self.form(field, form, splice);
        }
        let Some(document) = document else { return Ok(()) };
        if payload.format == Format::JsonSentAsForm
            && form::pairs(&payload.body).any(|pair| pair.holds(&field.name).is_some())
        {
            return Err(self.invalid("is also set if this JSON is read as a form; send it as application/json"));
        }
        self.json(document, document.root(), field.name.steps(), false, splice)
    }

    fn form(&mut self, field: &RequestField, text: &'a str, splice: &mut Splice<'a>) -> Result<(), Refusal> {
        for pair in form::pairs(text) {
            let Some(shape) = pair.holds(&field.name) else { continue };
            if pair.spells(&field.name).is_none() {
                return Err(self.misspelled());
            }
            let sent =
                if shape == Shape::Scalar { Sent::Untyped(pair.value()) } else { Sent::Nested(pair.text.into()) };
            if let Some(rewrite) = self.occurrence(sent)? {
                splice.replace(pair.text, format!("{}={}", pair.sent_name(), form::encode(rewrite.text())));
            }
        }
        Ok(())
    }

    fn json(
        &mut self,
        document: &Document<'a>,
        value: &'a str,
        steps: &[Step],
        in_list: bool,
        splice: &mut Splice<'a>,
    ) -> Result<(), Refusal> {
        self.visit()?;
        match steps {
            [] => {
                if let Some(rewrite) = self.occurrence(Sent::from_json(value))? {
                    splice.replace(value, rewrite.json());
                }
                Ok(())
            }
            [Step::Each, ..] if value == "null" => Ok(()),
            [Step::Each, later @ ..] => {
                document.each(value).try_for_each(|element| self.json(document, element, later, true, splice))
            }
            [Step::Name(name), later @ ..] if json::is_object(value) => {
                self.object(document, value, name, later, in_list, splice)
            }
            _ if !in_list && value.starts_with('[') && !json::is_empty(value) => {
                Err(self.invalid("must be in an object, and not in a list"))
            }
            _ => Ok(()),
        }
    }

    fn object(
        &mut self,
        document: &Document<'a>,
        object: &'a str,
        name: &str,
        later: &[Step],
        in_list: bool,
        splice: &mut Splice<'a>,
    ) -> Result<(), Refusal> {
        let (mut first, was_repeat) = (None, self.is_repeat);
        for member in document.named(object, name, Names::AnyCase) {
            if !member.is_named(name, Names::Exact) {
                return Err(self.misspelled());
            }
            // Single values are compared by what they mean. Anything larger must be repeated to the letter.
            if first.is_some_and(|first| first != member.value) && (in_list || !later.is_empty()) {
                return Err(self.sent_twice());
            }
            let known = self.seen.len();
            self.json(document, member.value, later, in_list, splice)?;
            if first.is_some() {
                self.seen.truncate(known);
            }
            (first, self.is_repeat) = (Some(member.value), true);
        }
        self.is_repeat = was_repeat;
        if first.is_none() && in_list && !later.contains(&Step::Each) {
            self.pass_as_missing();
        }
        Ok(())
    }

    fn header(&mut self, name: &HeaderName, headers: &'a HeaderMap) -> Result<(), Refusal> {
        // CGI and its heirs give a backend both spellings under one name.
        let dashed = |byte| if byte == b'_' { b'-' } else { byte };
        let is_alike = |other: &HeaderName| other.as_str().bytes().map(dashed).eq(name.as_str().bytes().map(dashed));
        if headers.keys().any(|other| other != name && is_alike(other)) {
            return Err(self.misspelled());
        }
        let mut dropped =
            headers.get_all(CONNECTION).iter().flat_map(|names| names.as_bytes().split(|byte| *byte == b','));
        if dropped.any(|dropped| dropped.trim_ascii().eq_ignore_ascii_case(name.as_ref())) {
            return Err(self.invalid("is named in Connection, so it would not reach the backend"));
        }
        let mut replacement = None;
        for (index, value) in headers.get_all(name).iter().enumerate() {
            let text = str::from_utf8(value.as_bytes()).map_err(|_| self.invalid("must be UTF-8"))?;
            replacement = match self.occurrence(Sent::Untyped(text.into()))? {
                Some(rewrite) => HeaderValue::from_str(rewrite.text()).ok(),
                // Some backends would join the repeats with commas.
                None => (index > 0).then(|| value.clone()),
            };
        }
        self.reading.headers.extend(replacement.map(|value| (name.clone(), value)));
        Ok(())
    }

    fn visit(&mut self) -> Result<(), Refusal> {
        self.visited += 1;
        if self.visited > MAX_VALUES {
            return Err(self.invalid(format_args!("is in more than {MAX_VALUES} places")));
        }
        Ok(())
    }

    fn misspelled(&self) -> Refusal {
        self.invalid("must be sent under exactly this name")
    }

    fn sent_twice(&self) -> Refusal {
        self.invalid("is sent twice, with different values")
    }

    fn invalid(&self, problem: impl Display) -> Refusal {
        Reason::InvalidRequest.because(format!("`{}` {problem}", self.input.source))
    }
}
