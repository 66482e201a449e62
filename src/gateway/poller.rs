//! The gateway's own polls, which alone settle jobs. Replicas share them out through the database.

use std::time::Duration;

use foldhash::HashMap;
use http::StatusCode;
use http::header::{self, HeaderMap, HeaderValue};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::content::Content;
use super::live::Live;
use super::{Gateway, identity, uncounted};
use crate::domain::counter::Snapshot;
use crate::domain::id::RequestId;
use crate::domain::job::{End, JobKind};
use crate::domain::outcome::Outcome;
use crate::limiter::{Release, Verdict};
use crate::store::books::EntryKind;
use crate::store::jobs::{Ended, Job};
use crate::store::work::{Refund, Work};
use crate::upstream::{Failure, Outgoing};

const ROUND: Duration = Duration::from_millis(200);
/// On one replica. It allows 2,500 polls a second: 16,000 open jobs.
const MOST_IN_A_ROUND: usize = 500;
/// An upstream with this many polls under way gets no more, and so cannot hold up the jobs of the others.
const CROWDED: usize = 250;
const POLL_PATIENCE: Duration = Duration::from_secs(30);

impl Gateway {
    pub(super) async fn poll_jobs(&'static self) {
        let mut under_way = HashMap::<String, TaskTracker>::default();
        loop {
            // Jobs can outlast their kind's removal from the file, so this never quite stops.
            sleep(if self.live.load().config.jobs.is_empty() { ROUND * 10 } else { ROUND }).await;
            if !self.store.is_up() {
                continue;
            }
            let crowded: Vec<_> =
                under_way.iter().filter(|(_, polls)| polls.len() >= CROWDED).map(|(name, _)| name.as_str()).collect();
            let due = async { self.store.session().await?.take_due_jobs(MOST_IN_A_ROUND, &crowded).await };
            // A job's next poll may begin while this one hangs. Settling twice is harmless.
            for job in due.await.unwrap_or_default() {
                under_way.entry(job.upstream.clone()).or_default().spawn(self.poll_job(job));
            }
        }
    }

    /// Settles the job if it has ended or is past its deadline, and then returns its owner's balance.
    pub(super) async fn poll_job(&self, job: Job) -> Option<Snapshot> {
        let is_last = self.store.now() >= job.deadline;
        let (end, keep) = match self.find_end(&self.live.load_full(), &job, is_last).await {
            Ok(ended) => ended?,
            // The gateway's own lack of room says nothing of the job.
            Err(failure) if !is_last || matches!(failure, Failure::NoRoom) => {
                tracing::debug!(error = %failure, request_id = job.request, "a job's poll failed");
                return None;
            }
            Err(failure) => {
                tracing::warn!(error = %failure, request_id = job.request, "a job's last poll failed, so it is refunded");
                (End::Failed, 0)
            }
        };
        let Job { key, account, request, slots, .. } = job;
        let job = Some(Ended { key, end, slots });
        let refund = Refund { kind: EntryKind::Refund, account, request, keep, job, key: None };
        let booked = self.bookkeeper.book(Work::Refund(Box::new(refund))).await.ok()?;
        self.meter.limiter.release(&mut Verdict::default(), Release::Credits, &booked.snapshots).await;
        booked.balance()
    }

    /// How the job has ended, if it has, and the credits that it keeps.
    async fn find_end(&self, live: &Live, job: &Job, is_last: bool) -> Result<Option<(End, i64)>, Failure> {
        let kind = live.config.jobs.get(&job.key.kind).ok_or(Failure::Unusable("its kind is not configured"))?;
        let asked = timeout(POLL_PATIENCE, self.ask_backend(live, kind, job)).await;
        let (status, content) = asked.map_err(|_| Failure::Timeout)??;
        if !content.is_readable() {
            // Like any answer too large to count, it is charged in full. Otherwise the largest jobs would be free.
            return Ok(is_last.then_some((End::Done, job.terms.reserved)));
        }
        let report = content.document().ok_or(Failure::Unusable("it is not JSON"))?;
        // Some backends send errors as 200, and `outcomes` says how those look.
        let outcome = live.config.outcomes.judge(status.as_u16(), Some(&report));
        let end = kind.end_in(&report, outcome.is_some_and(|outcome| outcome != Outcome::Charge));
        if end == Some(End::Done) {
            uncounted::check_poll(&self.metrics, &live.config, kind, &report);
        }
        Ok(end.or(is_last.then_some(End::Failed)).map(|end| (end, job.terms.kept(end == End::Done, &report))))
    }

    async fn ask_backend(&self, live: &Live, kind: &JobKind, job: &Job) -> Result<(StatusCode, Content), Failure> {
        let mut caller = self.feed.directory.by_token(job.token);
        if caller.is_none() {
            caller = self.feed.catch_up().await.ok().and_then(|()| self.feed.directory.by_token(job.token));
        }
        let upstream = live.config.upstreams.get_index_of(&job.upstream);
        let client = &live.clients[upstream.ok_or(Failure::Unusable("its upstream is not configured"))?];
        let headers = HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static("application/json"))]);
        let mut poll = Outgoing { target: kind.poll.target(&job.key.id), headers, ..Outgoing::default() };
        let id = RequestId::generate(self.store.now());
        let identify = |headers: &mut _| identity::identify(headers, caller.as_ref(), id);
        let (head, download) = client.send(&mut poll, identify).await?.into_parts();
        let mut buffer = self.poll_buffers.buffer(job.account);
        let mut content = Content::read(download, |bytes| buffer.hold(bytes)).await?;
        if !head.status.is_success() {
            return Err(Failure::Unusable("its status is not 2xx"));
        }
        content
            .decode(&head.headers, job.account, || live.config.poll_fields(kind), |bytes| buffer.hold(bytes))
            .await?;
        Ok((head.status, content))
    }
}
