//! Reads counters' states, which `script.lua` writes and describes.

use super::call::number;
use crate::domain::counter::{Counter, WindowCount};
use crate::domain::limit::Period;
use crate::domain::time::Millis;

const TALLY_NAME_SIZE: usize = 10;
/// One period in a window's state: its end, the units used, and its length.
const PERIOD_SIZE: usize = 24;
const TICKS: i64 = 50;
const RING: i64 = 64;

/// The time after which the state says nothing.
pub fn expiry(state: &[u8]) -> Millis {
    state.first_chunk().map_or(0, number)
}

/// The state without the name of the tally that counts it, and that name.
pub fn split_tally(state: &[u8]) -> (&[u8], Option<&[u8]>) {
    match state.split_last_chunk::<TALLY_NAME_SIZE>() {
        Some((own, name)) if state.len() % 8 > 1 => (own, Some(name)),
        _ => (state, None),
    }
}

/// A tally's state after `change`.
pub fn changed_tally(tally: &[u8], change: i64) -> Vec<u8> {
    let count = tally.last_chunk().map_or(0, number) + change;
    [f64::MAX, count as f64].map(f64::to_le_bytes).concat()
}

/// The counts of windows of a day or longer in a counter's state.
pub fn long_windows_in((name, state): &(Vec<u8>, Vec<u8>)) -> Vec<WindowCount> {
    let Ok(counter) = name[..].try_into().map(Counter::from_bytes) else { return Vec::new() };
    let (state, _) = split_tally(state);
    let numbers: Vec<_> = state.as_chunks().0.iter().map(number).collect();
    let mut counts: Vec<_> = match numbers[..] {
        [whole_at, _, negated_period @ ..=-1000, ref slots @ ..] => {
            let (period, tick) = (Period::from_millis(-negated_period), -negated_period / TICKS);
            let count = |entry: &i64| {
                let ends_at = whole_at - (whole_at / tick - entry).rem_euclid(RING) * tick;
                WindowCount { is_sliding: true, ..WindowCount::new(counter, period, ends_at, entry / RING) }
            };
            slots.iter().map(count).collect()
        }
        // Other kinds of counter have other lengths.
        _ if state.len() == PERIOD_SIZE || state.len() % PERIOD_SIZE == 1 => (numbers.as_chunks().0.iter())
            .map(|&[ends_at, used, period]| WindowCount::new(counter, Period::from_millis(period), ends_at, used))
            .collect(),
        _ => Vec::new(),
    };
    counts.retain(|count| count.period.is_long() && count.used > 0);
    counts
}
