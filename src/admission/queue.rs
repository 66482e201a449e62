//! Queues of requests that wait for a slot. The oldest of each asks the limiter, and when it finds several slots
//! free, as many of the next ask together.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::domain::counter::Counter;

/// For one counter on one replica. Past it, a request is refused at once.
const LONGEST_QUEUE: usize = 10_000;
/// The oldest asks again and again, rather than being woken, so that other replicas get their turn too.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Queues(Mutex<HashMap<Counter, Queue>>);

#[derive(Default)]
struct Queue {
    /// By waiter number, and so oldest first.
    asleep: BTreeMap<u64, oneshot::Sender<()>>,
    /// With those that are awake.
    length: usize,
    waiters: u64,
}

/// A request's position in one queue. Dropping it leaves the queue.
pub struct Waiter<'a> {
    queues: &'a Queues,
    pub counter: Counter,
    number: u64,
    pause: Duration,
    /// The slots that were still free after this request took its own.
    pub free_slots: usize,
}

/// The queue is full, or the wait is over.
pub struct GiveUp;

impl Queues {
    pub fn has_queue(&self, counter: Counter) -> bool {
        self.0.lock().contains_key(&counter)
    }

    /// Returns when it is worth asking for `counter` again. A waiter for another queue is given up.
    pub async fn wait<'a>(
        &'a self,
        counter: Counter,
        waiter: &mut Option<Waiter<'a>>,
        deadline: Instant,
    ) -> Result<(), GiveUp> {
        if Instant::now() >= deadline {
            return Err(GiveUp);
        }
        let waiter = match waiter.take().filter(|waiter| waiter.counter == counter) {
            Some(mut known) => {
                sleep_until(deadline.min(Instant::now() + known.pause)).await;
                known.pause = LONGEST_PAUSE.min(known.pause * 2);
                waiter.insert(known)
            }
            None => waiter.insert(self.join(counter)?),
        };
        let (wake, woken) = oneshot::channel();
        if let Some(queue) = self.0.lock().get_mut(&counter) {
            queue.asleep.insert(waiter.number, wake);
            queue.keep_awake(1);
        }
        timeout_at(deadline, woken).await.map(drop).map_err(|_| GiveUp)
    }

    fn join(&self, counter: Counter) -> Result<Waiter<'_>, GiveUp> {
        let mut queues = self.0.lock();
        let queue = queues.entry(counter).or_default();
        if queue.length >= LONGEST_QUEUE {
            return Err(GiveUp);
        }
        queue.length += 1;
        queue.waiters += 1;
        Ok(Waiter { queues: self, counter, number: queue.waiters, pause: SHORTEST_PAUSE, free_slots: 0 })
    }
}

impl Queue {
    fn keep_awake(&mut self, count: usize) {
        while self.length - self.asleep.len() < count
            && let Some((_, wake)) = self.asleep.pop_first()
        {
            let _ = wake.send(());
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut queues = self.queues.0.lock();
        let Some(queue) = queues.get_mut(&self.counter) else { return };
        queue.asleep.remove(&self.number);
        queue.length -= 1;
        queue.keep_awake(self.free_slots.max(1));
        if queue.length == 0 {
            queues.remove(&self.counter);
        }
    }
}
