//! The one content coding that rules see through.

use std::io::{self, Read, Write};

use bytes::{Buf, Bytes};
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use flate2::{Compression, bufread, write};
use http::header::{self, HeaderMap};

use super::headers;
use super::pieces::Pieces;
use crate::domain::id::AccountId;
use crate::offload;

/// Past these sizes of plain text, gzip takes long enough to hold up other requests, and so gets a thread.
const QUICK_TO_PACK: usize = 64 << 10;
const QUICK_TO_UNPACK: usize = offload::MEDIUM;
/// Nothing takes 20 bytes in gzip. This leaves room for a file's name and for empty blocks.
pub const LARGEST_EMPTY: usize = 512;
const MAGIC: &[u8] = b"\x1f\x8b";

pub struct Unpacked {
    pub plain: Bytes,
    /// Some readers stop after the first of several members, and so would read another text.
    pub is_one_member: bool,
}

/// Unpacks a stream a little at a time, so that a few bytes of gzip cannot fill the memory.
pub struct StreamUnpacker {
    decoder: write::MultiGzDecoder<Vec<u8>>,
    packed: Bytes,
}

impl Default for StreamUnpacker {
    fn default() -> Self {
        Self { decoder: write::MultiGzDecoder::new(Vec::new()), packed: Bytes::new() }
    }
}

impl StreamUnpacker {
    /// Only once `next_part` has nothing more.
    pub fn feed(&mut self, packed: Bytes) {
        self.packed = packed;
    }

    pub fn next_part(&mut self) -> io::Result<Option<Bytes>> {
        while !self.packed.is_empty() && self.decoder.get_ref().is_empty() {
            // One write unpacks no more than the decoder's own buffer holds.
            match self.decoder.write(&self.packed)? {
                0 => return Err(io::ErrorKind::InvalidData.into()),
                taken => self.packed.advance(taken),
            }
            self.decoder.flush()?;
        }
        Ok(Some(std::mem::take(self.decoder.get_mut())).filter(|plain| !plain.is_empty()).map(Bytes::from))
    }

    /// Fails if the gzip is unfinished.
    pub fn finish(&mut self) -> io::Result<()> {
        self.decoder.try_finish()
    }
}

/// For a request's body. It stops one byte past `limit`, and is `None` if the gzip is damaged.
pub fn unpack(mut packed: &[u8], limit: usize) -> Option<Unpacked> {
    let mut plain = Vec::new();
    bufread::GzDecoder::new(&mut packed).take(limit as u64 + 1).read_to_end(&mut plain).ok()?;
    let is_one_member = packed.is_empty();
    if !is_one_member && plain.len() <= limit {
        plain.extend(unzip_up_to(packed, limit - plain.len())?);
    }
    Some(Unpacked { plain: plain.into(), is_one_member })
}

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

/// Whether `body` is empty, or is the gzip of nothing.
pub fn holds_nothing(body: &[u8]) -> bool {
    let may_be_empty = body.len() <= LARGEST_EMPTY && body.starts_with(MAGIC);
    body.is_empty() || (may_be_empty && unzip_up_to(body, 0).is_some_and(|plain| plain.is_empty()))
}

/// Stops one byte past `limit`. `None` if it is damaged.
pub async fn unzip(account: AccountId, zipped: Bytes, limit: usize) -> Option<Vec<u8>> {
    if zipped.len() <= QUICK_TO_UNPACK {
        let start = unzip_up_to(&zipped, QUICK_TO_UNPACK)?;
        if start.len() <= QUICK_TO_UNPACK {
            return Some(start);
        }
    }
    offload::on_a_thread(account, move || unzip_up_to(&zipped, limit)).await
}

pub async fn zip(account: AccountId, mut plain: Pieces) -> Option<Vec<u8>> {
    let is_quick = plain.size() <= QUICK_TO_PACK;
    let mut work = move || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
        plain.try_for_each(|piece| encoder.write_all(&piece)).and_then(|()| encoder.finish()).ok()
    };
    if is_quick { work() } else { offload::on_a_thread(account, work).await }
}

fn unzip_up_to(zipped: &[u8], limit: usize) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    MultiGzDecoder::new(zipped).take(limit as u64 + 1).read_to_end(&mut plain).ok().map(|_| plain)
}
