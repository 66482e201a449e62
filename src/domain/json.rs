//! Reads JSON without rebuilding it: every value is a slice of the original text.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Error, Value};
use smallvec::SmallVec;

use super::field::{Field, Step};
use super::index::Index;
use super::spelling::same_name;

pub const BOM: &[u8] = "\u{feff}".as_bytes();

/// Usually one.
pub type Values<'a> = SmallVec<[&'a str; 1]>;

/// An object's members in order, repeated names included.
pub struct Object<'a> {
    pub text: &'a str,
    pub members: Vec<Member<'a>>,
}

pub struct Member<'a> {
    /// With its quotes and escapes.
    pub key: &'a str,
    pub value: &'a str,
}

/// A valid JSON text, whose top level is parsed once for all who look into it.
pub struct Document<'a> {
    /// With any byte-order mark and white space around it.
    pub source: &'a str,
    /// The top level, if it is an object. An index leaves out one with very many members.
    pub root: Option<Object<'a>>,
    pub index: Option<&'a Index>,
}

/// How names in a field are compared with names in JSON.
#[derive(Clone, Copy, PartialEq)]
pub enum Names {
    /// For what a backend wrote. Of repeated names the last counts, as most parsers have it.
    Exact,
    /// For what a client wrote, since the backend may be lenient.
    AnyCase,
}

/// The text without a byte-order mark and the white space around it.
pub fn trim(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text).trim_matches([' ', '\t', '\r', '\n'])
}

/// Where `part`, which is a slice of `source`, lies in it.
pub fn span(source: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - source.as_ptr().addr();
    start..start + part.len()
}

/// Whether it begins with `{` or `[`, after any byte-order mark and white space.
pub fn begins_like_a_document(text: &[u8]) -> bool {
    matches!(text.strip_prefix(BOM).unwrap_or(text).trim_ascii_start(), [b'{' | b'[', ..])
}

pub fn validate(text: &str) -> Result<(), Error> {
    serde_json::from_str::<&RawValue>(text).map(drop)
}

/// The elements of `value`, if it is a list.
pub fn elements(value: &str) -> Result<Option<Vec<&str>>, Error> {
    if !value.starts_with('[') {
        return Ok(None);
    }
    let elements: Vec<&RawValue> = serde_json::from_str(value)?;
    Ok(Some(elements.into_iter().map(RawValue::get).collect()))
}

/// What `[]` stands for. A lone value counts as a list of one, as some backends take it.
pub fn each(value: &str) -> Result<Vec<&str>, Error> {
    Ok(elements(value)?.unwrap_or_else(|| vec![value]))
}

/// The content of `value`, if it is a string.
pub fn string(value: &str) -> Option<Cow<'_, str>> {
    let inner = value.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') { serde_json::from_str(value).ok().map(Cow::Owned) } else { Some(Cow::Borrowed(inner)) }
}

/// Whether `value` is a list or an object with nothing in it.
pub fn is_empty(value: &str) -> bool {
    value.strip_prefix(['[', '{']).is_some_and(|rest| matches!(rest.trim_start(), "]" | "}"))
}

