//! How a charge came about. The ledger keeps this with each entry, so it stays true whatever the configuration becomes.

use compact_str::CompactString;
use serde::{Deserialize, Serialize, Serializer};

use super::job::JobKey;

/// What is stored with one entry.
#[derive(Clone, Copy)]
pub enum Detail<'a> {
    Charge(&'a Explanation),
    /// The request was made free at the last moment, and this replaces its outcome.
    Rejected(&'a Explanation, &'static str),
    Change(Change),
}

/// Of a request's first entry.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Explanation {
    /// Those charged.
    pub units: i64,
    pub reserved: i64,
    pub price: CompactString,
    /// What made it free or charged.
    pub outcome: CompactString,
    #[serde(default)]
    pub job: Option<Box<JobKey>>,
}

/// Of a later entry.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub reason: ChangeReason,
    /// Those that stay charged, if that is known.
    pub units: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeReason {
    JobDone,
    JobFailed,
    JobExpired,
    JobContested,
    JobEndedByOperator,
    RefundedByOperator,
    StreamEmpty,
    StreamBroken,
    StreamEnded,
    NotConfirmed,
}

/// Every charge has an explanation, so that is stored as a short list, without names.
impl Serialize for Detail<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Charge(Explanation { units, reserved, price, outcome, job }) => match job {
                Some(job) => (units, reserved, price, outcome, job).serialize(serializer),
                None => (units, reserved, price, outcome).serialize(serializer),
            },
            Self::Rejected(Explanation { reserved, price, .. }, outcome) => {
                (0, reserved, price, outcome).serialize(serializer)
            }
            Self::Change(change) => change.serialize(serializer),
        }
    }
}

impl ChangeReason {
    pub fn leaving(self, units: i64) -> Change {
        Change { reason: self, units: Some(units) }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::JobDone => "the job cost less than was reserved",
            Self::JobFailed => "the job failed, so only what it delivered is charged",
            Self::JobExpired => "the job expired, so only what it delivered is charged",
            Self::JobContested => "the backend gave the job's id to another account too",
            Self::JobEndedByOperator => "an operator ended the job",
            Self::RefundedByOperator => "an operator refunded the request",
            Self::StreamEmpty => "the response was empty",
            Self::StreamBroken => "the backend broke off the response",
            Self::StreamEnded => "the stream ended before its reservation was used up",
            Self::NotConfirmed => "the charge was not confirmed in time, so the client got an error",
        }
    }
}
