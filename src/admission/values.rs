//! A bucket with `by` has a counter for each value, so one request can make many claims on it.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::domain::bucket::{Bucket, Counts};
use crate::domain::budget;
use crate::domain::counter::{Counter, Part};
use crate::domain::refusal::{Reason, Refusal};
use crate::limiter::Claim;

/// In one request, for one bucket. Each 800 of them are a call of the script, which other requests wait behind.
const MOST_VALUES: usize = 10_000;

/// `claim` is the one for requests without a value.
pub fn claim_on(value: &str, claim: Claim, bucket: &Bucket, owner: i64) -> Claim {
    let counter = claim.counter.divide(bucket.kind, Part::Value(value.as_bytes()));
    // Slots are gone when their requests end, so they need no tally.
    Claim { counter, detail: if claim.is_rate() { owner } else { 0 }, ..claim }
}

/// One claim for each different value. Each element takes a request's weight, or its part of the units or credits.
pub fn claims_on(list: &[String], claim: Claim, bucket: &Bucket, owner: i64) -> Result<Vec<Claim>, Refusal> {
    let mut occurrences = IndexMap::<&str, i64, RandomState>::default();
    for value in list {
        *occurrences.entry(value).or_default() += 1;
        if occurrences.len() > MOST_VALUES {
            let name = &bucket.name;
            let message = format!("a request may have at most {MOST_VALUES} different values for the limit `{name}`");
            return Err(Reason::InvalidRequest.because(message));
        }
    }
    let amount = |times: i64| match bucket.counts {
        Counts::Requests => claim.amount.saturating_mul(times),
        Counts::Units | Counts::Credits => budget::part(claim.amount, times, list.len() as i64),
    };
    let claims = occurrences.into_iter().map(|(value, times)| (claim_on(value, claim, bucket, owner), amount(times)));
    Ok(claims.map(|(claim, amount)| Claim { amount, ..claim }).collect())
}

/// Moves the claims on `crowded` counters to the one that `overflow` gives for their bucket.
pub fn share(claims: &mut Vec<Claim>, crowded: &HashSet<Counter>, overflow: impl Fn(&Claim) -> Counter) {
    let mut shared: Vec<Claim> = Vec::new();
    for claim in claims.extract_if(.., |claim| crowded.contains(&claim.counter)) {
        match shared.iter_mut().find(|known| known.tag == claim.tag) {
            Some(known) => known.amount = known.amount.saturating_add(claim.amount),
            None => shared.push(Claim { counter: overflow(&claim), detail: 0, ..claim }),
        }
    }
    // First, so that a long list which they refuse is refused by its first call.
    claims.splice(..0, shared);
}
