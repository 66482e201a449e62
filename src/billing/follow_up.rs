//! What follows a job's end, wherever it was recorded: its slots are freed, the end is counted, and a backend that may
//! still be working on it is told to stop.

use std::time::{Duration, Instant};

use http::StatusCode;
use tokio::time::timeout_at;

use super::order::Order;
use super::posting::{self, Posted};
use super::state::Billing;
use super::work::{Amendment, Work};
use crate::domain::job::Cancel;
use crate::domain::job_ending::JobEnding;
use crate::domain::job_record::Job;
use crate::store::{Result, Session, StoreError};
use crate::upstream::{Failure, Outgoing};

const MOST_IN_A_ROUND: usize = 500;
/// Below the wait before the first retry, so that two attempts do not overlap.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(8);

/// Ends a job for an operator, in the caller's transaction. Returns the credits refunded and the new balance, unless
/// the job has ended already.
pub async fn end_job(db: &mut Session, job: &Job, refund: bool) -> Result<Option<(i64, i64)>> {
    let balances = db.lock_balances(&[job.account]).await?;
    let before = balances.balance(job.account).map_or(0, |balance| balance.amount);
    let stored = db.lock_jobs([&job.key].into_iter()).await?.pop().map(|(_, stored)| stored).transpose()?;
    if !stored.is_some_and(|stored| stored.is_open()) {
        return Ok(None);
    }
    let end = Amendment::End { account: job.account, job: job.key.clone(), refund };
    match posting::apply(db, balances, &[Order::unqueued(Work::Amendment(Box::new(end)))]).await?.pop() {
        Some(Posted::Recorded(recorded)) => Ok(recorded.balance().map(|after| (after.amount - before, after.amount))),
        Some(Posted::Impossible(error)) => Err(error),
        Some(Posted::Locked) | None => Err(StoreError::Locked),
    }
}

impl Billing {
    pub(super) async fn follow_up_ended_jobs(&'static self) {
        let config = self.backends.load().config.clone();
        let cancel_of = |job: &Job| config.jobs.get(&job.key.kind)?.cancel.clone().filter(|_| job.may_still_run());
        let Ok((jobs, slots)) = self.jobs.take_ended(MOST_IN_A_ROUND, |job| cancel_of(job).is_some()).await else {
            return;
        };
        self.limiter.publish(&slots);
        for job in jobs {
            if let Some(follow_up) = job.follow_up.filter(|follow_up| follow_up.attempts == 0) {
                self.metrics.jobs_ended(&job.key.kind, follow_up.ending).inspect(|ended| ended.inc());
                // An operator's refund is recorded where there may be no limiter.
                let refunded = job.submits.budgets.iter().filter(|_| follow_up.ending == JobEnding::Refunded);
                let returns: Vec<_> = refunded.filter_map(|(_, share)| share.refund(share.reserved, 0)).collect();
                self.limiter.refund_budgets(&returns);
            }
            if let Some(cancel) = cancel_of(&job) {
                tokio::spawn(self.cancel(job, cancel));
            }
        }
    }

    async fn cancel(&self, job: Job, cancel: Cancel) {
        let deadline = Instant::now() + CANCEL_TIMEOUT;
        let (target, backends) = (cancel.target(&job.key.id), self.backends.load_full());
        let mut request = Outgoing { method: cancel.method, target, deadline: Some(deadline), ..Outgoing::default() };
        let sent = timeout_at(deadline.into(), self.send_about(&backends, &job, &mut request)).await;
        let problem = match sent.unwrap_or(Err(Failure::Timeout)).map(|response| response.status()) {
            Ok(_) if request.went_elsewhere() => "its node cannot be reached".to_owned(),
            Ok(status) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                format!("the status is {}", status.as_u16())
            }
            Ok(status) => {
                tracing::info!(request_id = job.request, status = status.as_u16(), "a job's cancel was sent");
                // If this fails, the cancel is only sent again.
                let _ = async { self.store.session().await?.finish_follow_up(&job).await }.await;
                return;
            }
            Err(failure) => failure.to_string(),
        };
        let will_retry = job.follow_up.and_then(|follow_up| follow_up.retry()).is_some();
        tracing::warn!(request_id = job.request, error = problem, will_retry, "a job's cancel failed");
    }
}
