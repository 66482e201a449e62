//! A request's way from its quote to the backend: the checks before admission, and what is taken after it.

use futures_util::future::try_join_all;
use http::Method;

use super::keys::{Claim, Lease, Prior};
use super::quote::Quote;
use super::replay;
use super::state::Billing;
use crate::admission::{Denial, Ticket};
use crate::config::{Config, Route};
use crate::domain::account::Caller;
use crate::domain::id::{AccountId, RequestId};
use crate::domain::job::{JobKey, no_such_job};
use crate::domain::job_record::{Job, JobState};
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::time::Millis;
use crate::limiter::Release;
use crate::store::idempotency::KeyRow;

/// Who is calling which route.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub config: &'a Config,
    pub id: RequestId,
    pub route: &'a Route,
    pub caller: Option<&'a Caller>,
}

/// A quoted request that may be admitted: its jobs are its own, and its charge could be recorded.
pub struct Purchase<'a> {
    call: Call<'a>,
    pub quote: Quote,
    jobs: NamedJobs,
    key: Option<Box<Claim>>,
    /// The stored response of an earlier request with the same key.
    earlier: Option<Box<KeyRow>>,
}

#[derive(Default)]
pub struct NamedJobs {
    /// Those that a poll can still bill.
    pub billable: Vec<JobKey>,
    /// The request goes where this one is.
    pub first: Option<Box<Job>>,
    must_poll_first: bool,
}

pub enum Begun<'a> {
    Sale(Box<Sale<'a>>),
    /// It gets an earlier request's response.
    Repeat(Box<KeyRow>, Box<Ticket<'a>>),
}

/// An admitted request that is to be forwarded, and then settled.
pub struct Sale<'a> {
    pub(super) call: Call<'a>,
    pub quote: Quote,
    pub(super) reserved_at: Millis,
    pub(super) ticket: Ticket<'a>,
    pub(super) key: Option<Box<Lease>>,
    pub jobs: NamedJobs,
}

impl Call<'_> {
    /// Callers of public routes count as one account.
    pub fn account(&self) -> AccountId {
        self.caller.map_or(AccountId::NOBODY, |caller| caller.account.id)
    }
}

impl Purchase<'_> {
    pub fn is_repeat(&self) -> bool {
        self.earlier.is_some()
    }
}

impl Sale<'_> {
    /// Whether the outcome, the charge or a job depends on what the response holds.
    pub fn depends_on_body(&self) -> bool {
        let (route, outcomes) = (self.call.route, &self.call.config.outcomes);
        let for_outcomes = if route.is_recorded() { outcomes.read_bodies() } else { outcomes.read_bodies_for_busy() };
        for_outcomes || route.starts_job.is_some() || !self.jobs.billable.is_empty() || route.cost.reads_body()
    }

    /// A stream that is counted is not stored, since a repeat would get the part that was not paid for too.
    pub fn stores_response(&self) -> bool {
        self.key.is_some() && !self.quote.terms.counts_a_stream()
    }
}

impl Billing {
    /// Only reads, so that a request which a limit then refuses has written nothing.
    pub async fn check<'a>(
        &self,
        call: Call<'a>,
        quote: Quote,
        key: Option<Box<Claim>>,
        method: &Method,
    ) -> Result<Purchase<'a>, Refusal> {
        let mut purchase = Purchase { call, quote, jobs: NamedJobs::default(), key, earlier: None };
        if !purchase.quote.jobs.is_empty() {
            purchase.jobs = Box::pin(self.own_jobs(call, &purchase.quote.jobs, method)).await?;
        }
        if let Some(key) = &purchase.key {
            let prior = Box::pin(self.keys.look_up(key)).await.map_err(|_| Refusal::unavailable())?;
            purchase.earlier = prior.map(repeat).transpose()?;
        }
        if call.route.is_recorded() && !purchase.is_repeat() {
            self.ledger.check_ready(call.account())?;
        }
        Ok(purchase)
    }

    /// Takes the idempotency key, unless another request has taken it meanwhile.
    pub async fn begin<'a>(&self, purchase: Purchase<'a>, mut ticket: Ticket<'a>) -> Result<Begun<'a>, Denial> {
        let (Purchase { call, quote, jobs, key: claim, earlier }, mut key) = (purchase, None);
        let reserved_at = self.store.now();
        if let Some(stored) = earlier {
            return Ok(Begun::Repeat(stored, Box::new(ticket)));
        }
        if let Some(claim) = claim {
            let claimed = Box::pin(self.keys.claim(*claim)).await.map_err(|_| Refusal::unavailable());
            match claimed.map(|claimed| claimed.map_err(repeat)) {
                Ok(Ok(lease)) => key = Some(Box::new(lease)),
                Ok(Err(Ok(stored))) => return Ok(Begun::Repeat(stored, Box::new(ticket))),
                Ok(Err(Err(refusal))) | Err(refusal) => {
                    Box::pin(ticket.release(Release::Everything, &[])).await;
                    return Err(ticket.deny(refusal));
                }
            }
        }
        if jobs.must_poll_first {
            Box::pin(self.poll_for(&jobs.billable, &mut ticket)).await;
        }
        Ok(Begun::Sale(Box::new(Sale { call, quote, reserved_at, ticket, key, jobs })))
    }

    async fn own_jobs(&self, call: Call<'_>, keys: &[JobKey], method: &Method) -> Result<NamedJobs, Refusal> {
        // A request that changes a job may make the backend forget what it had delivered.
        let mut named = NamedJobs { must_poll_first: !method.is_safe(), ..NamedJobs::default() };
        let has_aliases = |key: &JobKey| call.config.jobs.get(&key.kind).is_some_and(|kind| !kind.aliases.is_empty());
        let found = try_join_all(keys.iter().map(|key| self.jobs.find(key, has_aliases(key))));
        for job in found.await.map_err(|_| Refusal::unavailable())? {
            // Another's job and no job get the same response.
            let job = job.filter(|job| job.account == call.account() && !job.contested).ok_or_else(no_such_job)?;
            // The gateway no longer follows it, and what it has delivered since would be free.
            named.must_poll_first |= job.state == JobState::Expired;
            named.billable.extend(job.is_billable().then(|| job.key.clone()));
            named.first.get_or_insert_with(|| Box::new(job));
        }
        Ok(named)
    }
}

fn repeat(prior: Prior) -> Result<Box<KeyRow>, Refusal> {
    match prior {
        Prior::Stored(key) => Ok(Box::new(key)),
        Prior::Conflict => Err(replay::conflict()),
        Prior::Mismatch => {
            Err(Reason::IdempotencyMismatch.because("this idempotency key was used for a different request"))
        }
    }
}
