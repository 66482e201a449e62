//! What rules will ask of a large response, found while it is read, so that settling takes no time to speak of.

use std::ops::Range;

use serde_json::Value;

use super::field::Field;

/// It holds positions and no references, so it can be made on one thread and used on another.
#[derive(Default)]
pub struct Index {
    pub(super) values: Vec<(Field, Option<Range<usize>>)>,
    pub(super) units: Vec<(Field, Option<FieldValues>, Option<i64>)>,
}

/// Fields, each with the values that it may have.
pub type FieldValues = Vec<(Field, Vec<Value>)>;

/// What a rule will want to know of a document.
#[derive(Clone)]
pub enum Lookup {
    Value(Field),
    Units(Field),
    Matching(Field, FieldValues),
}

impl Index {
    /// `None` if the field was not looked up.
    pub(super) fn value(&self, field: &Field) -> Option<Option<Range<usize>>> {
        self.values.iter().find(|(known, _)| known == field).map(|(_, value)| value.clone())
    }

    pub(super) fn units(&self, field: &Field, expected: Option<&FieldValues>) -> Option<Option<i64>> {
        self.units.iter().find(|(known, only, _)| known == field && only.as_ref() == expected).map(|(.., units)| *units)
    }
}
