//! What the JSON Schema says of single values.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::json;

use super::setting::{Choice, Flag, Listen, Network, Setting, Size, Span, Whole};
use crate::domain::count::Figure;
use crate::domain::field::Field;
use crate::domain::job::{Cancel, Poll};
use crate::domain::limit::Limit;
use crate::domain::outcome::Statuses;
use crate::domain::plan::{Cap, PlanCredits};
use crate::domain::price::Price;
use crate::domain::router::Matcher;
use crate::domain::webhook::EventKind;

/// What editors are told that a setting takes.
pub trait Described {
    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "null"] })
    }
}

impl<T: Described> JsonSchema for Setting<T> {
    fn schema_name() -> Cow<'static, str> {
        "Setting".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::schema(generator)
    }
}

fn or_expansion(schema: Schema) -> Schema {
    json_schema!({ "anyOf": [schema, json!({ "type": "string", "pattern": "\\$" })] })
}

impl<T: JsonSchema> Described for Choice<T> {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        or_expansion(T::json_schema(generator))
    }
}

impl Described for Flag {
    fn schema(_: &mut SchemaGenerator) -> Schema {
        or_expansion(json_schema!({ "type": "boolean" }))
    }
}

impl Described for Whole {
    fn schema(_: &mut SchemaGenerator) -> Schema {
        or_expansion(json_schema!({ "type": "integer", "minimum": 0 }))
    }
}

impl Described for String {}
impl Described for Listen {}
impl Described for Network {}
impl Described for Span {}
impl Described for Size {}
impl Described for Limit {}
impl Described for Matcher {}
impl Described for Field {}
impl Described for Figure {}
impl Described for Statuses {}
impl Described for Price {}
impl Described for PlanCredits {}
impl Described for Cap {}
impl Described for Poll {}
impl Described for EventKind {}
impl Described for Cancel {}
impl Described for tracing::Level {}
