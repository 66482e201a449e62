//! An answer's body, and what it holds.

use std::sync::OnceLock;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{self, HeaderMap};
use http_body::Body;
use http_body_util::BodyExt;

use super::body::SLICE;
use super::gather::{Gathered, gather};
use super::gzip;
use crate::domain::json::{self, Document};
use crate::domain::refusal::Refusal;
use crate::upstream::{Download, Failure, headers};

/// Before and after gzip. A larger answer is streamed, unread.
const LARGEST_DOCUMENT: usize = 32 << 20;

pub struct Content {
    /// As it goes to the client: all of it, or the start of it that has been read.
    pub start: Bytes,
    pub rest: Option<Download>,
    plain: Plain,
    /// What rules read in place of a body that is not strictly JSON.
    mended: OnceLock<Box<str>>,
}

enum Plain {
    /// Not looked at, or not readable.
    Unknown,
    AsSent,
    Unzipped(Bytes),
}

impl Content {
    pub fn whole(bytes: Bytes) -> Self {
        Self { start: bytes, rest: None, plain: Plain::Unknown, mended: OnceLock::new() }
    }

    pub fn streamed(download: Download) -> Self {
        Self { rest: Some(download), ..Self::whole(Bytes::new()) }
    }

    pub async fn read(download: Download, hold: impl FnMut(usize) -> Result<(), Refusal>) -> Result<Self, Failure> {
        match gather(download, LARGEST_DOCUMENT, hold).await {
            Gathered::Whole(bytes) => Ok(Self::whole(bytes)),
            Gathered::Start(start, rest) => Ok(Self { start, ..Self::streamed(rest) }),
            Gathered::Failed(failure) => Err(failure),
            Gathered::NoRoom => Err(Failure::NoRoom),
        }
    }

    /// Makes a whole body readable, if its coding and size allow.
    pub async fn decode(
        &mut self,
        headers: &HeaderMap,
        mut hold: impl FnMut(usize) -> Result<(), Refusal>,
    ) -> Result<(), Failure> {
        let codings: Vec<_> = headers::items(headers, &header::CONTENT_ENCODING)
            .filter(|coding| !coding.eq_ignore_ascii_case("identity"))
            .collect();
        match codings[..] {
            _ if self.rest.is_some() => {}
            [coding] if gzip::is_gzip(coding) && !self.start.is_empty() => {
                let unzipped = gzip::unzip(self.start.clone(), LARGEST_DOCUMENT).await;
                let unzipped = unzipped.ok_or(Failure::Unusable("its gzip is damaged"))?;
                if unzipped.len() <= LARGEST_DOCUMENT {
                    hold(unzipped.len()).map_err(|_| Failure::NoRoom)?;
                    self.plain = Plain::Unzipped(unzipped.into());
                }
            }
            [] => self.plain = Plain::AsSent,
            _ => {}
        }
        Ok(())
    }

    /// Takes in a body of one slice that has come with its head, so that the two can leave together.
    pub fn take_arrived(&mut self) -> Result<(), Failure> {
        let is_small = |rest: &&mut Download| rest.size_hint().exact().is_some_and(|size| size <= SLICE as u64);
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

    /// Whether `decode` could tell what the body holds.
    pub fn is_readable(&self) -> bool {
        !matches!(self.plain, Plain::Unknown)
    }

    pub fn document(&self) -> Option<Document<'_>> {
        let plain = match &self.plain {
            Plain::Unknown => return None,
            Plain::AsSent => &self.start,
            Plain::Unzipped(bytes) => bytes,
        };
        // Otherwise one `NaN` among a scraper's results would make all of them free.
        let mended = || Document::parse(self.mended.get_or_init(|| json::mend(plain).into())).ok();
        str::from_utf8(plain).ok().and_then(|text| Document::parse(text).ok()).or_else(mended)
    }

    /// Whether its document is not the backend's own text.
    pub fn is_mended(&self) -> bool {
        self.mended.get().is_some()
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
            Plain::Unzipped(_) => gzip::zip(edited.clone()).await,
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
