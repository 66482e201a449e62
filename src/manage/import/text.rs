//! A stream of records that knows the line on which the current one began, and bounds its length.

use std::io::{self, BufRead, ErrorKind, Read};

use serde::Deserialize;
use serde_json::value::RawValue;

/// Room for an account with 100,000 tokens.
const LONGEST_RECORD: usize = 16 << 20;

/// No read goes past a line break, so a parser with a buffer of its own is never ahead of its record.
pub struct Text<R> {
    bytes: R,
    /// The last byte that was read, and its line.
    last: u8,
    line: usize,
    /// Of the current record. Line breaks before it do not begin it.
    first_line: Option<usize>,
    length: usize,
}

/// Something in the text that ends the reading. It is reported with its line.
pub fn malformed(problem: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, problem.into())
}

pub fn not_text() -> io::Error {
    malformed("not UTF-8 text; save the file as UTF-8 (in a spreadsheet, as \"CSV UTF-8\")")
}

pub fn as_text(bytes: &[u8]) -> io::Result<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(not_text)
}

impl<R: BufRead> Text<R> {
    pub fn new(bytes: R) -> Self {
        Self { bytes, last: 0, line: 1, first_line: None, length: 0 }
    }

    pub fn begin_record(&mut self) {
        (self.first_line, self.length) = (None, 0);
    }

    pub fn record_line(&self) -> usize {
        self.first_line.unwrap_or(self.line)
    }

    /// Says whether there was another line.
    pub fn read_line(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        self.begin_record();
        line.clear();
        let mut piece = [0; 512];
        while !matches!(line.last(), Some(b'\r' | b'\n')) {
            match self.read(&mut piece)? {
                0 => break,
                length => line.extend(&piece[..length]),
            }
        }
        Ok(!line.is_empty())
    }

    /// Hands `take` each item of the JSON array that is the whole text, with its line, until that says to stop.
    pub fn read_array(&mut self, mut take: impl FnMut(usize, &str) -> io::Result<bool>) -> io::Result<()> {
        let mut has_more = self.skip(b'[')? && self.peek()? != Some(b']');
        while has_more {
            self.peek()?;
            let item = Box::<RawValue>::deserialize(&mut serde_json::Deserializer::from_reader(&mut *self));
            let item = item.map_err(|error| self.not_an_array(error))?;
            if !take(self.record_line(), item.get())? {
                return Ok(());
            }
            has_more = self.skip(b',')?;
        }
        if self.skip(b']')? && self.peek()?.is_none() {
            return Ok(());
        }
        // So that the line is that of the unexpected byte.
        let _ = self.read(&mut [0])?;
        Err(malformed("not one JSON array: expected a comma and an object, or `]` and the end of the file"))
    }

    fn not_an_array(&mut self, error: serde_json::Error) -> io::Error {
        if error.is_io() {
            return error.into();
        }
        // serde counts lines from the item's start.
        self.begin_record();
        let message = error.to_string();
        malformed(format!("not one JSON array: {}", message.split(" at line ").next().unwrap_or_default()))
    }

    /// The next byte that is not white space, with which a record then begins.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            self.begin_record();
            match self.bytes.fill_buf()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => self.read_exact(&mut [0])?,
                next => return Ok(next),
            }
        }
    }

    fn skip(&mut self, expected: u8) -> io::Result<bool> {
        Ok(self.peek()? == Some(expected) && self.read(&mut [0])? == 1)
    }
}

impl<R: BufRead> Read for Text<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let ready = self.bytes.fill_buf()?;
        let ready = &ready[..ready.len().min(buffer.len())];
        let Some(&first) = ready.first() else { return Ok(0) };
        let length = memchr::memchr2(b'\r', b'\n', ready).map_or(ready.len(), |at| at + 1);
        buffer[..length].copy_from_slice(&ready[..length]);
        self.bytes.consume(length);

        self.line += usize::from(self.last == b'\n' || (self.last == b'\r' && first != b'\n'));
        if !matches!(first, b'\r' | b'\n') {
            self.first_line.get_or_insert(self.line);
        }
        (self.last, self.length) = (buffer[length - 1], self.length + length);
        if self.length > LONGEST_RECORD {
            return Err(malformed(format!("a line, a row or an item is at most {} MiB", LONGEST_RECORD >> 20)));
        }
        Ok(length)
    }
}
