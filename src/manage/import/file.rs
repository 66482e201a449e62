//! Reads and checks a whole import before the database is touched.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use foldhash::HashMap;
use serde_json::value::RawValue;

use super::line::Line;
use super::problems::{self, Problems};
use super::sheet::{Row, Sheet};
use crate::config::Config;
use crate::domain::secret::SecretHash;
use crate::manage::{Error, Result};

/// Room for an account with 100,000 tokens.
const LONGEST_LINE: u64 = 16 << 20;
/// For CSV and a JSON array, which are read whole. Room for a million accounts.
const LARGEST_TEXT: u64 = 512 << 20;
const NOT_TEXT: &str = "not UTF-8 text; save the file as UTF-8 (in a spreadsheet, as \"CSV UTF-8\")";

pub struct ImportFile {
    name: String,
    pub(super) lines: Vec<Line>,
}

struct Reader<'a> {
    config: &'a Config,
    lines: Vec<Line>,
    problems: Problems<'a>,
    /// The line on which each name and secret first stood.
    names: HashMap<String, usize>,
    hashes: HashMap<SecretHash, usize>,
}

/// Finds the lines of offsets that only grow, in one pass over the text.
struct LineNumbers<'a> {
    rest: &'a [u8],
    offset: usize,
    number: usize,
}

impl ImportFile {
    /// Each problem is one line of the error, as `NAME:LINE: what is wrong`.
    pub fn read(name: &str, bytes: impl Read, config: &Config) -> Result<Self> {
        let text = BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
        let (names, hashes) = Default::default();
        let mut reader = Reader { config, lines: Vec::new(), problems: Problems::new(name), names, hashes };
        reader.read(text).map_err(|error| Error::Invalid(format!("cannot read {name}: {error}")))?;
        match reader.problems.report() {
            Some(report) => Err(Error::Invalid(report)),
            // What a failed export leaves must not pass for a finished import.
            None if reader.lines.is_empty() => Err(Error::Invalid(format!("{name} holds no accounts"))),
            None => Ok(Self { name: name.to_owned(), lines: reader.lines }),
        }
    }

    pub fn accounts(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn at(&self, number: usize, problem: impl std::fmt::Display) -> String {
        problems::located(&self.name, number, problem)
    }
}

impl Reader<'_> {
    /// The first character tells the format.
    fn read(&mut self, mut text: impl BufRead) -> io::Result<()> {
        /// More than the blank lines that any file begins with.
        const START: u64 = 64 << 10;
        let mut start = Vec::new();
        text.by_ref().take(START).read_to_end(&mut start)?;
        let text = start.as_slice().chain(text);
        match start.trim_ascii_start().first() {
            None | Some(b'{' | b'\0') => self.read_json_lines(text),
            Some(b'[') => self.read_whole(text, Self::read_array),
            Some(_) => self.read_whole(text, Self::read_csv),
        }
    }

