//! Only the account that started a job may name it.

use futures_util::future::try_join_all;

use super::call::Call;
use super::exchange::Exchange;
use crate::config::Route;
use crate::domain::job::no_such_job;
use crate::domain::refusal::Refusal;
use crate::store::jobs::JobKey;

impl Exchange<'_> {
    pub async fn check_ownership(&mut self, route: &Route, call: &Call) -> Result<(), Refusal> {
        let Some((kind, caller)) = route.reads_job.as_ref().zip(self.caller.as_ref()) else {
            return Ok(());
        };
        let keys: Vec<_> = call.job_ids.iter().map(|id| JobKey(kind.name.clone(), id.clone())).collect();
        let owners = try_join_all(keys.iter().map(|key| self.gateway.jobs.owner(key)));
        let owners = Box::pin(owners).await.map_err(|_| Refusal::unavailable())?;
        for (key, owner) in keys.into_iter().zip(owners) {
            // Another's job and no job get the same answer.
            if owner.filter(|owner| owner.account == caller.account.id).ok_or_else(no_such_job)?.may_be_open {
                self.jobs.push(key);
            }
        }
        Ok(())
    }
}
