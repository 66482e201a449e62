//! Checks a text in one pass, and notes what would take long to find out again.

use std::ops::Range;

use super::scan::{self, Next, Scan};
use super::value::BOM;

/// A shorter value is read again in about the time that it takes to note it.
const LONG: usize = 256;
/// The same goes for the names of an object with fewer members.
const MANY_MEMBERS: usize = 32;
/// Fields seldom lie deeper, and noting every level could take far more memory than the text.
const NOTED_LEVELS: usize = 6;

/// The long values of a valid text. It holds positions and no references, so it can move between threads.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// In the order in which they begin.
    values: Vec<LongValue>,
}

#[derive(Clone, Debug)]
pub(super) struct LongValue {
    pub span: Range<usize>,
    /// If it is a list.
    pub elements: usize,
    /// Where its members begin, if it has many. More can have been added after the last of these.
    pub members: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it ends too early")]
    Unfinished,
    #[error("unexpected {found:?} at line {line} column {column}")]
    Unexpected { found: char, line: usize, column: usize },
    #[error("it nests too deep")]
    TooDeep,
}

impl Outline {
    /// `source` may have a byte-order mark, and white space around its value.
    pub fn of(source: &str, max_depth: usize) -> Result<Self, Error> {
        let text = source.as_bytes();
        let mut pass = Pass { text, max_depth, values: Vec::new(), members: Vec::new() };
        let start = scan::space(text, if text.starts_with(BOM) { BOM.len() } else { 0 });
        match pass.value(start, 0).map(|end| scan::space(text, end)) {
            Ok(end) if end == text.len() => Ok(Self { values: pass.values }),
            Err(scan::TOO_DEEP) => Err(Error::TooDeep),
            Ok(wrong) | Err(wrong) => Err(Error::at(source, wrong)),
        }
    }

    /// Follows edits that replaced values, removed members, or added members at the end of an object.
    /// `moved` says where a byte is now, unless it is gone.
    pub fn follow(&mut self, moved: impl Fn(usize) -> Option<usize>) {
        self.values.retain_mut(|LongValue { span, members, .. }| {
            members.retain_mut(|start| moved(*start).map(|now| *start = now).is_some());
            moved(span.start).zip(moved(span.end - 1)).map(|(first, last)| *span = first..last + 1).is_some()
        });
    }

    /// The long values from the one at `span` on. There are none inside a short one.
    pub(super) fn within(&self, span: &Range<usize>) -> &[LongValue] {
        if span.len() < LONG { &[] } else { from(&self.values, span.start) }
    }
}

/// Those of `values` that begin at `start` or later.
pub(super) fn from(values: &[LongValue], start: usize) -> &[LongValue] {
    &values[values.partition_point(|value| value.span.start < start)..]
}

struct Pass<'a> {
    text: &'a [u8],
    max_depth: usize,
    values: Vec<LongValue>,
    /// Those of all the objects that are open.
    members: Vec<usize>,
}

impl Pass<'_> {
    #[inline(always)]
    fn value(&mut self, start: usize, depth: usize) -> Scan {
        if let Some(closer) = scan::closer(self.text, start).filter(|_| depth < NOTED_LEVELS.min(self.max_depth)) {
            return self.items(start, closer, depth + 1);
        }
        let end = scan::value(self.text, start, self.max_depth - depth)?;
        if end - start >= LONG && scan::closer(self.text, start).is_none() {
            self.values.push(LongValue { span: start..end, elements: 0, members: Vec::new() });
        }
        Ok(end)
    }

    fn items(&mut self, start: usize, closer: u8, depth: usize) -> Scan {
        let (text, place, outer_members) = (self.text, self.values.len(), self.members.len());
        let (mut next, mut elements) = (scan::first_item(text, start, closer), 0);
        let end = loop {
            let value = match next {
                Next::End(end) => break end,
                Next::Item(at) if closer == b'}' => {
                    self.members.push(at);
                    scan::name(text, at)?.1
                }
                Next::Item(at) => {
                    elements += 1;
                    at
                }
            };
            next = scan::next_item(text, self.value(value, depth)?, closer)?;
        };
        if end - start >= LONG {
            let members = Some(&self.members[outer_members..]).filter(|members| members.len() >= MANY_MEMBERS);
            let members = members.unwrap_or_default().to_vec();
            self.values.insert(place, LongValue { span: start..end, elements, members });
        }
        self.members.truncate(outer_members);
        Ok(end)
    }
}

impl Error {
    fn at(source: &str, position: usize) -> Self {
        let (before, after) = source.split_at(source.floor_char_boundary(position));
        let Some(found) = after.chars().next() else { return Self::Unfinished };
        let line_start = memchr::memrchr(b'\n', before.as_bytes()).map_or(0, |newline| newline + 1);
        let line = 1 + memchr::memchr_iter(b'\n', before.as_bytes()).count();
        Self::Unexpected { found, line, column: 1 + before[line_start..].chars().count() }
    }
}
