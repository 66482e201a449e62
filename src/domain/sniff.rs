//! Tells from the first bytes of a text whether it is one JSON document, so that any other text need not be held back.

use super::json::{self, BOM, Document, Error};

/// A first line that is longer is taken for a document. Checking it would take long, and streams have shorter lines.
const LONGEST_LINE: usize = 256 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Guess {
    /// There has been nothing but white space.
    #[default]
    Blank,
    /// It begins with `{` or `[`, and its first line has not ended.
    FirstLine,
    /// Its first line is a whole value. That is a document if nothing follows, and NDJSON otherwise.
    OneValue,
    Document,
    Other,
}

#[derive(Default)]
pub struct Sniffer {
    /// What has come and is not judged yet.
    pending: Vec<u8>,
    guess: Guess,
}

impl Guess {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Document | Self::Other)
    }
}

impl Sniffer {
    pub fn guess(&self) -> Guess {
        self.guess
    }

    /// Takes the next part of the text. The guess does not depend on where the text is cut into parts.
    pub fn feed(&mut self, mut part: &[u8]) {
        while let [first, later @ ..] = part {
            part = match self.guess {
                Guess::Blank if matches!(first, b'{' | b'[') => {
                    self.guess =
                        if self.pending.is_empty() || self.pending == BOM { Guess::FirstLine } else { Guess::Other };
                    self.pending.clear();
                    part
                }
                Guess::Blank | Guess::OneValue if first.is_ascii_whitespace() => later,
                Guess::Blank if BOM.get(self.pending.len()) == Some(first) => {
                    self.pending.push(*first);
                    later
                }
                Guess::Blank | Guess::OneValue => return self.guess = Guess::Other,
                Guess::FirstLine => self.continue_line(part),
                Guess::Document | Guess::Other => return,
            };
        }
    }

    /// Returns what follows the first line.
    fn continue_line<'p>(&mut self, part: &'p [u8]) -> &'p [u8] {
        let (line, later) = part.split_at(memchr::memchr(b'\n', part).unwrap_or(part.len()));
        if self.pending.len() + line.len() > LONGEST_LINE {
            self.guess = Guess::Document;
            return later;
        }
        self.pending.extend_from_slice(line);
        if !later.is_empty() {
            self.pending.push(b'\n');
            let is_valid = simdutf8::basic::from_utf8(&self.pending).is_ok_and(|line| Document::parse(line).is_ok());
            self.guess = match if is_valid { Ok(()) } else { Document::parse(&json::mend(&self.pending)).map(drop) } {
                Ok(()) => Guess::OneValue,
                Err(Error::Unfinished) => Guess::Document,
                Err(_) => Guess::Other,
            };
        }
        later
    }
}