    fn read_json_lines(&mut self, mut text: impl BufRead) -> io::Result<()> {
        let mut buffer = Vec::new();
        for number in 1.. {
            buffer.clear();
            let length = text.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut buffer)?;
            if length as u64 == LONGEST_LINE {
                self.problems.add(number, &format!("a line is at most {} MiB", LONGEST_LINE >> 20));
                break;
            }
            if length == 0 || self.problems.are_enough() {
                break;
            }
            match as_text(&buffer).map(str::trim) {
                Ok("") => {}
                Ok(text) => self.add(number, Line::parse(number, text, self.config)),
                Err(_) => self.problems.add(number, NOT_TEXT),
            }
        }
        Ok(())
    }

    fn read_whole(&mut self, text: impl Read, read: fn(&mut Self, &str)) -> io::Result<()> {
        let mut bytes = Vec::new();
        if text.take(LARGEST_TEXT).read_to_end(&mut bytes)? as u64 == LARGEST_TEXT {
            return Err(io::Error::other(format!("it is over {} MiB; split it into several", LARGEST_TEXT >> 20)));
        }
        match as_text(&bytes) {
            Ok(text) => read(self, text),
            Err(offset) => self.problems.add(LineNumbers::new(&bytes).at(offset), NOT_TEXT),
        }
        Ok(())
    }

    fn read_array(&mut self, text: &str) {
        let accounts: Vec<&RawValue> = match serde_json::from_str(text) {
            Ok(accounts) => accounts,
            Err(error) => return self.problems.add(error.line(), &format!("not one JSON array: {error}")),
        };
        let mut numbers = LineNumbers::new(text.as_bytes());
        for account in accounts.into_iter().map(RawValue::get) {
            let number = numbers.at(account.as_ptr().addr() - text.as_ptr().addr());
            self.add(number, Line::parse(number, account, self.config));
            if self.problems.are_enough() {
                break;
            }
        }
    }

    fn read_csv(&mut self, text: &str) {
        let mut numbers = LineNumbers::new(text.as_bytes());
        let sheet = match Sheet::open(text) {
            Ok(sheet) => sheet,
            Err((offset, problem)) => return self.problems.add(numbers.at(offset), &problem),
        };
        // For each name, its first row and the place of its account in `lines`.
        let mut firsts: HashMap<String, (Row, usize)> = HashMap::default();
        for row in sheet.rows() {
            let number = numbers.at(row.offset);
            let line = sheet.account(&row).and_then(|account| Line::from_value(number, account, self.config));
            match (line.as_ref().ok().and_then(|line| firsts.get(&line.name)), line) {
                (Some((first, index)), Ok(line)) if !line.tokens.is_empty() => {
                    if let Err(problem) = self.add_tokens(*index, line, sheet.conflict(first, &row)) {
                        self.problems.add(number, &problem);
                    }
                }
                (_, line) => {
                    let index = self.lines.len();
                    self.add(number, line);
                    firsts.extend(self.lines.get(index).map(|added| (added.name.clone(), (row, index))));
                }
            }
            if self.problems.are_enough() {
                break;
            }
        }
    }

    fn add(&mut self, number: usize, line: Result<Line, String>) {
        match line.and_then(|line| self.note_name(&line).and_then(|()| self.note_secrets(&line)).map(|()| line)) {
            Ok(line) => self.lines.push(line),
            Err(problem) => self.problems.add(number, &problem),
        }
    }

    /// From a further row of the account at `index`. `conflict` is a column in which it contradicts the first row.
    fn add_tokens(&mut self, index: usize, row: Line, conflict: Option<&str>) -> Result<(), String> {
        if let Some(column) = conflict {
            let first = self.lines[index].number;
            return Err(format!(
                "`{column}`: differs from line {first}, where this account begins; leave it empty here"
            ));
        }
        self.note_secrets(&row)?;
        self.lines[index].add_tokens(row.tokens)
    }

    fn note_name(&mut self, line: &Line) -> Result<(), String> {
        match self.names.insert(line.name.clone(), line.number) {
            Some(earlier) => Err(format!("account `{}` is already on line {earlier}", line.name)),
            None => Ok(()),
        }
    }

    fn note_secrets(&mut self, line: &Line) -> Result<(), String> {
        for (index, token) in line.tokens.iter().enumerate() {
            if let Some(earlier) = self.hashes.insert(token.hash, line.number) {
                return Err(format!("`tokens[{index}]`: the same secret is already on line {earlier}"));
            }
        }
        Ok(())
    }
}

/// Fails with the offset of the first byte that is not text.
fn as_text(bytes: &[u8]) -> Result<&str, usize> {
    let text = str::from_utf8(bytes).map_err(|error| error.valid_up_to())?;
    text.find('\0').map_or(Ok(text), Err)
}

impl<'a> LineNumbers<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self { rest: text, offset: 0, number: 1 }
    }

    /// The line of the first character from `offset` on that is no line break.
    fn at(&mut self, offset: usize) -> usize {
        while let [byte, rest @ ..] = self.rest
            && (self.offset < offset || matches!(byte, b'\r' | b'\n'))
        {
            self.number += usize::from(*byte == b'\n' || (*byte == b'\r' && !rest.starts_with(b"\n")));
            (self.rest, self.offset) = (rest, self.offset + 1);
        }
        self.number
    }
}