pub fn is_number(value: &str) -> bool {
    value.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

/// Whether `value`, or its absence, is the scalar `expected`. Absence equals null.
pub fn equals(value: Option<&str>, expected: &Value) -> bool {
    let value = value.unwrap_or("null");
    match expected {
        Value::String(expected) => string(value).is_some_and(|found| found == *expected),
        Value::Number(expected) => is_number(value) && value.parse().ok() == expected.as_f64(),
        Value::Bool(expected) => value.parse() == Ok(*expected),
        Value::Null => value == "null",
        Value::Array(_) | Value::Object(_) => false,
    }
}

pub fn nests_deeper_than(most: usize, text: &str) -> bool {
    if memchr::memchr2_iter(b'{', b'[', text.as_bytes()).nth(most).is_none() {
        return false;
    }
    let (mut depth, mut rest) = (0_usize, text.as_bytes());
    while let Some((byte, later)) = rest.split_first() {
        rest = later;
        match byte {
            b'"' => rest = after_string(rest),
            b'{' | b'[' if depth == most => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

/// Makes JSON of what common writers emit in its place, byte for byte: `NaN` and `Infinity` become empty strings,
/// and what is not UTF-8 becomes a control character.
pub fn mend(sloppy: &[u8]) -> String {
    let mut mended = Vec::with_capacity(sloppy.len());
    for chunk in sloppy.utf8_chunks() {
        mended.extend_from_slice(chunk.valid().as_bytes());
        mended.extend(chunk.invalid().iter().map(|_| b'\x7f'));
    }
    let mut at = 0;
    while let Some(rest @ [first, later @ ..]) = mended.get(at..) {
        match ["NaN", "Infinity", "-Infinity"].iter().find(|word| rest.starts_with(word.as_bytes())) {
            Some(word) => mended[at..][..word.len()].copy_from_slice(&br#"""       "#[..word.len()]),
            None if *first == b'"' => at = mended.len() - after_string(later).len(),
            None => at += 1,
        }
    }
    String::from_utf8(mended).unwrap_or_default()
}

/// What follows a string's closing quote, given what follows its opening one.
pub fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

impl Names {
    pub fn are_same(self, a: &str, b: &str) -> bool {
        if self == Self::Exact { a == b } else { same_name(a, b) }
    }
}

impl<'a> Object<'a> {
    /// Parses `value`, if it is an object.
    pub fn parse(value: &'a str) -> Result<Option<Self>, Error> {
        if !value.starts_with('{') {
            return Ok(None);
        }
        let mut reader = serde_json::Deserializer::from_str(value);
        let members = reader.deserialize_map(Members)?;
        reader.end()?;
        Ok(Some(Self { text: value, members }))
    }

    pub fn values(&self, name: &str, names: Names) -> Values<'a> {
        let values = self.members.iter().filter(|member| member.is_named(name, names)).map(|member| member.value);
        match names {
            Names::Exact => values.rev().take(1).collect(),
            Names::AnyCase => values.collect(),
        }
    }
}

impl Member<'_> {
    pub fn is_named(&self, name: &str, names: Names) -> bool {
        string(self.key).is_some_and(|key| names.are_same(&key, name))
    }
}

impl<'a> Document<'a> {
    pub fn parse(source: &'a str) -> Result<Self, Error> {
        let text = trim(source);
        let root = Object::parse(text)?;
        if root.is_none() {
            validate(text)?;
        }
        Ok(Self { source, root, index: None })
    }

    /// Takes the first of `steps` if that needs no parsing, and returns the values reached and the steps left.
    pub fn enter<'s>(&self, steps: &'s [Step], names: Names) -> (Values<'a>, &'s [Step]) {
        match (&self.root, steps) {
            (Some(root), [Step::Name(name), later @ ..]) => (root.values(name, names), later),
            _ => ([trim(self.source)].into(), steps),
        }
    }

    /// Every value that `field` names.
    pub fn find(&self, field: &Field, names: Names) -> Vec<&'a str> {
        let (mut found, (values, steps)) = (Vec::new(), self.enter(field.steps(), names));
        values.into_iter().for_each(|value| collect(value, steps, names, &mut found));
        found
    }

    /// The value of `field` in what a backend wrote.
    pub fn get(&self, field: &Field) -> Option<&'a str> {
        match self.index.and_then(|index| index.value(field)) {
            Some(span) => self.source.get(span.clone()?),
            None => self.find(field, Names::Exact).pop(),
        }
    }
}

/// Where one step leads from `value`, which is part of a valid text.
pub fn follow<'a>(value: &'a str, step: &Step, names: Names) -> Values<'a> {
    match step {
        Step::Each => each(value).unwrap_or_default().into(),
        Step::Name(name) => {
            Object::parse(value).ok().flatten().map(|object| object.values(name, names)).unwrap_or_default()
        }
    }
}

fn collect<'a>(value: &'a str, steps: &[Step], names: Names, found: &mut Vec<&'a str>) {
    match steps {
        [] => found.push(value),
        [step, later @ ..] => {
            follow(value, step, names).into_iter().for_each(|inner| collect(inner, later, names, found))
        }
    }
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<Member<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            members.push(Member { key: key.get(), value: value.get() });
        }
        Ok(members)
    }
}
