//! The gateway's own polls, which alone settle jobs. Replicas share them out through the database.

use std::sync::Arc;
use std::time::Duration;

use http::header::{self, HeaderMap, HeaderValue};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::content::Content;
use super::live::Live;
use super::{Gateway, identity};
use crate::domain::counter::Snapshot;
use crate::domain::id::RequestId;
use crate::domain::job::{End, JobKind};
use crate::domain::outcome::Outcome;
use crate::limiter::{Release, Verdict};
use crate::store::StoreError;
use crate::store::books::EntryKind;
use crate::store::jobs::Job;
use crate::store::work::{Refund, Work};
use crate::upstream::Outgoing;

const ROUND: Duration = Duration::from_millis(200);
/// On one replica. With the round, it allows 2,500 polls a second: 16,000 open jobs.
const MOST_AT_ONCE: usize = 500;
const POLL_PATIENCE: Duration = Duration::from_secs(30);

impl Gateway {
    pub(super) async fn poll_jobs(&'static self) {
        let polling = Arc::new(Semaphore::new(MOST_AT_ONCE));
        loop {
            // Jobs can outlast their kind's removal from the file, so this never quite stops.
            sleep(if self.live.load().config.jobs.is_empty() { ROUND * 10 } else { ROUND }).await;
            let room = polling.available_permits();
            let due = async { self.store.session().await?.take_due_jobs(room).await };
            let due: Result<_, StoreError> = if room > 0 && self.store.is_up() { due.await } else { continue };
            // A poll that hangs does not hold up the job's next one. Settling twice is harmless.
            for job in due.unwrap_or_default() {
                let turn = polling.clone().try_acquire_owned();
                tokio::spawn(async move {
                    self.poll_job(job).await;
                    drop(turn);
                });
            }
        }
    }

    /// Settles the job if it has ended or is past its deadline, and then returns its owner's balance.
    pub(super) async fn poll_job(&self, job: Job) -> Option<Snapshot> {
        let (live, is_last) = (self.live.load_full(), self.store.now() >= job.deadline);
        let kind = live.config.jobs.get(&job.key.0);
        let report = match kind {
            Some(kind) => timeout(POLL_PATIENCE, self.ask_backend(&live, kind, &job)).await.ok().flatten(),
            None => None,
        };
        let document = report.as_ref().and_then(|(_, content)| content.document());
        let end = report.as_ref().zip(document.as_ref()).zip(kind).and_then(|(((status, _), document), kind)| {
            // Some backends send errors as 200, and `outcomes` says how those look.
            kind.end_in(
                document,
                live.config.outcomes.judge(*status, Some(document)).is_some_and(|outcome| outcome != Outcome::Charge),
            )
        });
        let is_unreadable = report.as_ref().is_some_and(|(_, content)| content.plain().is_none());
        let (end, keep) = match end {
            Some(end) => (end, job.terms.kept(end == End::Done, document.as_ref())),
            None if !is_last => return None,
            // Like any answer too large to count, it is charged in full. Otherwise the largest jobs would be free.
            None if is_unreadable => (End::Done, job.terms.reserved),
            None => (End::Failed, job.terms.kept(false, document.as_ref())),
        };
        let Job { key, account, request, slots, .. } = job;
        let refund =
            Refund { kind: EntryKind::Refund, account, request, keep, job: Some((key, end, slots)), key: None };
        let booked = self.bookkeeper.book(Work::Refund(Box::new(refund))).await.ok()?;
        self.meter.limiter.release(&mut Verdict::default(), Release::Credits, &booked.snapshots).await;
        booked.balance()
    }

    /// The status and the body of a poll that succeeds.
    async fn ask_backend(&self, live: &Live, kind: &JobKind, job: &Job) -> Option<(u16, Content)> {
        let mut caller = self.feed.directory.by_token(job.token);
        if caller.is_none() {
            caller = self.feed.catch_up().await.ok().and_then(|()| self.feed.directory.by_token(job.token));
        }
        let headers = HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static("application/json"))]);
        let id = RequestId::generate(self.store.now());
        let mut poll = Outgoing { target: kind.poll.target(&job.key.1), headers, ..Outgoing::default() };
        let client = live.clients.get(live.config.upstreams.get_index_of(&job.upstream)?)?;
        let sent = client
            .send(&mut poll, |headers| identity::identify(headers, caller.as_ref(), id))
            .await
            .inspect_err(|error| tracing::debug!(%error, request_id = job.request, "a job's poll failed"));
        let (head, download) = sent.ok()?.into_parts();
        // Its bytes count against the owner's share, like those of any answer.
        let mut buffer = self.buffer(job.account);
        let mut content = Content::read(download, |bytes| buffer.hold(bytes)).await.ok()?.ok()?;
        content.decode(&head.headers, |bytes| buffer.hold(bytes)).await.ok()?;
        head.status.is_success().then_some((head.status.as_u16(), content))
    }
}
