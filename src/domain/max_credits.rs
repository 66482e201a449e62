//! The most that a client will pay for one request.

use std::fmt::Display;

use http::HeaderMap;

use super::condition::Source;
use super::field::{Location, RequestField, Step};
use super::json::Names;
use super::literal::Sent;
use super::payload::Payload;
use super::refusal::{Reason, Refusal};
use super::{form, multipart};

/// Of several, the lowest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MaxCredits(Option<i64>);

impl MaxCredits {
    pub fn read_head(&mut self, sources: &[Source], headers: &HeaderMap, query: &str) -> Result<(), Refusal> {
        for source in sources {
            match source {
                Source::Header(name) => headers.get_all(name).iter().try_for_each(|value| {
                    self.lower_to(Sent::Untyped(String::from_utf8_lossy(value.as_bytes())), source)
                })?,
                Source::Field(field) if field.location == Some(Location::Query) => self.read_form(source, query)?,
                Source::Field(_) => {}
            }
        }
        Ok(())
    }

    pub fn read_body(&mut self, sources: &[Source], payload: &Payload) -> Result<(), Refusal> {
        for source in sources.iter().filter(|source| is_in_body(source)) {
            if let Some(text) = payload.form(Location::Body) {
                self.read_form(source, text)?;
            } else if let (Source::Field(field), Some(document)) = (source, payload.document()?) {
                let values = document.find(field.name.steps(), Names::AnyCase);
                values.into_iter().try_for_each(|value| self.lower_to(Sent::from_json(value), source))?;
            }
        }
        Ok(())
    }

    pub fn read_multipart(&mut self, sources: &[Source], body: &[u8]) -> Result<(), Refusal> {
        for (name, content) in multipart::parts(body) {
            let is_it =
                |field: &&RequestField| form::pairs(name).next().is_some_and(|pair| pair.holds(&field.name).is_some());
            for field in fields(sources).filter(is_it) {
                self.lower_to(Sent::Untyped(String::from_utf8_lossy(content)), &field.name)?;
            }
        }
        Ok(())
    }

    pub fn check(self, reserved: i64) -> Result<(), Refusal> {
        self.0.filter(|most| reserved > *most).map_or(Ok(()), |most| Err(Refusal::over_max_credits(reserved, most)))
    }

    fn read_form(&mut self, source: &Source, text: &str) -> Result<(), Refusal> {
        let Source::Field(field) = source else { return Ok(()) };
        // What follows a `;` is most likely a part of a URL.
        let pairs = text.split('&').filter_map(|pair| form::pairs(pair).next());
        let mut own = pairs.filter(|pair| pair.holds(&field.name).is_some());
        own.try_for_each(|pair| self.lower_to(Sent::Untyped(pair.value()), source))
    }

    fn lower_to(&mut self, sent: Sent, name: impl Display) -> Result<(), Refusal> {
        // SDKs send null for an option that was not given.
        if matches!(sent, Sent::Null) {
            return Ok(());
        }
        let invalid = || Reason::InvalidRequest.because(format!("`{name}` must be a number of credits, 0 or more"));
        let most = sent.number().filter(|number| *number >= 0.0).ok_or_else(invalid)? as i64;
        self.0 = Some(self.0.map_or(most, |earlier| earlier.min(most)));
        Ok(())
    }
}

pub fn is_in_body(source: &Source) -> bool {
    matches!(source, Source::Field(field) if field.location == Some(Location::Body))
}

/// Whether a body that cannot be read has the name of one of these fields.
pub fn is_mentioned(sources: &[Source], body: &[u8]) -> bool {
    fields(sources).any(|field| {
        matches!(field.name.steps().last(), Some(Step::Name(name)) if memchr::memmem::find(body, name.as_bytes()).is_some())
    })
}

fn fields(sources: &[Source]) -> impl Iterator<Item = &RequestField> {
    sources.iter().filter_map(|source| if let Source::Field(field) = source { Some(field) } else { None })
}
