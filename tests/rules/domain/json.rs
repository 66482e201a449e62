//! Reading JSON in place, splicing it, and merging fields into it.

use metergate::domain::count::{self, counted};
use metergate::domain::field::Field;
use metergate::domain::index::Lookup;
use metergate::domain::json::{self, Document, Error, Names, Outline};
use metergate::domain::splice::Splice;
use metergate::domain::template::{Facts, Template};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::{inputs, seeded};

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn merged(fields: &Value, text: &str) -> Option<String> {
    let facts = Facts { credits_charged: Some(2), ..Facts::default() };
    Template::compile(fields).unwrap().merge(&Document::parse(text).unwrap(), &facts).map(|patch| patch.apply(text))
}

fn merge_model(into: &mut Value, fields: &Value) {
    match (into, fields) {
        (Value::Object(into), Value::Object(fields)) => {
            fields.iter().for_each(|(name, field)| merge_model(into.entry(name).or_insert(Value::Null), field));
        }
        (into, _) => *into = fields.clone(),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(elements) => 1 + elements.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

#[test]
fn placeholders_keep_their_type_and_text_stays_text() {
    let template = json!({ "e": ["<code>", "<message>", "<status>"], "wait": "<retry_after>", "\"": "a < b" });
    let facts = Facts { code: Some(&json!(7)), message: Some("\"},\n"), status: 429, ..Facts::default() };
    let rendered = Template::compile(&template).unwrap().render(&facts);
    assert_eq!(parse(&rendered), json!({ "e": [7, "\"},\n", 429], "wait": null, "\"": "a < b" }));
}

#[test]
fn a_fields_name_has_at_most_128_levels() {
    for step in [".a", "[]"] {
        let parse = |levels: usize| format!("a{}", step.repeat(levels - 1)).parse::<metergate::domain::field::Field>();
        assert_eq!(parse(128).unwrap().steps().len(), 128);
        assert_eq!(parse(100_000).unwrap_err(), "a field's name may have at most 128 levels");
    }
}

#[test]
fn success_fields_leave_other_bytes_alone() {
    let fields = json!({ "meta": { "charged": "<credits_charged>" } });
    for (response, expected) in [
        ("{ \"n\": 1.50 }\n", Some("{ \"n\": 1.50,\"meta\":{\"charged\":2} }\n")),
        (r#"{"meta": {"a":"\u00e9"}, "b":1E2}"#, Some(r#"{"meta": {"a":"\u00e9","charged":2}, "b":1E2}"#)),
        (r#"{"meta":{"charged": 9},"meta":null}"#, Some(r#"{"meta":{"charged": 2},"meta":{"charged":2}}"#)),
        ("\u{feff}{}", Some("\u{feff}{\"meta\":{\"charged\":2}}")),
        ("[{}]", None),
    ] {
        assert_eq!(merged(&fields, response).as_deref(), expected);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn validity_is_that_of_a_full_parser(text in inputs::soup(&["{", "}", "[", "]", "\"a\"", ":", ",", "1", " ", "\"a\":"], 7)) {
        prop_assert_eq!(Document::parse(&text).is_ok(), serde_json::from_str::<Value>(&text).is_ok());
    }

    #[test]
    fn a_field_is_what_a_full_parser_finds(text in inputs::json_object(), inner in select(&["limit", "a", "x"][..])) {
        let (document, value) = (Document::parse(&text).unwrap(), parse(&text));
        let get = |field: &str| document.get(&field.parse().unwrap()).map(parse);
        prop_assert_eq!(get(inner), value.get(inner).cloned());
        prop_assert_eq!(get(&format!("a.{inner}")), value["a"].get(inner).cloned());
    }

    #[test]
    fn an_index_changes_no_result(text in inputs::json_value(), indexed in 0..=5_usize) {
        let fields = ["limit", "a.limit", "q[].pages", "[]", "urls"].map(|field| field.parse::<Field>().unwrap());
        let parsed = Document::parse(&text).unwrap();
        let lookups = fields[..indexed].iter().flat_map(|field| [Lookup::Value(field.clone()), Lookup::Units(field.clone())]);
        let index = count::index(&parsed, lookups.collect());
        let outline = Outline::of(&text, usize::MAX).unwrap();
        let again = Document::new(&text, &outline, Some(&index));
        for field in &fields {
            prop_assert_eq!((again.get(field), counted(&again, field)), (parsed.get(field), counted(&parsed, field)));
        }
    }

    #[test]
    fn depth_ignores_brackets_in_strings(text in inputs::json_value(), most in 0..5_usize) {
        let value = parse(&text);
        prop_assert_eq!(Outline::of(&value.to_string(), most).err(), (depth(&value) > most).then_some(Error::TooDeep));
    }

    #[test]
    fn removal_leaves_the_other_members(text in inputs::json_object(), name in select(&["limit", "a", "deep"][..])) {
        let (mut splice, mut expected) = (Splice::new(&text), parse(&text));
        let document = Document::parse(&text).unwrap();
        let removed = splice.remove(document.root(), document.named(document.root(), name, Names::Exact));
        prop_assert_eq!(removed, expected.as_object_mut().unwrap().remove(name).is_some());
        prop_assert_eq!(parse(splice.finish().as_deref().unwrap_or(&text)), expected);
    }

    #[test]
    fn merging_agrees_with_a_model(response in inputs::json_object(), fields in inputs::json_object()) {
        let (mut expected, fields) = (parse(&response), parse(&fields));
        merge_model(&mut expected, &fields);
        prop_assert_eq!(parse(&merged(&fields, &response).unwrap_or(response)), expected);
    }
}

#[test]
fn mending_changes_only_what_is_not_json() {
    let mended = json::mend(b"{\"a\":[NaN,-Infinity, Infinity],\"NaN\\\"\":\"caf\xe9 Infinity\"}");
    assert_eq!(parse(&mended), json!({ "a": ["", "", ""], "NaN\"": "caf\u{7f} Infinity" }));
    proptest!(seeded(), |(text in r#"["\\NIaé-]{0,9}"#, bytes: Vec<u8>)| {
        let valid = json!({ &text: [&text, -1] }).to_string();
        prop_assert_eq!(json::mend(valid.as_bytes()), valid);
        prop_assert_eq!(json::mend(text.as_bytes()).contains('é'), text.contains('é'));
        prop_assert_eq!(json::mend(&bytes).len(), bytes.len());
    });
}
