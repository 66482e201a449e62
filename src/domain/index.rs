//! What one reading of a JSON text found, kept so that rules can consult it without parsing again.

use std::ops::Range;

use super::count;
use super::field::Field;
use super::json::{self, Document, Member, Object};
use super::outcome::Expected;

/// An object with more members is parsed again when they are needed, since listing them would take as long.
const MOST_MEMBERS: usize = 1000;

/// It holds positions and no references, so it can be made on one thread and used on another.
pub struct Index {
    /// The keys and values of the top-level object.
    members: Option<Vec<[Range<usize>; 2]>>,
    values: Vec<(Field, Option<Range<usize>>)>,
    units: Vec<(Field, Option<Expected>, Option<i64>)>,
}

/// What a rule will want to know of a document.
#[derive(Clone)]
pub enum Lookup {
    Value(Field),
    Units(Field),
    Matching(Field, Expected),
}

impl Index {
    /// What is not among `lookups` can still be found later, by parsing.
    pub fn new(document: &Document, lookups: Vec<Lookup>) -> Self {
        let span = |part| json::span(document.source, part);
        let root = document.root.as_ref().filter(|root| root.members.len() <= MOST_MEMBERS);
        let members = root.map(|root| root.members.iter().map(|member| [member.key, member.value].map(span)).collect());
        let mut index = Self { members, values: Vec::new(), units: Vec::new() };
        for lookup in lookups {
            match lookup {
                Lookup::Value(field) if index.value(&field).is_none() => {
                    let value = document.get(&field).map(span);
                    index.values.push((field, value));
                }
                Lookup::Units(field) if index.units(&field, None).is_none() => {
                    let units = count::counted(document, &field);
                    index.units.push((field, None, units));
                }
                Lookup::Matching(items, expected) if index.units(&items, Some(&expected)).is_none() => {
                    let units = count::matching(document, &items, &expected);
                    index.units.push((items, Some(expected), units));
                }
                _ => {}
            }
        }
        index
    }

    /// The document again. `source` is the text that was indexed.
    pub fn document<'a>(&'a self, source: &'a str) -> Document<'a> {
        let member =
            |[key, value]: &[Range<usize>; 2]| Member { key: &source[key.clone()], value: &source[value.clone()] };
        let object =
            |members: &Vec<_>| Object { text: json::trim(source), members: members.iter().map(member).collect() };
        Document { source, root: self.members.as_ref().map(object), index: Some(self) }
    }

    /// `None` if the field was not looked up.
    pub(super) fn value(&self, field: &Field) -> Option<&Option<Range<usize>>> {
        self.values.iter().find(|(known, _)| known == field).map(|(_, value)| value)
    }

    pub(super) fn units(&self, field: &Field, expected: Option<&Expected>) -> Option<Option<i64>> {
        self.units.iter().find(|(known, only, _)| known == field && only.as_ref() == expected).map(|(.., units)| *units)
    }
}
