//! Changes parts of a text, usually JSON, and leaves every other byte as it was.

use std::ops::Range;

use serde_json::Value;

use super::json::{self, Member};

/// Edits to `source`. Everything given to its methods is a slice of `source`. Of edits that overlap, the first is made.
pub struct Splice<'a> {
    source: &'a str,
    patch: Patch,
}

/// Edits that are in order and do not overlap. It does not borrow the text that they are for.
#[derive(Default)]
pub struct Patch {
    edits: Vec<Edit>,
    /// What all of them put in.
    added: String,
}

struct Edit {
    replaced: Range<usize>,
    /// In `Patch::added`.
    with: Range<usize>,
    /// Where it ends in the edited text.
    new_end: usize,
}

impl<'a> Splice<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, patch: Patch::default() }
    }

    pub fn replace(&mut self, value: &'a str, with: impl AsRef<str>) {
        self.edit(self.span(value), &[with.as_ref()]);
    }

    /// Adds members, given as names and JSON texts, at the end of `object`.
    pub fn append<'n>(&mut self, object: &'a str, members: impl IntoIterator<Item = (&'n str, String)>) {
        let (at, is_empty) = (self.span(object[..object.len() - 1].trim_ascii_end()).end, json::is_empty(object));
        for (index, (name, value)) in members.into_iter().enumerate() {
            let comma = if is_empty && index == 0 { "" } else { "," };
            self.edit(at..at, &[comma, &Value::from(name).to_string(), ":", &value]);
        }
    }

    /// Removes members of `object`, given in order, each with one comma. Says whether there were any.
    pub fn remove(&mut self, object: &'a str, members: impl Iterator<Item = Member<'a>>) -> bool {
        let (source, before) = (self.source, self.patch.edits.len());
        let mut first_kept = self.span(object[1..].trim_ascii_start()).start;
        for member in members {
            let mut own = self.span(member.key).start..self.span(member.value).end;
            if own.start > first_kept {
                own.start = source[..own.start].trim_ascii_end().trim_end_matches(',').trim_ascii_end().len();
            } else if let Some(later) = source[own.end..].trim_ascii_start().strip_prefix(',') {
                own.end = self.span(later.trim_ascii_start()).start;
                first_kept = own.end;
            }
            self.edit(own, &[]);
        }
        self.patch.edits.len() > before
    }

    /// The edited text, unless nothing was edited.
    pub fn finish(self) -> Option<String> {
        let source = self.source;
        self.into_patch().map(|patch| patch.apply(source))
    }

    /// `None` if nothing was edited.
    pub fn into_patch(self) -> Option<Patch> {
        let (mut patch, mut end, mut new_end) = (self.patch, 0, 0);
        patch.edits.sort_by_key(|edit| edit.replaced.start);
        patch.edits.retain_mut(|edit| {
            let Some(kept) = edit.replaced.start.checked_sub(end) else { return false };
            (end, new_end) = (edit.replaced.end, new_end + kept + edit.with.len());
            edit.new_end = new_end;
            true
        });
        (!patch.edits.is_empty()).then_some(patch)
    }

    fn edit(&mut self, replaced: Range<usize>, with: &[&str]) {
        let Patch { edits, added } = &mut self.patch;
        let start = added.len();
        with.iter().for_each(|part| added.push_str(part));
        edits.push(Edit { replaced, with: start..added.len(), new_end: 0 });
    }

    fn span(&self, part: &str) -> Range<usize> {
        json::span(self.source, part)
    }
}

impl Patch {
    pub fn apply(&self, source: &str) -> String {
        let mut edited = String::with_capacity(source.len() + self.added.len());
        self.pieces(source).for_each(|(kept, added)| edited.extend([kept, added]));
        edited
    }

    /// The edited text, as pairs of a slice of `source` and what is put after it.
    pub fn pieces<'s>(&self, source: &'s str) -> impl ExactSizeIterator<Item = (&'s str, &str)> {
        let mut copied = 0;
        (0..self.edits.len() + 1).map(move |index| match self.edits.get(index) {
            Some(Edit { replaced, with, .. }) => {
                (&source[std::mem::replace(&mut copied, replaced.end)..replaced.start], &self.added[with.clone()])
            }
            None => (&source[copied..], ""),
        })
    }

    /// Where a byte of the source is in the edited text, unless it was replaced.
    pub fn moved(&self, position: usize) -> Option<usize> {
        match self.edits[..self.edits.partition_point(|edit| edit.replaced.start <= position)].last() {
            Some(edit) => Some(edit.new_end + position.checked_sub(edit.replaced.end)?),
            None => Some(position),
        }
    }
}
