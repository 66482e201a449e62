//! Telling a JSON document from a stream or other text, by how it begins.

use metergate::domain::sniff::{Guess, Sniffer};
use proptest::prelude::*;
use proptest::sample::select;

use super::{inputs, seeded};

fn guess(text: &str, part_size: usize) -> Guess {
    let mut sniffer = Sniffer::default();
    text.as_bytes().chunks(part_size).for_each(|part| sniffer.feed(part));
    sniffer.guess()
}

#[test]
fn the_first_line_decides() {
    for (text, expected) in [
        ("\u{feff} \r\n", Guess::Blank),
        ("\u{feff}\n{\"a\":1}", Guess::FirstLine),
        ("{\"a\":NaN}\r\n ", Guess::OneValue),
        ("{\n", Guess::Document),
        ("[{\"a\":1}\n,", Guess::Document),
        ("{\"a\":1}\n{", Guess::Other),
        ("[INFO] started\n", Guess::Other),
        ("<html>", Guess::Other),
        ("\u{fefe}{", Guess::Other),
    ] {
        assert_eq!([guess(text, 1), guess(text, 100)], [expected; 2], "{text}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_document_is_taken_for_other_text(text in inputs::json_object(), start in select(&["", "\u{feff}", " \n"][..]), size in 1..9_usize) {
        let found = guess(&format!("{start}{text}\n"), size);
        prop_assert!(matches!(found, Guess::Document | Guess::OneValue), "{:?}", found);
    }
}
