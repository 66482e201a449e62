//! A plain model of an account's credits. It does everything at once and one credit at a time: each request knows
//! which credits paid for it, and a credit that was borrowed knows what paid it back.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Plan {
    pub name: &'static str,
    pub once: i64,
    pub allowance: i64,
    pub length: i64,
    pub rollover: i64,
    pub overage: i64,
    /// For one credit of overage.
    pub cents: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Credit {
    Permanent,
    Until(i64),
    OfPeriod(i64),
    BorrowedIn(i64),
}

#[derive(Default)]
pub struct Model {
    pub plan: Plan,
    pub next_plan: Option<Plan>,
    pub anchor: i64,
    pub now: i64,
    pub period: i64,
    pub period_end: i64,
    /// In cents, over all periods.
    pub invoiced: i64,
    /// Never the allowance, which is a formula.
    credits: Vec<Credit>,
    carried: i64,
    used: i64,
    /// The period and the price of each credit that is owed.
    owed: Vec<(i64, Option<i64>)>,
    paid_back: BTreeMap<i64, Vec<Credit>>,
    /// Credits that were taken away, and when.
    gone: Vec<(i64, Credit)>,
    plans_had: BTreeSet<&'static str>,
}

impl Model {
    pub fn new(plan: Plan) -> Self {
        let mut model = Self { plan, ..Self::default() };
        model.begin_period();
        model
    }

    pub fn balance(&self) -> i64 {
        self.credits.len() as i64 + self.left() - self.owed.len() as i64
    }

    pub fn expiring(&self) -> BTreeMap<i64, i64> {
        let mut expiring = BTreeMap::new();
        for credit in self.held().into_iter().filter(|credit| *credit != Credit::Permanent) {
            *expiring.entry(self.lifetime(credit).0).or_default() += 1;
        }
        expiring
    }

    pub fn pass_time(&mut self, now: i64) {
        self.now = now;
        while self.period_end <= now {
            let next = self.next_plan.take().unwrap_or(self.plan);
            self.end_period(next);
        }
        self.expire(now);
    }

    pub fn change(&mut self, plan: Plan, anchor: i64) {
        if (plan.length, anchor) != (self.plan.length, self.anchor) {
            (self.anchor, self.period_end) = (anchor, self.now);
            let next = self.next_plan.take().unwrap_or(plan);
            return self.end_period(next);
        }
        let (left, allowance) = (self.left(), Credit::OfPeriod(self.period));
        self.plan = plan;
        self.give_once();
        let gain = self.left() - left;
        self.gone.extend((gain..0).map(|_| (self.now, allowance)));
        for _ in 0..gain {
            if let Some(index) = self.gone.iter().position(|(_, credit)| *credit == allowance) {
                self.gone.remove(index);
            }
            if let Some(index) = self.owed.iter().position(|(_, price)| price.is_none()) {
                self.pay_back(index, allowance);
            }
        }
    }

    /// Returns what paid, in order.
    pub fn charge(&mut self, credits: i64, reserved_at: i64) -> Vec<Credit> {
        let held = self.held().into_iter().map(|credit| (credit, None));
        let reserved = self.gone.iter().filter(|(at, _)| *at >= reserved_at).map(|(at, credit)| (*credit, Some(*at)));
        let mut candidates: Vec<_> = held.chain(reserved).collect();
        candidates.sort_by_key(|(credit, _)| self.lifetime(*credit));
        candidates.resize(credits as usize, (Credit::BorrowedIn(self.period), None));
        for (credit, gone_at) in &candidates {
            if let Some(index) = self.gone.iter().position(|(at, gone)| (Some(*at), gone) == (*gone_at, credit)) {
                self.gone.remove(index);
            }
            self.take(*credit);
        }
        candidates.into_iter().map(|(credit, _)| credit).collect()
    }

