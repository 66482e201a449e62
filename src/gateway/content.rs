//! Bodies that are held whole, and seen through gzip.

use std::io::{Read, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use futures_util::FutureExt;
use http::header::{self, HeaderMap};
use http_body::Body;
use http_body_util::BodyExt;
use tokio::sync::Semaphore;

use crate::domain::json::Document;
use crate::domain::refusal::Refusal;
use crate::upstream::{Download, Failure, headers};

/// Before and after gzip. A larger answer is streamed, unread.
const LARGEST_DOCUMENT: usize = 32 << 20;
/// No more than this comes with a head, in one read.
const SMALL_ANSWER: u64 = 64 << 10;
/// Past these sizes of plain text, gzip takes long enough to hold up other requests, and so gets a thread.
const QUICK_TO_PACK: usize = 64 << 10;
const QUICK_TO_UNPACK: usize = 256 << 10;
/// Each such thread may hold a document that no account's share has been charged for yet.
const MOST_GZIP_THREADS: usize = 8;

/// An answer's body.
pub struct Content {
    /// As it goes to the client: all of it, or the start of it that has been read.
    pub start: Bytes,
    pub rest: Option<Download>,
    plain: Plain,
}

enum Plain {
    /// Not looked at, or not readable.
    Unknown,
    AsSent,
    Unzipped(Bytes),
}

pub enum Gathered<B: Body> {
    Whole(Bytes),
    /// It is over the limit.
    Start(Bytes, B),
    Failed(B::Error),
    NoRoom(Refusal),
}

/// Reads a body into memory. `hold` is told of each byte as it comes, so a mere claim of size takes no room.
pub async fn gather<B>(mut body: B, limit: usize, mut hold: impl FnMut(usize) -> Result<(), Refusal>) -> Gathered<B>
where
    B: Body<Data = Bytes> + Unpin,
{
    let (expected, mut gathered) = (usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX), Vec::new());
    while expected.max(gathered.len()) <= limit {
        let data = match body.frame().await {
            Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            Some(Err(error)) => return Gathered::Failed(error),
            None => return Gathered::Whole(gathered.into()),
        };
        if let Err(refusal) = hold(data.len()) {
            return Gathered::NoRoom(refusal);
        }
        if gathered.is_empty() && body.is_end_stream() {
            return Gathered::Whole(data);
        }
        // Pages that are reserved and not yet written cost no memory.
        gathered.reserve(expected.min(LARGEST_DOCUMENT).saturating_sub(gathered.len()));
        gathered.extend_from_slice(&data);
    }
    Gathered::Start(gathered.into(), body)
}

impl Content {
    pub fn whole(bytes: Bytes) -> Self {
        Self { start: bytes, rest: None, plain: Plain::Unknown }
    }

    pub fn streamed(download: Download) -> Self {
        Self { rest: Some(download), ..Self::whole(Bytes::new()) }
    }

    /// The outer error is the gateway's lack of room, and the inner one the backend's fault.
    pub async fn read(
        download: Download,
        hold: impl FnMut(usize) -> Result<(), Refusal>,
    ) -> Result<Result<Self, Failure>, Refusal> {
        match gather(download, LARGEST_DOCUMENT, hold).await {
            Gathered::Whole(bytes) => Ok(Ok(Self::whole(bytes))),
            Gathered::Start(start, rest) => Ok(Ok(Self { start, ..Self::streamed(rest) })),
            Gathered::Failed(failure) => Ok(Err(failure)),
            Gathered::NoRoom(refusal) => Err(refusal),
        }
    }

    /// Makes a whole body readable, if its coding and size allow.
    pub async fn decode(
        &mut self,
        headers: &HeaderMap,
        mut hold: impl FnMut(usize) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let codings: Vec<_> = headers::items(headers, &header::CONTENT_ENCODING)
            .filter(|coding| !coding.eq_ignore_ascii_case("identity"))
            .collect();
        match codings[..] {
            _ if self.rest.is_some() => {}
            [coding] if is_gzip(coding) && !self.start.is_empty() => {
                let unzipped = match unzip(&self.start, QUICK_TO_UNPACK) {
                    Some(start) if start.len() > QUICK_TO_UNPACK => {
                        heavy(self.start.clone(), |zipped| unzip(zipped, LARGEST_DOCUMENT)).await
                    }
                    whole => whole,
                };
                let unzipped = unzipped.ok_or_else(|| Failure::Unusable("its gzip is damaged").refusal())?;
                if unzipped.len() <= LARGEST_DOCUMENT {
                    hold(unzipped.len())?;
                    self.plain = Plain::Unzipped(unzipped.into());
                }
            }
            [] => self.plain = Plain::AsSent,
            _ => {}
        }
        Ok(())
    }

