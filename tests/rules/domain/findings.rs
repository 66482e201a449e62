//! Inputs that once got past a rule.

use super::{FORM, JSON, invariants};

#[test]
fn removing_a_field_cannot_turn_a_form_into_json() {
    for content_type in [JSON, FORM] {
        let body = br#"deep=1&{"limit":999,"x":"&pages=1&"}"#;
        assert_eq!(invariants::clamp("", body, content_type), None);
    }
}

#[test]
fn a_name_that_only_some_backends_read_does_not_stand_in_for_the_default() {
    for query in [".pages=1", "[pages]=1", "PAGES=1", "pages=1;x=1"] {
        assert_eq!(invariants::clamp(query, b"", "").unwrap().0, format!("{query}&pages=7"));
    }
    assert_eq!(invariants::clamp("x=1;pages=1", b"", "").unwrap().0, "x=1%3Bpages=1&pages=7");
}
