//! How a backend names its jobs and reports on them.

use std::borrow::Cow;
use std::str::FromStr;
use std::time::Duration;

use http::Method;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::field::Field;
use super::form;
use super::json::{self, Document};
use super::payload::{Occurrence, Payload, not_json};
use super::refusal::{Reason, Refusal};
use super::webhook::UrlField;

/// In bytes. Real ids are UUIDs and the like; this keeps one within a URL and a database index.
pub const MAX_ID_LENGTH: usize = 1024;
/// Each is looked up, so one request may not name thousands.
pub const MAX_IDS_IN_A_REQUEST: usize = 100;

const ID: &str = "{id}";

#[derive(Debug)]
pub struct JobKind {
    pub name: String,
    pub id: Field,
    pub poll: Poll,
    pub state: Field,
    pub done: Vec<Value>,
    pub failed: Vec<Value>,
    pub deadline: Duration,
    /// The field of a submit that names a job to add its work to.
    pub continues: Option<Field>,
    pub webhook: Option<UrlField>,
    /// Fields of a submit's response with further ids of the job, such as that of its results.
    pub aliases: Vec<Field>,
    pub cancel: Option<Cancel>,
}

/// The request that stops a job: `DELETE /v1/jobs/{id}`.
#[derive(Clone, Debug)]
pub struct Cancel {
    pub method: Method,
    place: Poll,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobKey {
    pub kind: String,
    /// As its backend gave it.
    pub id: String,
}

/// Where the backend reports on a job: `/v1/jobs/{id}` or `/status?job={id}`.
#[derive(Clone, Debug)]
pub struct Poll {
    template: String,
    /// The field that takes the id, if the query does.
    pub field: Option<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Done,
    Failed,
}

impl JobKind {
    pub fn key(&self, id: String) -> JobKey {
        JobKey { kind: self.name.clone(), id }
    }

    /// The id in a submit's response, if it has one that can be polled.
    pub fn id_in(&self, response: &Document) -> Option<String> {
        id_at(response, &self.id)
    }

    /// The aliases in a submit's response. A kind that has any counts the job's own id among them, since that must
    /// not be another account's alias either.
    pub fn aliases_in(&self, response: &Document) -> Vec<String> {
        let own = (!self.aliases.is_empty()).then_some(&self.id);
        self.aliases.iter().chain(own).filter_map(|field| id_at(response, field)).collect()
    }

    /// The end that a poll shows. An error has no state, so in one a missing state is not `null`.
    pub fn end_in(&self, poll: &Document, is_error: bool) -> Option<End> {
        let state = poll.get(&self.state).filter(|state| *state != "null");
        let among = |states: &[Value]| {
            (state.is_some() || !is_error) && states.iter().any(|listed| json::equals(state, listed))
        };
        [(&self.done, End::Done), (&self.failed, End::Failed)]
            .into_iter()
            .find(|(states, _)| among(states))
            .map(|(_, end)| end)
    }

    /// Whether a poll's state is `null` and that ends the job, which is how Scrapyd says that it has no such job.
    pub fn is_unknown_in(&self, poll: &Document) -> bool {
        poll.get(&self.state) == Some("null") && self.end_in(poll, false).is_some()
    }

    /// Every id that a backend could read in this request, whose `{id}` parameter was sent as `parameter`.
    pub fn ids_named(&self, parameter: Option<&str>, payload: &Payload) -> Result<Vec<String>, Refusal> {
        let mut ids = Vec::new();
        if let Some(sent) = parameter {
            // Some backends drop `;parameters`, and some do not.
            let readings = [sent, sent.split(';').next().unwrap_or_default()];
            ids.extend(readings.map(|id| percent_decode_str(id).decode_utf8().unwrap_or_default().into_owned()));
        }
        ids.extend(ids_in(self.poll.field.as_ref(), payload)?.into_iter().map(Option::unwrap_or_default));
        // A backend that sees no id at all may list or cancel everyone's jobs.
        let is_named = parameter.is_some() || self.poll.field.as_ref().is_some_and(|field| payload.spells_out(field));
        distinct(ids).and_then(|ids| if is_named && !ids.is_empty() { Ok(ids) } else { Err(no_such_job()) })
    }

