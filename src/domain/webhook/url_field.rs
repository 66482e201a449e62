//! The field of a submit that names a URL for its job's event.

use super::customer_url;
use crate::domain::clamp::{Clamp, Entitlement, Rule, Rules};
use crate::domain::field::{Field, RequestField};
use crate::domain::json;
use crate::domain::payload::{Occurrence, Payload};
use crate::domain::refusal::{Reason, Refusal};

#[derive(Debug)]
pub struct UrlField {
    removal: Clamp,
    allow_private: bool,
}

impl UrlField {
    pub fn new(name: Field, allow_private: bool) -> Self {
        let field = RequestField { name, location: None, separator: None };
        let rules = Rules { standard: Rule::Remove, extended: Rule::Remove };
        Self { removal: Clamp { field, rules, by_plan: Vec::new() }, allow_private }
    }

    /// Takes the field out of the request in every spelling, since a backend that saw it might call the URL unchecked.
    pub fn take(&self, payload: &mut Payload) -> Result<Option<String>, Refusal> {
        let field = &self.removal.field;
        let invalid = |problem: &str| Reason::InvalidRequest.because(format!("`{}` {problem}", field.name.as_str()));
        payload.escape_semicolons([field].into_iter());
        payload.escape_values([field].into_iter());
        let (occurrences, mut url) = (payload.occurrences(&field.name)?, None);
        if occurrences.is_empty() {
            return Ok(None);
        }
        for occurrence in occurrences {
            let text = match occurrence {
                Occurrence::Json("null") | Occurrence::Stray(_) => continue,
                Occurrence::Json(value) => json::string(value).ok_or_else(|| invalid("must be a URL, as text"))?,
                Occurrence::Form(text, _) => text,
            };
            if url.as_ref().is_some_and(|earlier| *earlier != text) {
                return Err(invalid("is sent twice, with different values"));
            }
            url = Some(text.into_owned());
        }
        self.removal.apply(payload, Entitlement::default())?;
        let checked = url.filter(|url| !url.trim().is_empty()).map(|url| customer_url(&url, self.allow_private));
        checked.transpose().map(|url| url.map(String::from)).map_err(|problem| invalid(&problem))
    }
}
