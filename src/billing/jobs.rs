//! Finds jobs for requests, and shares out among replicas those whose polls or follow-ups are due.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::order::COMMIT_TIMEOUT;
use crate::domain::counter::Snapshot;
use crate::domain::job::JobKey;
use crate::domain::job_ending::FollowUp;
use crate::domain::job_record::Job;
use crate::domain::time::Millis;
use crate::store::shared_query::{Query, SharedQuery};
use crate::store::{Result, Store, StoreError};

/// Jobs are forgotten all at once past this, which bounds memory.
const MOST_REMEMBERED: usize = 50_000;
/// Taking a job locks its row for one commit. Its next poll is put off by this many, or on a slow database the row
/// would never be free for the poll's result.
const COMMITS_BETWEEN_POLLS: i64 = 4;

pub struct Jobs {
    store: Store,
    lookup: SharedQuery<Lookup>,
    /// For an outage of the database, in which no submit is forwarded and so no id changes hands.
    last_known: Mutex<HashMap<JobKey, Job>>,
    /// How long the last commit of `take_due` took.
    commit_time: AtomicI64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Lookup {
    key: JobKey,
    may_be_alias: bool,
}

/// Chosen at random, so that a job's end is seen within 10 s and polls do not bunch.
pub fn poll_interval() -> Millis {
    rand::random_range(5000..8000)
}

impl Jobs {
    pub fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            lookup: SharedQuery::start(store),
            last_known: Mutex::default(),
            commit_time: AtomicI64::new(0),
        }
    }

    /// As the database has it now, since another replica may just have found its id contested.
    pub async fn find(&self, key: &JobKey, may_be_alias: bool) -> Result<Option<Job>> {
        let found = self.lookup.ask(Lookup { key: key.clone(), may_be_alias }).await;
        let mut last_known = self.last_known.lock();
        match found {
            Ok(Some(job)) => {
                if last_known.len() >= MOST_REMEMBERED {
                    last_known.clear();
                }
                job.inspect(|job| drop(last_known.insert(key.clone(), job.clone()))).map(Some)
            }
            Ok(None) => {
                last_known.remove(key);
                Ok(None)
            }
            Err(error) => last_known.get(key).cloned().map(Some).ok_or(error),
        }
    }

    /// Takes up to `most` jobs that are due, and puts off their next poll so that no other replica takes them.
    pub async fn take_due(&self, most: usize, except_nodes: &[&str]) -> Result<Vec<Job>> {
        let mut db = self.store.session().await?;
        let (mut rows, now) = (db.lock_due_jobs(most, except_nodes).await?, self.store.now());
        let mut polls = Vec::with_capacity(rows.len());
        for (key, job) in &mut rows {
            let next_poll = match job {
                Ok(job) => {
                    job.schedule_poll(now, poll_interval() + COMMITS_BETWEEN_POLLS * self.commit_time.load(Relaxed));
                    job.next_poll
                }
                Err(error) => {
                    tracing::error!(kind = key.kind, job = key.id, %error, "a job cannot be read, so it is not polled");
                    now + poll_interval()
                }
            };
            polls.push((&*key, next_poll));
        }
        if !polls.is_empty() {
            db.set_next_polls(&polls).await?;
            // A commit that is given up may still happen, and then nobody would make these polls.
            db.commit_within(COMMIT_TIMEOUT).await?;
            self.commit_time.store((self.store.now() - now).max(0), Relaxed);
        }
        Ok(rows.into_iter().flat_map(|(_, job)| job).collect())
    }

    /// Takes up to `most` ended jobs, with the totals of their slots. Those that `needs_cancel` picks come due again,
    /// unless the caller finishes their follow-up.
    pub async fn take_ended(
        &self,
        most: usize,
        needs_cancel: impl Fn(&Job) -> bool,
    ) -> Result<(Vec<Job>, Vec<Snapshot>)> {
        let mut db = self.store.session().await?;
        let (rows, now) = (db.lock_ended_jobs(most).await?, self.store.now());
        if rows.is_empty() {
            return Ok(Default::default());
        }
        let unreadable: Vec<_> =
            rows.iter().filter(|(_, job)| job.is_err()).map(|(key, _)| (key, now + poll_interval())).collect();
        if !unreadable.is_empty() {
            db.set_next_polls(&unreadable).await?;
        }
        let jobs: Vec<_> = rows.into_iter().flat_map(|(_, job)| job).collect();
        let put_off = |job: &Job| {
            let (follow_up, pause) = job.follow_up.filter(|_| needs_cancel(job)).and_then(FollowUp::retry).unzip();
            Job { follow_up, next_poll: now + pause.unwrap_or(0), ..job.clone() }
        };
        let changed: Vec<_> = jobs.iter().map(put_off).collect();
        db.save_jobs(&[], &changed.iter().collect::<Vec<_>>()).await?;
        let slots = db.snapshots(&jobs.iter().flat_map(|job| job.slots.clone()).collect::<Vec<_>>()).await?;
        db.commit().await?;
        Ok((jobs, slots))
    }
}

impl Query for Lookup {
    type Output = Option<Result<Job, StoreError>>;
    const NAME: &str = "job reader";

    async fn run(store: &Store, lookups: &[Self]) -> Result<Vec<Self::Output>> {
        let mut db = store.session().await?;
        let aliases = db.aliases(lookups.iter().filter(|lookup| lookup.may_be_alias).map(|lookup| &lookup.key)).await?;
        let aliased = aliases.values().filter_map(|meanings| meanings.first()).map(|(_, key)| key);
        let keys: Vec<_> = lookups.iter().map(|lookup| &lookup.key).chain(aliased).collect();
        let jobs: HashMap<_, _> = db.jobs(keys.into_iter()).await?.into_iter().collect();
        // An id that two accounts were given, as a job's own or as an alias, is nobody's.
        let find =
            |Self { key, may_be_alias }: &Self| match aliases.get(key).filter(|_| *may_be_alias).map(Vec::as_slice) {
                None => jobs.get(key),
                Some([(account, aliased)]) => {
                    let job = jobs.get(key).or_else(|| jobs.get(aliased));
                    job.filter(|job| !job.as_ref().is_ok_and(|job| job.account != *account))
                }
                Some(_) => None,
            };
        Ok(lookups.iter().map(|lookup| find(lookup).cloned()).collect())
    }
}