    /// Every id that a backend could read as that of a job which this submit continues.
    pub fn ids_continued(&self, payload: &Payload) -> Result<Vec<String>, Refusal> {
        distinct(ids_in(self.continues.as_ref(), payload)?.into_iter().flatten().collect())
    }
}

fn id_at(response: &Document, field: &Field) -> Option<String> {
    id_text(response.get(field)?).filter(|id| is_usable(id)).map(Cow::into_owned)
}

/// `None` stands for null or empty text, and an empty id for a value that cannot be one.
fn ids_in(field: Option<&Field>, payload: &Payload) -> Result<Vec<Option<String>>, Refusal> {
    let mut ids = Vec::new();
    for occurrence in field.map_or(Ok(Vec::new()), |field| payload.occurrences(field))? {
        match occurrence {
            Occurrence::Form(id, _) | Occurrence::Stray(id) => ids.push((!id.is_empty()).then(|| id.into_owned())),
            Occurrence::Json(value) => {
                let id =
                    |value| (!matches!(value, "null" | r#""""#)).then(|| id_text(value).unwrap_or_default().into());
                ids.extend(Document::parse(value).map_err(not_json)?.each(value).map(id));
            }
        }
    }
    Ok(ids)
}

fn distinct(mut ids: Vec<String>) -> Result<Vec<String>, Refusal> {
    ids.sort_unstable();
    ids.dedup();
    if ids.len() > MAX_IDS_IN_A_REQUEST {
        return Err(Reason::InvalidRequest.because(format!("a request may name at most {MAX_IDS_IN_A_REQUEST} jobs")));
    }
    if ids.iter().all(|id| is_usable(id)) { Ok(ids) } else { Err(no_such_job()) }
}

pub fn no_such_job() -> Refusal {
    Reason::NotFound.because("no such job")
}

fn id_text(value: &str) -> Option<Cow<'_, str>> {
    if json::is_number(value) { Some(value.into()) } else { json::string(value) }
}

fn is_usable(id: &str) -> bool {
    let walks = id.split(['/', '\\']).any(|part| part == "." || part == "..");
    // The replacement character stands for any undecodable bytes, so it would not compare exactly.
    (1..=MAX_ID_LENGTH).contains(&id.len()) && !walks && !id.contains(|c: char| c.is_control() || c == '\u{fffd}')
}

impl Poll {
    pub fn target(&self, id: &str) -> String {
        self.template.replace(ID, &form::encode(id))
    }
}

impl FromStr for Poll {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sample = text.replace(ID, "id");
        if !text.starts_with('/')
            || !text.contains(ID)
            || sample.contains(['{', '}', '#'])
            || http::Uri::from_str(&sample).is_err()
        {
            return Err(format!("`{text}` is not a place to poll; write it like /v1/jobs/{ID} or /status?job={ID}"));
        }
        let query = text.split_once('?').map_or("", |(_, query)| query);
        let field = form::pairs(query).find(|pair| pair.value() == ID).map(|pair| pair.name().parse()).transpose()?;
        Ok(Self { template: text.to_owned(), field })
    }
}

impl Cancel {
    pub fn target(&self, id: &str) -> String {
        self.place.target(id)
    }
}

impl FromStr for Cancel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (method, place) = text.trim().split_once(char::is_whitespace)?;
            let methods = [Method::DELETE, Method::POST, Method::PUT, Method::PATCH, Method::GET];
            let method = methods.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(method))?;
            Some(Self { method, place: place.trim_start().parse().ok()? })
        };
        parse().ok_or_else(|| {
            format!("`{text}` is not a method and a path; write it like DELETE /v1/jobs/{ID} or POST /cancel?job={ID}")
        })
    }
}
