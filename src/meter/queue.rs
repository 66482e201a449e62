//! Lines of requests that wait for a slot. Only the oldest of each asks the limiter.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::domain::counter::Counter;

/// For one counter on one replica. Past it, a request is refused at once.
const LONGEST_LINE: usize = 10_000;
/// The oldest asks again and again, rather than being woken, so that other replicas get their turn too.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// Tokio's mutex is handed on in order of arrival, which makes it a line.
type Line = Arc<tokio::sync::Mutex<()>>;

#[derive(Default)]
pub struct Queues(Mutex<HashMap<Counter, (Line, usize)>>);

/// A place in one line. Dropping it leaves the line.
pub struct Place<'a> {
    queues: &'a Queues,
    counter: Counter,
    turn: Option<OwnedMutexGuard<()>>,
    pause: Duration,
}

/// The line is full, or the wait is over.
pub struct GiveUp;

impl Queues {
    pub fn has_line(&self, counter: Counter) -> bool {
        self.0.lock().contains_key(&counter)
    }

    /// Returns when it is worth asking for `counter` again. A place in another line is given up.
    pub async fn wait<'a>(
        &'a self,
        counter: Counter,
        place: &mut Option<Place<'a>>,
        deadline: Instant,
    ) -> Result<(), GiveUp> {
        if Instant::now() >= deadline {
            return Err(GiveUp);
        }
        if let Some(place) = place.as_mut().filter(|place| place.counter == counter) {
            sleep_until(deadline.min(Instant::now() + place.pause)).await;
            place.pause = LONGEST_PAUSE.min(place.pause * 2);
            return Ok(());
        }
        *place = None;
        let line = self.join(counter)?;
        let place = place.insert(Place { queues: self, counter, turn: None, pause: SHORTEST_PAUSE });
        place.turn = Some(timeout_at(deadline, line.lock_owned()).await.map_err(|_| GiveUp)?);
        Ok(())
    }

    fn join(&self, counter: Counter) -> Result<Line, GiveUp> {
        let mut lines = self.0.lock();
        let (line, length) = lines.entry(counter).or_default();
        if *length >= LONGEST_LINE {
            return Err(GiveUp);
        }
        *length += 1;
        Ok(line.clone())
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut lines = self.queues.0.lock();
        if let Some((_, length)) = lines.get_mut(&self.counter) {
            *length -= 1;
            if *length == 0 {
                lines.remove(&self.counter);
            }
        }
    }
}
