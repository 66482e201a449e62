//! Gathers the steps for one partition into batches. While one runs, the next gathers; none waits to fill.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::call::{MOST_CLAIMS, Mode};
use super::claim::{Claim, is_granted};
use super::partition::Partition;
use super::pool::{Fault, Pooled};
use super::remote::grace;
use crate::batch::{self, Queue};
use crate::supervisor;

/// Renews the replica's lease, and notices a fault, while there is no traffic.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// Between sweeps that find much to forget. It allows some 80,000 counters a second, and leaves most time to requests.
const SWEEP_PAUSE: Duration = Duration::from_millis(2);
/// The pause before connecting again varies, or a cluster's many TLS handshakes could keep timing out together.
const RECONNECT_AFTER_MILLIS: Range<u64> = 50..600;

#[derive(Clone)]
pub struct PartitionQueue {
    inbox: Queue<Message>,
    status: Arc<Status>,
}

#[derive(Default)]
struct Status {
    on_redis: AtomicBool,
    epoch: AtomicI64,
    /// Redis's timeout, and what ends the call under way.
    redis: Option<(Duration, Arc<Notify>)>,
}

/// A step with its readings. Dropped, it releases the slots and credits that it still holds.
pub struct Receipt {
    pub claims: Vec<Claim>,
    pub epoch: i64,
    /// How long its request has waited for Redis, in this step and earlier ones.
    pub waited: Duration,
    /// Set while something is held.
    pub holding: Option<PartitionQueue>,
}

enum Message {
    Step(Vec<Claim>, Option<Waiter>),
    Visit(Box<dyn FnOnce(&mut Partition) + Send>),
    Beat,
    Sweep,
    Restore,
    Connected(Result<Pooled, Fault>),
    Leave(oneshot::Sender<()>),
}

struct Waiter {
    reply: oneshot::Sender<Receipt>,
    queued_at: Instant,
    waited_before: Duration,
}

struct Worker {
    queue: PartitionQueue,
    partition: Partition,
    steps: Vec<Vec<Claim>>,
    waiters: Vec<Option<Waiter>>,
    claims: usize,
    /// When the last batch ended. A wait since then was for this process, not for Redis.
    idle_since: Instant,
    sweep_queued: bool,
    restore_queued: bool,
    outage_logged: bool,
    has_left: bool,
}

impl PartitionQueue {
    /// Returns after the first attempt to reach Redis, however that went.
    pub async fn start(partition: Partition) -> Self {
        let redis = partition.redis.as_ref().map(|redis| (redis.timeout, redis.interrupt.clone()));
        let queue = Self { inbox: Queue::default(), status: Arc::new(Status { redis, ..Status::default() }) };
        let mut worker = Worker {
            queue: queue.clone(),
            partition,
            steps: Vec::new(),
            waiters: Vec::new(),
            claims: 0,
            idle_since: Instant::now(),
            sweep_queued: false,
            restore_queued: false,
            outage_logged: false,
            has_left: false,
        };
        if let Some(redis) = &worker.partition.redis {
            let first = redis.pool.get().await;
            worker.connected(first).await;
        }
        queue.inbox.serve("limiter", worker);
        let heart = queue.inbox.clone();
        supervisor::spawn("limiter heartbeat", async move {
            loop {
                heart.push(Message::Beat);
                sleep(HEARTBEAT).await;
            }
        });
        queue
    }

    pub fn is_on_redis(&self) -> bool {
        self.status.on_redis.load(Relaxed)
    }

    pub fn epoch(&self) -> i64 {
        self.status.epoch.load(Relaxed)
    }

    /// Queues the step at once, for a request that has already `waited`. There is no receipt if no host could run it.
    pub fn ask(&self, claims: Vec<Claim>, waited: Duration) -> impl Future<Output = Option<Receipt>> {
        let (reply, mut receipt) = oneshot::channel();
        let waiter = Waiter { reply, queued_at: Instant::now(), waited_before: waited };
        self.inbox.push(Message::Step(claims, Some(waiter)));
        async move {
            // The call under way ends within the timeout, so only a request with less than that left needs a timer.
            if let Some((whole, interrupt)) = self.status.redis.as_ref().filter(|(whole, _)| waited > grace(*whole)) {
                match Box::pin(timeout(whole.saturating_sub(waited) + grace(*whole), &mut receipt)).await {
                    Ok(receipt) => return receipt.ok(),
                    Err(_) => interrupt.notify_waiters(),
                }
            }
            receipt.await.ok()
        }
    }

    pub fn tell(&self, claims: Vec<Claim>) {
        self.inbox.push(Message::Step(claims, None));
    }

