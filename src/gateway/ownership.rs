//! Requests that name jobs: only the account that started one may, and its end is settled before they act on it.

use futures_util::future::{join_all, try_join_all};

use super::exchange::Exchange;
use crate::domain::job::no_such_job;
use crate::domain::refusal::Refusal;

impl Exchange<'_> {
    /// Keeps, of the jobs named, those that may still be open.
    pub async fn check_ownership(&mut self) -> Result<(), Refusal> {
        let Some(caller) = self.caller.as_ref().filter(|_| !self.jobs.is_empty()) else { return Ok(()) };
        let named = std::mem::take(&mut self.jobs);
        let owners = try_join_all(named.iter().map(|key| self.gateway.jobs.owner(key)));
        let owners = Box::pin(owners).await.map_err(|_| Refusal::unavailable())?;
        for (key, owner) in named.into_iter().zip(owners) {
            // Another's job and no job get the same answer.
            if owner.filter(|owner| owner.account == caller.account.id).ok_or_else(no_such_job)?.may_be_open {
                self.jobs.push(key);
            }
        }
        Ok(())
    }

    /// A request that changes a job may make the backend forget it, and what it had delivered would go unbilled.
    pub async fn settle_jobs_before_change(&mut self) {
        if !self.method.is_safe() {
            self.settle_ended_jobs().await;
        }
    }

    /// Polls the open jobs that the request names.
    pub async fn settle_ended_jobs(&mut self) {
        if self.jobs.is_empty() {
            return;
        }
        let gateway = self.gateway;
        let settle = async |key| gateway.poll_job(gateway.jobs.find(key).await.ok()?.filter(|job| job.open)?).await;
        let balances = join_all(self.jobs.iter().map(settle)).await;
        if let Some(latest) = balances.into_iter().flatten().max_by_key(|balance| balance.version) {
            self.standing.balance = Some(latest.amount);
        }
    }
}
