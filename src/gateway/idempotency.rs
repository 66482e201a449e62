//! `Idempotency-Key`: a request runs once, and its repeats get its response.

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Response, StatusCode};
use sha2::{Digest, Sha256};

use super::body::Body;
use super::call::Call;
use super::content::Content;
use super::exchange::Exchange;
use super::gzip;
use crate::billing::{Claim, Prior};
use crate::config::Route;
use crate::domain::id::{AccountId, RequestId};
use crate::domain::refusal::{Reason, Refusal};
use crate::limiter::Release;
use crate::store::idempotency::KeyRow;
use crate::telemetry::Ending;

const KEY: HeaderName = HeaderName::from_static("idempotency-key");
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
const LONGEST_KEY: usize = 255;
/// Keeps the database's rows, and the commits that carry them, modest.
pub const LARGEST_STORED: usize = 8 << 20;

/// Digests of a key and of the request that came with it.
pub struct Retry {
    digest: String,
    fingerprint: String,
}

impl Retry {
    pub fn key<'h>(route: &Route, headers: &'h HeaderMap) -> Result<Option<&'h [u8]>, Refusal> {
        if !route.is_recorded() {
            return Ok(None);
        }
        let mut keys = headers.get_all(KEY).into_iter().map(HeaderValue::as_bytes);
        match (keys.next(), keys.next()) {
            (None, _) => Ok(None),
            (Some(key), None) if (1..=LONGEST_KEY).contains(&key.len()) => Ok(Some(key)),
            _ => {
                Err(Reason::InvalidRequest
                    .because(format!("send one Idempotency-Key, of 1 to {LONGEST_KEY} characters")))
            }
        }
    }

    pub fn new(account: AccountId, key: &[u8], method: &Method, [path, query]: [&str; 2], body: &[u8]) -> Box<Self> {
        Box::new(Self {
            digest: digest(&[&account.0.to_be_bytes(), key]),
            fingerprint: digest(&[method.as_str().as_bytes(), path.as_bytes(), query.as_bytes(), body]),
        })
    }

    fn claim(&self, request: RequestId) -> Claim {
        Claim { digest: self.digest.clone(), fingerprint: self.fingerprint.clone(), request }
    }
}

/// Each part goes in with its length, so that no two lists of parts read alike.
fn digest(parts: &[&[u8]]) -> String {
    let add = |hash: Sha256, part: &&[u8]| hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part);
    hex::encode(parts.iter().fold(Sha256::new(), add).finalize())
}

impl Exchange<'_> {
    /// Finds the stored response of an earlier request with this key.
    pub async fn look_up_key(&self, call: &Call) -> Result<Option<Box<KeyRow>>, Refusal> {
        let Some(retry) = &call.retry else { return Ok(None) };
        let prior = Box::pin(self.gateway.keys.look_up(&retry.claim(self.id))).await;
        prior.map_err(|_| Refusal::unavailable())?.map(repeat).transpose()
    }

    /// Takes the key for a request that has been admitted, unless another has taken it meanwhile.
    pub async fn claim_key(&mut self, call: &Call) -> Result<Option<Box<KeyRow>>, Refusal> {
        let Some(retry) = &call.retry else { return Ok(None) };
        let result = match Box::pin(self.gateway.keys.claim(retry.claim(self.id))).await {
            Ok(Ok(lease)) => {
                self.key = Some(Box::new(lease));
                return Ok(None);
            }
            Ok(Err(prior)) => repeat(prior).map(Some),
            Err(_) => Err(Refusal::unavailable()),
        };
        self.release(if result.is_ok() { Release::CreditsAndSlots } else { Release::Everything }, &[]).await;
        result
    }

    pub async fn replay(&mut self, stored: &KeyRow, call: &Call) -> Result<Response<Body>, Refusal> {
        let stored =
            self.gateway.keys.response(stored).await.map_err(|_| Refusal::unavailable())?.ok_or_else(conflict)?;
        self.hold(stored.len())?;
        let (mut head, body) = unpack(stored.into()).ok_or_else(conflict)?.into_parts();
        head.headers.insert(REPLAYED, HeaderValue::from_static("true"));
        let mut content = Content::whole(body);
        content
            .decode(&head.headers, self.account(), Vec::new, |bytes| self.hold(bytes))
            .await
            .map_err(|failure| failure.refusal())?;
        if !gzip::is_accepted(&call.outgoing.headers) {
            content.uncompress(&mut head.headers);
        }
        self.ending = Some(Ending::Served);
        self.refresh_quota_status(None);
        self.add_success_fields(&mut head, &mut content).await;
        Ok(Response::from_parts(head, self.deliver(content, None)))
    }
}

fn repeat(prior: Prior) -> Result<Box<KeyRow>, Refusal> {
    match prior {
        Prior::Stored(key) => Ok(Box::new(key)),
        Prior::Conflict => Err(conflict()),
        Prior::Mismatch => {
            Err(Reason::IdempotencyMismatch.because("this Idempotency-Key was used for a different request"))
        }
    }
}

pub fn conflict() -> Refusal {
    Reason::IdempotencyConflict
        .because("a request with this Idempotency-Key is still running, or its response was not kept")
}

/// The stored form of a response: its status, a `name:value` line for each header, an empty line, and the body.
pub fn pack(head: &http::response::Parts, content: &Content) -> Option<Vec<u8>> {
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
