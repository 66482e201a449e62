//! Every bucket and the reservation, all or nothing.

use super::exchange::Exchange;
use crate::admission::{QuotaStatus, Requirements, Subject};
use crate::config::Route;
use crate::domain::refusal::{Reason, Refusal};
use crate::limiter::{Action, Verdict};

impl Exchange<'_> {
    pub async fn admit(&mut self, route: &Route, is_replay: bool) -> Result<(), Refusal> {
        if is_replay {
            self.reserved = 0;
        } else if route.is_recorded() {
            self.gateway.ledger.check_ready(self.account())?;
        }
        let requirements = Requirements { takes_slots: !is_replay, ..self.requirements(route) };
        let admission = self.gateway.admission.admit(&requirements, self.clock.arrived).await?;
        self.report_full_buckets(&requirements, &admission.verdict);
        self.clock.other_waits += admission.queued;
        self.verdict = Some(admission.verdict);
        admission.refusal.map_or(Ok(()), Err)
    }

    /// Refuses a request that could not be admitted whatever its body holds, so that the body need not be parsed.
    pub async fn refuse_early(&mut self, route: &Route, may_be_replayed: bool) -> Result<(), Refusal> {
        // A request reserves at least one unit, but a replay needs neither credits nor slots.
        let least = if may_be_replayed { 0 } else { route.cost.each };
        let requirements = self.requirements(route);
        let requirements = Requirements {
            credits: requirements.credits.map(|_| least),
            takes_slots: !may_be_replayed,
            ..requirements
        };
        let preview = self.gateway.admission.preview(&requirements).await?;
        let Some(refusal) = preview.refusal else { return Ok(()) };
        self.report_full_buckets(&requirements, &preview.verdict);
        self.verdict = Some(preview.verdict);
        Err(refusal)
    }

    /// Reads the counters for a request that was refused before it could ask them.
    pub async fn peek(&mut self) {
        match self.route {
            Some((_, route)) => self.verdict = self.gateway.admission.peek(&self.requirements(route)).await.ok(),
            None if self.config.wire.shows_balance => {
                let Some(caller) = &self.caller else { return };
                self.quota_status.balance =
                    self.gateway.admission.balance(caller.account.id).await.ok().map(|(balance, _)| balance);
            }
            None => {}
        }
    }

    /// Brings the numbers for the response's headers up to the verdict's latest readings.
    pub fn refresh_quota_status(&mut self, refused: Option<Reason>) {
        if let Some(((_, route), verdict)) = self.route.zip(self.verdict.as_ref()) {
            let latest = QuotaStatus::of(&self.requirements(route), verdict, refused);
            // A balance from this request's own commit is exact, and stays.
            self.quota_status = QuotaStatus { balance: self.quota_status.balance.or(latest.balance), ..latest };
        }
    }

    fn requirements<'d>(&'d self, route: &'d Route) -> Requirements<'d> {
        let (account, token) = self.caller.as_ref().map(|caller| (&*caller.account, &*caller.token)).unzip();
        let needs_balance = !route.cost.is_free() || self.config.wire.shows_balance;
        Requirements {
            subject: Subject { account, token, plan: self.plan.map(|plan| plan.limits) },
            route,
            credits: needs_balance.then_some(self.reserved),
            takes_slots: true,
            refusals_last: self.route.is_some_and(|(index, _)| self.live.refusals_last[index]),
        }
    }

    fn report_full_buckets(&self, requirements: &Requirements, verdict: &Verdict) {
        for claim in verdict.claims().filter(|claim| claim.is_over_limit()) {
            let Some(bucket) = requirements.bucket(claim) else { continue };
            let metrics = self.live.metrics(self.route.map(|(index, _)| index));
            metrics.count_refusal(&self.gateway.metrics, claim.tag, &bucket.name, bucket.shadow);
            if claim.action == Action::Shadow {
                let account = requirements.subject.account.map(|account| account.name.as_str());
                let token = requirements.subject.token.map(|token| token.id.to_string());
                let (request_id, route) = (self.id.as_str(), &requirements.route.name);
                tracing::info!(
                    bucket = bucket.name,
                    account,
                    token,
                    route,
                    request_id,
                    "a shadow bucket would have refused this request"
                );
            }
        }
    }
}
