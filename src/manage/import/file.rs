//! Reads and checks a whole import before the database is touched.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use foldhash::HashMap;

use super::line::Line;
use crate::config::Config;
use crate::domain::secret::SecretHash;
use crate::manage::{Error, Result};

/// Room for an account with 100,000 tokens.
const LONGEST_LINE: u64 = 16 << 20;
/// Enough to show a pattern, and few enough to read.
const MOST_PROBLEMS: usize = 10;

pub struct ImportFile {
    name: String,
    pub(super) lines: Vec<Line>,
}

/// The line on which each name and secret first stood.
#[derive(Default)]
struct Seen {
    names: HashMap<String, usize>,
    hashes: HashMap<SecretHash, usize>,
}

impl ImportFile {
    /// Each problem is one line of the error, as `NAME:LINE: what is wrong`.
    pub fn read(name: &str, bytes: impl Read, config: &Config) -> Result<Self> {
        let mut text = BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
        let mut file = Self { name: name.to_owned(), lines: Vec::new() };
        let (mut seen, mut problems, mut buffer) = (Seen::default(), Vec::new(), Vec::new());
        for number in 1.. {
            buffer.clear();
            let read = text.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut buffer);
            let length = read.map_err(|error| Error::Invalid(format!("cannot read {name}: {error}")))?;
            if length as u64 == LONGEST_LINE {
                return Err(Error::Invalid(file.at(number, format!("a line is at most {} MiB", LONGEST_LINE >> 20))));
            }
            if length == 0 || problems.len() == MOST_PROBLEMS {
                break;
            }
            let line = match str::from_utf8(&buffer).ok().filter(|text| !text.contains('\0')).map(str::trim) {
                Some("") => continue,
                Some(text) => Line::parse(number, text, config),
                None => Err("not UTF-8 text; save the file as UTF-8".to_owned()),
            };
            match line.and_then(|line| seen.note(&line).map(|()| line)) {
                Ok(line) => file.lines.push(line),
                Err(problem) => problems.push(file.at(number, problem)),
            }
        }
        // What a failed export leaves must not pass for a finished import.
        if problems.is_empty() && file.lines.is_empty() {
            problems.push(format!("{name} holds no accounts"));
        }
        if problems.is_empty() { Ok(file) } else { Err(Error::Invalid(problems.join("\n"))) }
    }

    pub fn accounts(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn at(&self, number: usize, problem: impl std::fmt::Display) -> String {
        format!("{}:{number}: {problem}", self.name)
    }
}

impl Seen {
    fn note(&mut self, line: &Line) -> Result<(), String> {
        if let Some(earlier) = self.names.insert(line.name.clone(), line.number) {
            return Err(format!("account `{}` is already on line {earlier}", line.name));
        }
        for (index, token) in line.tokens.iter().enumerate() {
            if let Some(earlier) = self.hashes.insert(token.hash, line.number) {
                return Err(format!("`tokens[{index}]`: the same secret is already on line {earlier}"));
            }
        }
        Ok(())
    }
}
