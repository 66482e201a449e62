//! `Idempotency-Key`: a request runs once, and its repeats get its response.

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Response, StatusCode};
use sha2::{Digest, Sha256};

use super::keys::Claim;
use super::state::Billing;
use crate::budget::Buffer;
use crate::config::{Route, Wire};
use crate::domain::id::{AccountId, RequestId};
use crate::domain::refusal::{Reason, Refusal};
use crate::store::idempotency::KeyRow;
use crate::upstream::{Reply, gzip};

const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
const LONGEST_KEY: usize = 255;
/// Keeps the database's rows, and the commits that carry them, modest.
pub const LARGEST_STORED: usize = 8 << 20;

/// The request's key, if it has one and its route honours that.
pub fn key<'h>(wire: &Wire, route: &Route, headers: &'h HeaderMap) -> Result<Option<&'h [u8]>, Refusal> {
    if !route.is_recorded() {
        return Ok(None);
    }
    let mut keys = headers.get_all(&wire.idempotency_key).into_iter().map(HeaderValue::as_bytes);
    match (keys.next(), keys.next()) {
        (None, _) => Ok(None),
        (Some(key), None) if (1..=LONGEST_KEY).contains(&key.len()) => Ok(Some(key)),
        _ => Err(Reason::InvalidRequest
            .because(format!("send one `{}`, of 1 to {LONGEST_KEY} characters", wire.idempotency_key))),
    }
}

pub fn claim(
    account: AccountId,
    request: RequestId,
    key: &[u8],
    method: &Method,
    [path, query]: [&str; 2],
    body: &[u8],
) -> Box<Claim> {
    let fingerprint = digest(&[method.as_str().as_bytes(), path.as_bytes(), query.as_bytes(), body]);
    Box::new(Claim { digest: digest(&[&account.0.to_be_bytes(), key]), fingerprint, request })
}

/// Each part goes in with its length, so that no two lists of parts read alike.
fn digest(parts: &[&[u8]]) -> String {
    let add = |hash: Sha256, part: &&[u8]| hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part);
    hex::encode(parts.iter().fold(Sha256::new(), add).finalize())
}

impl Billing {
    /// `headers` are the repeat's own, which may not take the coding that the first request did.
    pub async fn replay(
        &self,
        account: AccountId,
        key: &KeyRow,
        headers: &HeaderMap,
        buffer: &mut Buffer<'_>,
    ) -> Result<Reply, Refusal> {
        let stored = self.keys.response(key).await.map_err(|_| Refusal::unavailable())?.ok_or_else(conflict)?;
        buffer.hold(stored.len())?;
        let mut reply = Reply::from(unpack(stored.into()).ok_or_else(conflict)?);
        reply.head.headers.insert(REPLAYED, HeaderValue::from_static("true"));
        let decoded = reply.content.decode(&reply.head.headers, account, Vec::new, |bytes| buffer.hold(bytes)).await;
        decoded.map_err(|failure| failure.refusal())?;
        if !gzip::is_accepted(headers) {
            reply.content.uncompress(&mut reply.head.headers);
        }
        Ok(reply)
    }
}

pub(super) fn conflict() -> Refusal {
    Reason::IdempotencyConflict
        .because("a request with this idempotency key is still running, or its response was not kept")
}

/// The stored form of a response: its status, a `name:value` line for each header, an empty line, and the body.
pub(super) fn pack(Reply { head, content, .. }: &Reply) -> Option<Vec<u8>> {
    let body = content.as_sent().filter(|body| body.len() <= LARGEST_STORED && !head.status.is_informational())?;
    let mut stored = Vec::with_capacity(body.len() + 512);
    stored.extend_from_slice(head.status.as_str().as_bytes());
    for (name, value) in head.headers.iter().filter(|(name, _)| **name != header::DATE) {
        stored.extend([b"\n", name.as_str().as_bytes(), b":", value.as_bytes()].concat());
    }
    stored.extend_from_slice(b"\n\n");
    stored.extend_from_slice(body);
    Some(stored)
}

fn unpack(stored: Bytes) -> Option<Response<Bytes>> {
    let end = memchr::memmem::find(&stored, b"\n\n")?;
    let mut lines = stored[..end].split(|byte| *byte == b'\n');
    let mut response = Response::builder().status(StatusCode::from_bytes(lines.next()?).ok()?);
    for line in lines {
        let colon = memchr::memchr(b':', line)?;
        response = response.header(&line[..colon], &line[colon + 1..]);
    }
    response.body(stored.slice(end + 2..)).ok()
}
