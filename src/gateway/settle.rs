//! The backend's answer decides the charge, which is committed before the answer leaves.

use http::response::Parts;
use http::{Response, StatusCode, header};
use hyper::upgrade::OnUpgrade;

use super::body::{self, Body};
use super::content::Content;
use super::exchange::Exchange;
use super::forward::Answer;
use super::{idempotency, uncounted, websocket};
use crate::config::Route;
use crate::domain::counter::Snapshot;
use crate::domain::json::Document;
use crate::domain::outcome::Outcome;
use crate::domain::refusal::Refusal;
use crate::domain::terms::Terms;
use crate::domain::time::millis;
use crate::limiter::Release;
use crate::store::books::EntryKind;
use crate::store::jobs::{Job, JobKey};
use crate::store::work::{Charge, Refund, Work};

impl Exchange<'_> {
    pub async fn settle(
        &mut self,
        route: &Route,
        answer: Answer,
        upgrade: Option<OnUpgrade>,
    ) -> Result<Response<Body>, Refusal> {
        let Answer { mut head, mut content } = answer;
        let document = content.document();
        let switches = head.status == StatusCode::SWITCHING_PROTOCOLS;
        let leaves_at_once = !switches && content.as_sent().is_some_and(|body| body.len() <= body::SLICE);
        let release = if leaves_at_once { Release::CreditsAndSlots } else { Release::Credits };

        let mut refund = None;
        match self.config.outcomes.judge(head.status.as_u16(), document.as_ref()) {
            Some(Outcome::Busy) => return Err(self.busy(&head).await),
            Some(Outcome::Charge) if route.is_booked() => {
                refund = self.charge(route, &head, &content, document.as_ref(), release).await?
            }
            _ => self.let_go(release, head.status).await,
        }
        // What a client's poll shows is only a hint, since the client chose what to ask. The gateway's own decides.
        if let (Some(kind), Some(poll)) = (&route.reads_job, &document)
            && kind.end_in(poll, false).is_some()
        {
            self.settle_ended_jobs().await;
        }

        self.refresh_standing(None);
        self.add_success_fields(&mut head, &mut content).await;
        let body = self.deliver(content, refund);
        Ok(match upgrade.filter(|_| switches) {
            Some(client) => websocket::connect(self, client, head, body, route.timeout),
            None => Response::from_parts(head, body),
        })
    }

    /// Ends a request that is not charged. Returns once the client's next request cannot run into what it held.
    pub async fn let_go(&mut self, release: Release, status: StatusCode) {
        if std::mem::take(&mut self.unrecorded)
            && let Some(charge) = self.entry(status, 0)
        {
            self.gateway.bookkeeper.book_later(Work::Charge(charge));
        }
        if let Some(key) = self.key.take() {
            Box::pin(key.release()).await;
        }
        self.release(release, &[]).await;
    }

    /// Returns what would undo the charge, if the answer can still break off.
    async fn charge(
        &mut self,
        route: &Route,
        head: &Parts,
        content: &Content,
        document: Option<&Document<'_>>,
        mut release: Release,
    ) -> Result<Option<Box<Refund>>, Refusal> {
        let credits = if content.is_readable() { route.cost.charge(self.reserved, document) } else { self.reserved };
        let mut charge = self.entry(head.status, credits).ok_or_else(Refusal::unavailable)?;
        charge.job = document.and_then(|document| self.job(route, document, &charge));
        if charge.job.is_none() && content.is_readable() && !content.is_empty() {
            uncounted::check(&self.gateway.metrics, route, document);
        }
        charge.key = self.key.as_ref().map(|key| Box::new((key.held(), idempotency::pack(head, content))));
        let refund = content.rest.is_some().then(|| Box::new(Refund { kind: EntryKind::Refund, ..charge.reversal() }));
        if charge.job.is_some() {
            release = Release::CreditsAndSlots;
        }

        self.unrecorded = false;
        let booked = self.gateway.bookkeeper.book(Work::Charge(charge)).await.map_err(|_| Refusal::unavailable())?;
        self.key.take().into_iter().for_each(|key| key.keep());
        self.charged = booked.credits;
        self.standing.balance = booked.balance().map(|balance| balance.amount);
        self.release(release, &booked.snapshots).await;
        if booked.superseded { Err(idempotency::conflict()) } else { Ok(refund) }
    }

    async fn busy(&mut self, head: &Parts) -> Refusal {
        self.release(Release::Everything, &[]).await;
        let asked = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Refusal::busy().retry_after(asked.unwrap_or(1))
    }

    pub async fn release(&mut self, release: Release, snapshots: &[Snapshot]) {
        let gives_units_back = release == Release::Everything;
        if let Some(verdict) = self
            .verdict
            .as_mut()
            .filter(|verdict| verdict.holds_anything() || gives_units_back || !snapshots.is_empty())
        {
            self.gateway.meter.limiter.release(verdict, release, snapshots).await;
        }
    }

    fn entry(&self, status: StatusCode, credits: i64) -> Option<Charge> {
        let (caller, (_, route)) = self.caller.as_ref().zip(self.route)?;
        Some(Charge {
            account: caller.account.id,
            token: caller.token.id,
            request: self.id,
            route: (!route.cost.is_free()).then(|| route.name.clone()),
            status: status.as_u16(),
            credits,
            job: None,
            key: None,
        })
    }

    /// The job that this answer opens, which takes over the request's slots.
    fn job(&self, route: &Route, answer: &Document, charge: &Charge) -> Option<Box<Job>> {
        let (kind, now) = (route.starts_job.as_ref()?, self.gateway.store.now());
        let slots = self.verdict.as_ref()?.claims().filter(|claim| claim.holds() && !claim.counter.is_balance());
        Some(Box::new(Job {
            key: JobKey { kind: kind.name.clone(), id: kind.id_in(answer)? },
            account: charge.account,
            token: charge.token,
            request: self.id.to_string(),
            upstream: self.config.upstreams.get_index(route.upstream)?.0.clone(),
            terms: Terms::new(&route.cost, self.reserved),
            slots: slots.map(|claim| claim.counter).collect(),
            open: true,
            opened_at: now,
            deadline: now.saturating_add(millis(kind.deadline)),
        }))
    }
}
