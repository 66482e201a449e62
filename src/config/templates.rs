//! Compiles templates, and refuses a placeholder that could have no value where it stands.

use serde_json::Value;

use super::diagnostic::{Checked, Diagnostic, Place};
use super::file::File;
use super::setting::Many;
use crate::domain::placeholder::{AccountFact, BucketFact, Placeholder};
use crate::domain::template::Template;

#[derive(Clone, Copy)]
pub enum Usage<'a> {
    Error,
    Success,
    Header,
    /// Of a `serve: account` route with these buckets.
    Response(&'a Many<String>),
}

pub fn compile(file: &File, value: &Value, usage: Usage, place: &Place) -> Checked<Template> {
    for (text, place) in place.clone().texts(value) {
        if let Some(placeholder) = place.check(Placeholder::parse(text))? {
            check(file, &placeholder, usage, &place)?;
        }
    }
    place.check(Template::compile(value))
}

/// These are legal, since an envelope may have `"error": null` in its successes.
pub fn warnings(file: &File) -> Vec<Diagnostic> {
    let fields = Value::from(file.wire.success_fields.clone());
    let always_null = |(text, place): (&str, Place)| {
        Placeholder::first_in(text).filter(Placeholder::is_only_in_refusals)?;
        Some(place.error(format!("`{text}` has a value only in a refusal; write null if that is meant")))
    };
    Place::of("wire").key("success_fields").texts(&fields).into_iter().filter_map(always_null).collect()
}

fn check(file: &File, placeholder: &Placeholder, usage: Usage, place: &Place) -> Checked<()> {
    let refuse = |problem: &str| Err(place.error(format!("`{placeholder}` {problem}")));
    match (placeholder, usage) {
        (Placeholder::CreditsNeeded, Usage::Success) => refuse("has a value only in a refusal"),
        (_, Usage::Response(_)) if placeholder.is_only_in_refusals() => refuse("has a value only in a refusal"),
        (Placeholder::Account(fact), Usage::Header) if fact.is_of_the_period() => {
            refuse("would take a round trip to the database for every response; show it on a `serve: account` route")
        }
        (Placeholder::Account(AccountFact::Bucket(fact, name)), _) => {
            let (_, bucket) = place.find("bucket", name, &file.buckets)?;
            let lists_it = |buckets: &Many<String>| buckets.values().any(|listed| listed == name);
            let is_used =
                lists_it(&file.defaults.buckets) || file.routes.values().any(|route| lists_it(&route.buckets));
            match usage {
                _ if *fact == BucketFact::Limit => Ok(()),
                _ if !is_used => refuse("has no value, since no route draws on that bucket"),
                Usage::Response(own) if bucket.each_route.is_on() && !lists_it(own) => {
                    refuse("has no value here, since each route has its own counter in that bucket")
                }
                Usage::Response(_) if bucket.by.get().is_some() => {
                    refuse("has no value here, since each value of its `by` has its own counter")
                }
                _ => Ok(()),
            }
        }
        _ => Ok(()),
    }
}
