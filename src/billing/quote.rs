//! What a request could cost. It needs no I/O, so `explain` shows the very value that the gateway uses.

use std::borrow::Cow;

use bytes::Bytes;
use http::Method;

use crate::config::Route;
use crate::domain::account::Account;
use crate::domain::job::JobKey;
use crate::domain::payload::{Format, Label, Payload};
use crate::domain::refusal::Refusal;
use crate::domain::router::Selected;
use crate::domain::secret::Withheld;

/// All that the rules need of a request, in a form that can move to another thread.
#[derive(Default)]
pub struct Sent<'a> {
    pub query: Cow<'a, str>,
    /// The path's `{id}`.
    pub id: Option<Cow<'a, str>>,
    /// Empty if no rule looks in it.
    pub body: Bytes,
    pub content_type: String,
    pub compressed: bool,
    pub is_get_or_head: bool,
    pub secrets: Withheld,
}

pub struct Quote {
    /// The most that it can cost.
    pub reserved: i64,
    /// The jobs that it reads or continues.
    pub jobs: Vec<JobKey>,
}

/// What the rules have changed. The quote holds only for the request with these changes.
pub struct Edits {
    pub query: Option<String>,
    pub body: Option<String>,
    /// The request had no body, and has been given one in JSON.
    pub has_new_json: bool,
}

impl<'a> Sent<'a> {
    /// With no body.
    pub fn new(route: &Route, selected: &'a Selected, method: &Method, query: &'a str) -> Self {
        let id = route.reads_job.as_ref().and_then(|_| selected.pattern.parameter("id", &selected.segments));
        let is_get_or_head = matches!(*method, Method::GET | Method::HEAD);
        Self { query: query.into(), id: id.map(Cow::Borrowed), is_get_or_head, ..Self::default() }
    }

    pub fn into_owned(self) -> Sent<'static> {
        Sent { query: self.query.into_owned().into(), id: self.id.map(|id| id.into_owned().into()), ..self }
    }
}

/// First come the indices of the ceilings that changed a field, which a refusal names too.
pub fn quote(route: &Route, account: Option<&Account>, sent: &Sent) -> (Vec<usize>, Result<(Quote, Edits), Refusal>) {
    let mut clamped = Vec::new();
    let result = try_quote(route, account, sent, &mut clamped);
    (clamped, result)
}

fn try_quote(
    route: &Route,
    account: Option<&Account>,
    sent: &Sent,
    clamped: &mut Vec<usize>,
) -> Result<(Quote, Edits), Refusal> {
    let Sent { ref content_type, compressed, is_get_or_head, .. } = *sent;
    let label = Label { content_type, compressed, is_get_or_head, fields: route.fields };
    let mut payload = Payload::read(&sent.query, &sent.body, label)?;
    sent.secrets.iter().try_for_each(|secret| payload.scrub(secret))?;
    let had_body = payload.format != Format::Absent;
    let reserved = route.enforce(&mut payload, account.is_some_and(|account| account.extended), clamped)?;
    let mut jobs = Vec::new();
    if let Some(kind) = &route.reads_job {
        jobs.extend(kind.ids_named(sent.id.as_deref(), &payload)?.into_iter().map(|id| kind.key(id)));
    }
    if let Some(kind) = &route.starts_job {
        jobs.extend(kind.ids_continued(&payload)?.into_iter().map(|id| kind.key(id)));
    }
    let has_new_json = !had_body && payload.format == Format::Json;
    let edited = |text| if let Cow::Owned(edited) = text { Some(edited) } else { None };
    Ok((Quote { reserved, jobs }, Edits { query: edited(payload.query), body: edited(payload.body), has_new_json }))
}
