//! Repeats a refusal whose end is known, so that a client far past its limit costs Redis almost nothing.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::domain::counter::Counter;
use crate::limiter::{Action, Claim, Measure, Verdict};

/// A refusal is repeated for at most this long, which bounds how late a loss of Redis's data is noticed.
const LONGEST: Duration = Duration::from_millis(250);
/// After this many refusals within that time, they are cached. A slower client is always put to the limiter.
const CACHE_AFTER: u32 = 16;
/// All are forgotten at once past this.
const MOST_REMEMBERED: usize = 10_000;

/// By the first counter that a request draws on.
#[derive(Default)]
pub struct RefusalCache(Mutex<HashMap<Counter, Refused>>);

struct Refused {
    claims: Vec<Claim>,
    times: u32,
    until: Instant,
}

impl RefusalCache {
    /// The same claims include the same limits, so a raised limit is never held to an old refusal.
    pub fn repeat(&self, claims: &[Claim]) -> Option<Verdict> {
        let cache = self.0.lock();
        let known = cache
            .get(&claims.first()?.counter)
            .filter(|known| known.times >= CACHE_AFTER && Instant::now() < known.until)?;
        known.is_of(claims).then(|| Verdict::repeated(known.claims.clone()))
    }

    /// Notes a refusal of claims that were put at `asked`.
    pub fn note(&self, verdict: &Verdict, asked: Instant) {
        let claims: Vec<Claim> = verdict.claims().copied().collect();
        let wait = claims.iter().filter(|claim| claim.is_over_limit()).map(|claim| claim.reading.wait).min();
        let Some((first, wait)) = claims.first().zip(wait).filter(|_| claims.iter().all(is_settled)) else { return };
        let until = asked + LONGEST.min(Duration::from_millis(wait.unsigned_abs() - 1));
        let mut cache = self.0.lock();
        if cache.len() >= MOST_REMEMBERED {
            cache.clear();
        }
        match cache.get_mut(&first.counter).filter(|known| known.is_of(&claims) && asked < known.until + LONGEST) {
            // It stays cached for as long as the client comes straight back.
            Some(known) if known.times >= CACHE_AFTER => *known = Refused { claims, times: CACHE_AFTER, until },
            Some(known) if asked < known.until => known.times += 1,
            _ => drop(cache.insert(first.counter, Refused { claims, times: 1, until })),
        }
    }
}

impl Refused {
    fn is_of(&self, claims: &[Claim]) -> bool {
        let terms = |claim: &Claim| (claim.counter, claim.action, claim.amount, claim.limit, claim.period, claim.tag);
        self.claims.iter().map(terms).eq(claims.iter().map(terms))
    }
}

/// Whether no other request can change what this claim adds to the refusal before its wait is over.
fn is_settled(claim: &Claim) -> bool {
    match claim.measure {
        // A lack of credits is refused first, and the balance is shown.
        Measure::Balance => false,
        // Any response can give credits back.
        _ if claim.is_budget && claim.is_over_limit() => false,
        _ if !claim.is_over_limit() => claim.action == Action::Take,
        Measure::Window => claim.reading.left <= 0 && claim.action == Action::Take,
        Measure::SlidingWindow | Measure::TokenBucket => claim.amount == 1 && claim.action == Action::Take,
        Measure::Slots | Measure::JobSlots => false,
    }
}
