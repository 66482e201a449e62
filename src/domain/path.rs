//! Paths: as a route writes them, and as a client sends them.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::refusal::{Reason, Refusal};
use super::spelling::fold;

const UNSAFE_IN_PATH: &AsciiSet = &CONTROLS.add(b'"').add(b'<').add(b'>').add(b'`');
/// The router recurses once for each segment of a route, so a longer one could overflow the stack.
const MAX_ROUTE_SEGMENTS: usize = 128;
const ODD_CHARACTER: &str = "holds a backslash or a control character";
const ONLY_PATHS: &str = "holds ?, #, ; or a space, and only paths are matched";
/// Four bytes of UTF-8, each written as an escape.
const LONGEST_SPELLING: usize = 12;

/// One segment of a request's path.
#[derive(Debug)]
pub struct Segment<'a> {
    pub sent: &'a str,
    /// From this segment to the end of the path, as sent.
    pub onward: &'a str,
    /// What routes are matched on: decoded, without `;parameters`, in one letter case.
    pub key: Cow<'a, str>,
}

impl<'a> Segment<'a> {
    /// Whether it is something followed by this ending, which is given as a key.
    pub fn has_ending(&self, ending: &str) -> bool {
        self.key.len() > ending.len() && self.key.ends_with(ending)
    }

    /// Whether its `;parameters` have this ending, which only a backend that keeps them would see.
    pub fn parameters_have_ending(&self, ending: &str) -> bool {
        self.without_parameters().len() < self.sent.len() && folded(self.sent).ends_with(ending)
    }

    /// What comes before an ending that it has, as sent, however the ending was spelled.
    fn before(&self, ending: &str) -> &'a str {
        let name = self.without_parameters();
        let is_in_escape = |at: usize| name.as_bytes()[at.saturating_sub(2)..at].contains(&b'%');
        let starts = name.char_indices().rev().map(|(at, _)| at).take(ending.len() * LONGEST_SPELLING);
        starts.filter(|at| !is_in_escape(*at)).find(|at| folded(&name[*at..]) == ending).map_or(name, |at| &name[..at])
    }

    fn without_parameters(&self) -> &'a str {
        let begins = |text: &str| text.starts_with(';') || text.starts_with("%3B") || text.starts_with("%3b");
        let start = self.sent.match_indices([';', '%']).find(|(at, _)| begins(&self.sent[*at..]));
        start.map_or(self.sent, |(at, _)| &self.sent[..at])
    }
}

fn folded(sent: &str) -> String {
    fold(&percent_decode_str(sent).decode_utf8_lossy()).into_owned()
}

/// How to read `%2F`. Backends differ.
#[derive(Clone, Copy, PartialEq)]
pub enum EncodedSlash {
    Data,
    Separator,
}

pub fn has_encoded_slash(text: &str) -> bool {
    text.bytes().enumerate().any(|(at, byte)| byte == b'%' && is_encoded_slash(&text[at..]))
}

fn is_encoded_slash(text: &str) -> bool {
    text.get(..3).is_some_and(|code| code.eq_ignore_ascii_case("%2f"))
}

/// The byte that the two hex digits at the start of `text` stand for, if it is a backslash or a control character.
fn odd_byte(text: &str) -> Option<u8> {
    u8::from_str_radix(text.get(..2)?, 16).ok().filter(|byte| *byte == b'\\' || byte.is_ascii_control())
}

/// Whether `text` has an encoded backslash or control character, such as `%5C` or `%0A`.
pub fn has_odd_escape(text: &str) -> bool {
    text.split('%').skip(1).any(|after| odd_byte(after).is_some())
}

/// What a lenient backend could make of such escapes. Some read a backslash as a slash, some drop control
/// characters, and some do both.
pub fn lenient_readings(path: &str) -> [String; 3] {
    [(true, false), (false, true), (true, true)].map(|(splits_at_backslash, drops_controls)| {
        let mut pieces = path.split('%');
        let mut reading = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            reading.extend(match odd_byte(piece) {
                Some(b'\\') if splits_at_backslash => ["/", &piece[2..]],
                Some(byte) if byte != b'\\' && drops_controls => ["", &piece[2..]],
                _ => ["%", piece],
            });
        }
        reading
    })
}

/// The first segment of `text`, and what follows its separator.
fn split_first(text: &str, slash: EncodedSlash) -> (&str, &str) {
    let split = |at| match text.split_at(at) {
        (first, rest) if rest.starts_with('/') => Some((first, &rest[1..])),
        (first, rest) => (slash == EncodedSlash::Separator && is_encoded_slash(rest)).then(|| (first, &rest[3..])),
    };
    let candidates = text.bytes().enumerate().filter(|(_, byte)| matches!(byte, b'/' | b'%'));
    candidates.map(|(at, _)| at).find_map(split).unwrap_or((text, ""))
}

/// Splits a request's path, leaving out empty segments.
pub fn segments(path: &str, slash: EncodedSlash) -> Result<Vec<Segment<'_>>, Refusal> {
    let unreadable = |problem| Reason::InvalidRequest.because(format!("the path {problem}"));
    let mut onward = path.strip_prefix('/').ok_or_else(|| unreadable("does not begin with /"))?;
    let mut found = Vec::with_capacity(4);
    while !onward.is_empty() {
        let (sent, next) = split_first(onward, slash);
        let key = key_of(sent).map_err(unreadable)?;
        if !key.is_empty() {
            found.push(Segment { sent, onward, key });
        }
        onward = next;
    }
    Ok(found)
}

