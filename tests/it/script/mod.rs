//! The limit script, on Redis and in the process, against a plain model of what it is meant to do.

mod history;
mod hosts;
mod model;
mod sliding;
mod values;

use std::collections::BTreeSet;

use metergate::domain::counter::Counter;
use metergate::domain::id::AccountId;
use metergate::domain::limit::{MAX_COUNT, Period};
use metergate::domain::time::{DAY, Millis};
use metergate::limiter::Measure::{Balance, JobSlots, SlidingWindow, Slots, TokenBucket, Window};
use metergate::limiter::call::{MOST_CLAIMS, Member, Mode, Reply};
use metergate::limiter::{Action, Claim, Measure, Reading, long_windows_in};
use rand::prelude::*;

use self::history::History;
use self::hosts::Hosts;

const SEEDS: u64 = 20;

fn at(time: &str) -> Millis {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

/// Takes one unit.
fn claim(key: i64, measure: Measure, limit: i64, seconds: u64) -> Claim {
    let counter = Counter { account: AccountId(1), key };
    Claim { limit, period: Period::Seconds(seconds), ..Claim::new(counter, measure, Action::Take, 1) }
}

/// A replica that has only just started.
fn newcomer() -> Member {
    Member { sequence: 1, ..Member::generate() }
}

fn take(hosts: &mut Hosts, claim: Claim, now: Millis) -> Reading {
    let mut steps = [vec![claim]];
    hosts.run(Mode::Join, newcomer(), &mut steps, now);
    steps[0][0].reading
}

#[test]
fn both_hosts_follow_the_model_on_random_histories() {
    let (mut hosts, measures) = (
        Hosts::start(),
        [Window, Window, SlidingWindow, SlidingWindow, TokenBucket, TokenBucket, Slots, JobSlots, Balance],
    );
    let seen: BTreeSet<_> = (0..SEEDS).flat_map(|seed| History::play(&mut hosts, seed, &measures, false)).collect();
    assert_eq!(seen.len(), 14, "each measure had room and was full, and two were unknown: {seen:?}");
}

#[test]
fn both_hosts_follow_the_model_when_the_clock_steps_back() {
    let (mut hosts, measures) =
        (Hosts::start(), [Window, Window, SlidingWindow, SlidingWindow, TokenBucket, TokenBucket]);
    let seen: BTreeSet<_> = (0..SEEDS).flat_map(|seed| History::play(&mut hosts, seed, &measures, true)).collect();
    assert_eq!(seen.len(), 6, "each measure had room and was full: {seen:?}");
}

#[test]
fn a_clock_that_steps_back_gives_no_units_twice() {
    let (mut hosts, now) = (Hosts::start(), at("2027-03-01T10:00:01Z"));
    for claim in [claim(1, Window, 1, 60), claim(2, TokenBucket, 1, 60), claim(3, SlidingWindow, 1, 60)] {
        let refused = [now, now - 5000, now].map(|now| take(&mut hosts, claim, now).wait > 0);
        assert_eq!(refused, [false, true, true]);
    }
}

#[test]
fn a_sliding_window_admits_its_count_in_any_span_and_is_at_most_a_fiftieth_late() {
    const PERIOD: Millis = 5000;
    let (mut hosts, mut random) = (Hosts::start(), StdRng::seed_from_u64(1));
    let (mut now, mut admitted, mut refused) = (at("2027-03-01T10:00:00Z"), Vec::new(), 0);
    for _ in 0..1000 {
        now += random.random_range(0..90);
        let within = |span: Millis| admitted.iter().filter(|then| now - **then <= span).count();
        if take(&mut hosts, claim(1, SlidingWindow, 80, 5), now).wait == 0 {
            assert!(within(PERIOD) < 80, "too many at {now}");
            admitted.push(now);
        } else {
            assert!(within(PERIOD + PERIOD / 50) >= 80, "late at {now}");
            refused += 1;
        }
    }
    assert!(refused > 100 && admitted.len() > 500);
    assert!(hosts.counters()[0].1.len() <= 24 + 51 * 8);
}

#[test]
fn a_long_sliding_window_is_restored_slot_by_slot() {
    let (mut hosts, start) = (Hosts::start(), at("2027-03-01T10:00:00Z"));
    let daily = Claim { detail: 1, ..claim(1, SlidingWindow, 100, 86_400) };
    for hour in 0..30 {
        take(&mut hosts, Claim { amount: 1 + hour % 3, ..daily }, start + hour * DAY / 24);
    }
    let (now, saved) = (start + 30 * DAY / 24, long_windows_in(&hosts.counters()[0]));
    let peeks = |hosts: &mut Hosts| {
        [0, 1, 7, 22, 25].map(|hour| take(hosts, Claim { action: Action::Peek, ..daily }, now + hour * DAY / 24))
    };
    let before = peeks(&mut hosts);
    hosts.forget_everything();
    for count in saved {
        take(&mut hosts, Claim { action: Action::Restore, amount: count.used, detail: count.ends_at, ..daily }, now);
    }
    assert_eq!((peeks(&mut hosts), before[0].left, before[4].left), (before, 52, 100));
}

#[test]
fn months_end_as_the_calendar_says() {
    let mut hosts = Hosts::start();
    let monthly = Claim { period: Period::CalendarMonth, ..claim(1, Window, 2, 1) };
    for year in [2027, 2028, 2099, 2100, 2399, 2400] {
        let mut now = at(&format!("{year}-01-01T00:00:00Z"));
        for _ in 0..12 {
            let Reading { left, mark: end, .. } = take(&mut hosts, monthly, now);
            assert_eq!(
                (left, take(&mut hosts, monthly, end - 1)),
                (1, Reading { left: 0, mark: end, ..Reading::default() })
            );
            now = end;
        }
        assert_eq!(now, at(&format!("{}-01-01T00:00:00Z", year + 1)));
    }
}

#[test]
fn the_largest_token_bucket_is_right_to_a_unit() {
    let (mut hosts, start, limit) = (Hosts::start(), at("2027-03-01T10:00:00Z"), MAX_COUNT.cast_signed());
    let bucket = claim(1, TokenBucket, limit, 366 * 86_400);
    let mut taken = 0;
    for (elapsed, amount) in [(0, limit), (1, 1), (777, 12_345), (DAY + 1, limit / 400), (300 * DAY, 1)] {
        let mut steps = [vec![Claim { amount, ..bucket }]];
        hosts.run_script(Mode::Join, newcomer(), &mut steps, start + elapsed);
        taken += amount;
        let refilled = (i128::from(limit) * i128::from(elapsed) / i128::from(366 * DAY)) as i64;
        let Reading { left, wait, .. } = steps[0][0].reading;
        assert!(wait == 0 && left.abs_diff(limit - taken + refilled) <= 1, "{left} left after {elapsed} ms");
    }
}

#[test]
fn the_largest_batch_runs_and_sweeps_forget_it() {
    let (mut hosts, now, mut member) = (Hosts::start(), at("2027-03-01T10:00:00Z"), newcomer());
    let step = |key| vec![claim(key, [Window, TokenBucket][key as usize % 2], 5, 1)];
    let mut steps: Vec<_> = (1..=MOST_CLAIMS as i64).map(step).collect();
    assert_eq!(hosts.run(Mode::Join, member, &mut steps, now), Reply::Done { now, replicas: 1 });
    take(&mut hosts, claim(-1, Window, 5, 3600), now);
    assert!(hosts.fields_in_redis() > MOST_CLAIMS);
    for _ in 0..20 {
        member.sequence += 1;
        hosts.run(Mode::Sweep, member, &mut [], now + 5000);
    }
    assert_eq!(hosts.fields_in_redis(), 2, "the roster, and the counter that still counts");
    assert_eq!(take(&mut hosts, claim(-1, Window, 5, 3600), now + 5000).left, 3);
}

#[test]
fn each_period_of_a_window_has_its_own_count() {
    let (mut hosts, now) = (Hosts::start(), at("2027-03-01T10:00:01Z"));
    let (minute, day) = (claim(1, Window, 5, 60), claim(1, Window, 5, 86_400));
    let month = Claim { period: Period::CalendarMonth, ..day };
    assert_eq!(
        [month, month, minute, day, month, minute].map(|claim| take(&mut hosts, claim, now).left),
        [4, 3, 4, 4, 2, 3]
    );
    let mut member = newcomer();
    for mode in [Mode::Join, Mode::Sweep] {
        member.sequence += 1;
        hosts.run(mode, member, &mut [], now + 2 * DAY);
    }
    assert_eq!([minute, day, month].map(|claim| take(&mut hosts, claim, now + 2 * DAY).left), [4, 4, 1]);
}

#[test]
fn an_older_snapshot_replaces_a_copy_only_with_proof_that_the_database_went_back() {
    let (mut hosts, now) = (Hosts::start(), at("2027-03-01T10:00:01Z"));
    let mut member = newcomer();
    hosts.run(Mode::Join, member, &mut [], now);
    let mut publish = |amount, version, seen, now| {
        member.sequence += 1;
        let publish = Claim { action: Action::Publish, amount, detail: version, ..claim(0, Balance, seen, 1) };
        let mut steps = [vec![publish]];
        hosts.run(Mode::Run, member, &mut steps, now);
        (steps[0][0].is_unknown(), steps[0][0].reading.mark)
    };
    assert_eq!(publish(10, 9, 0, now), (false, 10));
    assert_eq!(publish(20, 8, 0, now + 5), (false, 10), "it was only overtaken");
    assert_eq!(publish(70, 3, 0, now + 5000), (true, 9), "the database must be read again");
    assert_eq!(publish(70, 3, 8, now + 5000), (true, 9), "the copy has changed since that read began");
    assert_eq!(publish(70, 3, 9, now + 5000), (false, 70));
}
