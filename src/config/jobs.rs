//! Kinds of job.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;

use super::diagnostic::{Checked, Place};
use super::file::File;
use super::money::scalars;
use crate::domain::job::JobKind;
use crate::domain::webhook::UrlField;

const DEFAULT_DEADLINE: Duration = Duration::from_hours(1);

pub fn compile(file: &File) -> Checked<IndexMap<String, Arc<JobKind>>> {
    Place::of("jobs").each(&file.jobs, |name, job, place| {
        let states = |key, written: &Option<Value>| {
            written.as_ref().map_or(Ok(Vec::new()), |states| scalars(states, &place.key(key)))
        };
        let (done, failed) = (states("done", &job.done)?, states("failed", &job.failed)?);
        place.key("done").require(!done.is_empty(), "at least one state is required, like [completed]")?;
        if let Some(both) = done.iter().find(|state| failed.contains(state)) {
            return Err(place.key("failed").error(format!("{both} is also listed as done")));
        }
        Ok(Arc::new(JobKind {
            name: name.to_owned(),
            id: job.id.required(&place.key("id"))?.clone(),
            poll: job.poll.required(&place.key("poll"))?.clone(),
            state: job.state.required(&place.key("state"))?.clone(),
            continues: job.continues.get().cloned(),
            aliases: job.aliases.values().cloned().collect(),
            cancel: job.cancel.get().cloned(),
            webhook: job.webhook.get().map(|field| UrlField::new(field.clone(), file.webhooks.allow_private.is_on())),
            done,
            failed,
            deadline: job.deadline.positive(&place.key("deadline"))?.unwrap_or(DEFAULT_DEADLINE),
        }))
    })
}
