//! A secret leaves a body with its field, and everything else stays.

use metergate::domain::scrub;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;

use super::{FORM, inputs, payload, seeded};

const SECRET: &str = "ab+cd/ef";

fn without_secret(value: &mut Value) {
    let is_clean = |value: &Value| !value.as_str().is_some_and(|text| text.contains(SECRET));
    match value {
        Value::Array(elements) => {
            elements.retain(is_clean);
            elements.iter_mut().for_each(without_secret);
        }
        Value::Object(members) => {
            members.retain(|name, value| !name.contains(SECRET) && is_clean(value));
            members.values_mut().for_each(without_secret);
        }
        _ => {}
    }
}

#[test]
fn the_field_goes_however_the_secret_is_escaped() {
    for (sent, forwarded) in [
        (r#"{"key":"ab+cd/ef", "n": 1.50}"#, Some(r#"{ "n": 1.50}"#)),
        (r#"{"n":1,"key":"\u0061b+cd\/ef"}"#, Some(r#"{"n":1}"#)),
        (r#"{"a":{"url":"/?k=ab%2Bcd%2fef"},"b":["x","ab+cd/ef"]}"#, Some(r#"{"a":{},"b":["x"]}"#)),
        (r#"{"key":"ab+cd/e"}"#, None),
    ] {
        assert_eq!(scrub::json(sent, SECRET.as_bytes()).as_deref(), forwarded);
    }
    for sent in ["key=ab+cd/ef&n=1", "n=1&key=ab%2Bcd%2Fef"] {
        assert_eq!(scrub::form(sent, SECRET.as_bytes()).as_deref(), Some("n=1"));
    }
}

#[test]
fn scrubbing_cannot_turn_a_form_into_json() {
    assert!(payload("", r#"key=ab+cd/ef&{"limit":999}"#, FORM).scrub(SECRET.as_bytes()).is_err());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn scrubbing_agrees_with_a_model(text in inputs::json_object(), replaced in select(&["null", "\"5\"", "\"x\"", "true"][..])) {
        // Without repeated names, of which the model would see only the last.
        let tidy = serde_json::to_string_pretty(&serde_json::from_str::<Value>(&text).unwrap()).unwrap();
        let sent = tidy.replace(replaced, r#""Bearer ab+cd\/ef""#);
        let mut expected: Value = serde_json::from_str(&sent).unwrap();
        without_secret(&mut expected);
        let scrubbed = scrub::json(&sent, SECRET.as_bytes());
        prop_assert_eq!(scrubbed.is_some(), sent != tidy);
        prop_assert_eq!(serde_json::from_str::<Value>(&scrubbed.unwrap_or(sent)).unwrap(), expected);
    }
}
