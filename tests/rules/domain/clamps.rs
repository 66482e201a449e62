//! Ceilings: nothing escapes one, and no other byte changes.

use http::HeaderMap;
use metergate::domain::body::MAX_JSON_DEPTH;
use metergate::domain::clamp::Entitlement;
use metergate::domain::form;
use metergate::domain::payload::{Label, MAX_FORM_PAIRS, Payload};
use metergate::domain::refusal::Reason;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use url::form_urlencoded;

use super::{FORM, JSON, inputs, invariants, seeded};
use crate::config::load;

/// The query, the body, and whether the client is told of a change.
fn apply(rules: &str, extended: bool, query: &str, body: &[u8], label: &str) -> Result<(String, String, bool), Reason> {
    let config = load(&format!("routes: {{ r: {{ match: ANY /, clamp: {{ {rules} }} }} }}"));
    let label = Label { content_type: label, ..Label::default() };
    let mut payload = Payload::read(query, body, label).map_err(|refusal| refusal.reason)?;
    let mut changed = Vec::new();
    config.routes["r"]
        .enforce(&mut payload, &HeaderMap::new(), Entitlement { plan: "", extended }, &mut changed)
        .map_err(|refusal| refusal.reason)?;
    Ok((payload.query.into_owned(), payload.body.to_string(), !changed.is_empty()))
}

#[track_caller]
fn assert_bodies(rules: &str, cases: &[(&str, &str)]) {
    for (sent, forwarded) in cases {
        assert_eq!(apply(rules, false, "", sent.as_bytes(), JSON).unwrap().1, *forwarded);
    }
}

