//! Finds jobs for requests, and shares out among replicas those whose polls are due.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::order::COMMIT_TIMEOUT;
use crate::domain::job::JobKey;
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
    lookup: SharedQuery<JobKey>,
    /// For an outage of the database, in which no submit is forwarded and so no id changes hands.
    last_known: Mutex<HashMap<JobKey, Job>>,
    /// How long the last commit of `take_due` took.
    commit_time: AtomicI64,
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
    pub async fn find(&self, key: &JobKey) -> Result<Option<Job>> {
        let found = self.lookup.ask(key.clone()).await;
        let mut last_known = self.last_known.lock();
        match found {
            Ok(Some(job)) => {
                if last_known.len() >= MOST_REMEMBERED {
                    last_known.clear();
                }
                job.inspect(|job| drop(last_known.insert(key.clone(), job.clone()))).map(Some)
            }
            Ok(None) => Ok(None),
            Err(error) => last_known.get(key).cloned().map(Some).ok_or(error),
        }
    }

    /// Takes up to `most` jobs that are due, and puts off their next poll so that no other replica takes them.
    pub async fn take_due(&self, most: usize, except_upstreams: &[&str]) -> Result<Vec<Job>> {
        let mut db = self.store.session().await?;
        let (mut rows, now) = (db.lock_due_jobs(most, except_upstreams).await?, self.store.now());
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
}

impl Query for JobKey {
    type Output = Option<Result<Job, StoreError>>;
    const NAME: &str = "job reader";

    async fn run(store: &Store, keys: &[Self]) -> Result<Vec<Self::Output>> {
        let jobs: HashMap<_, _> = store.session().await?.jobs(keys.iter()).await?.into_iter().collect();
        Ok(keys.iter().map(|key| jobs.get(key).cloned()).collect())
    }
}
