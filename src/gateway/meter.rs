//! Settles a stream that is charged by what passes, however it ends.
//!
//! Each has a task that does so. A body could not: it is dropped when its client leaves, and at shutdown it may be
//! waiting for a client that does not read.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::billing::{OpenStream, StreamEnd};
use crate::domain::stream::Gauge;
use crate::domain::stream_terms::StreamTerms;

#[derive(Default)]
pub struct Meters {
    tasks: TaskTracker,
    stopping: CancellationToken,
}

/// Dropping it settles the stream too.
pub struct Meter {
    pub gauge: Arc<Mutex<Gauge>>,
    began: Instant,
    longest: Option<Duration>,
    /// Says whether the backend broke the stream off.
    ended: oneshot::Sender<bool>,
    settled: JoinHandle<()>,
}

impl Meters {
    pub fn start(&self, open: Box<OpenStream>, terms: &StreamTerms, is_events: bool) -> Meter {
        let (gauge, began) = (Arc::new(Mutex::new(terms.gauge(is_events))), Instant::now());
        let ((ended, end), stopping, shared) = (oneshot::channel(), self.stopping.clone(), gauge.clone());
        let settled = self.tasks.spawn(async move {
            let is_broken = stopping.run_until_cancelled(end).await == Some(Ok(true));
            let passed = shared.lock().passed(began.elapsed());
            let end =
                if is_broken && passed.bytes == 0 { StreamEnd::BrokenByBackend } else { StreamEnd::Metered(passed) };
            open.close(end).await;
        });
        Meter { gauge, began, longest: terms.longest(), ended, settled }
    }

    /// Settles the streams that have outlasted the shutdown's grace.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Meter {
    /// Ready once the reserved seconds are used up.
    pub fn time_up(&self) -> impl Future<Output = ()> + Send + use<> {
        let deadline = self.longest.and_then(|longest| self.began.checked_add(longest));
        async move {
            match deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => pending().await,
            }
        }
    }

    /// Returns once the refund is made and the slots are free.
    pub async fn finish(self, is_broken: bool) {
        let _ = self.ended.send(is_broken);
        let _ = self.settled.await;
    }
}
