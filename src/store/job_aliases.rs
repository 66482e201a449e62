//! Further ids of jobs. An alias has a row for each account that was given it, which names its latest job.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::sql::Column::{self, Int, Text};
use super::sql::{self, Conflict, Insert};
use super::{Result, Session};
use crate::domain::id::AccountId;
use crate::domain::job::JobKey;
use crate::domain::job_record::Job;

const KEY: [Column; 2] = [Text("kind"), Text("id")];
const ALIASES: Insert = Insert {
    table: "job_aliases",
    columns: &[Text("kind"), Text("id"), Int("account_id"), Text("job_id")],
    conflict: Conflict::ReplaceByFirst(3),
};

/// Each account that was given an alias, with the job that it means there.
pub type Meanings = Vec<(AccountId, JobKey)>;

impl Session {
    pub async fn aliases(&mut self, keys: impl Iterator<Item = &JobKey>) -> Result<HashMap<JobKey, Meanings>> {
        let keys: Vec<_> = keys.map(|key| (&key.kind, &key.id)).collect();
        let mut jobs = HashMap::<_, Vec<_>>::default();
        if keys.is_empty() {
            return Ok(jobs);
        }
        let source = format!("job_aliases WHERE {}", self.dialect().among_given(&KEY));
        let rows: Vec<(String, String, AccountId, String)> =
            self.select("kind, id, account_id, job_id", &source, &[(&sql::rows(keys.iter())?).into()]).await?;
        for (kind, id, account, job) in rows {
            jobs.entry(JobKey { kind: kind.clone(), id }).or_default().push((account, JobKey { kind, id: job }));
        }
        Ok(jobs)
    }

    /// Stores submits' aliases. Returns the request ids of those that got an id which another account has too.
    pub async fn save_aliases<'a>(&mut self, submits: &[(&'a Job, &[String])]) -> Result<HashSet<&'a str>> {
        if submits.is_empty() {
            return Ok(HashSet::default());
        }
        let mut rows = BTreeMap::new();
        for (job, aliases) in submits {
            rows.extend(aliases.iter().map(|alias| ((&job.key.kind, alias, job.account), &job.key.id)));
        }
        let rows: Vec<_> = rows.into_iter().map(|((kind, alias, account), job)| (kind, alias, account, job)).collect();
        self.insert(&ALIASES, &rows).await?;

        let ids = submits
            .iter()
            .flat_map(|(job, aliases)| aliases.iter().map(|id| (&job.key.kind, id, job.account, &job.request)));
        let given = self.dialect().given(&[Text("kind"), Text("id"), Int("account_id"), Text("request_id")]);
        let [as_job, as_alias] = ["jobs", "job_aliases"].map(|table| {
            format!(
                "EXISTS (SELECT 1 FROM {table} other
                 WHERE other.kind = submit.kind AND other.id = submit.id AND other.account_id <> submit.account_id)"
            )
        });
        let source = format!("({given}) AS submit WHERE {as_job} OR {as_alias}");
        let taken: Vec<(String,)> = self.select("request_id", &source, &[(&sql::rows(ids)?).into()]).await?;
        let requests = submits.iter().map(|(job, _)| job.request.as_str());
        Ok(requests.filter(|request| taken.iter().any(|(id,)| id == request)).collect())
    }
}
