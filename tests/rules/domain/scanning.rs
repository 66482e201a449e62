//! The JSON scanner agrees with serde_json, wherever its blocks end and whatever its outline notes.

use metergate::domain::json::{self, Document, Error, Member, Names};
use metergate::domain::spelling::{fold, same_name};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{JSON, inputs, invariants, seeded};

const IN_STRINGS: &[&str] = &[
    "a",
    "é",
    "😀",
    "\u{7f}",
    "/",
    "n",
    "u",
    "0123456789abcdef",
    r"\\",
    r"\\\\\\",
    r#"\""#,
    r"\/",
    r"\b",
    r"\f",
    r"\n",
    r"\r",
    r"\t",
    r"\u00e9",
    r"\uABCF",
    r"\ud83d\ude00",
    r"\ud83d",
];
const FAULTS: &[&str] = &[
    "", "\"", "\\", r"\u", r"\u12", r"\u00g0", r"\u00:0", r"\U0041", r"\x", r"\é", "\n", "\0", "\u{1f}", ",", ":", "[",
    "]", "{", "}", " ", "0", "-", ".", "e", "\u{c}",
];
const IN_NAMES: &[&str] = &[
    "s",
    "S",
    "i",
    "k",
    "ß",
    "ſ",
    "İ",
    "ﬁ",
    "f",
    "é",
    "É",
    "😀",
    r"\u0073",
    r"\u017F",
    r"\u212a",
    r"\n",
    r"\\",
    r#"\""#,
    r"\ud83d\ude00",
    r"\ud83d",
];

/// With values that are long, objects that have many members, and levels below those that an outline notes.
fn large_value() -> impl Strategy<Value = String> {
    let text = inputs::soup(IN_STRINGS, 90).prop_map(|text| format!("\"{text}\""));
    let leaf = prop_oneof![text, inputs::json_value()];
    leaf.prop_recursive(4, 12, 3, |inner| {
        let member = (select(inputs::NAMES), inner.clone(), select(&[0, 0, 1, 40][..]), inputs::space());
        let member = member.prop_map(|(name, value, others, gap)| {
            format!("{}\"{name}\":{gap}{value}", format!("\"other\":0,{gap}").repeat(others))
        });
        prop_oneof![
            3 => vec(member, 0..4).prop_map(|members| format!("{{{}}}", members.join(","))),
            1 => vec(inner.clone(), 0..4).prop_map(|elements| format!("[{}]", elements.join(", "))),
            1 => inner.prop_map(|value| format!(r#"{{"a":[[{{"q":[{value}]}},1]]}}"#)),
        ]
    })
}

#[test]
fn every_escape_and_fault_is_judged_alike_at_every_place_in_a_block() {
    for (before, piece) in (0..200).flat_map(|before| IN_STRINGS.iter().chain(FAULTS).map(move |piece| (before, piece)))
    {
        for after in [0, 70] {
            invariants::json(&format!("\"{}{piece}{}\"", "x".repeat(before), "1".repeat(after)));
            invariants::json(&format!("\"{}{piece}{}\"", "\\".repeat(before), "x".repeat(after)));
        }
    }
}

#[test]
fn a_response_may_nest_to_any_depth() {
    let deep = format!("{}1{}", r#"[{"a":"#.repeat(500_000), "}]".repeat(500_000));
    assert!(Document::parse(&deep).is_ok());
    assert!(Document::parse(&deep.replacen("}]", "]}", 1)).is_err());
}

#[test]
fn an_error_says_where_it_is() {
    let error = |text| Document::parse(text).err().unwrap();
    assert_eq!(error("{\n \"é\": [1,]}").to_string(), "unexpected ']' at line 2 column 10");
    assert_eq!([error(""), error("{\"a\": [1"), error("\"a")], [Error::Unfinished; 3]);
}

#[test]
fn every_letter_that_folds_into_ascii_is_found_in_a_name() {
    for letter in ('\u{80}'..=char::MAX).map(String::from) {
        let folded = fold(&letter);
        if folded.starts_with(|first: char| first.is_ascii()) {
            assert!(Member { key: &format!("\"{letter}\""), value: "0" }.is_named(&folded, Names::AnyCase), "{letter}");
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn numbers_and_words_are_those_of_json(text in inputs::soup(&["-", "+", "0", "1", "9", "2345678", "/", ":", "é", ".", "e", "E", " ", "true", "nul", "l", "false"], 6)) {
        invariants::json(&text);
        invariants::json(&format!("[[[[[[[{text}]]]]]]]"));
    }

    #[test]
    fn large_values_are_read_strictly_and_so_is_any_fault_in_them(text in large_value(), at: Index, fault in select(FAULTS), lost in 0..2_usize) {
        prop_assert!(Document::parse(&text).is_ok());
        invariants::json(&text);
        let at = text.floor_char_boundary(at.index(text.len()));
        invariants::json(&format!("{}{fault}{}", &text[..at], &text[text.ceil_char_boundary(at + lost)..]));
        invariants::json(&text[..at]);
    }

    #[test]
    fn an_outline_stays_true_through_edits(text in large_value()) {
        invariants::request("", text.as_bytes(), JSON);
    }

    #[test]
    fn names_are_compared_as_they_decode(key in inputs::soup(IN_NAMES, 2), other in inputs::soup(IN_NAMES, 2)) {
        let (key, other) = (format!("\"{key}\""), format!("\"{other}\""));
        let (member, own) = (Member { key: &key, value: "0" }, json::string(&key));
        for name in [json::string(&other), own.clone(), own.as_deref().map(fold)].into_iter().flatten() {
            prop_assert_eq!(member.is_named(&name, Names::Exact), own.as_ref() == Some(&name));
            prop_assert_eq!(member.is_named(&name, Names::AnyCase), own.as_ref().is_some_and(|own| same_name(own, &name)));
        }
    }
}