    /// Runs `work` between two batches, whether or not the result is awaited.
    pub fn visit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Partition) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (reply, result) = oneshot::channel();
        self.inbox.push(Message::Visit(Box::new(|partition| drop(reply.send(work(partition))))));
        result
    }

    /// Runs what is queued, then leaves the roster, so that others need not wait for the lease to lapse.
    pub async fn leave(&self) {
        let (done, left) = oneshot::channel();
        self.inbox.push(Message::Leave(done));
        let _ = left.await;
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(queue) = self.holding.take() {
            queue.tell(self.claims.iter().filter(|claim| claim.is_provisional()).map(Claim::undoing).collect());
        }
    }
}

impl Waiter {
    fn waited_by(&self, time: Instant) -> Duration {
        self.waited_before + time.saturating_duration_since(self.queued_at)
    }
}

impl batch::Worker for Worker {
    type Item = Message;

    async fn run(&mut self, messages: &mut Vec<Message>) {
        if messages.len() > 1 {
            // Under load, what has reached the sockets meanwhile can share this call. Nothing is waited for.
            tokio::task::yield_now().await;
            self.queue.inbox.take_all(messages);
        }
        let (mut mode, mut restore) = (Mode::Run, false);
        for message in messages.drain(..) {
            match message {
                Message::Visit(work) => work(&mut self.partition),
                _ if self.has_left => {}
                Message::Step(claims, waiter) => {
                    if self.claims + claims.len() > MOST_CLAIMS {
                        self.flush(Mode::Run).await;
                    }
                    self.claims += claims.len().max(1);
                    self.steps.push(claims);
                    self.waiters.push(waiter);
                }
                Message::Beat => {
                    mode = Mode::Sweep;
                    self.partition.forget_some();
                }
                Message::Sweep => (mode, self.sweep_queued) = (Mode::Sweep, false),
                Message::Restore => restore = true,
                Message::Connected(result) => self.connected(result).await,
                Message::Leave(_done) => {
                    self.flush(Mode::Leave).await;
                    self.has_left = true;
                }
            }
        }
        if self.has_left {
            return;
        }
        if mode == Mode::Sweep || !self.steps.is_empty() {
            self.flush(mode).await;
        }
        if restore {
            // A batch with no steps restores some windows. The script may run in this task, so let others run.
            self.restore_queued = false;
            self.flush(Mode::Run).await;
            tokio::task::yield_now().await;
        }
    }
}

impl Worker {
    async fn flush(&mut self, mode: Mode) {
        let waited = self.waiters.iter().flatten().map(|waiter| waiter.waited_by(self.idle_since)).max();
        let ran = self.partition.run(mode, &mut self.steps, waited.unwrap_or_default()).await;
        self.idle_since = Instant::now();
        self.queue.status.on_redis.store(self.partition.is_on_redis(), Relaxed);
        self.queue.status.epoch.store(self.partition.epoch(), Relaxed);
        match ran.fault {
            Some(fault) => self.reconnect(&fault),
            None if self.partition.is_on_redis() && std::mem::take(&mut self.outage_logged) => {
                tracing::info!("Redis is back, and limits are shared again");
            }
            None => {}
        }
        if self.partition.is_restoring() && !std::mem::replace(&mut self.restore_queued, true) {
            self.queue.inbox.push(Message::Restore);
        }
        if std::mem::take(&mut self.partition.wants_sweep) && !std::mem::replace(&mut self.sweep_queued, true) {
            let inbox = self.queue.inbox.clone();
            tokio::spawn(sleep(SWEEP_PAUSE).map(move |()| inbox.push(Message::Sweep)));
        }
        self.claims = 0;
        for (claims, waiter) in self.steps.drain(..).zip(self.waiters.drain(..)) {
            if let Some(waiter) = waiter.filter(|_| ran.done) {
                let holding =
                    (is_granted(&claims) && claims.iter().any(Claim::is_provisional)).then(|| self.queue.clone());
                let (epoch, waited) = (self.partition.epoch(), waiter.waited_by(self.idle_since));
                // If nobody waits any more, the receipt is dropped here, and so lets go.
                let _ = waiter.reply.send(Receipt { claims, epoch, waited, holding });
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
            let (pool, inbox) = (redis.pool.clone(), self.queue.inbox.clone());
            let pause = Duration::from_millis(rand::random_range(RECONNECT_AFTER_MILLIS));
            tokio::spawn(async move {
                sleep(pause).await;
                inbox.push(Message::Connected(pool.get_new().await));
            });
        }
    }
}
