//! Random histories of three replicas that share a few counters.

use std::collections::BTreeSet;
use std::thread;

use metergate::domain::bucket::MOST_SLIDING;
use metergate::domain::limit::{MAX_COUNT, Period};
use metergate::domain::time::{DAY, Millis};
use metergate::limiter::call::{Member, Mode, Reply};
use metergate::limiter::{Action, Claim, Measure};
use rand::prelude::*;

use super::hosts::Hosts;
use super::model::{COPY_LIFE, LEASE, is_granted};
use super::{at, claim};

const CALLS: usize = 250;
/// Shortly before the end of a minute, a week, a leap February, a plain one, and a year.
const STARTS: [&str; 5] = [
    "2027-01-02T13:59:50Z",
    "2027-01-03T23:59:30Z",
    "2028-02-29T23:59:30Z",
    "2100-02-28T23:59:30Z",
    "2027-12-31T23:59:30Z",
];

pub struct History<'a> {
    hosts: &'a mut Hosts,
    seed: u64,
    random: StdRng,
    now: Millis,
    /// Then there are no sweeps, since what a sweep forgot would be missed in the past.
    clock_steps_back: bool,
    replicas: [Member; 3],
    /// Each counter, with its present limit.
    counters: Vec<Claim>,
    /// What was taken, and by which replica.
    taken: Vec<(usize, Claim)>,
    /// A time at which some response is about to change.
    edge: Millis,
    version: i64,
    seen: BTreeSet<String>,
}

impl<'a> History<'a> {
    /// Returns the kinds of response that came up.
    pub fn play(hosts: &'a mut Hosts, seed: u64, measures: &[Measure], clock_steps_back: bool) -> BTreeSet<String> {
        hosts.forget_everything();
        let mut history = Self {
            hosts,
            seed,
            random: StdRng::seed_from_u64(seed),
            now: at(STARTS[seed as usize % STARTS.len()]),
            clock_steps_back,
            replicas: [1, 2, 3].map(|replica| Member { replica, lease_id: replica << 32, sequence: 0, sharers: 1 }),
            counters: measures.iter().zip(1..).map(|(measure, key)| claim(key, *measure, 1, 1)).collect(),
            taken: Vec::new(),
            edge: 0,
            version: 0,
            seen: BTreeSet::new(),
        };
        (0..measures.len()).for_each(|index| history.change_limit(index));
        (0..CALLS).for_each(|_| history.next_call());
        std::mem::take(&mut history.seen)
    }

    fn next_call(&mut self) {
        self.move_clock();
        if self.random.random_ratio(1, 8) {
            let index = self.random.random_range(..self.counters.len());
            self.change_limit(index);
        }
        let replica = self.random.random_range(..self.replicas.len());
        let mut steps: Vec<_> = (0..self.random.random_range(0..6)).map(|_| self.step(replica)).collect();
        let mode = match self.random.random_range(0..40) {
            0 => Mode::Leave,
            1..8 if !self.clock_steps_back => Mode::Sweep,
            _ => Mode::Run,
        };
        match self.random.random_range(0..60) {
            // A call that never arrived, and a return from an outage.
            0 => self.replicas[replica].sequence += 1,
            1 => self.replicas[replica].lease_id += 1,
            _ => {}
        }
        if self.call(mode, replica, &mut steps) == Reply::Stranger {
            self.join(replica);
            self.call(mode, replica, &mut steps);
        }
        for step in &steps {
            self.note(replica, step);
        }
        if mode != Mode::Leave && self.random.random_ratio(1, 20) {
            assert_eq!(self.hosts.run(mode, self.replicas[replica], &mut steps, self.now), Reply::Repeat);
        }
    }

    fn call(&mut self, mode: Mode, replica: usize, steps: &mut [Vec<Claim>]) -> Reply {
        self.replicas[replica].sequence += 1;
        self.hosts.run(mode, self.replicas[replica], steps, self.now)
    }

    fn join(&mut self, replica: usize) {
        self.replicas[replica].lease_id += 1;
        let held = self.taken.iter().filter(|(whose, claim)| *whose == replica && claim.holds());
        let statement = held.map(|(_, held)| Claim::new(held.counter, Measure::Slots, Action::Hold, held.amount));
        self.call(Mode::Join, replica, &mut [statement.collect()]);
    }

    fn move_clock(&mut self) {
        self.now = match self.random.random_range(0..100) {
            0..30 => self.now,
            30..80 => self.now + self.random.random_range(0..700),
            80..88 => self.now.max(self.edge - self.random.random_range(0..2)),
            88..90 => self.now + self.pick(&[LEASE - 1, LEASE, COPY_LIFE - 1, COPY_LIFE]),
            90 => self.now + self.random.random_range(0..40 * DAY),
            _ if self.clock_steps_back => self.now - self.pick(&[1, 900, 5000, 70_000, DAY]),
            _ => self.now + self.random.random_range(0..8000),
        };
    }

