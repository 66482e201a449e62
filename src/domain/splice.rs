//! Changes parts of a text, usually JSON, and leaves every other byte as it was.

use std::ops::Range;

use serde_json::Value;

use super::json::{self, Member, Object};

/// Edits to `source`. Everything given to its methods is a slice of `source`. Of edits that overlap, the first is made.
pub struct Splice<'a> {
    source: &'a str,
    edits: Vec<(Range<usize>, String)>,
}

pub struct Edited {
    pub text: String,
    /// In order: what each edit replaced, and the length of what took its place.
    changes: Vec<(Range<usize>, usize)>,
}

impl Edited {
    /// Where `spans` of the source, which are in order, are now. Those that an edit touched are left out.
    pub fn moved(&self, spans: impl Iterator<Item = Range<usize>>) -> impl Iterator<Item = Range<usize>> {
        let (mut changes, mut added, mut removed) = (self.changes.iter().peekable(), 0, 0);
        spans.filter_map(move |span| {
            while let Some((replaced, length)) = changes.next_if(|(replaced, _)| replaced.end <= span.start) {
                (added, removed) = (added + length, removed + replaced.len());
            }
            let is_touched = changes.peek().is_some_and(|(replaced, _)| replaced.start < span.end);
            (!is_touched).then(|| span.start + added - removed..span.end + added - removed)
        })
    }
}

impl<'a> Splice<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, edits: Vec::new() }
    }

    pub fn replace(&mut self, value: &'a str, with: String) {
        self.edits.push((self.span(value), with));
    }

    /// Adds members, given as names and JSON texts, at the end of `object`.
    pub fn append<'n>(&mut self, object: &Object<'a>, members: impl IntoIterator<Item = (&'n str, String)>) {
        let last = object.members.last();
        let at = last.map_or_else(|| self.span(object.text).start + 1, |member| self.span(member.value).end);
        for (index, (name, value)) in members.into_iter().enumerate() {
            let comma = if last.is_some() || index > 0 { "," } else { "" };
            self.edits.push((at..at, format!("{comma}{}:{value}", Value::from(name))));
        }
    }

    /// Removes the members that `doomed` picks, each with one comma. Says whether there were any.
    pub fn remove(&mut self, object: &Object<'a>, doomed: impl Fn(&Member) -> bool) -> bool {
        let before = self.edits.len();
        let mut kept_one = false;
        for (index, member) in object.members.iter().enumerate() {
            if !doomed(member) {
                kept_one = true;
                continue;
            }
            let own = self.span(member.key).start..self.span(member.value).end;
            let with_comma = match object.members.get(index + 1) {
                _ if kept_one => self.span(object.members[index - 1].value).end..own.end,
                Some(next) => own.start..self.span(next.key).start,
                None => own,
            };
            self.edits.push((with_comma, String::new()));
        }
        self.edits.len() > before
    }

    /// The edited text, unless nothing was edited.
    pub fn finish(self) -> Option<String> {
        self.edited().map(|edited| edited.text)
    }

    /// Like `finish`, and keeps track of what has moved.
    pub fn edited(mut self) -> Option<Edited> {
        if self.edits.is_empty() {
            return None;
        }
        self.edits.sort_by_key(|(span, _)| span.start);
        let added: usize = self.edits.iter().map(|(_, text)| text.len()).sum();
        let mut edited = String::with_capacity(self.source.len() + added);
        let (mut copied, mut changes) = (0, Vec::with_capacity(self.edits.len()));
        for (span, text) in &self.edits {
            let Some(before) = self.source.get(copied..span.start) else { continue };
            edited.push_str(before);
            edited.push_str(text);
            changes.push((span.clone(), text.len()));
            copied = span.end;
        }
        edited.push_str(&self.source[copied..]);
        Some(Edited { text: edited, changes })
    }

    fn span(&self, part: &str) -> Range<usize> {
        json::span(self.source, part)
    }
}
