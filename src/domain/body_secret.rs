//! A token that is sent as a field of a JSON or form body.

use percent_encoding::percent_decode_str;

use super::field::{Field, Location, Step};
use super::form::{self, Edit, Pair, Shape};
use super::json::{self, Names};
use super::payload::Payload;
use super::secret::Offered;
use super::splice::Splice;

pub fn find(payload: &Payload, field: &Field) -> Option<Offered> {
    if let Some(text) = payload.form(Location::Body) {
        let pair = form::pairs(text).filter(|pair| pair.spells(field) == Some(Shape::Scalar)).last()?;
        // No secret has a space, so a `+` stands for itself.
        return Some(percent_decode_str(pair.sent_value()).collect());
    }
    let text = json::string(payload.document().ok()??.get(field)?)?;
    Some(Offered::from_slice(text.trim().as_bytes()))
}

/// Removes every occurrence of `field`, whatever it holds.
pub fn remove(payload: &mut Payload, field: &Field) {
    let edit = |pair: Pair| if pair.spells(field).is_some() { Edit::Remove } else { Edit::Keep };
    let edited = match payload.form(Location::Body) {
        Some(text) => form::rewrite(text, edit),
        None => without_member(payload, field),
    };
    if let Some(edited) = edited {
        payload.body = edited.into();
    }
}

fn without_member(payload: &Payload, field: &Field) -> Option<String> {
    let ([outer @ .., Step::Name(name)], document) = (field.steps(), payload.document().ok()??) else { return None };
    let mut splice = Splice::new(document.source);
    for object in document.find(outer, Names::AnyCase).into_iter().filter(|value| json::is_object(value)) {
        splice.remove(object, document.named(object, name, Names::Exact));
    }
    splice.finish()
}
