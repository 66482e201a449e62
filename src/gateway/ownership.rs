//! Requests that name jobs: only the account that started one may, and its end is settled before they act on it.

use futures_util::future::{join_all, try_join_all};

use super::call::Call;
use super::exchange::Exchange;
use crate::domain::job::no_such_job;
use crate::domain::job_record::{Job, JobState};
use crate::domain::refusal::Refusal;

impl Exchange<'_> {
    /// Sends the call to its job's node, and keeps, of the jobs named, those that a poll can still bill.
    /// Says whether the gateway must poll them before the call goes.
    pub async fn check_ownership(&mut self, call: &mut Call) -> Result<bool, Refusal> {
        let Some(caller) = self.caller.as_ref().filter(|_| !self.jobs.is_empty()) else { return Ok(false) };
        let named = std::mem::take(&mut self.jobs);
        let found = try_join_all(named.iter().map(|key| self.gateway.jobs.find(key)));
        // A request that changes a job may make the backend forget what it had delivered.
        let mut must_poll = !self.method.is_safe();
        for job in Box::pin(found).await.map_err(|_| Refusal::unavailable())? {
            // Another's job and no job get the same response.
            let job = job.filter(|job| job.account == caller.account.id && !job.contested).ok_or_else(no_such_job)?;
            call.outgoing.node = call.outgoing.node.take().or(job.node.clone());
            // The gateway no longer follows it, and what it has delivered since would be free.
            must_poll |= job.state == JobState::Expired;
            self.jobs.extend(job.is_billable().then_some(job.key));
        }
        Ok(must_poll)
    }

    pub async fn poll_named_jobs(&mut self) {
        let gateway = self.gateway;
        let poll = async |key| gateway.poll_job(gateway.jobs.find(key).await.ok()?.filter(Job::is_billable)?).await;
        let balances = join_all(self.jobs.iter().map(poll)).await;
        if let Some(latest) = balances.into_iter().flatten().max_by_key(|balance| balance.version) {
            self.quota_status.balance = Some(latest.amount);
        }
    }
}