#[test]
fn a_value_stays_or_becomes_the_ceiling_or_the_default() {
    let rules = "n: { min: 2, max: 20, default: 10 }";
    let in_json = [("2", "2"), ("20", "20"), ("2.50", "2.50"), ("21", "20"), ("1e999", "20"), (r#""99""#, r#""20""#)];
    let unusable = ["1", "0", "-5", "null", "true", r#""""#, r#""abc""#, "[5]", "{}"].map(|value| (value, "10"));
    for (sent, forwarded) in in_json.into_iter().chain(unusable) {
        let (_, body, changed) = apply(rules, false, "", format!("{{\"n\": {sent} }}").as_bytes(), JSON).unwrap();
        assert_eq!((body, changed), (format!("{{\"n\": {forwarded} }}"), sent != forwarded));
    }
    let unusable = ["", "0", "-5", "abc", "0x10", "0.5e1", "+5", "NaN"].map(|value| (value, "10"));
    for (sent, forwarded) in [("5", "5"), ("%35", "%35"), ("21", "20"), ("%39%39", "20")].into_iter().chain(unusable) {
        assert_eq!(apply(rules, false, &format!("n={sent}"), b"", "").unwrap().0, format!("n={forwarded}"));
    }
}

#[test]
fn the_extended_flag_raises_a_ceiling_and_keeps_a_field() {
    let rules = "n: { max: 20, extended: 50 }, deep: { only: extended }, debug: { remove: true }";
    let query = |extended| apply(rules, extended, "deep=1&n=99&debug&N=0", b"", "").unwrap().0;
    assert_eq!([query(false), query(true)], ["n=20&N=20", "deep=1&n=50&N=50"]);
}

#[test]
fn a_default_goes_in_the_body_or_else_the_query() {
    let rules = "n: { max: 20, default: 10 }";
    for (query, body, label, forwarded) in [
        ("", "", "", ("n=10", "")),
        ("x=1", "", "", ("x=1&n=10", "")),
        ("n=3", "{ }", JSON, ("n=3", "{\"n\":10 }")),
        ("", "{\"N\":3}", JSON, ("", "{\"N\":3,\"n\":10}")),
        ("", "x=1", FORM, ("", "x=1&n=10")),
    ] {
        let found = apply(rules, false, query, body.as_bytes(), label).unwrap();
        assert_eq!(found, (forwarded.0.into(), forwarded.1.into(), false));
    }
    assert_bodies("a.n: { default: 1 }", &[("{}", r#"{"a":{"n":1}}"#), (r#"{"a":{}}"#, r#"{"a":{"n":1}}"#)]);
    for empty in [r#"{"a":null}"#, r#"{"a":[ ]}"#] {
        assert_bodies("a.n: { default: 1 }", &[(empty, r#"{"a":{"n":1}}"#), (r#"{"a":"b"}"#, r#"{"a":"b"}"#)]);
    }
    assert_bodies("n: { max: 20 }", &[("{}", "{}")]);
}

#[test]
fn every_occurrence_counts() {
    assert_bodies(
        "size: { max: 5 }, 'q[].n': { max: 5 }",
        &[
            (
                r#"{"size":9,"SIZE":9,"\u0073ize":9,"ſize":9,"size":9}"#,
                r#"{"size":5,"SIZE":5,"\u0073ize":5,"ſize":5,"size":5}"#,
            ),
            (r#"{"q":[{"n":9},3,{"N":"9"}],"x":{"size":9}}"#, r#"{"q":[{"n":5},3,{"N":"5"}],"x":{"size":9}}"#),
            ("\u{feff} {\"size\":9}\n", "\u{feff} {\"size\":5}\n"),
            ("x=1;Size=9&%73ize=9&size[]=9&q[1][n]=9", "x=1%3BSize=9&%73ize=5&size=5&q[1][n]=5"),
        ],
    );
}

#[test]
fn a_semicolon_before_a_ruled_name_is_escaped_and_no_other_is() {
    let rules = "n: { max: 20, default: 10 }, deep: { remove: true }";
    for (sent, forwarded, is_clamped) in [
        ("url=/a;n=500;page=2&n=99", "url=/a%3Bn=500;page=2&n=20", true),
        ("url=/a;DEEP=1;n=5", "url=/a%3BDEEP=1%3Bn=5&n=10", false),
        ("n=5;deep=1", "n=10", true),
        ("n=5;x=1", "n=5;x=1&n=10", false),
    ] {
        assert_eq!(apply(rules, false, sent, b"", "").unwrap(), (forwarded.into(), String::new(), is_clamped));
        assert_eq!(apply(rules, false, "", sent.as_bytes(), FORM).unwrap().1, forwarded);
    }
}

#[test]
fn a_rule_with_a_location_applies_only_there() {
    for (field, query, body, label, forwarded) in [
        ("query:n", "n=99", r#"{"n":99}"#, JSON, ("n=20", r#"{"n":99}"#)),
        ("query:n", "", "a=1;n=99", FORM, ("n=10", "a=1;n=99")),
        ("body:n", "a=1;n=99", r#"{"n":99}"#, JSON, ("a=1;n=99", r#"{"n":20}"#)),
        ("Body: n", "n=99", "", "", ("n=99", r#"{"n":10}"#)),
        ("body:n", "", "", FORM, ("", "n=10")),
    ] {
        let found =
            apply(&format!("'{field}': {{ max: 20, default: 10 }}"), false, query, body.as_bytes(), label).unwrap();
        assert_eq!((found.0.as_str(), found.1.as_str()), forwarded, "{field}");
    }
}

#[test]
fn a_long_list_is_refused_rather_than_cut() {
    let outcome = |query, body: &str| apply("u: { max_items: 2 }", false, query, body.as_bytes(), JSON).map(drop);
    assert_eq!(outcome("u=a&u=b", r#"{"u":[1,[2,3]]}"#), Ok(()));
    assert_eq!(outcome("", r#"{"u":[],"U":[1,2,3]}"#), Err(Reason::InvalidRequest));
    assert_eq!(outcome("u=a&u[]=b&U=c", ""), Err(Reason::InvalidRequest));
    assert_eq!(outcome("u=a&u[]=b;U=c", ""), Ok(()), "the last is part of a value");
}

#[test]
fn a_body_that_cannot_be_read_is_not_forwarded() {
    let nested = |depth| format!("{{\"x\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    let outcome = |body: &[u8], label| apply("n: { max: 5 }", false, "", body, label).map(drop);
    assert_eq!(outcome(nested(MAX_JSON_DEPTH).as_bytes(), JSON), Ok(()));
    let form = |pairs: usize| format!("a=1{}", "&".repeat(pairs - 1));
    let forms = [MAX_FORM_PAIRS, MAX_FORM_PAIRS + 1].map(|pairs| outcome(form(pairs).as_bytes(), FORM));
    assert_eq!(forms, [Ok(()), Err(Reason::InvalidRequest)]);
    let too_deep = nested(MAX_JSON_DEPTH + 1);
    let invalid: [&[u8]; 8] =
        [b"{\"n\":9,}", b"{} {\"n\":9}", b"{n:9}", b"/**/{\"n\":9}", b"{\0}\0", b"n: 9", b"\xff", too_deep.as_bytes()];
    for body in invalid {
        assert_eq!(outcome(body, JSON), Err(Reason::InvalidRequest), "{}", body.escape_ascii());
    }
    assert_eq!(outcome(b"{}", "application/json; charset=utf-7"), Err(Reason::InvalidRequest));
    assert_eq!(outcome(br#"{"x":"&n=9&"}"#, FORM), Err(Reason::InvalidRequest));
    assert_eq!(outcome(b"\x1f\x8b\x08", JSON), Err(Reason::UnsupportedBody));
    assert_eq!(outcome(b"a=1", "Multipart/Form-Data; boundary=b"), Err(Reason::UnsupportedBody));
}

/// Members as sent and as they must be forwarded.
const MEMBERS: &[(&str, Option<&str>)] = &[
    (r#""limit" : 99"#, Some(r#""limit" : 20"#)),
    (r#""\u004cimit":"99""#, Some(r#""\u004cimit":"20""#)),
    (r#""limit":1.50"#, Some(r#""limit":1.50"#)),
    (r#""a":{ "limit":[1] , "deep":1E2 }"#, Some(r#""a":{ "limit":20 , "deep":1E2 }"#)),
    (r#""x":"\u00e9\/ \"limit\":99""#, Some(r#""x":"\u00e9\/ \"limit\":99""#)),
    (r#""id":12345678901234567890123"#, Some(r#""id":12345678901234567890123"#)),
    (r#""deep":{"x":[1,2]}"#, None),
    (r#""DEEP" : true"#, None),
];

const PAIRS: &[(&str, Option<&str>)] = &[
    ("limit=99", Some("limit=20")),
    ("%4cimit", Some("%4cimit=20")),
    ("limit=05", Some("limit=05")),
    ("x=a+b%2b%ff%;y", Some("x=a+b%2b%ff%;y")),
    ("limits=99", Some("limits=99")),
    ("deep=1", None),
    ("Deep[x]", None),
];

fn sent_and_forwarded(parts: &[(&str, Option<&str>)], last: &str, separator: &str) -> (String, String) {
    let sent: Vec<_> = parts.iter().map(|part| part.0).chain([last]).collect();
    let forwarded: Vec<_> = parts.iter().filter_map(|part| part.1).chain([last]).collect();
    (sent.join(separator), forwarded.join(separator))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_other_byte_of_json_changes(members in vec(select(MEMBERS), 0..6), gap in inputs::space()) {
        let (sent, forwarded) = sent_and_forwarded(&members, r#""pages":1"#, &format!("{gap},{gap}"));
        let body = |members| format!("{gap}{{{gap}{members}{gap}}}{gap}");
        prop_assert_eq!(invariants::clamp("", body(sent).as_bytes(), JSON), Some((String::new(), body(forwarded))));
    }

    #[test]
    fn no_other_byte_of_a_form_changes(pairs in vec(select(PAIRS), 0..6)) {
        let (sent, forwarded) = sent_and_forwarded(&pairs, "pages=1", "&");
        prop_assert_eq!(invariants::clamp(&sent, sent.as_bytes(), FORM), Some((forwarded.clone(), forwarded)));
    }

    #[test]
    fn nothing_in_json_escapes(body in inputs::json_object(), label in select(&[JSON, FORM, ""][..])) {
        invariants::request("", body.as_bytes(), label);
        prop_assert!(label == FORM || body.contains("urls") || invariants::clamp("", body.as_bytes(), label).is_some());
    }

    #[test]
    fn nothing_in_a_query_or_a_form_escapes(query in inputs::form(), body in inputs::form()) {
        invariants::request(&query, body.as_bytes(), FORM);
    }

    #[test]
    fn nothing_in_a_mixture_escapes(form in inputs::form(), json in inputs::json_object()) {
        invariants::request("", format!("{form}&{json}").as_bytes(), FORM);
    }

    #[test]
    fn pairs_are_read_as_browsers_write_them(text in "[a-c=&+%0-9é]{0,24}", name in ".{0,8}") {
        let pairs = form::pairs(&text).filter(|pair| !pair.text.is_empty()).map(|pair| (pair.name(), pair.value()));
        prop_assert_eq!(pairs.collect::<Vec<_>>(), form_urlencoded::parse(text.as_bytes()).collect::<Vec<_>>());
        let encoded = format!("{}=", form::encode(&name));
        prop_assert_eq!(form_urlencoded::parse(encoded.as_bytes()).next().unwrap().0, name);
    }
}
