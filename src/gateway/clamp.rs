//! Reads the request's fields: applies the ceilings, and finds what it reserves and which jobs it names.

use std::borrow::Cow;

use http::header::{self, HeaderMap};

use super::call::Call;
use super::exchange::Exchange;
use crate::config::Route;
use crate::domain::payload::{Label, Payload};
use crate::domain::refusal::Refusal;
use crate::domain::router::Selected;
use crate::store::jobs::JobKey;
use crate::upstream::{Outgoing, Upload, headers};

impl<'a> Exchange<'a> {
    pub fn clamp(&mut self, route: &'a Route, selected: &Selected, call: &mut Call) -> Result<(), Refusal> {
        let Outgoing { method, headers, body, .. } = &call.outgoing;
        let sent = if route.reads_fields(selected) { body.whole() } else { &[] };
        let content_type = if sent.is_empty() { String::new() } else { content_types(headers) };
        let compressed = !sent.is_empty() && is_compressed(headers);
        let label = Label { content_type: &content_type, compressed, is_on_safe_method: method.is_safe() };
        let mut payload = Payload::read(call.query(), sent, label)?;

        let extended = self.caller.as_ref().is_some_and(|caller| caller.account.extended);
        self.reserved = route.enforce(&mut payload, extended, &mut self.clamped)?;
        if let Some(kind) = &route.reads_job {
            let ids = kind.ids_named(selected.pattern.parameter("id", &selected.segments), &payload)?;
            self.jobs = ids.into_iter().map(|id| JobKey { kind: kind.name.clone(), id }).collect();
        }

        let (query, body) = (edited(payload.query), edited(payload.body));
        if let Some(body) = body {
            self.hold(body.len().saturating_sub(sent.len()))?;
            call.outgoing.body = Upload::Whole(body.into());
        }
        if let Some(query) = query {
            call.set_query(&query);
        }
        Ok(())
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
