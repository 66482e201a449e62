//! What one reading of a JSON text found, kept so that rules can consult it without parsing again.

use std::ops::Range;

use super::cost;
use super::field::Field;
use super::json::{self, Document, Member, Object};

/// An object with more members is parsed again when they are needed, since listing them would take as long.
const MOST_MEMBERS: usize = 1000;

/// It holds positions and no references, so it can be made on one thread and used on another.
pub struct Index {
    /// The keys and values of the top-level object.
    members: Option<Vec<[Range<usize>; 2]>>,
    entries: Vec<Entry>,
}

pub(super) struct Entry {
    field: Field,
    pub value: Option<Range<usize>>,
    pub units: Option<i64>,
}

impl Index {
    /// Looks up the value and the units of each of `fields`. Other fields can still be found later, by parsing.
    pub fn new(document: &Document, fields: Vec<Field>) -> Self {
        let span = |part| json::span(document.source, part);
        let root = document.root.as_ref().filter(|root| root.members.len() <= MOST_MEMBERS);
        let members = |root: &Object| {
            root.members
                .iter()
                .map(|member| [member.key, member.value].map(|part| json::span(document.source, part)))
                .collect()
        };
        let entry =
            |field| Entry { value: document.get(&field).map(span), units: cost::counted(document, &field), field };
        Self { members: root.map(members), entries: fields.into_iter().map(entry).collect() }
    }

    /// The document again. `source` is the text that was indexed.
    pub fn document<'a>(&'a self, source: &'a str) -> Document<'a> {
        let member =
            |[key, value]: &[Range<usize>; 2]| Member { key: &source[key.clone()], value: &source[value.clone()] };
        let object =
            |members: &Vec<_>| Object { text: json::trim(source), members: members.iter().map(member).collect() };
        Document { source, root: self.members.as_ref().map(object), index: Some(self) }
    }

    pub(super) fn entry(&self, field: &Field) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.field == *field)
    }
}
