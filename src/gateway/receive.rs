//! Reads as much of the request as the rules need, and makes it what the backend will get.

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderValue};
use http_body::Body;

use super::admit::refuse_early;
use super::parse_limit::ParsePermit;
use super::request::{ClientRequest, Timings};
use super::route::Routed;
use crate::admission::{Admission, Denial};
use crate::billing::{self, Claim, Edits, Quote, Sent, replay};
use crate::budget::Permit;
use crate::domain::refusal::Refusal;
use crate::domain::router::Selected;
use crate::domain::secret::Withheld;
use crate::offload;
use crate::upstream::gather::{Gathered, gather};
use crate::upstream::{Outgoing, Upload, UploadError, headers};

pub struct Received {
    /// Its idempotency key.
    pub key: Option<Box<Claim>>,
    pub parsing: ParsePermit,
}

/// Gives the request its target, and reads its body if a later step needs that.
pub async fn receive(
    admission: &Admission,
    routed: Routed<'_>,
    selected: &Selected<'_>,
    query: Option<&str>,
    request: &mut ClientRequest,
    permit: &mut Permit,
    timings: &mut Timings,
) -> Result<Received, Denial> {
    let Outgoing { method, target, headers, body, .. } = &mut request.outgoing;
    let (route, account) = (routed.route, routed.call().account());
    let (key, mut parsing) = (replay::key(route, headers)?, ParsePermit::default());
    body.limit(route.max_body).map_err(UploadError::refusal)?;
    if (route.reads_body(selected) || key.is_some()) && matches!(body, Upload::Streamed(_)) {
        // The limits are asked as soon as the body is known to be large, which a chunked one is only at its end.
        let is_announced = body.size_hint().lower() > offload::SMALL as u64;
        if is_announced {
            Box::pin(refuse_early(admission, routed, key.is_some())).await?;
        }
        *body = Upload::Whole(timings.waiting(read_upload(body, routed, permit)).await?);
        if body.whole().len() > offload::SMALL {
            if !is_announced {
                Box::pin(refuse_early(admission, routed, key.is_some())).await?;
            }
            parsing =
                Box::pin(timings.waiting(ParsePermit::acquire(account, body.whole().len(), route.timeout))).await?;
        }
    }

    target.reserve(64 + query.map_or(0, str::len));
    selected.pattern.render(&selected.segments, target);
    let mut claim = None;
    if let Some((key, body)) = key.and_then(|key| Some((key.to_vec(), body.try_clone()?))) {
        let (id, method, size) = (routed.id, method.clone(), body.whole().len());
        let (path, query) = (target.clone(), query.unwrap_or_default().to_owned());
        let digest = move || replay::claim(account, id, &key, &method, [&path, &query], body.whole());
        claim = Some(Box::pin(offload::run(account, size, digest)).await);
    }
    if let Some(query) = query {
        target.extend(["?", query]);
    }
    Ok(Received { key: claim, parsing })
}

/// Applies the ceilings, and prices what is left. `clamped` gets the indices of the ceilings that changed a field.
pub async fn prepare(
    routed: Routed<'_>,
    selected: &Selected<'_>,
    secrets: Withheld,
    request: &mut ClientRequest,
    permit: &mut Permit,
    clamped: &mut Vec<usize>,
) -> Result<Quote, Refusal> {
    let (route, Outgoing { method, headers, body, .. }) = (routed.route, &request.outgoing);
    let mut sent = Sent { secrets, ..Sent::new(route, selected, method, request.query()) };
    if let Upload::Whole(bytes) = body
        && route.reads_body(selected)
    {
        (sent.body, sent.content_type, sent.compressed) =
            (bytes.clone(), content_types(headers), is_compressed(headers));
    }
    if route.tests.reads_headers() {
        sent.headers = headers.clone();
    }
    let (size, priced) = (sent.body.len(), routed.caller.map(|caller| &caller.account));
    let (changed, result) = if size <= offload::SMALL {
        billing::quote(route, priced.map(|account| account.entitlement()).unwrap_or_default(), &sent)
    } else {
        let (sent, config, index, priced) =
            (sent.into_owned(), routed.live.config.clone(), routed.index, priced.cloned());
        let work = move || {
            let entitlement = priced.as_ref().map(|account| account.entitlement());
            billing::quote(&config.routes[index], entitlement.unwrap_or_default(), &sent)
        };
        Box::pin(offload::run(routed.call().account(), size, work)).await
    };
    *clamped = changed;

    let (quote, Edits { query, body, headers, has_new_json }) = result?;
    if let Some(body) = body {
        permit.buffer.hold(body.len().saturating_sub(size))?;
        request.outgoing.body = Upload::Whole(body.into());
    }
    for (name, value) in headers {
        request.outgoing.headers.insert(name, value);
    }
    if has_new_json {
        request.outgoing.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        request.outgoing.headers.remove(header::CONTENT_ENCODING);
    }
    if let Some(query) = query {
        request.set_query(&query);
    }
    Ok(quote)
}

async fn read_upload(body: &mut Upload, routed: Routed<'_>, permit: &mut Permit) -> Result<Bytes, Refusal> {
    let read = gather(Vec::new(), body, usize::MAX, |bytes| permit.buffer.hold(bytes));
    match tokio::time::timeout(routed.route.timeout, read).await.map_err(|_| UploadError::Stalled.refusal())? {
        Gathered::Whole(bytes) | Gathered::Start(bytes, _) => Ok(bytes),
        Gathered::Failed(error) => Err(error.refusal()),
        Gathered::OverBudget => Err(Refusal::busy()),
    }
}

/// All of them, since backends differ on which of several counts.
fn content_types(headers: &HeaderMap) -> String {
    headers::items(headers, &header::CONTENT_TYPE).collect::<Vec<_>>().join(";")
}

fn is_compressed(headers: &HeaderMap) -> bool {
    headers::items(headers, &header::CONTENT_ENCODING).any(|coding| !coding.eq_ignore_ascii_case("identity"))
}
