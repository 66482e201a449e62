//! Gives the call its target, reads its body if a rule needs that, and applies the ceilings.

use std::borrow::Cow;
use std::time::Instant;

use bytes::Bytes;
use http::header::{self, HeaderMap};

use super::call::Call;
use super::content::{self, Gathered};
use super::exchange::Exchange;
use super::idempotency::Retry;
use crate::config::Route;
use crate::domain::payload::{Label, Payload};
use crate::domain::refusal::Refusal;
use crate::domain::router::Selected;
use crate::upstream::{Outgoing, Upload, UploadError, headers};

impl<'a> Exchange<'a> {
    pub async fn clamp(
        &mut self,
        route: &'a Route,
        selected: &Selected<'_>,
        query: Option<Cow<'_, str>>,
        call: &mut Call,
    ) -> Result<(), Refusal> {
        let Outgoing { method, target, headers, body } = &mut call.outgoing;
        let job_parameter = route.reads_job.as_ref().and_then(|_| selected.pattern.parameter("id", &selected.segments));
        let reads_fields = !route.clamps.is_empty()
            || route.cost.reserve.is_some()
            || (route.reads_job.is_some() && job_parameter.is_none());
        let key = Retry::key(route, headers)?;

        body.limit(route.max_body).map_err(UploadError::refusal)?;
        if (reads_fields || key.is_some()) && matches!(body, Upload::Streamed(_)) {
            *body = Upload::Whole(self.read_upload(body, route).await?);
        }
        let whole = if let Upload::Whole(bytes) = body { &bytes[..] } else { &[] };

        target.reserve(64 + query.as_ref().map_or(0, |query| query.len()));
        selected.pattern.render(&selected.segments, target);
        let sent_query = query.as_deref().unwrap_or_default();
        call.retry = key
            .zip(self.caller.as_ref())
            .map(|(key, caller)| Retry::new(caller.account.id, key, method, [target, sent_query], whole));

        let content_type = if reads_fields && !whole.is_empty() { content_types(headers) } else { String::new() };
        let label = Label { content_type: &content_type, compressed: !whole.is_empty() && is_compressed(headers) };
        let mut payload = Payload::read(sent_query, if reads_fields { whole } else { &[] }, label)?;
        payload.body_may_be_ignored = method.is_safe();
        let extended = self.caller.as_ref().is_some_and(|caller| caller.account.extended);
        for clamp in &route.clamps {
            if clamp.apply(&mut payload, extended)? {
                self.clamped.push(clamp.field.as_str());
            }
        }
        self.reserved = route.cost.reservation(&payload)?;
        call.job_ids = route.reads_job.as_ref().map_or(Ok(Vec::new()), |job| job.ids_named(job_parameter, &payload))?;

        if !payload.query.is_empty() || query.as_deref() == Some("") {
            target.extend(["?", &payload.query]);
        }
        if let Cow::Owned(edited) = payload.body {
            self.hold(edited.len().saturating_sub(whole.len()))?;
            *body = Upload::Whole(edited.into());
        }
        Ok(())
    }

    async fn read_upload(&mut self, body: &mut Upload, route: &Route) -> Result<Bytes, Refusal> {
        let began = Instant::now();
        let read =
            tokio::time::timeout(route.timeout, content::gather(body, usize::MAX, |bytes| self.hold(bytes))).await;
        self.clock.other_waits += began.elapsed();
        match read.map_err(|_| UploadError::Stalled.refusal())? {
            Gathered::Whole(bytes) | Gathered::Start(bytes, _) => Ok(bytes),
            Gathered::Failed(error) => Err(error.refusal()),
            Gathered::NoRoom(refusal) => Err(refusal),
        }
    }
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
