//! Sends the request, and reads as much of the response as the rules need.

use std::time::Instant;

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::response::Parts;
use http::{StatusCode, Uri, Version};
use http_body::Body;
use tokio::time::timeout_at;

use super::request::{ClientRequest, Timings};
use super::route::Routed;
use super::{forwarded, websocket};
use crate::billing::Sale;
use crate::billing::replay::LARGEST_STORED;
use crate::budget::Permit;
use crate::domain::refusal::Refusal;
use crate::upstream::content::{Content, LARGEST_DOCUMENT};
use crate::upstream::media::{Coding, Media};
use crate::upstream::sniff::sniff;
use crate::upstream::{Download, Failure, Outgoing, Reply, gzip, headers, identity};

/// What is wanted of a response's body.
#[derive(Clone, Copy)]
struct Reading {
    /// The outcome, the charge or a job depends on it.
    judges: bool,
    /// It is judged, or edited.
    looks: bool,
    stores: bool,
}

pub async fn forward(
    routed: Routed<'_>,
    sale: &Sale<'_>,
    request: &mut ClientRequest,
    uri: &Uri,
    permit: &mut Permit,
    timings: &mut Timings,
) -> Result<Reply, Refusal> {
    let (route, judges) = (routed.route, sale.depends_on_body());
    let looks = judges || routed.live.config.wire.success_fields.is_some();
    let reading = Reading { judges, looks, stores: sale.stores_response() };
    address(routed, reading, request, uri);
    request.outgoing.node = sale.jobs.node.clone();
    let began = Instant::now();
    let reply = timeout_at(
        (began + route.timeout).into(),
        fetch(routed, sale.quote.upstream, reading, &mut request.outgoing, permit),
    )
    .await;
    timings.with_backend = Some(began.elapsed());
    reply.unwrap_or(Err(Failure::Timeout)).map_err(|failure| {
        if !matches!(failure, Failure::Client(_) | Failure::Target | Failure::OverBudget) {
            tracing::warn!(route = route.name, request_id = routed.id.as_str(), error = %failure, "the backend failed");
        }
        failure.refusal()
    })
}

/// Makes the request's headers fit for the backend.
fn address(Routed { live, route, .. }: Routed, reading: Reading, request: &mut ClientRequest, uri: &Uri) {
    let headers = &mut request.outgoing.headers;
    request.upgrade.take_if(|_| !(route.websocket && websocket::is_requested(headers)));
    forwarded::sanitise(headers, &live.config, uri, &request.peer);
    if request.version == Version::HTTP_2 {
        headers::join(headers, header::COOKIE, b"; ");
    }
    if request.upgrade.is_some() {
        websocket::announce(headers);
    }
    // Otherwise a client could hide its response from the rules by asking for a coding that they cannot read.
    if (reading.looks || reading.stores) && headers.contains_key(header::ACCEPT_ENCODING) {
        let readable = if gzip::is_accepted(headers) { "gzip" } else { "identity" };
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static(readable));
    }
}

async fn fetch(
    routed: Routed<'_>,
    upstream: usize,
    reading: Reading,
    outgoing: &mut Outgoing,
    permit: &mut Permit,
) -> Result<Reply, Failure> {
    let Routed { live, route, .. } = routed;
    let wants_upgrade = route.websocket && outgoing.headers.contains_key(header::UPGRADE);
    let identify = |headers: &mut _| identity::identify(headers, routed.caller, routed.id);
    let (mut head, download) = live.backends.clients[upstream].send(outgoing, identify).await?.into_parts();
    if head.status == StatusCode::SWITCHING_PROTOCOLS && !wants_upgrade {
        return Err(Failure::Unusable("it switched protocols unasked"));
    }
    // The backend may report its cost under the name of the gateway's own header, which then replaces it.
    headers::strip(&mut head.headers, |name| live.config.wire.headers.includes(name) && !route.cost.reads_header(name));
    head.version = Version::default();

    let mut content = match reading.looks || route.is_recorded() {
        true => read_body(routed, reading, &head, download, permit).await?,
        false => Content::begun(Bytes::new(), download),
    };
    if !route.is_recorded() {
        content.take_arrived()?;
    }
    Ok(Reply { head, content, node: outgoing.node.take() })
}

/// Reads the body whole if it will be judged or stored, and otherwise leaves it to be streamed.
async fn read_body(
    routed: Routed<'_>,
    Reading { judges, looks, stores }: Reading,
    head: &Parts,
    download: Download,
    permit: &mut Permit,
) -> Result<Content, Failure> {
    let mut hold = |bytes| permit.buffer.hold(bytes);
    let (media, coding) = (Media::of(&head.headers), Coding::of(&head.headers));
    let is_tiny = download.size_hint().exact().is_some_and(|size| size <= gzip::LARGEST_EMPTY as u64);
    let (content, is_document) = match media {
        // A part of a document cannot be counted, so it is treated as a stream.
        _ if head.status == StatusCode::PARTIAL_CONTENT => (Content::begun(Bytes::new(), download), false),
        Media::Vague if judges && coding != Coding::Other => Box::pin(sniff(download, coding, &mut hold)).await?,
        _ => (Content::begun(Bytes::new(), download), media == Media::Json),
    };
    let mut content = match media {
        _ if is_document => content.read_up_to(LARGEST_DOCUMENT, &mut hold).await?,
        Media::Events => content,
        _ if stores => content.read_up_to(LARGEST_STORED, &mut hold).await?,
        // It may hold nothing, and then the charge in the response's head should say so.
        _ if is_tiny && coding == Coding::Gzip && judges => content.read_up_to(LARGEST_DOCUMENT, &mut hold).await?,
        _ => content,
    };
    if looks && is_document {
        content
            .decode(&head.headers, routed.call().account(), || routed.live.config.response_fields(routed.route), hold)
            .await?;
    }
    if !(is_document && media == Media::Json) {
        content.distrust_label();
    }
    Ok(content)
}
