//! Counting a stream's lines and bytes.

use metergate::domain::stream::Gauge;
use proptest::prelude::*;

use super::seeded;

fn lines_in(text: &str) -> i64 {
    text.split('\n').filter(|line| line.contains('a')).count() as i64
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_passes_is_what_is_counted_however_it_is_split(
        text in "[a\r\n]{0,40}", size in 1..9_usize, lines in 1..12_i64, bytes in 1..50_i64, is_events: bool,
    ) {
        let (mut gauge, mut whole) = (Gauge::new(lines, bytes, is_events), Gauge::new(lines, bytes, is_events));
        let length: usize = text.as_bytes().chunks(size).map(|part| gauge.take(part)).sum();
        let passed = gauge.passed(Default::default());
        prop_assert_eq!(length, whole.take(text.as_bytes()));
        prop_assert_eq!((passed.lines, passed.bytes), (lines_in(&text[..length]), length as i64));
        prop_assert!(passed.lines <= lines && passed.bytes <= bytes);
        let ends_a_line = passed.lines == lines && text[..length].trim_end_matches('\r').ends_with('\n');
        prop_assert!(length == text.len() || (gauge.is_used_up() && (passed.bytes == bytes || ends_a_line)));
    }
}
