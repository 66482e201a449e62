//! How a gateway records money. A charge that fails does not stand, and an amendment is never given up.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::backlog::{Backlog, Class};
use super::order::{Order, Reply, Unrecorded};
use super::owed::Owed;
use super::work::{Amendment, Charge, Recorded, Work};
use super::writer::Writer;
use crate::domain::id::AccountId;
use crate::domain::refusal::Refusal;
use crate::limiter::{Limiter, SharedMap};
use crate::store::{Purpose, Store};

/// An amendment that takes longer than this is put where other replicas can find it.
const SHARED_AFTER: Duration = Duration::from_millis(250);
/// How much longer a request then waits to see it recorded.
const AMENDMENT_TIMEOUT: Duration = Duration::from_secs(3);
/// At a stop, for what has been given up to be reversed, or left to other replicas.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Ledger {
    store: Store,
    backlog: Arc<Backlog>,
    owed: Option<Arc<Owed>>,
    unfinished: TaskTracker,
    stopping: CancellationToken,
}

impl Ledger {
    /// `owed` is where replicas leave amendments for each other, if there is a Redis.
    pub fn start(store: &Store, limiter: &Arc<Limiter>, owed: Option<SharedMap>) -> Self {
        let (store, stopping) = (store.for_purpose(Purpose::Ledger), CancellationToken::new());
        let backlog = Arc::<Backlog>::default();
        for class in [Class::Main, Class::Stuck, Class::Bulky] {
            let writer = Writer::new(class, store.clone(), backlog.clone(), limiter.clone(), stopping.clone());
            backlog.queue(class).serve("ledger writer", writer);
        }
        let ledger = Self { store, backlog, owed: owed.map(Owed::new), unfinished: TaskTracker::new(), stopping };
        if let Some(owed) = &ledger.owed {
            let ledger = ledger.clone();
            owed.clone().adopt_others(move |amendment| ledger.submit(Work::Amendment(amendment)));
        }
        ledger
    }

    /// Refuses work for which the account could not be charged in time.
    pub fn check_ready(&self, account: AccountId) -> Result<(), Refusal> {
        if self.store.is_up() && !self.backlog.is_behind(account) { Ok(()) } else { Err(Refusal::unavailable()) }
    }

    /// Returns once the charge is durable.
    pub async fn charge(&self, charge: Charge) -> Result<Recorded, Refusal> {
        let _span = tracing::debug_span!("commit");
        let _unfinished = self.unfinished.token();
        match self.submit(Work::Charge(charge)).await {
            Ok(Ok(recorded)) => return Ok(recorded),
            Ok(Err(Unrecorded { reversal: Some(reversal) })) => drop(Box::pin(self.amend(*reversal)).await),
            _ => {}
        }
        Err(Refusal::unavailable())
    }

    /// For a request that costs nothing, and so need not wait.
    pub fn note_free(&self, charge: Charge) {
        self.push(Work::Charge(charge), None);
    }

    /// Waits a little for the amendment. If it is not recorded by then, it will be later.
    pub async fn amend(&self, amendment: Amendment) -> Option<Recorded> {
        let _unfinished = self.unfinished.token();
        let mut recorded = self.submit(Work::Amendment(Box::new(amendment.clone())));
        if let Ok(result) = timeout(SHARED_AFTER, &mut recorded).await {
            return result.ok()?.ok();
        }
        let (reply, relayed) = oneshot::channel();
        let relay = async move { drop(recorded.await.map(|result| reply.send(result))) };
        match &self.owed {
            Some(owed) => owed.share(&amendment, relay).await,
            None => drop(tokio::spawn(relay)),
        }
        let longest = if self.store.is_up() { AMENDMENT_TIMEOUT } else { Duration::ZERO };
        timeout(longest, relayed).await.ok()?.ok()?.ok()
    }

    /// Returns once nothing is left to write.
    pub async fn drain(&self) {
        self.unfinished.close();
        self.unfinished.wait().await;
    }

    /// Gives up the charges that still wait, since their responses will never leave.
    pub async fn stop(&self) {
        self.stopping.cancel();
        let _ = timeout(STOP_TIMEOUT, self.drain()).await;
    }

    fn submit(&self, work: Work) -> oneshot::Receiver<Result<Recorded, Unrecorded>> {
        let (reply, recorded) = oneshot::channel();
        self.push(work, Some(reply));
        recorded
    }

    fn push(&self, work: Work, reply: Option<Reply>) {
        let (since, _unfinished) = (Instant::now(), self.unfinished.token());
        self.backlog.push(Order { work, reply, since, in_doubt: false, is_stuck: false, _unfinished });
    }
}
