//! A limit on each wait for a body's next chunk. It costs nothing while chunks are ready.

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};

pub struct IdleTimeout {
    longest: Duration,
    waiting_since: Option<Instant>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl IdleTimeout {
    pub fn new(longest: Duration) -> Self {
        Self { longest, waiting_since: None, timer: None }
    }

    /// For when the body is pending.
    pub fn has_run_out(&mut self, context: &mut Context) -> bool {
        let deadline = *self.waiting_since.get_or_insert_with(Instant::now) + self.longest;
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if timer.deadline() != deadline {
            timer.as_mut().reset(deadline);
        }
        timer.as_mut().poll(context).is_ready()
    }

    /// For when the body is ready. Returns how long it was waited for.
    pub fn renew(&mut self) -> Duration {
        self.waiting_since.take().map_or(Duration::ZERO, |since| since.elapsed())
    }
}
