//! The only fields that a route accepts, for a backend that acts on whatever it is sent.

use super::body::Body;
use super::form;
use super::json;
use super::payload::{Format, Payload, not_json};
use super::refusal::{Reason, Refusal};
use super::spelling;

/// Of a refused name, which is the client's text, a message quotes no more than this.
const LONGEST_QUOTE: usize = 64;

/// Names are compared exactly, since any other spelling is another field to some backend.
#[derive(Debug)]
pub struct Allowlist(pub Vec<String>);

impl Allowlist {
    /// Looks at the query, and at the top level of the body.
    pub fn check(&self, payload: &Payload) -> Result<(), Refusal> {
        self.check_form(&payload.query)?;
        match payload.format {
            Format::Absent => Ok(()),
            Format::Form => self.check_form(&payload.body),
            Format::Json => self.check_json(&payload.body),
            Format::JsonSentAsForm => {
                Err(Reason::InvalidRequest.because("the body is JSON sent as a form; send it as application/json"))
            }
        }
    }

    fn check_form(&self, text: &str) -> Result<(), Refusal> {
        form::pairs(text).filter(|pair| !pair.text.is_empty()).try_for_each(|pair| self.check_name(&pair.name()))
    }

    fn check_json(&self, body: &Body) -> Result<(), Refusal> {
        let document = body.document().map_err(not_json)?;
        if !json::is_object(document.root()) {
            return Err(Reason::InvalidRequest.because("the body must be a JSON object"));
        }
        let mut members = document.members(document.root());
        members.try_for_each(|member| self.check_name(&json::string(member.key).unwrap_or_default()))
    }

    fn check_name(&self, name: &str) -> Result<(), Refusal> {
        if self.0.iter().any(|allowed| allowed == name) {
            return Ok(());
        }
        let quoted: String = name.chars().take(LONGEST_QUOTE).collect();
        Err(Reason::InvalidRequest.because(spelling::unknown("field", &quoted, self.0.iter().map(String::as_str))))
    }
}