    fn change_limit(&mut self, index: usize) {
        let seconds = [1, 7, 60, 3600, 86_400].map(Period::Seconds);
        let weeks_and_more = [7, 14, 366].map(|days| Period::Seconds(days * 86_400));
        let (periods, huge) = match self.counters[index].measure {
            Measure::Window => ([&seconds[..], &weeks_and_more, &[Period::CalendarMonth; 2]].concat(), MAX_COUNT),
            Measure::SlidingWindow => (seconds.to_vec(), MOST_SLIDING),
            // As far as units times milliseconds are exact in a double.
            _ => (seconds.to_vec(), 100_000_000),
        };
        self.counters[index].limit = self.pick(&[1, 2, 3, 5, 7, 10, 60, huge.cast_signed()]);
        // Another period gives a sliding window another counter.
        let keeps_period = self.counters[index].measure == Measure::SlidingWindow
            && self.replicas.iter().any(|replica| replica.sequence > 0);
        if self.random.random() && !keeps_period {
            self.counters[index].period = self.pick(&periods);
        }
    }

    fn step(&mut self, replica: usize) -> Vec<Claim> {
        match self.random.random_range(0..11) {
            0 => self.request(Action::Peek),
            1..5 => self.request(Action::Take),
            5..7 => [self.snapshots(), self.request(Action::Take)].concat(),
            7 => [self.snapshots(), self.release(replica)].concat(),
            8 => self.restores(),
            _ => self.release(replica),
        }
    }

    /// Some are of a window that has ended, or of another period.
    fn restores(&mut self) -> Vec<Claim> {
        let Some((_, taken)) =
            self.taken.iter().rev().filter(|(_, claim)| claim.is_window()).take(5).choose(&mut self.random).copied()
        else {
            return Vec::new();
        };
        vec![Claim {
            action: Action::Restore,
            amount: self.pick(&[0, 2, 50]),
            detail: taken.reading.mark,
            limit: 0,
            ..taken
        }]
    }

    fn request(&mut self, action: Action) -> Vec<Claim> {
        let count = self.random.random_range(1..=3);
        let mut claims: Vec<_> = self.counters.sample(&mut self.random, count).copied().collect();
        for claim in &mut claims {
            // Every other rate is the counter of a value.
            claim.detail = if claim.is_rate() { claim.counter.key % 2 } else { 0 };
            claim.amount = self.pick(&[0, 1, 1, 1, 2, 3, claim.limit / 3, claim.limit]);
            claim.action =
                if action == Action::Take && self.random.random_ratio(1, 6) { Action::Shadow } else { action };
        }
        claims
    }

    /// Some of them arrive late.
    fn snapshots(&mut self) -> Vec<Claim> {
        let mut claims: Vec<_> = self.counters.iter().copied().filter(Claim::needs_snapshot).collect();
        for claim in &mut claims {
            self.version += 1;
            let amounts =
                if claim.measure == Measure::Balance { [-5, 3, 20, 999_999_999_999_999] } else { [0, 0, 1, 4] };
            let (amount, lateness) = (self.pick(&amounts), self.pick(&[0, 0, 0, 5]));
            // The version that the copy may have had before the database was read.
            let limit = if self.random.random() { 0 } else { (self.version - self.pick(&[1, 2, 4])).max(0) };
            *claim =
                Claim { action: Action::Publish, amount, limit, detail: (self.version - lateness).max(0), ..*claim };
        }
        claims
    }

    fn release(&mut self, replica: usize) -> Vec<Claim> {
        let latest = |held: bool| move |(whose, claim): &(usize, Claim)| *whose == replica && claim.holds() == held;
        let mut claims = Vec::new();
        for held in [true, false] {
            let Some(index) = self.taken.iter().rposition(latest(held)) else { continue };
            let (_, taken) = self.taken.remove(index);
            let terms = *self.counters.iter().find(|claim| claim.counter == taken.counter).unwrap();
            claims.push(match held {
                true => Claim { action: Action::Hold, amount: -taken.amount, ..terms },
                false => Claim { action: Action::GiveBack, amount: taken.amount, detail: taken.reading.mark, ..terms },
            });
        }
        claims
    }

    fn note(&mut self, replica: usize, step: &[Claim]) {
        for claim in step {
            if is_granted(step) && claim.took() {
                self.taken.push((replica, *claim));
            }
            if claim.is_rate() && claim.is_over_limit() && claim.amount <= claim.limit {
                self.edge = self.now + claim.reading.wait;
            }
            if claim.action == Action::Take {
                let response = ["unknown", "room", "full"][(claim.reading.wait.signum() + 1) as usize];
                self.seen.insert(format!("{:?} {response}", claim.measure));
            }
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }
}

impl Drop for History<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("in the history with seed {}", self.seed);
        }
    }
}
