//! The facts about one request.

use bytes::Bytes;
use http::Method;
use serde::Serialize;

use crate::admission::Subject;
use crate::billing::{self, Quote, Sent};
use crate::config::{Config, Route, Serve};
use crate::domain::account::{Account, Token};
use crate::domain::bucket::{Kind, Origin, Scope};
use crate::domain::clamp::{Range, Rule};
use crate::domain::limit::Limit;
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::router::Selected;
use crate::domain::time::Millis;
use crate::upstream::UploadError;

pub struct Request<'a> {
    pub method: &'a Method,
    pub selected: Selected<'a>,
    pub query: &'a str,
    pub body: &'a str,
}

/// With no account, a new one on the first plan.
#[derive(Default)]
pub struct Sender {
    pub account: Option<Account>,
    pub balance: i64,
    pub token: Option<Token>,
    pub now: Millis,
}

#[derive(Serialize)]
pub struct Report {
    pub route: String,
    pub public: bool,
    pub serve: Option<Serve>,
    pub upstream: Option<String>,
    pub starts_job: Option<String>,
    pub reads_job: Option<String>,
    pub account: Option<String>,
    pub plan: String,
    pub extended: bool,
    pub limits: Vec<AppliedLimit>,
    pub clamps: Vec<AppliedClamp>,
    pub allow_fields: Option<Vec<String>>,
    /// Whether any rule looks in the body.
    pub reads_body: bool,
    pub cost: AppliedCost,
    /// As the backend gets them, unless the request is refused.
    pub path: String,
    pub query: String,
    pub body: String,
    /// One that does not depend on what other requests have used.
    pub refusal: Option<Refused>,
}

#[derive(Serialize)]
pub struct AppliedLimit {
    /// `bucket.route` if the route has a counter to itself.
    pub bucket: String,
    pub per: Scope,
    pub kind: Kind,
    pub limit: Limit,
    pub from: Origin,
    pub units: u64,
    pub shadow: bool,
}

#[derive(Serialize)]
pub struct AppliedClamp {
    pub field: String,
    pub rule: String,
    pub changed: bool,
}

#[derive(Serialize)]
pub struct AppliedCost {
    pub each: i64,
    pub reserve: Option<String>,
    pub count: Option<String>,
    /// Null if the request does not say how many units it asks for.
    pub reserved: Option<i64>,
}

#[derive(Serialize)]
pub struct Refused {
    pub error: &'static str,
    pub message: String,
}

impl Report {
    pub fn new(config: &Config, request: &Request, sender: &Sender) -> Self {
        let Request { selected, query, body, .. } = request;
        let route = &config.routes[selected.route];
        let nobody = Sender::default();
        let sender = if route.public { &nobody } else { sender };
        let account = sender.account.as_ref();
        let plan = account.map_or(config.default_plan(), |account| &account.plan);
        let subject = Subject { account, token: sender.token.as_ref(), plan: config.plans.get(plan) };
        let extended = account.is_some_and(|account| account.extended);
        let clamps = route.clamps.iter().map(|clamp| AppliedClamp {
            field: clamp.field.to_string(),
            rule: describe(clamp.rule(extended)),
            changed: false,
        });
        let mut report = Self {
            route: route.name.clone(),
            public: route.public,
            serve: route.serve,
            upstream: config.upstreams.keys().nth(route.upstream).filter(|_| route.serve.is_none()).cloned(),
            starts_job: route.starts_job.as_ref().map(|job| job.name.clone()),
            reads_job: route.reads_job.as_ref().map(|job| job.name.clone()),
            account: account.map(|account| account.name.to_string()),
            plan: plan.to_owned(),
            extended,
            limits: limits(route, subject),
            clamps: clamps.collect(),
            allow_fields: route.allowlist.as_ref().map(|allowlist| allowlist.0.clone()),
            reads_body: route.reads_body(selected),
            cost: AppliedCost {
                each: route.cost.each,
                reserve: route.cost.reserve.as_ref().map(ToString::to_string),
                count: route.cost.count.as_ref().map(ToString::to_string),
                reserved: route.cost.reserve.is_none().then_some(route.cost.each),
            },
            path: String::new(),
            query: query.to_string(),
            body: body.to_string(),
            refusal: None,
        };
        selected.pattern.render(&selected.segments, &mut report.path);
        let read = report.quote(route, account, request);
        let refusal =
            sender.may_call(route).and(read).and_then(|quote| sender.could_afford(route, subject, &quote)).err();
        report.refusal =
            refusal.map(|refusal| Refused { error: refusal.reason.name(), message: refusal.message.into() });
        report
    }

    fn quote(&mut self, route: &Route, account: Option<&Account>, request: &Request) -> Result<Quote, Refusal> {
        if request.body.len() as u64 > route.max_body {
            return Err(UploadError::TooLarge(route.max_body).refusal());
        }
        let body = if self.reads_body { request.body.to_owned().into() } else { Bytes::new() };
        let sent = Sent { body, ..Sent::new(route, &request.selected, request.method, request.query) };
        let (clamped, result) = billing::quote(route, account, &sent);
        clamped.into_iter().for_each(|index| self.clamps[index].changed = true);
        let (quote, edits) = result?;
        self.cost.reserved = Some(quote.reserved);
        edits.query.into_iter().for_each(|query| self.query = query);
        edits.body.into_iter().for_each(|body| self.body = body);
        Ok(quote)
    }
}

impl Sender {
    /// Whether it would be admitted if nothing else had been used or reserved.
    fn could_afford(&self, route: &Route, subject: Subject, quote: &Quote) -> Result<(), Refusal> {
        if let Some((draw, applied)) = subject.never_fits(route) {
            let (bucket, limit) = (draw.name(applied), applied.limit);
            return Err(
                Reason::Forbidden.because(format!("the request can never fit `{bucket}`, whose limit is {limit}"))
            );
        }
        if self.account.is_some() && quote.reserved > self.balance.max(0) {
            return Err(Reason::InsufficientCredits.because(format!("the balance is {}", self.balance)));
        }
        Ok(())
    }

    fn may_call(&self, route: &Route) -> Result<(), Refusal> {
        let token = self.token.as_ref();
        if token.is_some_and(|token| !token.is_live(self.now)) {
            return Err(Reason::Unauthorized.because("the token is revoked or has expired"));
        }
        self.account.as_ref().map_or(Ok(()), |account| route.check_caller(account, token))
    }
}

fn limits(route: &Route, subject: Subject) -> Vec<AppliedLimit> {
    let applied = route.buckets.iter().map(|draw| (draw, &draw.bucket, subject.limit(draw)));
    let limits = applied.map(|(draw, bucket, applied)| AppliedLimit {
        bucket: draw.name(applied).clone(),
        per: bucket.scope,
        kind: bucket.kind,
        limit: applied.limit,
        from: applied.origin,
        units: bucket.units(route.weight),
        shadow: bucket.shadow,
    });
    limits.collect()
}

fn describe(rule: Rule) -> String {
    match rule {
        Rule::Leave => "allowed".to_owned(),
        Rule::Remove => "removed".to_owned(),
        Rule::MaxItems(most) => format!("at most {most} items"),
        Rule::Number(Range { min, ceiling, default }) => {
            let range = ceiling.map_or_else(|| format!("at least {min}"), |ceiling| format!("{min} to {ceiling}"));
            range + &default.map(|default| format!(", by default {default}")).unwrap_or_default()
        }
    }
}
