//! The traffic. Each client waits for one response before it sends its next request, to any replica.

use rand::prelude::*;

use crate::support::{ADMIN_TOKEN, Call, Mock, Reply, Token, json, now, pause};
use crate::{COST, JOB_PAGES, REPLICAS, Stage};

const BETWEEN_CALLS: u64 = 80;
const BETWEEN_TOP_UPS: u64 = 2000;

/// Each has an account of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Errand {
    Limited,
    Paid,
    /// Repeats each request, with its `Idempotency-Key`, until it gets a response.
    Keyed,
    /// Spends faster than its account is topped up.
    Poor,
    Jobs,
    /// Spends faster than its allowance is renewed, into its overage.
    Subscribed,
}

/// One request, and what came of it.
pub struct Told {
    pub errand: Errand,
    pub port: u16,
    /// In Unix seconds.
    pub sent: i64,
    pub at: i64,
    pub reply: Option<Reply>,
}

pub struct Client<'a> {
    stage: &'a Stage,
    errand: Errand,
    token: &'a Token,
    random: StdRng,
}

impl Errand {
    pub const ALL: [Self; 6] = [Self::Limited, Self::Paid, Self::Keyed, Self::Poor, Self::Jobs, Self::Subscribed];
    /// Whose balance row is kept locked now and then.
    pub const LOCKED: Self = Self::Paid;

    pub fn account(self) -> &'static str {
        ["limited", "paid", "keyed", "poor", "jobs", "subscribed"][self as usize]
    }

    /// Jobs are often refunded in a later period than they were charged in.
    pub fn plan(self) -> &'static str {
        if matches!(self, Self::Jobs | Self::Subscribed) { "renewed" } else { "prepaid" }
    }

    pub fn clients(self) -> usize {
        if self == Self::Jobs { 1 } else { 4 }
    }

    pub fn opening_credits(self) -> i64 {
        if matches!(self, Self::Poor | Self::Subscribed) { 0 } else { 1_000_000_000 }
    }
}

impl<'a> Client<'a> {
    pub fn new(stage: &'a Stage, errand: Errand, token: &'a Token, seed: u64) -> Self {
        Self { stage, errand, token, random: StdRng::seed_from_u64(seed) }
    }

    pub fn run(mut self) -> Vec<Told> {
        let (mut calls, mut key) = (Vec::new(), self.random.random::<u64>());
        while !self.stage.is_over() {
            let port = self.stage.replicas.lock()[self.random.random_range(..REPLICAS)].port;
            let sent = now();
            let reply = self.call(port, key).bearer(&self.token.secret).try_send().ok();
            if self.errand != Errand::Keyed || reply.as_ref().is_some_and(|reply| reply.status == 200) {
                key = self.random.random();
            }
            calls.push(Told { errand: self.errand, port, sent, at: now(), reply });
            pause(BETWEEN_CALLS);
        }
        calls
    }

    fn call(&mut self, port: u16, key: u64) -> Call {
        match self.errand {
            Errand::Limited => Call::to(port, "GET /free"),
            Errand::Keyed => Call::to(port, "POST /paid").header("Idempotency-Key", key),
            Errand::Paid if self.random.random_ratio(1, 5) => Call::to(port, "POST /paid?fail"),
            Errand::Paid | Errand::Poor | Errand::Subscribed => Call::to(port, "POST /paid"),
            Errand::Jobs => {
                let report = Mock::ok().json(json!({ "status": "completed", "pages": JOB_PAGES }));
                self.stage.fleet.backend.page(&format!("/jobs/j{key}"), report);
                let accepted = Mock::ok().json(json!({ "id": format!("j{key}") }));
                Call::to(port, "POST /crawl").json(json!({ "limit": COST })).mock(accepted)
            }
        }
    }
}

/// A grant that fails is simply missed.
pub fn top_up(stage: &Stage) {
    for turn in (0..).take_while(|_| !stage.is_over()) {
        let port = stage.replicas.lock()[turn % REPLICAS].admin_port;
        let grant = Call::to(port, &format!("POST /v1/accounts/{}/credits", Errand::Poor.account()));
        grant.bearer(ADMIN_TOKEN).json(json!({ "credits": 20 * COST, "ref": turn.to_string() })).try_send().ok();
        pause(BETWEEN_TOP_UPS);
    }
}
