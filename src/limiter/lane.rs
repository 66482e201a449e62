//! Gathers the steps for one partition into batches. While one runs, the next gathers; none waits to fill.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use super::call::{MOST_CLAIMS, Mode};
use super::claim::{Claim, is_granted};
use super::partition::Partition;
use super::pool::{Fault, Pooled};

/// Renews the replica's lease, and notices a fault, while there is no traffic.
const HEARTBEAT: Duration = Duration::from_millis(500);
const BEATS_BETWEEN_CLEANUPS: u64 = 120;
const RECONNECT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Lane {
    inbox: mpsc::UnboundedSender<Message>,
    status: Arc<Status>,
}

#[derive(Default)]
struct Status {
    on_redis: AtomicBool,
    epoch: AtomicI64,
}

/// A step with its readings. Dropped, it releases the slots and credits that it still holds.
pub struct Receipt {
    pub claims: Vec<Claim>,
    pub epoch: i64,
    /// Set while something is held.
    pub holding: Option<Lane>,
}

enum Message {
    Step(Step),
    Beat,
    Connected(Result<Pooled, Fault>),
    Leave(oneshot::Sender<()>),
}

struct Step {
    claims: Vec<Claim>,
    reply: Option<oneshot::Sender<Receipt>>,
}

struct Worker {
    lane: Lane,
    partition: Partition,
    steps: Vec<Vec<Claim>>,
    replies: Vec<Option<oneshot::Sender<Receipt>>>,
    claims: usize,
    beats: u64,
    outage_logged: bool,
}

impl Lane {
    /// Returns after the first attempt to reach Redis, however that went.
    pub async fn start(partition: Partition) -> Self {
        let (inbox, messages) = mpsc::unbounded_channel();
        let lane = Self { inbox, status: Arc::default() };
        let mut worker = Worker {
            lane: lane.clone(),
            partition,
            steps: Vec::new(),
            replies: Vec::new(),
            claims: 0,
            beats: 0,
            outage_logged: false,
        };
        if let Some(redis) = &worker.partition.redis {
            let first = redis.remote.pool.get().await;
            worker.connected(first).await;
        }
        tokio::spawn(worker.run(messages));
        let heart = lane.inbox.clone();
        tokio::spawn(async move {
            while heart.send(Message::Beat).is_ok() {
                sleep(HEARTBEAT).await;
            }
        });
        lane
    }

    pub fn is_on_redis(&self) -> bool {
        self.status.on_redis.load(Relaxed)
    }

    pub fn epoch(&self) -> i64 {
        self.status.epoch.load(Relaxed)
    }

    /// Queues the step at once. There is no receipt if no host could run it.
    pub fn ask(&self, claims: Vec<Claim>) -> oneshot::Receiver<Receipt> {
        let (reply, receipt) = oneshot::channel();
        let _ = self.inbox.send(Message::Step(Step { claims, reply: Some(reply) }));
        receipt
    }

    pub fn tell(&self, claims: Vec<Claim>) {
        let _ = self.inbox.send(Message::Step(Step { claims, reply: None }));
    }

    /// Runs what is queued, then leaves the roster, so that others need not wait for the lease to lapse.
    pub async fn leave(&self) {
        let (done, left) = oneshot::channel();
        let _ = self.inbox.send(Message::Leave(done));
        let _ = left.await;
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(lane) = self.holding.take() {
            lane.tell(self.claims.iter().filter(|claim| claim.holds()).map(Claim::undoing).collect());
        }
    }
}

impl Worker {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        let mut messages = Vec::new();
        while inbox.recv_many(&mut messages, usize::MAX).await > 0 {
            if messages.len() > 1 {
                // Under load, what has reached the sockets meanwhile can share this call. Nothing is waited for.
                tokio::task::yield_now().await;
                messages.extend(std::iter::from_fn(|| inbox.try_recv().ok()).take(MOST_CLAIMS));
            }
            let mut mode = Mode::Run;
            for message in messages.drain(..) {
                match message {
                    Message::Step(step) => {
                        if self.claims + step.claims.len() > MOST_CLAIMS {
                            self.flush(Mode::Run).await;
                        }
                        self.claims += step.claims.len().max(1);
                        self.steps.push(step.claims);
                        self.replies.push(step.reply);
                    }
                    Message::Beat => {
                        mode = Mode::Sweep;
                        self.beats += 1;
                        if self.beats.is_multiple_of(BEATS_BETWEEN_CLEANUPS) {
                            self.partition.forget_stale();
                        }
                    }
                    Message::Connected(result) => self.connected(result).await,
                    Message::Leave(done) => {
                        self.flush(Mode::Leave).await;
                        return drop(done);
                    }
                }
            }
            if mode == Mode::Sweep || !self.steps.is_empty() {
                self.flush(mode).await;
            }
        }
    }

    async fn flush(&mut self, mode: Mode) {
        let ran = self.partition.run(mode, &mut self.steps).await;
        self.lane.status.on_redis.store(self.partition.is_on_redis(), Relaxed);
        self.lane.status.epoch.store(self.partition.epoch(), Relaxed);
        match ran.fault {
            Some(fault) => self.reconnect(&fault),
            None if self.partition.is_on_redis() && std::mem::take(&mut self.outage_logged) => {
                tracing::info!("Redis is back, and limits are shared again");
            }
            None => {}
        }
        self.claims = 0;
        for (claims, reply) in self.steps.drain(..).zip(self.replies.drain(..)) {
            if let Some(reply) = reply.filter(|_| ran.answered) {
                let holds = is_granted(&claims) && claims.iter().any(Claim::holds);
                // If nobody waits any more, the receipt is dropped here, and so lets go.
                let _ = reply.send(Receipt {
                    claims,
                    epoch: self.partition.epoch(),
                    holding: holds.then(|| self.lane.clone()),
                });
            }
        }
    }

    async fn connected(&mut self, result: Result<Pooled, Fault>) {
        match result {
            Ok(connection) => {
                self.partition.switch(Some(connection));
                self.flush(Mode::Run).await;
            }
            Err(fault) => self.reconnect(&fault),
        }
    }

    fn reconnect(&mut self, fault: &Fault) {
        if !std::mem::replace(&mut self.outage_logged, true) {
            tracing::error!(error = %fault, "Redis is down; `redis.on_failure` applies until it is back");
        }
        if let Some(redis) = &self.partition.redis {
            let (pool, inbox) = (redis.remote.pool.clone(), self.lane.inbox.clone());
            tokio::spawn(async move {
                sleep(RECONNECT_INTERVAL).await;
                let _ = inbox.send(Message::Connected(pool.get().await));
            });
        }
    }
}
