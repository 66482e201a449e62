//! Jobs: who owns each, which are due for a poll, and the slots that they hold.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use serde::Deserialize;

use super::batcher::Batcher;
use super::sql::Column::{Int, Text};
use super::sql::{self, Arg, Conflict, Insert};
use super::{Result, Session, Store};
use crate::domain::counter::{Counter, Snapshot};
use crate::domain::id::{AccountId, TokenId};
use crate::domain::job::End;
use crate::domain::terms::Terms;
use crate::domain::time::Millis;

/// Between two polls of a job, chosen at random: its end is seen within 10 s, and polls do not bunch.
const POLL_INTERVAL: Range<Millis> = 5000..8000;
/// Owners are forgotten all at once past this, which bounds memory and costs one query each to undo.
const MOST_REMEMBERED: usize = 50_000;

const JOBS: Insert = Insert {
    table: "jobs",
    columns: &[
        Text("kind"),
        Text("id"),
        Int("account_id"),
        Int("token_id"),
        Text("request_id"),
        Text("upstream"),
        Text("terms"),
        Text("slots"),
        Text("state"),
        Int("opened_at"),
        Int("deadline"),
        Int("next_poll"),
    ],
    conflict: Conflict::Ignore,
};

const SLOTS: Insert = Insert {
    table: "job_slots",
    columns: &[Int("account_id"), Int("counter"), Int("taken"), Int("version")],
    conflict: Conflict::Clause(
        "(account_id, counter) DO UPDATE SET taken = job_slots.taken + excluded.taken, version = job_slots.version + 1",
    ),
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JobKey {
    pub kind: String,
    /// As its backend gave it.
    pub id: String,
}

/// How a job has ended, and the slots that it gives back.
pub struct Ended {
    pub key: JobKey,
    pub end: End,
    pub slots: Vec<Counter>,
}

#[derive(Clone)]
pub struct Job {
    pub key: JobKey,
    pub account: AccountId,
    pub token: TokenId,
    pub request: String,
    pub upstream: String,
    pub terms: Terms,
    pub slots: Vec<Counter>,
    pub open: bool,
    pub opened_at: Millis,
    pub deadline: Millis,
}

#[derive(Clone, Copy)]
pub struct Owner {
    pub account: AccountId,
    /// False once the job is known to have ended.
    pub may_be_open: bool,
}

/// Looks jobs up for requests. An owner never changes, so it is remembered.
pub struct Jobs {
    lookup: Batcher<JobKey, Option<Job>>,
    owners: Mutex<HashMap<JobKey, Owner>>,
}

impl Jobs {
    pub fn new(store: &Store) -> Self {
        let lookup = Batcher::spawn(store, |store, keys: Vec<JobKey>| async move {
            let (condition, given) = among(keys.iter())?;
            let jobs = store.session().await?.jobs_where(&condition, &[(&given).into()]).await?;
            let jobs: HashMap<_, _> = jobs.iter().map(|job| (&job.key, job)).collect();
            Ok(keys.iter().map(|key| jobs.get(key).copied().cloned()).collect())
        });
        Self { lookup, owners: Mutex::default() }
    }

    pub async fn owner(&self, key: &JobKey) -> Result<Option<Owner>> {
        let known = self.owners.lock().get(key).copied();
        match known {
            Some(owner) => Ok(Some(owner)),
            None => Ok(self.find(key).await?.as_ref().map(Owner::of)),
        }
    }

    /// As the database has it now.
    pub async fn find(&self, key: &JobKey) -> Result<Option<Job>> {
        let job = self.lookup.ask(key.clone()).await?;
        if let Some(job) = &job {
            let mut owners = self.owners.lock();
            if owners.len() >= MOST_REMEMBERED {
                owners.clear();
            }
            owners.insert(key.clone(), Owner::of(job));
        }
        Ok(job)
    }
}

impl Owner {
    fn of(job: &Job) -> Self {
        Self { account: job.account, may_be_open: job.open }
    }
}

impl Job {
    fn next_poll(&self, now: Millis) -> Millis {
        let next = now + rand::random_range(POLL_INTERVAL);
        if now < self.deadline { next.min(self.deadline) } else { next }
    }
}

/// The condition that a job is one of these, and its argument.
fn among<'a>(keys: impl Iterator<Item = &'a JobKey>) -> Result<(String, String)> {
    let condition = format!("(kind, id) IN ({})", sql::given(&[Text("kind"), Text("id")]));
    Ok((condition, sql::rows(keys.map(|key| (&key.kind, &key.id)))?))
}

