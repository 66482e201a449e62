//! OpenAPI schemas of the values that can be written as text or as a number.

use utoipa::openapi::schema::{ObjectBuilder, SchemaType, Type};

fn any_of(types: impl IntoIterator<Item = Type>) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(SchemaType::from_iter(types))
}

pub fn limits() -> ObjectBuilder {
    ObjectBuilder::new()
        .description(Some("By `bucket` or `bucket.route`: a rate like `60/min`, a number of slots, or `unlimited`."))
        .additional_properties(Some(any_of([Type::String, Type::Integer])))
}

pub fn limit_changes() -> ObjectBuilder {
    ObjectBuilder::new()
        .description(Some(
            "By `bucket` or `bucket.route`: a rate like `60/min`, a number of slots, or `unlimited`. \
             Null or empty text removes a limit, and those not named stay.",
        ))
        .additional_properties(Some(any_of([Type::String, Type::Integer, Type::Null])))
}

pub fn price() -> ObjectBuilder {
    any_of([Type::String, Type::Number, Type::Null])
        .description(Some("Replaces all price tiers, like `1.50`. Null or empty text removes it."))
}

pub fn overage() -> ObjectBuilder {
    any_of([Type::String, Type::Integer, Type::Null]).description(Some(
        "The account's own overage: a number of credits, or `unlimited`. Its plan needs a `per_1000`. Null removes it.",
    ))
}
