//! Limits and lengths of time, as people write them.

use metergate::domain::limit::{Limit, MAX_COUNT, Period};
use metergate::domain::time;
use proptest::prelude::*;
use proptest::sample::select;

use super::{inputs, invariants, seeded};

#[test]
fn the_usual_spellings_are_read() {
    for (written, shown) in [
        ("60 / minute", "60/min"),
        ("60/m", "60/min"),
        (" 60 Per Minute ", "60/min"),
        ("5/10s", "5/10s"),
        ("5/120 seconds", "5/2min"),
        ("1,000/hour", "1000/h"),
        ("1_000_000/month", "1000000/month"),
        ("0/day", "0/day"),
        ("10", "10"),
        ("Unlimited", "unlimited"),
    ] {
        assert_eq!(written.parse::<Limit>().unwrap().to_string(), shown);
    }
}

#[test]
fn anything_else_is_refused_by_name() {
    let too_large = ["1000000000000001/s", "1/367day", "1/99999999999999999999s"];
    for written in
        ["", "/s", "-1/s", "1.5/s", "1,5/s", "5/", "5/0s", "5/10", "5/ms", "5/2month"].iter().chain(&too_large)
    {
        assert!(written.parse::<Limit>().unwrap_err().starts_with(&format!("`{written}`")));
    }
}

#[test]
fn times_and_days_are_read() {
    let seconds = ["90s", "5M", "1h 30m", "30d"].map(|text| time::parse_duration(text).unwrap().as_secs());
    assert_eq!(seconds, [90, 300, 5400, 2_592_000]);
    assert!(["", "5", "-1s", "999years"].iter().all(|text| time::parse_duration(text).is_err()));
    assert_eq!(["1970-01-02", "2024-02-29", "2023-02-29"].map(time::parse_day), [Some(1), Some(19782), None]);
    assert_eq!([-1, 0, 1, 1000, 1001].map(time::seconds_up), [0, 0, 1, 1, 2]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_period_is_as_long_as_a_duration_parser_says(
        count in 0..=MAX_COUNT,
        multiple in 1..52_u64,
        unit in select(&["s", "sec", "seconds", "m", "min", "minutes", "h", "hr", "hours", "d", "days", "w"][..]),
    ) {
        let seconds = humantime::parse_duration(&format!("{multiple}{unit}")).unwrap().as_secs();
        let written = format!("{count}/{multiple}{unit}");
        prop_assert_eq!(written.parse(), Ok(Limit::Rate { count, period: Period::Seconds(seconds) }));
        invariants::rate(&written);
    }

    #[test]
    fn what_is_read_is_shown_alike(text in inputs::soup(&["1", "0", "000", ",", "/", " per ", " ", "s", "MIN", "mo", "é"], 6)) {
        invariants::rate(&text);
    }
}