fn key_of(sent: &str) -> Result<Cow<'_, str>, &'static str> {
    let plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    if sent.bytes().all(plain) {
        return Ok(Cow::Borrowed(sent));
    }
    let is_escape = |text: &str| text.get(..2).is_some_and(|code| code.bytes().all(|byte| byte.is_ascii_hexdigit()));
    if !sent.split('%').skip(1).all(is_escape) {
        return Err("has a % that two hex digits do not follow");
    }
    let decoded = percent_decode_str(sent).decode_utf8_lossy();
    // Other encoded ones are for the router to judge. A NUL ends the path for a backend written in C.
    if sent.contains(|c: char| c == '\\' || c.is_ascii_control()) || decoded.contains('\0') {
        return Err(ODD_CHARACTER);
    }
    match decoded.split(';').next().unwrap_or_default() {
        "." | ".." => Err("holds a . or .. segment"),
        name => Ok(Cow::Owned(fold(name).into_owned())),
    }
}

/// A route's path, such as `/v1/jobs/{id}` or `/files/{*rest}`.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub parts: Vec<Part>,
    trailing_slash: bool,
}

#[derive(Clone, Debug)]
pub enum Part {
    Literal { written: String, key: String },
    Parameter { name: String, ending: Option<Ending> },
    Rest(String),
}

/// The literal text after a parameter: the `.jl` of `{id}.jl`.
#[derive(Clone, Debug)]
pub struct Ending {
    written: String,
    pub key: String,
}

impl Pattern {
    /// The backend's path: literal parts as configured, parameters as sent.
    pub fn render(&self, segments: &[Segment], into: &mut String) {
        for (part, segment) in self.parts.iter().zip(segments) {
            into.push('/');
            into.push_str(part.sent(segment));
            if let Part::Parameter { ending: Some(ending), .. } = part {
                into.push_str(&ending.written);
            }
        }
        if self.trailing_slash {
            into.push('/');
        }
    }

    /// The parameter of this name, as sent.
    pub fn parameter<'a>(&'a self, name: &str, segments: &[Segment<'a>]) -> Option<&'a str> {
        let (part, segment) = self.parts.iter().zip(segments).find(|(part, _)| part.is_named(name))?;
        Some(part.sent(segment))
    }

    /// What `{*rest}` stands for, as sent. It is empty if the pattern has none.
    pub fn rest<'a>(&self, segments: &[Segment<'a>]) -> &'a str {
        let rest = self.parts.iter().zip(segments).find(|(part, _)| matches!(part, Part::Rest(_)));
        rest.map_or("", |(_, segment)| segment.onward)
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        self.parts.iter().any(|part| part.is_named(name))
    }
}

impl Part {
    fn sent<'a>(&'a self, segment: &Segment<'a>) -> &'a str {
        match self {
            Self::Literal { written, .. } => written,
            Self::Parameter { ending: None, .. } => segment.sent,
            Self::Parameter { ending: Some(ending), .. } => segment.before(&ending.key),
            Self::Rest(_) => segment.onward,
        }
    }

    fn is_named(&self, wanted: &str) -> bool {
        matches!(self, Self::Parameter { name, .. } | Self::Rest(name) if name == wanted)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        match text.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
            Some((name, ending)) if is_name(name) && !ending.contains(['{', '}', '*']) => {
                let ending = (!ending.is_empty()).then(|| Ending::parse(ending)).transpose()?;
                Ok(Self::Parameter { name: name.to_owned(), ending })
            }
            Some((name, "")) if name.strip_prefix('*').is_some_and(is_name) => Ok(Self::Rest(name[1..].to_owned())),
            _ if text.contains(['{', '}', '*']) || text.starts_with(':') => Err(format!(
                "has `{text}`; a parameter is a whole segment, written {{name}} or {{*rest}}, or has an ending, as in {{name}}.json"
            )),
            _ => literal(text).map(|(written, key)| Self::Literal { written, key }),
        }
    }
}

impl Ending {
    fn parse(text: &str) -> Result<Self, String> {
        let (written, key) = literal(text)?;
        if key.is_empty() { Err(ONLY_PATHS.to_owned()) } else { Ok(Self { written, key }) }
    }
}

/// Literal text of a route, as the backend gets it and as it is matched.
fn literal(text: &str) -> Result<(String, String), String> {
    if text.contains(['?', '#', ';', ' ']) {
        return Err(ONLY_PATHS.to_owned());
    }
    if has_odd_escape(text) {
        return Err(ODD_CHARACTER.to_owned());
    }
    Ok((utf8_percent_encode(text, UNSAFE_IN_PATH).to_string(), key_of(text)?.into_owned()))
}

impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.parts.is_empty() {
            return f.write_str("/");
        }
        self.parts.iter().try_for_each(|part| match part {
            Part::Literal { written, .. } => write!(f, "/{written}"),
            Part::Parameter { name, ending } => {
                write!(f, "/{{{name}}}{}", ending.as_ref().map_or("", |it| &it.written))
            }
            Part::Rest(name) => write!(f, "/{{*{name}}}"),
        })
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |problem: &str| format!("the path `{text}` {problem}");
        let written = text.strip_prefix('/').ok_or_else(|| wrong("does not begin with /"))?;
        let parts = written.split('/').filter(|part| !part.is_empty());
        if parts.clone().nth(MAX_ROUTE_SEGMENTS).is_some() {
            return Err(format!("a route's path may have at most {MAX_ROUTE_SEGMENTS} segments"));
        }
        let parts: Vec<Part> = parts.map(Part::parse).collect::<Result<_, _>>().map_err(|problem| wrong(&problem))?;
        let trailing_slash = text.ends_with('/');
        let before_the_end = parts.len().saturating_sub(usize::from(!trailing_slash));
        if parts.iter().take(before_the_end).any(|part| matches!(part, Part::Rest(_))) {
            return Err(wrong("goes on after its {*rest}"));
        }
        Ok(Self { parts, trailing_slash })
    }
}
