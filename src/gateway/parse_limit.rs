//! Bounds how much an account can make the gateway parse for requests that are then refused.
//!
//! A refused request uses up none of the client's limits, so those cannot stop a stream of large, invalid bodies.
//! Instead, each large body takes a part of its account's allowance before it is parsed. The part comes back at once
//! if the request is admitted, and only after a while if it is not.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep, timeout};

use crate::domain::id::AccountId;
use crate::domain::refusal::Refusal;
use crate::offload::AccountSemaphores;

/// In bytes. With `HELD_AFTER_REFUSAL`, it lets an account's refused requests take a few percent of one core.
const ALLOWANCE: usize = 32 << 20;
const HELD_AFTER_REFUSAL: Duration = Duration::from_secs(1);

static ALLOWANCES: LazyLock<AccountSemaphores> = LazyLock::new(|| AccountSemaphores::new(ALLOWANCE));

/// The allowance that a request has taken. Dropping it counts as a refusal.
#[derive(Default)]
pub struct ParsePermit(Option<OwnedSemaphorePermit>);

impl ParsePermit {
    pub async fn acquire(account: AccountId, bytes: usize, longest_wait: Duration) -> Result<Self, Refusal> {
        timeout(longest_wait, ALLOWANCES.acquire(account, bytes)).await.map(Self).map_err(|_| Refusal::busy())
    }

    pub fn admitted(mut self) {
        self.0 = None;
    }
}

impl Drop for ParsePermit {
    fn drop(&mut self) {
        if let Some(permit) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move {
                sleep(HELD_AFTER_REFUSAL).await;
                drop(permit);
            });
        }
    }
}
