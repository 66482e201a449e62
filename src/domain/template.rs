//! JSON with placeholders: error bodies, and the fields merged into successes.

use std::fmt::Write;

use serde_json::{Map, Value};

use super::json::{Document, Names, Object};
use super::spelling;
use super::splice::Splice;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placeholder {
    Code,
    Message,
    Status,
    RequestId,
    RetryAfter,
    CreditsCharged,
    CreditsRemaining,
}

const PLACEHOLDERS: [(&str, Placeholder); 7] = [
    ("<code>", Placeholder::Code),
    ("<message>", Placeholder::Message),
    ("<status>", Placeholder::Status),
    ("<request_id>", Placeholder::RequestId),
    ("<retry_after>", Placeholder::RetryAfter),
    ("<credits_charged>", Placeholder::CreditsCharged),
    ("<credits_remaining>", Placeholder::CreditsRemaining),
];

/// What the placeholders stand for in one response.
#[derive(Default)]
pub struct Facts<'a> {
    pub code: Option<&'a Value>,
    pub message: Option<&'a str>,
    pub status: u16,
    pub request_id: &'a str,
    pub retry_after: Option<u64>,
    pub credits_charged: Option<i64>,
    pub credits_remaining: Option<i64>,
}

#[derive(Debug)]
pub enum Template {
    /// Finished JSON text.
    Fixed(String),
    Placeholder(Placeholder),
    List(Vec<Template>),
    Object(Vec<Entry>),
}

#[derive(Debug)]
pub struct Entry {
    name: String,
    quoted_name: String,
    value: Template,
}

impl Template {
    pub fn compile(value: &Value) -> Result<Self, String> {
        Ok(match value {
            Value::Object(members) => Self::Object(entries(members)?),
            Value::Array(elements) => Self::List(elements.iter().map(Self::compile).collect::<Result<_, _>>()?),
            Value::String(text) => placeholder(text)?.map_or_else(|| Self::Fixed(value.to_string()), Self::Placeholder),
            _ => Self::Fixed(value.to_string()),
        })
    }

    pub fn mentions(&self, wanted: Placeholder) -> bool {
        match self {
            Self::Fixed(_) => false,
            Self::Placeholder(placeholder) => *placeholder == wanted,
            Self::List(elements) => elements.iter().any(|element| element.mentions(wanted)),
            Self::Object(entries) => entries.iter().any(|entry| entry.value.mentions(wanted)),
        }
    }

    pub fn render(&self, facts: &Facts) -> String {
        let mut text = String::with_capacity(128);
        self.write(facts, &mut text);
        text
    }

    /// The document's text with this object's fields merged in at depth, if it is an object.
    pub fn merge(&self, document: &Document, facts: &Facts) -> Option<String> {
        let mut splice = Splice::new(document.source);
        self.merge_into(document.root.as_ref()?, facts, &mut splice);
        splice.finish()
    }

    fn merge_into<'a>(&self, object: &Object<'a>, facts: &Facts, splice: &mut Splice<'a>) {
        let Self::Object(entries) = self else { return };
        let mut missing = Vec::new();
        for Entry { name, value, .. } in entries {
            let mut present = object.members.iter().filter(|member| member.is_named(name, Names::Exact)).peekable();
            if present.peek().is_none() {
                missing.push((name.as_str(), value.render(facts)));
            }
            for member in present {
                let both_objects = matches!(value, Self::Object(_)).then(|| Object::parse(member.value).ok().flatten());
                match both_objects.flatten() {
                    Some(inner) => value.merge_into(&inner, facts, splice),
                    None => splice.replace(member.value, value.render(facts)),
                }
            }
        }
        splice.append(object, missing);
    }

    fn write(&self, facts: &Facts, text: &mut String) {
        let comma = |index| if index == 0 { "" } else { "," };
        match self {
            Self::Fixed(fixed) => text.push_str(fixed),
            Self::Placeholder(placeholder) => drop(write!(text, "{}", facts.value(*placeholder))),
            Self::List(elements) => {
                text.push('[');
                for (index, element) in elements.iter().enumerate() {
                    text.push_str(comma(index));
                    element.write(facts, text);
                }
                text.push(']');
            }
            Self::Object(entries) => {
                text.push('{');
                for (index, entry) in entries.iter().enumerate() {
                    text.extend([comma(index), &entry.quoted_name, ":"]);
                    entry.value.write(facts, text);
                }
                text.push('}');
            }
        }
    }
}

impl Facts<'_> {
    fn value(&self, placeholder: Placeholder) -> Value {
        match placeholder {
            Placeholder::Code => self.code.cloned().into(),
            Placeholder::Message => self.message.into(),
            Placeholder::Status => self.status.into(),
            Placeholder::RequestId => self.request_id.into(),
            Placeholder::RetryAfter => self.retry_after.into(),
            Placeholder::CreditsCharged => self.credits_charged.into(),
            Placeholder::CreditsRemaining => self.credits_remaining.into(),
        }
    }
}

fn entries(members: &Map<String, Value>) -> Result<Vec<Entry>, String> {
    let entry = |(name, value): (&String, &Value)| {
        Ok(Entry {
            name: name.clone(),
            quoted_name: Value::from(name.as_str()).to_string(),
            value: Template::compile(value)?,
        })
    };
    members.iter().map(entry).collect()
}

pub fn placeholder_in(text: &str) -> Option<(&'static str, Placeholder)> {
    PLACEHOLDERS.into_iter().find(|(name, _)| text.contains(name))
}

fn placeholder(text: &str) -> Result<Option<Placeholder>, String> {
    if let Some((name, placeholder)) = placeholder_in(text) {
        return if text == name {
            Ok(Some(placeholder))
        } else {
            Err(format!("`{name}` stands for a whole value, not for part of a text"))
        };
    }
    let inner = text.strip_prefix('<').and_then(|inner| inner.strip_suffix('>'));
    if inner.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphabetic() || c == '_')) {
        return Err(spelling::unknown("placeholder", text, PLACEHOLDERS.map(|(name, _)| name)));
    }
    Ok(None)
}
