//! Lets concurrent work share one round trip. While one batch runs, the next gathers, and none waits to fill.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::supervisor;

pub trait Worker: Send + 'static {
    type Item: Send + 'static;

    /// Runs one batch out of `pending`, which is in order of arrival. What it leaves there is offered again at once.
    fn run(&mut self, pending: &mut Vec<Self::Item>) -> impl Future<Output = ()> + Send;
}

/// Where items wait for one worker. Clones share it.
pub struct Queue<T>(Arc<Shared<T>>);

struct Shared<T> {
    items: Mutex<Vec<T>>,
    arrival: Notify,
}

impl<T: Send + 'static> Queue<T> {
    /// A new queue, with `worker` serving it.
    pub fn start(name: &'static str, worker: impl Worker<Item = T>) -> Self {
        let queue = Self::default();
        queue.serve(name, worker);
        queue
    }

    pub fn serve(&self, name: &'static str, mut worker: impl Worker<Item = T>) {
        let queue = self.clone();
        supervisor::spawn(name, async move {
            let mut pending = Vec::new();
            loop {
                queue.take_all(&mut pending);
                if pending.is_empty() {
                    queue.0.arrival.notified().await;
                } else {
                    worker.run(&mut pending).await;
                    // A worker need not wait for anything, and other threads may keep its queue full.
                    tokio::task::coop::consume_budget().await;
                }
            }
        });
    }
}

impl<T> Queue<T> {
    pub fn push(&self, item: T) {
        let mut items = self.0.items.lock();
        items.push(item);
        let is_first = items.len() == 1;
        drop(items);
        if is_first {
            self.0.arrival.notify_one();
        }
    }

    /// For a worker whose batch can still take in what has arrived since it began.
    pub fn take_all(&self, batch: &mut Vec<T>) {
        let mut items = self.0.items.lock();
        if batch.is_empty() { std::mem::swap(batch, &mut items) } else { batch.append(&mut items) }
    }

    /// Like `take_all`, for up to `most` of the items that `fits` picks.
    pub fn take_some(&self, batch: &mut Vec<T>, most: usize, fits: impl Fn(&T) -> bool) {
        batch.extend(self.0.items.lock().extract_if(.., |item| fits(item)).take(most));
    }
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(Arc::new(Shared { items: Mutex::default(), arrival: Notify::new() }))
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