    /// Takes in a small body that has come with its head, so that the two can leave together.
    pub fn take_arrived(&mut self) -> Result<(), Failure> {
        let is_small = |rest: &&mut Download| rest.size_hint().exact().is_some_and(|size| size <= SMALL_ANSWER);
        if let Some(rest) = self.rest.as_mut().filter(is_small).filter(|_| self.start.is_empty())
            && let Some(Some(frame)) = rest.frame().now_or_never()
        {
            self.start = frame?.into_data().unwrap_or_default();
            self.rest.take_if(|rest| rest.is_end_stream());
        }
        Ok(())
    }

    /// The body as the backend sent it, if it is whole.
    pub fn as_sent(&self) -> Option<&Bytes> {
        self.rest.is_none().then_some(&self.start)
    }

    /// What the body holds, if `decode` could tell.
    pub fn plain(&self) -> Option<&[u8]> {
        match &self.plain {
            Plain::Unknown => None,
            Plain::AsSent => Some(&self.start),
            Plain::Unzipped(bytes) => Some(bytes),
        }
    }

    pub fn document(&self) -> Option<Document<'_>> {
        Document::parse(str::from_utf8(self.plain()?).ok()?).ok()
    }

    /// For a client that does not take gzip.
    pub fn uncompress(&mut self, headers: &mut HeaderMap) {
        if let Plain::Unzipped(plain) = &self.plain {
            (self.start, self.plain) = (plain.clone(), Plain::AsSent);
            headers.remove(header::CONTENT_ENCODING);
            self.describe(headers);
        }
    }

    /// Puts an edited text in the body's place, compressed if that was.
    pub async fn replace(&mut self, edited: Option<String>, headers: &mut HeaderMap) {
        let Some(edited) = edited.map(Bytes::from) else { return };
        let zipped = match self.plain {
            Plain::Unzipped(_) if edited.len() <= QUICK_TO_PACK => zip(&edited),
            Plain::Unzipped(_) => heavy(edited.clone(), zip).await,
            _ => None,
        };
        if zipped.is_none() {
            headers.remove(header::CONTENT_ENCODING);
        }
        *self = Self::whole(zipped.map_or(edited, Bytes::from));
        self.describe(headers);
    }

    /// For a body whose bytes are no longer the backend's.
    fn describe(&self, headers: &mut HeaderMap) {
        headers.insert(header::CONTENT_LENGTH, self.start.len().into());
        for checksum in ["etag", "content-md5", "digest", "content-digest", "repr-digest"] {
            headers.remove(checksum);
        }
    }
}

pub fn is_json(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
    let essence = content_type.split(|byte| *byte == b';').next().unwrap_or_default().trim_ascii();
    let ending = essence.last_chunk::<5>();
    ending.is_some_and(|ending| ending.eq_ignore_ascii_case(b"/json") || ending.eq_ignore_ascii_case(b"+json"))
}

pub fn accepts_gzip(headers: &HeaderMap) -> bool {
    let weight = |wanted: fn(&str) -> bool| {
        let mut codings =
            headers::items(headers, &header::ACCEPT_ENCODING).map(|item| item.split_once(';').unwrap_or((item, "")));
        let (_, parameter) = codings.find(|(coding, _)| wanted(coding.trim()))?;
        Some(parameter.split_once('=').and_then(|(_, weight)| weight.trim().parse().ok()).unwrap_or(1.0))
    };
    weight(is_gzip).or_else(|| weight(|coding| coding == "*")).is_some_and(|weight| weight > 0.0)
}

fn is_gzip(coding: &str) -> bool {
    coding.eq_ignore_ascii_case("gzip") || coding.eq_ignore_ascii_case("x-gzip")
}

/// Stops one byte past `limit`.
fn unzip(zipped: &[u8], limit: usize) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    MultiGzDecoder::new(zipped).take(limit as u64 + 1).read_to_end(&mut plain).ok().map(|_| plain)
}

fn zip(plain: &[u8]) -> Option<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
    encoder.write_all(plain).and_then(|()| encoder.finish()).ok()
}

async fn heavy(input: Bytes, work: fn(&[u8]) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    static THREADS: Semaphore = Semaphore::const_new(MOST_GZIP_THREADS);
    let thread = THREADS.acquire().await.ok()?;
    // The permit comes back with the result, so it lasts as long as the work even if the client leaves.
    tokio::task::spawn_blocking(move || (work(&input), thread)).await.ok()?.0
}
