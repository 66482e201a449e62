//! What the script is meant to do, in exact integers, with jiff for the calendar.

use std::collections::HashMap;

use jiff::ToSpan;
use jiff::civil::date;
use jiff::tz::TimeZone;
use metergate::domain::counter::Counter;
use metergate::domain::limit::Period;
use metergate::domain::time::{Millis, timestamp};
use metergate::limiter::call::{Member, Mode, Reply};
use metergate::limiter::{Action, Claim, Measure, Reading};

use super::sliding::SlidingWindow;

pub const LEASE: Millis = 12_000;
pub const COPY_LIFE: Millis = 60_000;
const OVERTAKING: Millis = 1000;
const UNKNOWN: Millis = -1;

#[derive(Default)]
pub struct Model {
    /// By replica: its last call, and when its lease ends.
    roster: HashMap<i64, (Member, Millis)>,
    /// A window has one for each period.
    rates: HashMap<(Counter, Option<Period>), Rate>,
    sliding: HashMap<Counter, SlidingWindow>,
    pools: HashMap<Counter, Pool>,
    now: Millis,
}

#[derive(Clone, Copy)]
struct Rate {
    /// For a window, units. For a token bucket, units times the period, which falls by `limit` each millisecond.
    spent: i128,
    /// For a window, its end. For a token bucket, when `spent` was right.
    at: Millis,
    limit: i64,
    period: Period,
}

#[derive(Default)]
struct Pool {
    amount: i64,
    version: i64,
    kept_until: Millis,
    is_trusted: bool,
    by_lease: HashMap<i64, i64>,
}

impl Model {
    pub fn run(&mut self, mode: Mode, member: Member, steps: &mut [Vec<Claim>], now: Millis) -> Reply {
        match self.roster.get(&member.replica) {
            Some((last, _)) if member.sequence <= last.sequence => return Reply::Repeat,
            _ if mode == Mode::Join => {}
            Some((last, lease))
                if last.lease_id == member.lease_id && last.sequence + 1 == member.sequence && *lease > now => {}
            _ => return Reply::Stranger,
        }
        self.now = now;
        self.roster.insert(member.replica, (member, now + LEASE));
        let has_lost_one = self.roster.extract_if(|_, (_, lease)| *lease <= now).count() > 0;
        for pool in self.pools.values_mut() {
            pool.by_lease.retain(|lease_id, _| self.roster.values().any(|(live, _)| live.lease_id == *lease_id));
            if pool.kept_until <= now {
                (pool.amount, pool.version) = (0, 0);
            }
            pool.is_trusted &= pool.kept_until > now && !has_lost_one && mode != Mode::Join;
        }
        steps.iter_mut().for_each(|step| self.step(member.lease_id, step));
        let replicas = self.roster.len() as i64;
        if mode == Mode::Leave {
            self.roster.remove(&member.replica);
        }
        Reply::Done { now, replicas }
    }

    fn step(&mut self, lease_id: i64, step: &mut [Claim]) {
        for claim in step.iter_mut() {
            claim.reading.wait = match claim.measure {
                Measure::SlidingWindow => self.slide(claim, SlidingWindow::ask),
                Measure::Window | Measure::TokenBucket => self.ask_rate(claim),
                _ => self.ask_pool(lease_id, claim),
            };
            if let Some(pool) = self.pools.get(&claim.counter) {
                (claim.reading.left, claim.reading.mark) =
                    (pool.left(claim), if claim.is_unknown() { pool.version } else { pool.amount });
            }
        }
        let granted = is_granted(step);
        for claim in step.iter_mut() {
            let (takes, wait) = (granted && claim.took(), claim.reading.wait);
            claim.reading = if claim.measure == Measure::SlidingWindow {
                if takes {
                    self.slide(claim, SlidingWindow::take);
                }
                self.slide(claim, |window, claim, now| window.reading(claim, now))
            } else if claim.is_rate() {
                let mut rate = self.rate(claim);
                if claim.measure == Measure::Window && claim.action != Action::Peek {
                    rate.at = self.rates[&key(claim)].at;
                }
                if takes {
                    rate.spent += i128::from(claim.amount) * unit(claim);
                    self.store(claim, rate);
                }
                let mark = match claim.measure {
                    Measure::Window => rate.at,
                    _ => self.now + divide_up(rate.spent, claim.limit.max(1).into()),
                };
                Reading { left: claim.limit - divide_up(rate.spent, unit(claim)), mark, wait, in_slot: 0 }
            } else {
                let pool = self.pools.entry(claim.counter).or_default();
                *pool.by_lease.entry(lease_id).or_default() += if takes { claim.amount } else { 0 };
                Reading { left: claim.reading.left - if takes { claim.amount } else { 0 }, ..claim.reading }
            };
        }
    }

    fn slide<T>(&mut self, claim: &Claim, work: impl FnOnce(&mut SlidingWindow, &Claim, Millis) -> T) -> T {
        let stored = self.sliding.entry(claim.counter).or_default();
        let mut window = stored.at(self.now);
        let result = work(&mut window, claim, self.now);
        // Units that have come back are forgotten only by a write, which shows if the clock then steps back.
        if claim.action != Action::Peek {
            *stored = window.at(self.now);
        }
        result
    }

