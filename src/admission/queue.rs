//! Queues of requests that wait for a slot or a token. Accounts take turns, and each one's requests go oldest first.
//! The request whose turn it is asks the limiter, and when it finds room for several, as many of the next ask together.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::domain::counter::Counter;
use crate::domain::id::AccountId;
use crate::limiter::{Claim, Measure};

/// For one account and one counter, on one replica. Past it, a request is refused at once.
const LONGEST_LINE: usize = 10_000;
/// For a slot, a request asks again and again, rather than being woken, so that other replicas get their turn too.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);
/// Estimating a wait looks at no more accounts than this. Too low an estimate only delays a refusal.
const MOST_ESTIMATED: usize = 100;

#[derive(Default)]
pub struct Queues(Mutex<HashMap<Counter, Queue>>);

/// Waiters and turns are both numbered from `numbers`, so a lower number is always older.
#[derive(Default)]
struct Queue {
    lines: HashMap<AccountId, Line>,
    /// The accounts that have a waiter asleep.
    turns: BTreeMap<u64, AccountId>,
    awake: usize,
    numbers: u64,
}

/// One account's waiters.
#[derive(Default)]
struct Line {
    asleep: BTreeMap<u64, oneshot::Sender<()>>,
    /// With those that are awake.
    length: usize,
    units: i64,
    turn: u64,
}

/// A request's position in one queue. Dropping it leaves the queue.
pub struct Waiter<'a> {
    queues: &'a Queues,
    pub counter: Counter,
    account: AccountId,
    number: u64,
    units: i64,
    pause: Duration,
    /// How many more such requests there was room for after this one.
    pub room_for: usize,
}

/// The queue is full, or the request's turn does not come in time. A token bucket knows about when it would.
pub struct GiveUp(pub Duration);

impl Queues {
    pub fn has_queue(&self, counter: Counter) -> bool {
        self.0.lock().contains_key(&counter)
    }

    /// Returns when it is worth making the `obstacle` again. A waiter for another queue is given up.
    pub async fn wait<'a>(
        &'a self,
        obstacle: &Claim,
        account: AccountId,
        waiter: &mut Option<Waiter<'a>>,
        deadline: Instant,
    ) -> Result<(), GiveUp> {
        let time_left = deadline.saturating_duration_since(Instant::now());
        let refill = refill_time(obstacle, 0);
        if time_left.is_zero() || refill > time_left {
            return Err(GiveUp(refill));
        }
        match waiter.take().filter(|waiter| waiter.counter == obstacle.counter) {
            Some(known) => {
                let known = waiter.insert(known);
                let pause = if refill.is_zero() { known.pause } else { refill };
                known.pause = LONGEST_PAUSE.min(known.pause * 2);
                sleep_until(deadline.min(Instant::now() + pause)).await;
                Ok(())
            }
            None => {
                let (joined, woken) = self.join(obstacle, account, time_left)?;
                *waiter = Some(joined);
                timeout_at(deadline, woken).await.map(drop).map_err(|_| GiveUp(Duration::ZERO))
            }
        }
    }

    fn join(
        &self,
        obstacle: &Claim,
        account: AccountId,
        time_left: Duration,
    ) -> Result<(Waiter<'_>, oneshot::Receiver<()>), GiveUp> {
        let (mut queues, counter, units) = (self.0.lock(), obstacle.counter, obstacle.amount);
        if let Some(queue) = queues.get(&counter) {
            let length = queue.lines.get(&account).map_or(0, |line| line.length);
            let wait = refill_time(obstacle, queue.units_before(length + 1));
            if length >= LONGEST_LINE || wait > time_left {
                return Err(GiveUp(wait));
            }
        }
        let (queue, (wake, woken)) = (queues.entry(counter).or_default(), oneshot::channel());
        queue.numbers += 1;
        let (number, line) = (queue.numbers, queue.lines.entry(account).or_default());
        (line.length, line.units) = (line.length + 1, line.units.saturating_add(units));
        line.asleep.insert(number, wake);
        if line.asleep.len() == 1 {
            queue.send_to_back(account);
        }
        queue.keep_awake(1);
        Ok((Waiter { queues: self, counter, account, number, units, pause: SHORTEST_PAUSE, room_for: 0 }, woken))
    }
}

impl Queue {
    /// What is taken before a request that is served in this round of turns.
    fn units_before(&self, round: usize) -> i64 {
        let before = |line: &Line| line.units / line.length as i64 * line.length.min(round) as i64;
        self.lines.values().take(MOST_ESTIMATED).map(before).fold(0, i64::saturating_add)
    }

    fn keep_awake(&mut self, count: usize) {
        while self.awake < count
            && let Some((_, account)) = self.turns.pop_first()
        {
            if let Some((_, wake)) = self.lines.get_mut(&account).and_then(|line| line.asleep.pop_first()) {
                let _ = wake.send(());
                self.awake += 1;
            }
            self.send_to_back(account);
        }
    }

    /// Gives the account the last turn, or none if it has no waiter asleep.
    fn send_to_back(&mut self, account: AccountId) {
        let Some(line) = self.lines.get_mut(&account) else { return };
        self.turns.remove(&line.turn);
        if !line.asleep.is_empty() {
            self.numbers += 1;
            line.turn = self.numbers;
            self.turns.insert(line.turn, account);
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut queues = self.queues.0.lock();
        let Some(queue) = queues.get_mut(&self.counter) else { return };
        let Some(line) = queue.lines.get_mut(&self.account) else { return };
        (line.length, line.units) = (line.length - 1, line.units.saturating_sub(self.units));
        let (was_awake, is_last) = (line.asleep.remove(&self.number).is_none(), line.length == 0);
        // An account that has just had its turn goes behind those that came meanwhile.
        if was_awake || line.asleep.is_empty() {
            queue.send_to_back(self.account);
        }
        if is_last {
            queue.lines.remove(&self.account);
        }
        queue.awake -= usize::from(was_awake);
        queue.keep_awake(self.room_for.max(1));
        if queue.lines.is_empty() {
            queues.remove(&self.counter);
        }
    }
}

/// How long a token bucket takes to have room for the claim, after `before` other units. Slots have no such time.
fn refill_time(claim: &Claim, before: i64) -> Duration {
    if claim.measure != Measure::TokenBucket {
        return Duration::ZERO;
    }
    // With room for the claim, part of the next unit may have been earned already.
    let units =
        if claim.is_over_limit() { before } else { before.saturating_add(claim.amount - claim.reading.left - 1) };
    let millis = units.max(0) as f64 * claim.period.millis() as f64 / claim.limit.max(1) as f64;
    Duration::from_millis((millis as u64).saturating_add(claim.reading.wait.unsigned_abs()))
}
