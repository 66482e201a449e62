//! The backend's response decides the charge, which is committed before the response leaves.

use compact_str::{CompactString, format_compact};
use http::{StatusCode, header};

use super::receipt::{OpenStream, Receipt};
use super::sale::{Call, Sale};
use super::state::Billing;
use super::work::{Charge, KeyedResponse, Refund, Rejection};
use super::{jobs, replay, uncounted};
use crate::admission::Denial;
use crate::domain::count::Delivery;
use crate::domain::explanation::Explanation;
use crate::domain::job_record::{Job, JobState, Submits};
use crate::domain::json::Document;
use crate::domain::outcome::Outcome;
use crate::domain::refusal::Refusal;
use crate::domain::terms::Bill;
use crate::domain::time::millis;
use crate::limiter::Release;
use crate::store::ledger::EntryKind;
use crate::upstream::media::Coding;
use crate::upstream::{Failure, Reply};

impl Billing {
    /// Consumes the sale, so that it is settled once. A request with no `reply` is free.
    pub async fn settle(
        &'static self,
        mut sale: Box<Sale<'_>>,
        reply: Result<Reply, Refusal>,
    ) -> Result<(Reply, Receipt), Denial> {
        let reply = match reply {
            Ok(reply) => reply,
            Err(refusal) => {
                let outcome = format_compact!("{}: free", refusal.reason.name());
                return Err(Box::pin(self.fail(&mut sale, refusal, outcome)).await);
            }
        };
        let (Call { config, route, .. }, document) = (sale.call, reply.content.document());
        let release = if reply.leaves_at_once() { Release::CreditsAndSlots } else { Release::Credits };
        let rule = config.outcomes.rule_for(reply.head.status.as_u16(), document.as_ref());
        let outcome = rule.map_or(CompactString::const_new("no outcome fits: free"), |rule| rule.label.clone());
        let (credits, refund) = match rule.map(|rule| rule.then) {
            Some(Outcome::Busy) => return Err(Box::pin(self.busy(&mut sale, &reply, outcome)).await),
            Some(Outcome::Charge) if route.is_recorded() => {
                Box::pin(self.charge(&mut sale, &reply, document.as_ref(), outcome, release)).await?
            }
            _ => {
                self.waive(&mut sale, reply.head.status, outcome, release).await;
                (0, None)
            }
        };
        // What a client's poll shows is only a hint, since the client chose what to ask. The gateway's own decides.
        if let (Some(kind), Some(poll)) = (&route.reads_job, &document)
            && kind.end_in(poll, false).is_some()
        {
            Box::pin(self.poll_for(&sale.jobs.billable, &mut sale.ticket)).await;
        }
        // Bytes in a coding that the gateway cannot read could not be counted or cut, and cost the whole reservation.
        let is_countable = refund.is_some() && Coding::of(&reply.head.headers) != Coding::Other;
        let metered = is_countable.then(|| sale.quote.terms.for_stream(delivery(&reply, document.as_ref()))).flatten();
        let (status, slots) = sale.ticket.finish();
        let stream = (slots.is_some() || refund.is_some()).then(|| {
            Box::new(OpenStream {
                billing: self,
                slots,
                refund,
                metered,
                price_if_empty: Some(sale.quote.terms.charge(Delivery::empty(&reply.head.headers)))
                    .filter(|bill| bill.credits < credits),
            })
        });
        drop(document);
        Ok((reply, Receipt { credits, status, stream }))
    }

    /// Returns the credits charged, and what would undo that if the response can still break off.
    async fn charge(
        &self,
        sale: &mut Sale<'_>,
        reply: &Reply,
        document: Option<&Document<'_>>,
        outcome: CompactString,
        mut release: Release,
    ) -> Result<(i64, Option<Box<Refund>>), Denial> {
        let (Call { config, route, id, .. }, Reply { head, content, .. }) = (sale.call, reply);
        let (terms, job) = (&sale.quote.terms, document.and_then(|document| self.job(sale, reply, document)));
        let bill = if job.is_some() {
            release = Release::CreditsAndSlots;
            Bill { credits: sale.quote.reserved, units: terms.units(), ..Bill::default() }
        } else {
            terms.charge(delivery(reply, document))
        };
        if bill.is_uncounted && !(content.is_readable() && content.is_empty()) {
            uncounted::note(&self.metrics, route);
        }
        let mut charge = entry(sale, head.status, bill, outcome).ok_or_else(Refusal::unavailable)?;
        (charge.explanation.job, charge.job) = (job.as_ref().map(|job| job.key.clone().into()), job);
        if charge.job.is_some() {
            charge.aliases =
                route.starts_job.iter().zip(document).flat_map(|(kind, found)| kind.aliases_in(found)).collect();
        }
        let response = sale.stores_response().then(|| replay::pack(reply)).flatten();
        let stored = response.as_ref().map(Vec::len);
        charge.key = sale.key.as_ref().map(|key| Box::new(KeyedResponse { digest: key.digest().to_owned(), response }));
        let is_open = content.rest.is_some() || sale.quote.terms.counts_a_stream();
        let refund = is_open.then(|| {
            Box::new(Refund { kind: EntryKind::Refund, budgets: sale.ticket.budget_shares(), ..charge.reversal() })
        });

        let opens_job = charge.job.is_some();
        let recorded = match self.ledger.charge(charge).await {
            Ok(recorded) => recorded,
            Err(refusal) => {
                Box::pin(sale.release(Release::CreditsAndSlots)).await;
                return Err(sale.ticket.deny(refusal));
            }
        };
        reply.node.iter().filter(|_| opens_job).for_each(|node| node.note_job_opened());
        sale.key.take().into_iter().for_each(|key| key.keep());
        stored.inspect(|bytes| self.keys.note_stored(sale.call.account(), *bytes, config.idempotency_quota));
        let release = if recorded.rejection.is_some() { Release::CreditsAndSlots } else { release };
        sale.ticket.charge_budgets(recorded.credits);
        sale.ticket.release(release, &recorded.snapshots).await;
        match recorded.rejection {
            None => Ok((recorded.credits, refund)),
            Some(Rejection::Superseded) => Err(sale.ticket.deny(replay::conflict())),
            Some(Rejection::Contested) => {
                let (route, request_id) = (&route.name, id.as_str());
                tracing::error!(
                    route,
                    request_id,
                    "the backend has given one job id to two accounts, so neither can read it"
                );
                Err(sale.ticket.deny(Failure::Unusable("its job's id is taken").refusal()))
            }
        }
    }

