//! What a gateway has to record. Recording any of it twice is harmless.

use serde::{Deserialize, Serialize};

use crate::domain::budget::{BudgetReturn, BudgetShare};
use crate::domain::counter::Snapshot;
use crate::domain::explanation::{Change, ChangeReason, Explanation};
use crate::domain::id::{AccountId, RequestId, TokenId};
use crate::domain::job::JobKey;
use crate::domain::job_record::{Job, Observation};
use crate::domain::time::Millis;
use crate::store::ledger::EntryKind;

pub enum Work {
    Charge(Charge),
    Amendment(Box<Amendment>),
}

pub struct Charge {
    pub account: AccountId,
    pub token: TokenId,
    pub request: RequestId,
    /// Unset on a route without a cost, whose requests are not listed.
    pub route: Option<String>,
    pub status: u16,
    pub credits: i64,
    pub explanation: Explanation,
    /// Credits that have expired since then still pay for it.
    pub reserved_at: Millis,
    /// The job that it opens, or adds to if the account already has that id.
    pub job: Option<Box<Job>>,
    /// Further ids of that job.
    pub aliases: Vec<String>,
    pub key: Option<Box<KeyedResponse>>,
}

/// What a repeat under an idempotency key will get.
pub struct KeyedResponse {
    pub digest: String,
    /// Unset if it was streamed or too large.
    pub response: Option<Vec<u8>>,
}

/// A change to what was charged earlier. It is tried until it is recorded, by any replica.
#[derive(Clone, Serialize, Deserialize)]
pub enum Amendment {
    Refund(Refund),
    Poll {
        account: AccountId,
        job: JobKey,
        observation: Observation,
        /// The poll's JSON, for the job's event, if it settles the job and is small enough.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        result: Option<String>,
    },
    /// An operator ends a job.
    End {
        account: AccountId,
        job: JobKey,
        refund: bool,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Refund {
    pub kind: EntryKind,
    pub account: AccountId,
    pub request: String,
    /// How much of the request's charge stands.
    pub keep: i64,
    pub change: Change,
    /// The job that the request leaves.
    pub job: Option<JobKey>,
    /// The digest of an idempotency key that can be used again.
    pub key: Option<String>,
    /// Those that keep the request's charge.
    #[serde(default)]
    pub budgets: Vec<BudgetShare>,
}

#[derive(Default)]
pub struct Recorded {
    /// What a charge came to.
    pub credits: i64,
    /// The balance just after, and the job slots that are concerned.
    pub snapshots: Vec<Snapshot>,
    pub rejection: Option<Rejection>,
    /// What an amendment gives back to budgets.
    pub budget_returns: Vec<BudgetReturn>,
}

/// Why a response is free, and must not reach its client.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rejection {
    /// Another request has taken over its idempotency key.
    Superseded,
    /// The backend has given its job's id to another account too.
    Contested,
}

impl Rejection {
    /// As the outcome in its explanation.
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Superseded => "another request took over its idempotency key: free",
            Self::Contested => "its job's id was another account's: free",
        }
    }
}

impl Recorded {
    pub fn balance(&self) -> Option<Snapshot> {
        self.snapshots.iter().copied().find(|snapshot| snapshot.counter.is_balance())
    }
}

impl Work {
    pub fn account(&self) -> AccountId {
        match self {
            Self::Charge(charge) => charge.account,
            Self::Amendment(amendment) => match **amendment {
                Amendment::Refund(Refund { account, .. })
                | Amendment::Poll { account, .. }
                | Amendment::End { account, .. } => account,
            },
        }
    }

    pub fn job(&self) -> Option<&JobKey> {
        match self {
            Self::Charge(charge) => charge.job.as_ref().map(|job| &job.key),
            Self::Amendment(amendment) => match &**amendment {
                Amendment::Refund(refund) => refund.job.as_ref(),
                Amendment::Poll { job, .. } | Amendment::End { job, .. } => Some(job),
            },
        }
    }

    /// The job that it opens, if that has aliases.
    pub fn aliases(&self) -> Option<(&Job, &[String])> {
        let Self::Charge(Charge { job: Some(job), aliases, .. }) = self else { return None };
        (!aliases.is_empty()).then_some((job, aliases))
    }

    /// The size of the response that it stores.
    pub fn bytes(&self) -> usize {
        if let Self::Amendment(amendment) = self
            && let Amendment::Poll { result, .. } = &**amendment
        {
            return result.as_ref().map_or(0, String::len);
        }
        let Self::Charge(Charge { key: Some(key), .. }) = self else { return 0 };
        key.response.as_ref().map_or(0, Vec::len)
    }
}

impl Charge {
    /// What undoes this charge, should it turn out to have been committed.
    pub fn reversal(&self) -> Refund {
        Refund {
            kind: EntryKind::Reversal,
            account: self.account,
            request: self.request.to_string(),
            keep: 0,
            change: ChangeReason::NotConfirmed.leaving(0),
            job: self.job.as_ref().map(|job| job.key.clone()),
            key: self.key.as_ref().map(|key| key.digest.clone()),
            // A request whose charge failed gives its budgets everything back itself.
            budgets: Vec::new(),
        }
    }
}