    fn ask_rate(&mut self, claim: &Claim) -> Millis {
        let (mut rate, is_window) = (self.rate(claim), claim.measure == Measure::Window);
        let amount = i128::from(claim.amount) * unit(claim);
        if claim.action == Action::GiveBack {
            let still_missed = if is_window { claim.detail == rate.at } else { claim.detail > self.now };
            if still_missed {
                rate.spent = (rate.spent - amount).max(0);
            }
            self.store(claim, rate);
            return 0;
        }
        if claim.action == Action::Restore {
            if claim.detail == rate.at {
                rate.spent = rate.spent.max(amount);
            }
            self.store(claim, rate);
            return 0;
        }
        // New terms, or a clock that has gone back, count from the first request that meets them.
        if claim.action != Action::Peek {
            self.store(claim, rate);
        }
        match rate.spent + amount - i128::from(claim.limit) * unit(claim) {
            ..=0 => 0,
            _ if is_window => rate.at - self.now,
            excess => divide_up(excess, claim.limit.max(1).into()),
        }
    }

    /// Also forgets the window's other periods that have ended, which shows if the clock then steps back.
    fn store(&mut self, claim: &Claim, rate: Rate) {
        self.rates.retain(|(counter, _), other| *counter != claim.counter || other.at > self.now);
        self.rates.insert(key(claim), rate);
    }

    /// The counter as it stands now, under the claim's terms.
    fn rate(&self, claim: &Claim) -> Rate {
        let (now, old) = (self.now, self.rates.get(&key(claim)));
        let fresh = Rate { spent: 0, at: now, limit: claim.limit, period: claim.period };
        if claim.measure == Measure::Window {
            let end = window_end(claim.period, now);
            let Some(old) = old.filter(|old| old.at > now && old.spent > 0) else { return Rate { at: end, ..fresh } };
            let has_begun = old.at - now < (2 * length(claim.period)).max(60_000);
            return Rate { spent: old.spent, at: if has_begun { old.at.max(end) } else { end }, ..fresh };
        }
        let Some(old) = old else { return fresh };
        let spent = (old.spent - i128::from((now - old.at).max(0)) * i128::from(old.limit)).max(0);
        let rescaled = divide_up(spent * unit(claim), length(old.period).into());
        Rate { spent: i128::from(rescaled).min(i128::from(claim.limit) * unit(claim)), ..fresh }
    }

    fn ask_pool(&mut self, lease_id: i64, claim: &Claim) -> Millis {
        let pool = self.pools.entry(claim.counter).or_default();
        match claim.action {
            Action::Hold => {
                let held = pool.by_lease.entry(lease_id).or_default();
                *held = (*held + claim.amount).max(0);
            }
            Action::Publish => {
                if claim.detail >= pool.version || claim.limit == pool.version {
                    pool.is_trusted = true;
                    (pool.amount, pool.version, pool.kept_until) = (claim.amount, claim.detail, self.now + COPY_LIFE);
                } else if self.now > pool.kept_until - COPY_LIFE + OVERTAKING {
                    pool.is_trusted = false;
                }
            }
            _ => {}
        }
        let asks = matches!(claim.action, Action::Take | Action::Shadow | Action::Peek) && claim.amount > 0;
        match claim.needs_snapshot() && !pool.is_trusted {
            true => UNKNOWN,
            false => (asks && claim.amount > pool.left(claim)).into(),
        }
    }
}

impl Pool {
    fn left(&self, claim: &Claim) -> i64 {
        let overdraft = if claim.action == Action::Publish { 0 } else { claim.limit };
        let whole = if claim.measure == Measure::Balance { self.amount + overdraft } else { claim.limit - self.amount };
        whole - self.by_lease.values().sum::<i64>()
    }
}

pub fn is_granted(step: &[Claim]) -> bool {
    step.iter().all(|claim| match claim.action {
        Action::Take => claim.reading.wait == 0,
        Action::Shadow => !claim.is_unknown(),
        _ => true,
    })
}

fn key(claim: &Claim) -> (Counter, Option<Period>) {
    (claim.counter, (claim.measure == Measure::Window).then_some(claim.period))
}

fn window_end(period: Period, now: Millis) -> Millis {
    const WEEK: Millis = 7 * 86_400_000;
    let midnight = |day| TimeZone::UTC.to_timestamp(jiff::civil::DateTime::from(day)).unwrap().as_millisecond();
    if period == Period::CalendarMonth {
        return midnight(TimeZone::UTC.to_datetime(timestamp(now)).date().first_of_month() + 1.month());
    }
    let (length, a_monday) = (length(period), date(1969, 12, 29));
    let origin = if length % WEEK == 0 { midnight(a_monday) } else { 0 };
    origin + ((now - origin) / length + 1) * length
}

fn length(period: Period) -> Millis {
    match period {
        Period::Seconds(seconds) => seconds.cast_signed() * 1000,
        Period::CalendarMonth => 0,
    }
}

/// What one unit adds to `spent`.
fn unit(claim: &Claim) -> i128 {
    if claim.measure == Measure::Window { 1 } else { length(claim.period).into() }
}

fn divide_up(dividend: i128, divisor: i128) -> i64 {
    ((dividend + divisor - 1) / divisor).try_into().unwrap()
}
