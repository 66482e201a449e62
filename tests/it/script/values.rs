//! Counters of `by` values: how many one owner may have, and that none is left behind.

use metergate::domain::time::Millis;
use metergate::limiter::Measure::{SlidingWindow, Slots, TokenBucket, Window};
use metergate::limiter::call::{MOST_CLAIMS, Member, Mode};
use metergate::limiter::{Action, Claim};

use super::hosts::Hosts;
use super::{at, claim, newcomer};

const MOST_VALUES: i64 = 100_000;

struct Replica(Hosts, Member);

impl Replica {
    fn join(now: Millis) -> Self {
        let (mut hosts, member) = (Hosts::start(), newcomer());
        hosts.run_script(Mode::Join, member, &mut [], now);
        Self(hosts, member)
    }

    fn run(&mut self, mode: Mode, step: Vec<Claim>, now: Millis) -> Vec<Claim> {
        let mut steps = [step];
        self.1.sequence += 1;
        self.0.run_script(mode, self.1, &mut steps, now);
        steps.into_iter().flatten().collect()
    }
}

fn value(owner: i64, key: i64) -> Claim {
    Claim { detail: owner, ..claim(key, [Window, SlidingWindow, TokenBucket][key as usize % 3], 2, 4) }
}

#[test]
fn an_owner_has_100_000_live_values_and_they_leave_nothing_behind() {
    let now = at("2027-03-01T10:00:00Z");
    let mut replica = Replica::join(now);
    let values: Vec<_> = (1..=MOST_VALUES).map(|key| value(1, key)).collect();
    for step in values.chunks(MOST_CLAIMS) {
        assert!(replica.run(Mode::Run, step.to_vec(), now).iter().all(Claim::took));
    }
    let (known, new) = (value(1, 7), value(1, MOST_VALUES + 1));
    let refused = replica.run(Mode::Run, vec![known, new], now);
    assert_eq!((refused[0].reading.left, refused[1].is_crowded()), (1, true));
    assert!(replica.run(Mode::Run, vec![known, value(2, MOST_VALUES + 2)], now).iter().all(Claim::took));

    for _ in 0..1000 {
        replica.run(Mode::Sweep, Vec::new(), now + 5000);
    }
    assert_eq!(replica.0.fields_in_redis(), 1, "only the roster");
    assert!(replica.run(Mode::Run, vec![new], now + 5000)[0].took());
}

#[test]
fn a_refused_request_gives_its_values_no_counters() {
    let now = at("2027-03-01T10:00:00Z");
    let mut replica = Replica::join(now);
    let too_much = Claim { amount: 3, ..value(1, 4) };
    assert!(replica.run(Mode::Run, vec![value(1, 1), value(1, 2), value(1, 3), too_much], now)[3].is_over_limit());
    replica.run(Mode::Run, vec![Claim { action: Action::Peek, ..value(1, 5) }], now);
    assert_eq!(replica.0.fields_in_redis(), 1, "only the roster");
}

#[test]
fn the_slots_of_a_dead_replica_are_swept_and_a_live_ones_are_not() {
    let now = at("2027-03-01T10:00:00Z");
    let mut replica = Replica::join(now);
    replica.0.run_script(Mode::Join, newcomer(), &mut [vec![claim(1, Slots, 1, 1)]], now);
    replica.run(Mode::Run, vec![claim(2, Slots, 1, 1)], now);
    for (later, fields) in [(8000, 3), (16_000, 2)] {
        replica.run(Mode::Sweep, Vec::new(), now + later);
        assert_eq!(replica.0.fields_in_redis(), fields);
    }
}
