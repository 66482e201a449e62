//! The backend's response decides the charge, which is committed before the response leaves.

use http::response::Parts;
use http::{Response, StatusCode, header};
use hyper::upgrade::OnUpgrade;

use super::body::{self, Body};
use super::content::Content;
use super::exchange::Exchange;
use super::forward::Reply;
use super::{idempotency, uncounted, websocket};
use crate::billing::{self, Charge, KeyedResponse, Refund, Rejection};
use crate::config::Route;
use crate::domain::counter::Snapshot;
use crate::domain::job_record::{Job, JobKey, JobState, Submits};
use crate::domain::json::Document;
use crate::domain::outcome::Outcome;
use crate::domain::refusal::Refusal;
use crate::domain::terms::Terms;
use crate::domain::time::millis;
use crate::limiter::Release;
use crate::store::ledger::EntryKind;
use crate::upstream::{Failure, Node};

impl Exchange<'_> {
    pub async fn settle(
        &mut self,
        route: &Route,
        response: Reply,
        upgrade: Option<OnUpgrade>,
    ) -> Result<Response<Body>, Refusal> {
        let Reply { mut head, mut content, node } = response;
        let document = content.document();
        let switches = head.status == StatusCode::SWITCHING_PROTOCOLS;
        let leaves_at_once = !switches && content.as_sent().is_some_and(|body| body.len() <= body::SLICE);
        let release = if leaves_at_once { Release::CreditsAndSlots } else { Release::Credits };

        let mut refund = None;
        match self.config.outcomes.judge(head.status.as_u16(), document.as_ref()) {
            Some(Outcome::Busy) => return Err(self.busy(&head).await),
            Some(Outcome::Charge) if route.is_recorded() => {
                refund = self.charge(route, &head, &content, document.as_ref(), node, release).await?
            }
            _ => self.let_go(release, head.status).await,
        }
        // What a client's poll shows is only a hint, since the client chose what to ask. The gateway's own decides.
        if let (Some(kind), Some(poll)) = (&route.reads_job, &document)
            && kind.end_in(poll, false).is_some()
        {
            self.poll_named_jobs().await;
        }

        self.refresh_quota_status(None);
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
            self.gateway.ledger.note_free(charge);
        }
        if let Some(key) = self.key.take() {
            Box::pin(key.release()).await;
        }
        self.release(release, &[]).await;
    }

    /// Returns what would undo the charge, if the response can still break off.
    async fn charge(
        &mut self,
        route: &Route,
        head: &Parts,
        content: &Content,
        document: Option<&Document<'_>>,
        node: Option<Node>,
        mut release: Release,
    ) -> Result<Option<Box<Refund>>, Refusal> {
        let credits = if content.is_readable() { route.cost.charge(self.reserved, document) } else { self.reserved };
        let mut charge = self.entry(head.status, credits).ok_or_else(Refusal::unavailable)?;
        charge.job = document.and_then(|document| self.job(route, document, &charge, node));
        if charge.job.is_none() && content.is_readable() && !content.is_empty() {
            uncounted::check(&self.gateway.metrics, route, document);
        }
        let response = self.key.as_ref().and_then(|_| idempotency::pack(head, content));
        let stored = response.as_ref().map(Vec::len);
        charge.key = self.key.as_ref().map(|key| Box::new(KeyedResponse { digest: key.digest().to_owned(), response }));
        let refund = content.rest.is_some().then(|| Box::new(Refund { kind: EntryKind::Refund, ..charge.reversal() }));
        if charge.job.is_some() {
            (charge.credits, release) = (self.reserved, Release::CreditsAndSlots);
        }

        self.unrecorded = false;
        let (account, recorded) = (charge.account, self.gateway.ledger.charge(charge).await?);
        self.key.take().into_iter().for_each(|key| key.keep());
        stored.inspect(|bytes| self.gateway.keys.note_stored(account, *bytes, self.config.idempotency_quota));
        self.charged = recorded.credits;
        self.quota_status.balance = recorded.balance().map(|balance| balance.amount);
        self.release(release, &recorded.snapshots).await;
        match recorded.rejection {
            None => Ok(refund),
            Some(Rejection::Superseded) => Err(idempotency::conflict()),
            Some(Rejection::Contested) => {
                let (route, request_id) = (&route.name, self.id.as_str());
                tracing::error!(
                    route,
                    request_id,
                    "the backend has given one job id to two accounts, so neither can read it"
                );
                Err(Failure::Unusable("its job's id is taken").refusal())
            }
        }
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
            self.gateway.admission.limiter.release(verdict, release, snapshots).await;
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

    /// The job that this response opens, which takes over the request's slots.
    fn job(&self, route: &Route, response: &Document, charge: &Charge, node: Option<Node>) -> Option<Box<Job>> {
        let (kind, now) = (route.starts_job.as_ref()?, self.gateway.store.now());
        let slots = self.verdict.as_ref()?.claims().filter(|claim| claim.holds() && !claim.counter.is_balance());
        let mut job = Box::new(Job {
            key: JobKey { kind: kind.name.clone(), id: kind.id_in(response)? },
            account: charge.account,
            token: charge.token,
            request: self.id.to_string(),
            upstream: self.config.upstreams.get_index(route.upstream)?.0.clone(),
            node,
            terms: Terms::new(&route.cost),
            submits: Submits::one(self.id.as_str(), self.reserved),
            slots: slots.map(|claim| claim.counter).collect(),
            state: JobState::Open,
            opened_at: now,
            deadline: now.saturating_add(millis(kind.deadline)),
            next_poll: now,
            delivered: None,
            missing_since: None,
            contested: false,
        });
        job.schedule_poll(now, billing::poll_interval());
        Some(job)
    }
}
