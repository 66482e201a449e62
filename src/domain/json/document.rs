//! Finds fields in a valid text.

use std::borrow::Cow;
use std::ops::Range;

use super::name::Names;
use super::outline::{self, Error, LongValue, Outline};
use super::scan::{self, Next};
use super::value::{is_object, span, trim};
use crate::domain::field::{Field, Step};
use crate::domain::index::Index;

/// A valid JSON text. Every value given to its methods is a slice of `source`.
pub struct Document<'a> {
    /// With any byte-order mark and white space around it.
    pub source: &'a str,
    outline: Cow<'a, Outline>,
    pub index: Option<&'a Index>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member<'a> {
    /// With its quotes and escapes.
    pub key: &'a str,
    pub value: &'a str,
}

impl<'a> Document<'a> {
    pub fn parse(source: &'a str) -> Result<Self, Error> {
        Ok(Self { source, outline: Cow::Owned(Outline::of(source, usize::MAX)?), index: None })
    }

    /// `outline` and `index` are those of `source`.
    pub fn new(source: &'a str, outline: &'a Outline, index: Option<&'a Index>) -> Self {
        Self { source, outline: Cow::Borrowed(outline), index }
    }

    pub fn root(&self) -> &'a str {
        trim(self.source)
    }

    /// The value of `field` in what a backend wrote.
    pub fn get(&self, field: &Field) -> Option<&'a str> {
        match self.index.and_then(|index| index.value(field)) {
            Some(span) => self.source.get(span?),
            None => self.get_in(self.root(), field.steps()),
        }
    }

    /// Like `get`, from `value` on.
    pub fn get_in(&self, value: &'a str, steps: &[Step]) -> Option<&'a str> {
        let mut last = None;
        self.visit(value, steps, Names::Exact, &mut |found| last = Some(found));
        last
    }

    /// Every value that `steps` lead to.
    pub fn find(&self, steps: &[Step], names: Names) -> Vec<&'a str> {
        let mut all = Vec::new();
        self.visit(self.root(), steps, names, &mut |found| all.push(found));
        all
    }

    pub fn visit(&self, value: &'a str, steps: &[Step], names: Names, found: &mut impl FnMut(&'a str)) {
        let Some((step, later)) = steps.split_first() else { return found(value) };
        let go_on = |inner| self.visit(inner, later, names, found);
        match step {
            Step::Each => self.each(value).for_each(go_on),
            Step::Name(name) => {
                let values = self.named(value, name, names).map(|member| member.value);
                if names == Names::Exact { values.last().into_iter().for_each(go_on) } else { values.for_each(go_on) }
            }
        }
    }

    /// What `[]` stands for. A lone value counts as a list of one, as some backends take it.
    pub fn each(&self, value: &'a str) -> impl Iterator<Item = &'a str> {
        let (mut lone, mut items) = (Some(value).filter(|_| !value.starts_with('[')), self.items(value, b']'));
        std::iter::from_fn(move || lone.take().or_else(|| items.element()))
    }

    /// How many elements `value` has, if it is a list.
    pub fn length(&self, value: &'a str) -> Option<usize> {
        let count = || self.items(value, b']').own.map_or_else(|| self.each(value).count(), |list| list.elements);
        value.starts_with('[').then(count)
    }

    /// In order, repeated names included. Anything but an object has none.
    pub fn members(&self, value: &'a str) -> impl Iterator<Item = Member<'a>> {
        let mut items = self.items(value, b'}');
        std::iter::from_fn(move || items.member())
    }

    /// Those of `members` that have this name.
    pub fn named(&self, value: &'a str, name: &str, names: Names) -> impl Iterator<Item = Member<'a>> {
        let (source, mut items) = (self.source, self.items(value, b'}'));
        let mut noted = items.own.filter(|_| is_object(value)).map_or(&[][..], |object| &object.members);
        std::iter::from_fn(move || {
            // Reading goes on from the last that was noted, since an edit can have added others.
            while let [start, later @ ..] = noted {
                noted = later;
                if later.is_empty() {
                    items.go_to(*start);
                } else if names.begins(&source[*start..], name) {
                    items.go_to(*start);
                    return items.member();
                }
            }
            std::iter::from_fn(|| items.member()).find(|member| member.is_named(name, names))
        })
    }

    /// There are none unless `value` ends with `closer`.
    #[inline(always)]
    fn items(&self, value: &'a str, closer: u8) -> Items<'a, '_> {
        let (text, span @ Range { start, end }) = (self.source.as_bytes(), span(self.source, value));
        let (own, ahead) = match self.outline.within(&span) {
            [own, ahead @ ..] if own.span == span => (Some(own), ahead),
            ahead => (None, ahead),
        };
        let has_items = scan::closer(text, start) == Some(closer);
        let next = if has_items { scan::first_item(text, start, closer) } else { Next::End(end) };
        Items { source: self.source, next, closer, own, ahead }
    }
}

impl Member<'_> {
    #[inline]
    pub fn is_named(&self, name: &str, names: Names) -> bool {
        names.begins(self.key, name)
    }
}

/// Steps through a list or an object. The text has been checked, so no scan fails.
struct Items<'a, 'd> {
    source: &'a str,
    next: Next,
    closer: u8,
    own: Option<&'d LongValue>,
    /// The long values that have not been passed.
    ahead: &'d [LongValue],
}

impl<'a> Items<'a, '_> {
    #[inline(always)]
    fn element(&mut self) -> Option<&'a str> {
        let Next::Item(start) = self.next else { return None };
        self.value(start)
    }

    #[inline(always)]
    fn member(&mut self) -> Option<Member<'a>> {
        let Next::Item(start) = self.next else { return None };
        let (key_end, value_start) = scan::name(self.source.as_bytes(), start).ok()?;
        Some(Member { key: &self.source[start..key_end], value: self.value(value_start)? })
    }

    #[inline(always)]
    fn value(&mut self, start: usize) -> Option<&'a str> {
        let text = self.source.as_bytes();
        if self.ahead.first().is_some_and(|long| long.span.start < start) {
            self.ahead = outline::from(self.ahead, start);
        }
        let end = match self.ahead.first() {
            Some(long) if long.span.start == start => long.span.end,
            _ => scan::value(text, start, usize::MAX).ok()?,
        };
        self.next = scan::next_item(text, end, self.closer).ok()?;
        Some(&self.source[start..end])
    }

    fn go_to(&mut self, item: usize) {
        self.next = Next::Item(item);
    }
}