    /// Ends a sale that is not charged. On a route with a cost, it is listed all the same.
    async fn waive(&self, sale: &mut Sale<'_>, status: StatusCode, outcome: CompactString, release: Release) {
        if !sale.call.route.cost.is_free() {
            entry(sale, status, Bill::default(), outcome).into_iter().for_each(|free| self.ledger.note_free(free));
        }
        sale.release(release).await;
    }

    async fn fail(&self, sale: &mut Sale<'_>, refusal: Refusal, outcome: CompactString) -> Denial {
        self.waive(sale, sale.call.config.wire.status_of(&refusal), outcome, Release::CreditsAndSlots).await;
        sale.ticket.deny(refusal)
    }

    async fn busy(&self, sale: &mut Sale<'_>, reply: &Reply, outcome: CompactString) -> Denial {
        sale.ticket.release(Release::Everything, &[]).await;
        let asked = reply.head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        self.fail(sale, Refusal::busy().retry_after(asked.unwrap_or(1)), outcome).await
    }

    /// The job that this response opens, which takes over the request's slots.
    fn job(&self, sale: &Sale, reply: &Reply, document: &Document) -> Option<Box<Job>> {
        let (Call { id, route, caller, .. }, now) = (sale.call, self.store.now());
        let (kind, caller) = route.starts_job.as_ref().zip(caller)?;
        let node = reply.node.as_ref()?;
        let mut job = Box::new(Job {
            key: kind.key(kind.id_in(document)?),
            account: caller.account.id,
            token: caller.token.id,
            request: id.to_string(),
            upstream: node.upstream.clone(),
            node: Some(node.url.clone()),
            terms: sale.quote.terms.clone(),
            submits: Submits {
                budgets: sale.ticket.budget_shares().into_iter().map(|share| (id.to_string(), share)).collect(),
                ..Submits::one(id.as_str(), sale.quote.reserved)
            },
            slots: sale.ticket.slots().collect(),
            state: JobState::Open,
            opened_at: now,
            deadline: now.saturating_add(millis(kind.deadline)),
            next_poll: now,
            delivered: Vec::new(),
            missing_since: None,
            contested: false,
            follow_up: None,
            webhook: sale.quote.webhook.clone(),
        });
        job.schedule_poll(now, jobs::poll_interval());
        Some(job)
    }
}

impl Sale<'_> {
    async fn release(&mut self, release: Release) {
        if let Some(key) = self.key.take() {
            Box::pin(key.release()).await;
        }
        self.ticket.release(release, &[]).await;
    }
}

fn delivery<'a>(reply: &'a Reply, document: Option<&'a Document<'a>>) -> Delivery<'a> {
    Delivery { headers: &reply.head.headers, document, is_unread: !reply.content.is_readable() }
}

fn entry(sale: &Sale, status: StatusCode, bill: Bill, outcome: CompactString) -> Option<Charge> {
    let (Call { id, route, caller, .. }, mut price) = (sale.call, sale.quote.price.clone());
    price.push_str(bill.remark());
    Some(Charge {
        account: caller?.account.id,
        token: caller?.token.id,
        request: id,
        route: (!route.cost.is_free()).then(|| route.name.clone()),
        status: status.as_u16(),
        credits: bill.credits,
        reserved_at: sale.reserved_at,
        explanation: Explanation { units: bill.units, reserved: sale.quote.reserved, price, outcome, job: None },
        job: None,
        aliases: Vec::new(),
        key: None,
    })
}
