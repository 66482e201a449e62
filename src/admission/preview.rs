//! Tells that a request would be refused, before any work is spent on it.

use std::time::Duration;

use super::{Admission, Decision, Requirements};
use crate::domain::refusal::Refusal;
use crate::limiter::Action;

impl Admission {
    /// What `admit` would say now, but nothing is taken. A request that could wait in a queue is not refused.
    pub async fn preview(&self, requirements: &Requirements<'_>) -> Result<Decision, Refusal> {
        // Only claims to take are refused for never fitting their limit.
        requirements.claims(Action::Take, None)?;
        let verdict = self.peek(requirements).await?;
        let refusal = requirements.refusal(&verdict).filter(|_| !requirements.only_queues_refuse(&verdict));
        Ok(Decision { verdict, refusal, queued: Duration::ZERO })
    }
}
