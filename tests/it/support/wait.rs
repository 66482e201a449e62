//! Waiting, and doing things at the same time.

use std::fmt::Debug;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

/// Long enough for a loaded machine. Only a failing test waits it out.
pub const LONGEST_WAIT: Duration = Duration::from_secs(30);
const BETWEEN_CHECKS: Duration = Duration::from_millis(20);

#[track_caller]
pub fn eventually(what: &str, check: impl FnMut() -> bool) {
    within(LONGEST_WAIT, what, check);
}

#[track_caller]
pub fn within(limit: Duration, what: &str, check: impl FnMut() -> bool) {
    assert!(holds_within(limit, check), "not within {limit:?}: {what}");
}

/// Like `eventually`, but a failure shows the last value.
#[track_caller]
pub fn eventually_is<T: PartialEq + Debug>(expected: T, mut read: impl FnMut() -> T) {
    let mut last = None;
    holds_within(LONGEST_WAIT, || *last.insert(read()) == expected);
    assert_eq!(last, Some(expected), "after {LONGEST_WAIT:?}");
}

fn holds_within(limit: Duration, mut check: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    loop {
        let is_last_try = Instant::now() >= deadline;
        if check() {
            return true;
        }
        if is_last_try {
            return false;
        }
        thread::sleep(BETWEEN_CHECKS);
    }
}

pub fn pause(milliseconds: u64) {
    thread::sleep(Duration::from_millis(milliseconds));
}

/// For a change that cannot be awaited without using up what the test counts: the promised second, and a margin.
pub fn let_changes_spread() {
    pause(1500);
}

/// Unix seconds.
pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}

/// Runs `work(0)` to `work(count - 1)` on threads that start together.
pub fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = Barrier::new(count);
    let run = |index| {
        start.wait();
        work(index)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || run(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
