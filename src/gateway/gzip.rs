//! The one content coding that rules see through.

use std::io::{Read, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use http::header::{self, HeaderMap};
use tokio::sync::Semaphore;

use crate::upstream::headers;

/// Past these sizes of plain text, gzip takes long enough to hold up other requests, and so gets a thread.
const QUICK_TO_PACK: usize = 64 << 10;
const QUICK_TO_UNPACK: usize = 256 << 10;
/// Each such thread may hold a document that no account's share has been charged for yet.
const MOST_THREADS: usize = 8;

pub fn is_accepted(headers: &HeaderMap) -> bool {
    let weight = |wanted: fn(&str) -> bool| {
        let mut codings =
            headers::items(headers, &header::ACCEPT_ENCODING).map(|item| item.split_once(';').unwrap_or((item, "")));
        let (_, parameter) = codings.find(|(coding, _)| wanted(coding.trim()))?;
        Some(parameter.split_once('=').and_then(|(_, weight)| weight.trim().parse().ok()).unwrap_or(1.0))
    };
    weight(is_gzip).or_else(|| weight(|coding| coding == "*")).is_some_and(|weight| weight > 0.0)
}

pub fn is_gzip(coding: &str) -> bool {
    coding.eq_ignore_ascii_case("gzip") || coding.eq_ignore_ascii_case("x-gzip")
}

/// Stops one byte past `limit`. `None` if it is damaged.
pub async fn unzip(zipped: Bytes, limit: usize) -> Option<Vec<u8>> {
    let up_to = |zipped: &[u8], limit: usize| {
        let mut plain = Vec::new();
        MultiGzDecoder::new(zipped).take(limit as u64 + 1).read_to_end(&mut plain).ok().map(|_| plain)
    };
    match up_to(&zipped, QUICK_TO_UNPACK) {
        Some(start) if start.len() > QUICK_TO_UNPACK => on_a_thread(move || up_to(&zipped, limit)).await,
        whole => whole,
    }
}

pub async fn zip(plain: Bytes) -> Option<Vec<u8>> {
    let is_quick = plain.len() <= QUICK_TO_PACK;
    let work = move || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
        encoder.write_all(&plain).and_then(|()| encoder.finish()).ok()
    };
    if is_quick { work() } else { on_a_thread(work).await }
}

async fn on_a_thread(work: impl FnOnce() -> Option<Vec<u8>> + Send + 'static) -> Option<Vec<u8>> {
    static THREADS: Semaphore = Semaphore::const_new(MOST_THREADS);
    let thread = THREADS.acquire().await.ok()?;
    // The permit comes back with the result, so it lasts as long as the work even if the client leaves.
    tokio::task::spawn_blocking(move || (work(), thread)).await.ok()?.0
}
