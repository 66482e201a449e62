//! A response's body, and what it holds.

use bytes::Bytes;
use bytestring::ByteString;
use futures_util::FutureExt;
use http::header::{self, HeaderMap};
use http_body::Body;
use http_body_util::BodyExt;

use super::gather::{Gathered, gather};
use super::gzip;
use super::media::Coding;
use super::pieces::{Pieces, SMALL_BODY};
use super::{Download, Failure};
use crate::domain::count;
use crate::domain::id::AccountId;
use crate::domain::index::{Index, Lookup};
use crate::domain::json::{self, Document, Outline};
use crate::domain::refusal::Refusal;
use crate::domain::splice::Patch;
use crate::offload;

/// Before and after gzip. A larger response is streamed, unread.
pub const LARGEST_DOCUMENT: usize = 32 << 20;

pub struct Content {
    /// As it goes to the client: all of it, or the start of it that has been read.
    start: Bytes,
    /// What goes in its place, if it has been edited.
    edited: Option<Box<Pieces>>,
    pub rest: Option<Download>,
    plain: Plain,
    json: Option<Box<Json>>,
}

enum Plain {
    /// Not looked at, or not readable.
    Unknown,
    Empty,
    AsSent,
    Unzipped(Bytes),
}

struct Json {
    text: ByteString,
    outline: Outline,
    index: Index,
    /// The backend's own text is not strictly JSON.
    is_mended: bool,
}

impl Content {
    pub fn whole(bytes: Bytes) -> Self {
        Self { start: bytes, edited: None, rest: None, plain: Plain::Unknown, json: None }
    }

    pub fn begun(start: Bytes, rest: Download) -> Self {
        Self { rest: (!rest.is_end_stream()).then_some(rest), ..Self::whole(start) }
    }

    pub async fn read(download: Download, hold: impl FnMut(usize) -> Result<(), Refusal>) -> Result<Self, Failure> {
        Self::begun(Bytes::new(), download).read_up_to(LARGEST_DOCUMENT, hold).await
    }

    /// Reads on until the body is whole, or is known to be larger than `limit`.
    pub async fn read_up_to(
        self,
        limit: usize,
        hold: impl FnMut(usize) -> Result<(), Refusal>,
    ) -> Result<Self, Failure> {
        let Some(rest) = self.rest else { return Ok(self) };
        match gather(self.start.into(), rest, limit, hold).await {
            Gathered::Whole(bytes) => Ok(Self::whole(bytes)),
            Gathered::Start(start, rest) => Ok(Self { rest: Some(rest), ..Self::whole(start) }),
            Gathered::Failed(failure) => Err(failure),
            Gathered::OverBudget => Err(Failure::OverBudget),
        }
    }

    /// Makes a whole body readable, if its coding and size allow. Large work takes `account`'s turn on another thread.
    /// `lookups` is what rules will want to know, so that finding it is done there too.
    pub async fn decode(
        &mut self,
        headers: &HeaderMap,
        account: AccountId,
        lookups: impl FnOnce() -> Vec<Lookup>,
        mut hold: impl FnMut(usize) -> Result<(), Refusal>,
    ) -> Result<(), Failure> {
        let plain = match Coding::of(headers) {
            _ if self.rest.is_some() => return Ok(()),
            _ if self.start.is_empty() => {
                self.plain = Plain::Empty;
                return Ok(());
            }
            Coding::Other => return Ok(()),
            Coding::Identity => {
                self.plain = Plain::AsSent;
                self.start.clone()
            }
            Coding::Gzip => {
                let unzipped = Box::pin(gzip::unzip(account, self.start.clone(), LARGEST_DOCUMENT)).await;
                let unzipped = Bytes::from(unzipped.ok_or(Failure::Unusable("its gzip is damaged"))?);
                if unzipped.len() > LARGEST_DOCUMENT {
                    return Ok(());
                }
                hold(unzipped.len()).map_err(|_| Failure::OverBudget)?;
                self.plain = Plain::Unzipped(unzipped.clone());
                unzipped
            }
        };
        let lookups = if plain.len() > offload::SMALL { lookups() } else { Vec::new() };
        self.json = offload::run(account, plain.len(), move || Json::parse(&plain, lookups)).await;
        Ok(())
    }

