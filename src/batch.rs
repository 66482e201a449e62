//! Lets concurrent work share one round trip. While one batch runs, the next gathers, and none waits to fill.

use tokio::sync::mpsc;

use crate::supervisor;

pub trait Worker: Send + 'static {
    type Item: Send + 'static;

    /// Runs one batch out of `pending`, which is in order of arrival. What it leaves there is offered again at once.
    fn run(&mut self, pending: &mut Vec<Self::Item>) -> impl Future<Output = ()> + Send;
}

/// Where items for one worker are put. Clones share it.
pub struct Queue<T>(mpsc::UnboundedSender<T>);

/// The worker's end of a queue.
pub struct Inbox<T>(mpsc::UnboundedReceiver<T>);

pub fn queue<T>() -> (Queue<T>, Inbox<T>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Queue(sender), Inbox(receiver))
}

impl<T> Queue<T> {
    pub fn push(&self, item: T) {
        // A worker that has gone takes the process with it.
        let _ = self.0.send(item);
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Inbox<T> {
    pub fn spawn(mut self, name: &'static str, mut worker: impl Worker<Item = T>) {
        supervisor::spawn(name, async move {
            let mut pending = Vec::new();
            loop {
                let can_receive = pending.is_empty() || !self.0.is_empty();
                if can_receive && self.0.recv_many(&mut pending, usize::MAX).await == 0 {
                    return;
                }
                worker.run(&mut pending).await;
            }
        });
    }
}
