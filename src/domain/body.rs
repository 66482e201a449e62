//! A request's body. If it is a JSON object, it is parsed once for all rules, and an edit costs only what it touches.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::{Deref, Range};

use serde_json::value::RawValue;
use serde_json::{Deserializer, Error};

use super::json::{self, Member, Object};
use super::splice::Edited;

/// Where each member of an object has its key and its value.
type Layout = Vec<[Range<usize>; 2]>;

pub struct Body<'a> {
    text: Cow<'a, str>,
    layout: OnceCell<Layout>,
}

impl<'a> Body<'a> {
    /// The top level, if it is an object.
    pub fn root(&self) -> Result<Option<Object<'_>>, Error> {
        let text = json::trim(&self.text);
        if let Some(layout) = self.layout.get() {
            let member =
                |[key, value]: &[Range<usize>; 2]| Member { key: &self[key.clone()], value: &self[value.clone()] };
            return Ok(Some(Object { text, members: layout.iter().map(member).collect() }));
        }
        let spans = |member: &Member| [member.key, member.value].map(|part| json::span(self, part));
        Ok(Object::parse(text)?.inspect(|root| {
            self.layout.get_or_init(|| root.members.iter().map(spans).collect());
        }))
    }

    pub fn apply(&mut self, edited: Edited) {
        let layout = self
            .layout
            .take()
            .and_then(|layout| lay_out(&edited.text, edited.moved(layout.into_iter().map(|[_, value]| value))));
        *self = Self { text: edited.text.into(), layout: layout.map(OnceCell::from).unwrap_or_default() };
    }

    /// It is owned if it has been changed.
    pub fn into_text(self) -> Cow<'a, str> {
        self.text
    }
}

/// The layout of `text`, which is a valid object. The values at `known`, which are in order, are not read again.
fn lay_out(text: &str, known: impl Iterator<Item = Range<usize>>) -> Option<Layout> {
    let skip = |from: usize| Some(from + text.get(from..)?.find(|c| !" \t\r\n,:".contains(c))?);
    let value_at = |start: usize| {
        let value: &RawValue = Deserializer::from_str(&text[start..]).into_iter().next()?.ok()?;
        Some(start..start + value.get().len())
    };
    let (mut layout, mut known, mut at) = (Vec::new(), known.peekable(), skip(text.find('{')? + 1)?);
    while !text[at..].starts_with('}') {
        let key = value_at(at)?;
        let start = skip(key.end)?;
        let value = known.next_if(|value| value.start == start).or_else(|| value_at(start))?;
        at = skip(value.end)?;
        layout.push([key, value]);
    }
    Some(layout)
}

impl<'a> From<&'a str> for Body<'a> {
    fn from(text: &'a str) -> Self {
        Self { text: text.into(), layout: OnceCell::new() }
    }
}

impl From<String> for Body<'_> {
    fn from(text: String) -> Self {
        Self { text: text.into(), layout: OnceCell::new() }
    }
}

impl Deref for Body<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}