    /// For a body that is not labelled as JSON: rules can tell what it holds only if it is JSON anyway, or is empty.
    pub fn distrust_label(&mut self) {
        if self.json.is_none() {
            self.plain = if self.is_empty() { Plain::Empty } else { Plain::Unknown };
        }
    }

    /// Takes in a small body that has come with its head, so that the two can leave together.
    pub fn take_arrived(&mut self) -> Result<(), Failure> {
        let is_small = |rest: &&mut Download| rest.size_hint().exact().is_some_and(|size| size <= SMALL_BODY as u64);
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

    /// Whether it is whole and holds nothing, in gzip or not.
    pub fn is_empty(&self) -> bool {
        self.as_sent().is_some_and(|body| gzip::holds_nothing(body))
    }

    /// Whether `decode` could tell what the body holds.
    pub fn is_readable(&self) -> bool {
        !matches!(self.plain, Plain::Unknown)
    }

    /// Takes no time to speak of, and neither do the lookups that `decode` was given.
    pub fn document(&self) -> Option<Document<'_>> {
        self.json.as_deref().map(Json::document)
    }

    /// For a client that does not take gzip.
    pub fn uncompress(&mut self, headers: &mut HeaderMap) {
        if let Plain::Unzipped(plain) = &self.plain {
            (self.start, self.plain) = (plain.clone(), Plain::AsSent);
            headers.remove(header::CONTENT_ENCODING);
            describe(headers, self.start.len());
        }
    }

    /// Applies the patch that `edit` makes to a JSON body, which stays compressed if it was. A mended one is left alone.
    pub async fn edit(
        &mut self,
        headers: &mut HeaderMap,
        account: AccountId,
        edit: impl FnOnce(&Document) -> Option<Patch> + Send + 'static,
    ) {
        let Some(json) = self.json.take_if(|json| !json.is_mended) else { return };
        let size = json.text.len();
        let work = move || edit(&json.document()).map(|patch| Pieces::patched(&json.text, &patch));
        let Some(edited) = offload::run(account, size, work).await else { return };
        let zipped = match self.plain {
            Plain::Unzipped(_) => Box::pin(gzip::zip(account, edited.clone())).await,
            _ => None,
        };
        if zipped.is_none() {
            headers.remove(header::CONTENT_ENCODING);
        }
        let edited = zipped.map_or(edited, |zipped| Bytes::from(zipped).into());
        describe(headers, edited.size());
        *self = Self { edited: Some(Box::new(edited)), ..Self::whole(Bytes::new()) };
    }

    /// What is ready for the client, and what is still to come.
    pub fn into_parts(self) -> (Pieces, Option<Download>) {
        (self.edited.map_or_else(|| self.start.into(), |edited| *edited), self.rest)
    }
}

/// For a body whose bytes are no longer the backend's.
fn describe(headers: &mut HeaderMap, length: usize) {
    headers.insert(header::CONTENT_LENGTH, length.into());
    super::headers::remove_checksums(headers);
}

impl Json {
    fn parse(plain: &Bytes, lookups: Vec<Lookup>) -> Option<Box<Self>> {
        let outlined = |text: ByteString, is_mended| Some((Outline::of(&text, usize::MAX).ok()?, text, is_mended));
        let strict = ByteString::try_from(plain.clone()).ok().and_then(|text| outlined(text, false));
        // Otherwise one `NaN` among a scraper's results would make all of them free.
        let mended = || json::begins_like_a_document(plain).then(|| outlined(json::mend(plain).into(), true))?;
        let (outline, text, is_mended) = strict.or_else(mended)?;
        let index = count::index(&Document::new(&text, &outline, None), lookups);
        Some(Box::new(Self { text, outline, index, is_mended }))
    }

    fn document(&self) -> Document<'_> {
        Document::new(&self.text, &self.outline, Some(&self.index))
    }
}