impl Session {
    /// Takes up to `most` jobs that are due, and puts off their next poll so that no other replica takes them.
    pub async fn take_due_jobs(&mut self, most: usize, except_upstreams: &[&str]) -> Result<Vec<Job>> {
        let (excepted, upstreams) = sql::among(Text("upstream"), except_upstreams.iter())?;
        let due = format!("state = 'open' AND NOT {excepted} AND next_poll <= $2 ORDER BY next_poll LIMIT $3");
        let now = self.store.now();
        let up_to = |count: usize| [(&upstreams).into(), now.into(), (count as i64).into()];
        if self.jobs_where(&due, &up_to(1)).await?.is_empty() {
            return Ok(Vec::new());
        }
        self.begin().await?;
        let jobs = self.jobs_where(&format!("{due} FOR UPDATE SKIP LOCKED"), &up_to(most)).await?;
        let polls = sql::rows(jobs.iter().map(|job| (&job.key.kind, &job.key.id, job.next_poll(now))))?;
        let update = format!(
            "UPDATE jobs SET next_poll = taken.at FROM ({}) AS taken WHERE jobs.kind = taken.kind AND jobs.id = taken.id",
            sql::given(&[Text("kind"), Text("id"), Int("at")])
        );
        self.run(&update, &[(&polls).into()]).await?;
        self.commit().await?;
        Ok(jobs)
    }

    pub async fn count_open_jobs(&mut self) -> Result<i64> {
        self.value("COUNT(*)", "jobs WHERE state = 'open'", &[]).await
    }

    pub async fn open_jobs_of(&mut self, account: AccountId, most: i64) -> Result<Vec<Job>> {
        self.jobs_where(
            "state = 'open' AND account_id = $1 ORDER BY opened_at DESC LIMIT $2",
            &[account.into(), most.into()],
        )
        .await
    }

    /// Returns the requests whose jobs had new ids, and so are open now.
    pub(super) async fn open_jobs(&mut self, jobs: &[&Job]) -> Result<HashSet<String>> {
        let mut rows = Vec::with_capacity(jobs.len());
        for job in jobs {
            let Job { key: JobKey { kind, id }, account, token, request, upstream, opened_at, deadline, .. } = job;
            let (terms, slots) = (serde_json::to_string(&job.terms)?, serde_json::to_string(&job.slots)?);
            let poll = job.next_poll(*opened_at);
            rows.push((kind, id, account, token, request, upstream, terms, slots, "open", opened_at, deadline, poll));
        }
        self.insert(&JOBS, &rows).await?;
        self.openers(jobs.iter().map(|job| &job.key).collect()).await
    }

    /// Closes the jobs that these requests started. Returns the requests whose jobs were still open.
    pub(super) async fn close_jobs(&mut self, jobs: &[(&str, &Ended)]) -> Result<HashSet<String>> {
        let open = self.openers(jobs.iter().map(|(_, job)| &job.key).collect()).await?;
        // Where two have seen a job end, the first decides.
        let (mut closed, mut rows) = (HashSet::default(), Vec::new());
        for (request, Ended { key, end, .. }) in jobs {
            if open.contains(*request) && closed.insert(request.to_string()) {
                rows.push((&key.kind, &key.id, if *end == End::Done { "done" } else { "failed" }));
            }
        }
        if !rows.is_empty() {
            let update = format!(
                "UPDATE jobs SET state = ended.state FROM ({}) AS ended WHERE jobs.kind = ended.kind AND jobs.id = ended.id",
                sql::given(&[Text("kind"), Text("id"), Text("state")])
            );
            self.run(&update, &[(&sql::rows(rows.iter())?).into()]).await?;
        }
        Ok(closed)
    }

    /// The requests that started those of these jobs that are open.
    async fn openers(&mut self, keys: Vec<&JobKey>) -> Result<HashSet<String>> {
        if keys.is_empty() {
            return Ok(HashSet::default());
        }
        // The state is not part of the condition, which would tempt the planner to walk all open jobs.
        let (condition, given) = among(keys.into_iter())?;
        let source = format!("jobs WHERE {condition}");
        let found: Vec<(String, String)> = self.select("request_id, state", &source, &[(&given).into()]).await?;
        Ok(found.into_iter().filter(|(_, state)| state == "open").map(|(request, _)| request).collect())
    }

    /// Adds to the slots that jobs have taken, and returns the new totals.
    pub(super) async fn move_slots(&mut self, moves: &BTreeMap<Counter, i64>) -> Result<BTreeMap<Counter, Snapshot>> {
        if moves.is_empty() {
            return Ok(BTreeMap::new());
        }
        let rows: Vec<_> = moves.iter().map(|(counter, by)| (counter.account, counter.key, by, 1)).collect();
        self.insert(&SLOTS, &rows).await?;
        let totals = self.snapshots(&moves.keys().copied().collect::<Vec<_>>()).await?;
        Ok(totals.into_iter().map(|total| (total.counter, total)).collect())
    }

    async fn jobs_where(&mut self, condition: &str, args: &[Arg<'_>]) -> Result<Vec<Job>> {
        #[derive(Deserialize)]
        struct Row(String, String, AccountId, TokenId, String, String, String, String, String, Millis, Millis);

        let columns = "kind, id, account_id, token_id, request_id, upstream, terms, slots, state, opened_at, deadline";
        let job = |Row(kind, id, account, token, request, upstream, terms, slots, state, opened_at, deadline)| {
            let (terms, slots) = (serde_json::from_str(&terms)?, serde_json::from_str(&slots)?);
            Ok(Job {
                key: JobKey { kind, id },
                account,
                token,
                request,
                upstream,
                terms,
                slots,
                open: state == "open",
                opened_at,
                deadline,
            })
        };
        self.select(columns, &format!("jobs WHERE {condition}"), args).await?.into_iter().map(job).collect()
    }
}
