//! A body that is ready for its client. An edited one shares its bytes with what the backend sent.

use bytes::Bytes;
use bytestring::ByteString;

use crate::domain::splice::Patch;

/// A body of up to this size is handed to the client's connection in one go.
pub const SMALL_BODY: usize = 64 << 10;
/// With more, one copy of the body costs less than writing them.
const MOST_PIECES: usize = 16;

/// Yields them in order. None is empty.
#[derive(Clone, Default)]
pub struct Pieces {
    first: Bytes,
    /// In reverse order.
    later: Vec<Bytes>,
}

impl Pieces {
    pub fn patched(text: &ByteString, patch: &Patch) -> Self {
        let pairs = patch.pieces(text);
        if text.len() <= SMALL_BODY || 2 * pairs.len() > MOST_PIECES {
            return Bytes::from(patch.apply(text)).into();
        }
        let share = |(kept, added): (&str, &str)| {
            [text.as_bytes().slice_ref(kept.as_bytes()), Bytes::copy_from_slice(added.as_bytes())]
        };
        let mut later: Vec<_> = pairs.flat_map(share).filter(|piece| !piece.is_empty()).collect();
        later.reverse();
        Self { first: later.pop().unwrap_or_default(), later }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.first.len() + self.later.iter().map(Bytes::len).sum::<usize>()
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }
}

impl From<Bytes> for Pieces {
    fn from(whole: Bytes) -> Self {
        Self { first: whole, later: Vec::new() }
    }
}

impl Iterator for Pieces {
    type Item = Bytes;

    /// The last is always small. A connection asks for it only when it has written nearly all the rest, so the body
    /// counts as in flight until the client has taken it.
    fn next(&mut self) -> Option<Bytes> {
        let following = self.later.pop().unwrap_or_else(|| match self.first.len() {
            ..=SMALL_BODY => Bytes::new(),
            length => self.first.split_off(length - SMALL_BODY),
        });
        Some(std::mem::replace(&mut self.first, following)).filter(|piece| !piece.is_empty())
    }
}
