//! Lets concurrent questions share one query, so that a flood of requests is not a flood of queries.

use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::{REQUEST_PATIENCE, Result, Store, StoreError};

const LARGEST_BATCH: usize = 1000;

pub struct Batcher<Q, A> {
    store: Store,
    inbox: mpsc::UnboundedSender<(Q, oneshot::Sender<Result<A>>)>,
}

impl<Q: Send + 'static, A: Send + 'static> Batcher<Q, A> {
    /// `answer` gives one answer for each question, in order. While it runs, the next batch gathers.
    pub fn spawn<F>(store: &Store, answer: fn(Store, Vec<Q>) -> F) -> Self
    where
        F: Future<Output = Result<Vec<A>>> + Send + 'static,
    {
        let (inbox, mut waiting) = mpsc::unbounded_channel::<(Q, oneshot::Sender<Result<A>>)>();
        let worker = store.clone();
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while waiting.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
                let (questions, replies): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
                match answer(worker.clone(), questions).await {
                    Ok(answers) => {
                        replies.into_iter().zip(answers).for_each(|(reply, answer)| drop(reply.send(Ok(answer))))
                    }
                    Err(error) => {
                        tracing::warn!(%error, "a query failed");
                        replies.into_iter().for_each(|reply| drop(reply.send(Err(error.clone()))));
                    }
                }
            }
        });
        Self { store: store.clone(), inbox }
    }

    /// The question is queued at once, whether or not its answer is awaited.
    pub fn ask(&self, question: Q) -> impl Future<Output = Result<A>> + use<Q, A> {
        let (reply, answer) = oneshot::channel();
        if self.store.is_readable() {
            let _ = self.inbox.send((question, reply));
        }
        async {
            timeout(REQUEST_PATIENCE, answer)
                .await
                .map_err(|_| StoreError::timed_out())?
                .map_err(|_| StoreError::down())?
        }
    }
}