    pub fn give(&mut self, credit: Credit) {
        let left = self.left();
        match credit {
            Credit::Until(at) if at <= self.now => return,
            Credit::Permanent | Credit::Until(_) => self.credits.push(credit),
            Credit::OfPeriod(period) if period == self.period => self.used -= 1,
            Credit::OfPeriod(_) => self.carried += i64::from(self.carried < self.plan.rollover),
            Credit::BorrowedIn(period) => {
                if let Some(index) = self.owed.iter().rposition(|(made_in, _)| *made_in == period) {
                    self.owed.remove(index);
                    return;
                }
                let mut paid_back = self.paid_back.remove(&period).unwrap();
                paid_back.sort_by_key(|credit| self.lifetime(*credit));
                let longest_lived = paid_back.pop().unwrap();
                self.paid_back.insert(period, paid_back);
                return self.give(longest_lived);
            }
        }
        let gained = match credit {
            Credit::OfPeriod(_) => (self.left() > left).then_some(Credit::OfPeriod(self.period)),
            _ => Some(credit),
        };
        if let Some(credit) = gained.filter(|_| !self.owed.is_empty()) {
            self.pay_back(0, credit);
        }
    }

    pub fn remove_one(&mut self) {
        self.take(self.held().pop().unwrap_or(Credit::BorrowedIn(self.period)));
    }

    fn left(&self) -> i64 {
        (self.plan.allowance + self.carried.min(self.plan.rollover) - self.used).max(0)
    }

    fn lifetime(&self, credit: Credit) -> (i64, i64) {
        match credit {
            Credit::OfPeriod(period) if period < self.period => (i64::MIN, period),
            Credit::OfPeriod(_) => (self.period_end, 1),
            Credit::Until(at) => (at, 0),
            Credit::Permanent | Credit::BorrowedIn(_) => (i64::MAX, 0),
        }
    }

    fn held(&self) -> Vec<Credit> {
        let mut held = [self.credits.clone(), vec![Credit::OfPeriod(self.period); self.left() as usize]].concat();
        held.sort_by_key(|credit| self.lifetime(*credit));
        held
    }

    fn take(&mut self, credit: Credit) {
        if let Some(index) = self.credits.iter().position(|held| *held == credit) {
            self.credits.remove(index);
        }
        self.used += i64::from(credit == Credit::OfPeriod(self.period));
        self.owed.extend(matches!(credit, Credit::BorrowedIn(_)).then_some((self.period, self.plan.cents)));
    }

    fn pay_back(&mut self, index: usize, credit: Credit) {
        let (period, _) = self.owed.remove(index);
        self.take(credit);
        self.paid_back.entry(period).or_default().push(credit);
    }

    fn expire(&mut self, until: i64) {
        let expired = self.credits.extract_if(.., |credit| matches!(credit, Credit::Until(at) if *at <= until));
        self.gone.extend(expired.map(|credit| (self.now, credit)));
    }

    fn end_period(&mut self, next: Plan) {
        self.expire(self.period_end);
        let carried = self.left().min(self.plan.rollover).min(next.rollover);
        self.gone.extend((carried..self.left()).map(|_| (self.now, Credit::OfPeriod(self.period))));
        for (period, price) in std::mem::take(&mut self.owed) {
            match price.or(self.plan.cents) {
                Some(cents) => {
                    self.invoiced += cents;
                    self.paid_back.entry(period).or_default().push(Credit::Permanent);
                }
                None => self.owed.push((period, price)),
            }
        }
        (self.plan, self.carried, self.used) = (next, carried, 0);
        self.begin_period();
    }

    fn begin_period(&mut self) {
        self.period += 1;
        self.period_end += self.plan.length - (self.period_end - self.anchor).rem_euclid(self.plan.length);
        self.give_once();
        while self.left() > 0 && !self.owed.is_empty() {
            self.pay_back(0, Credit::OfPeriod(self.period));
        }
    }

    fn give_once(&mut self) {
        if self.plans_had.insert(self.plan.name) {
            (0..self.plan.once).for_each(|_| self.give(Credit::Permanent));
        }
    }
}
