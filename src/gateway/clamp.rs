//! Reads the request's fields: applies the ceilings, and finds what it reserves and which jobs it names.

use std::borrow::Cow;

use bytes::Bytes;
use http::Method;
use http::header::{self, HeaderMap, HeaderValue};

use super::call::Call;
use super::exchange::Exchange;
use super::offload;
use super::secrets::Withheld;
use crate::config::Route;
use crate::domain::job_record::JobKey;
use crate::domain::payload::{Format, Label, Payload};
use crate::domain::refusal::Refusal;
use crate::domain::router::Selected;
use crate::upstream::{Upload, headers};

/// All that the rules need of a request, in a form that can move to another thread.
struct Sent<'a> {
    query: Cow<'a, str>,
    /// The path's `{id}`.
    id: Option<Cow<'a, str>>,
    /// Empty if no rule looks in it.
    body: Bytes,
    content_type: String,
    compressed: bool,
    is_get_or_head: bool,
    secrets: Withheld,
    extended: bool,
}

/// What the rules make of it.
struct Enforced {
    reserved: i64,
    jobs: Vec<JobKey>,
    /// These two are present if they were edited.
    query: Option<String>,
    body: Option<String>,
    /// The request had no body, and has been given one in JSON.
    has_new_json: bool,
}

impl<'a> Exchange<'a> {
    pub async fn clamp(
        &mut self,
        route: &'a Route,
        selected: &Selected<'_>,
        secrets: Withheld,
        call: &mut Call,
    ) -> Result<(), Refusal> {
        let extended = self.caller.as_ref().is_some_and(|caller| caller.account.extended);
        let sent = Sent::new(route, selected, call, secrets, extended);
        let size = sent.body.len();
        let (changed, enforced) = if size <= offload::SMALL {
            sent.enforce(route)
        } else {
            let (sent, config, index) = (sent.into_owned(), self.live.config.clone(), selected.route);
            Box::pin(offload::run(self.account(), size, move || sent.enforce(&config.routes[index]))).await
        };
        for name in changed.into_iter().map(|index| route.clamps[index].field.name.as_str()) {
            // A name can have a rule in the query and another in the body.
            if !self.clamped.contains(&name) {
                self.clamped.push(name);
            }
        }

        let Enforced { reserved, jobs, query, body, has_new_json } = enforced?;
        (self.reserved, self.jobs) = (reserved, jobs);
        if let Some(body) = body {
            self.hold(body.len().saturating_sub(size))?;
            call.outgoing.body = Upload::Whole(body.into());
        }
        if has_new_json {
            call.outgoing.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            call.outgoing.headers.remove(header::CONTENT_ENCODING);
        }
        if let Some(query) = query {
            call.set_query(&query);
        }
        Ok(())
    }
}

impl<'a> Sent<'a> {
    fn new(route: &Route, selected: &'a Selected, call: &'a Call, secrets: Withheld, extended: bool) -> Self {
        let (request, reads_body) = (&call.outgoing, route.reads_body(selected));
        let id = route.reads_job.as_ref().and_then(|_| selected.pattern.parameter("id", &selected.segments));
        Self {
            query: call.query().into(),
            id: id.map(Cow::Borrowed),
            body: match &request.body {
                Upload::Whole(bytes) if reads_body => bytes.clone(),
                _ => Bytes::new(),
            },
            content_type: if reads_body { content_types(&request.headers) } else { String::new() },
            compressed: reads_body && is_compressed(&request.headers),
            is_get_or_head: matches!(request.method, Method::GET | Method::HEAD),
            secrets,
            extended,
        }
    }

    fn into_owned(self) -> Sent<'static> {
        Sent { query: self.query.into_owned().into(), id: self.id.map(|id| id.into_owned().into()), ..self }
    }

    /// Also returns the indices of the clamps that changed a field, which a refusal names too.
    fn enforce(self, route: &Route) -> (Vec<usize>, Result<Enforced, Refusal>) {
        let mut changed = Vec::new();
        let enforced = self.try_enforce(route, &mut changed);
        (changed, enforced)
    }

    fn try_enforce(&self, route: &Route, changed: &mut Vec<usize>) -> Result<Enforced, Refusal> {
        let Self { ref content_type, compressed, is_get_or_head, .. } = *self;
        let label = Label { content_type, compressed, is_get_or_head, fields: route.fields };
        let mut payload = Payload::read(&self.query, &self.body, label)?;
        self.secrets.iter().try_for_each(|secret| payload.scrub(secret))?;
        let had_body = payload.format != Format::Absent;
        let reserved = route.enforce(&mut payload, self.extended, changed)?;
        let mut jobs = Vec::new();
        if let Some(kind) = &route.reads_job {
            let ids = kind.ids_named(self.id.as_deref(), &payload)?;
            jobs.extend(ids.into_iter().map(|id| JobKey { kind: kind.name.clone(), id }));
        }
        if let Some(kind) = &route.starts_job {
            jobs.extend(kind.ids_continued(&payload)?.into_iter().map(|id| JobKey { kind: kind.name.clone(), id }));
        }
        let has_new_json = !had_body && payload.format == Format::Json;
        Ok(Enforced { reserved, jobs, query: edited(payload.query), body: edited(payload.body), has_new_json })
    }
}

fn edited(text: Cow<str>) -> Option<String> {
    if let Cow::Owned(edited) = text { Some(edited) } else { None }
}

/// All of them, since backends differ on which of several counts.
fn content_types(headers: &HeaderMap) -> String {
    headers::items(headers, &header::CONTENT_TYPE).collect::<Vec<_>>().join(";")
}

fn is_compressed(headers: &HeaderMap) -> bool {
    let mut codings =
        headers::items(headers, &header::CONTENT_ENCODING).chain(headers::items(headers, &header::TRANSFER_ENCODING));
    codings.any(|coding| !coding.eq_ignore_ascii_case("identity") && !coding.eq_ignore_ascii_case("chunked"))
}
