//! The webhook events of jobs and of periods.

use serde_json::json;
use serde_json::value::RawValue;

use crate::domain::id::AccountId;
use crate::domain::job_record::{Job, JobState};
use crate::domain::statement::{Statement, StatementView};
use crate::domain::webhook::{Event, EventKind};
use crate::store::Result;

/// Set if a poll or an operator has just settled the job. `credits` is what its submits keep.
pub fn of_job(before: JobState, job: &Job, credits: i64, last_poll: Option<&str>) -> Option<Event> {
    let kind = match (before, job.state) {
        // A job that was given up on may still deliver, and is then billed again.
        (JobState::Open | JobState::Expired, JobState::Done) => EventKind::JobCompleted,
        (JobState::Open, JobState::Failed | JobState::Expired) => EventKind::JobFailed,
        _ => return None,
    };
    let data = json!({ "job": job.key.id, "request_id": job.request, "credits": credits });
    // The poll of a job whose id two accounts were given may be the other's.
    let result = last_poll.filter(|_| !job.contested).and_then(|poll| RawValue::from_string(poll.to_owned()).ok());
    Some(Event { result, url: job.webhook.clone(), ..Event::new(job.account, kind, data) })
}

pub fn of_period(account: AccountId, statement: &Statement) -> Result<Event> {
    let mut data = serde_json::to_value(StatementView::new("", statement.clone(), true))?;
    // Every event is given its account's name when it is stored.
    data.as_object_mut().map(|fields| fields.shift_remove("account"));
    Ok(Event::new(account, EventKind::PeriodClosed, data))
}
