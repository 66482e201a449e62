//! Lets concurrent requests share one query, so that a flood of requests is not a flood of queries.

use std::marker::PhantomData;

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Purpose, REQUEST_TIMEOUT, Result, Store, StoreError};
use crate::batch::{Queue, Worker};

/// Keeps one statement short.
const LARGEST_BATCH: usize = 1000;

/// It may be run twice for the same inputs.
pub trait Query: Send + Sync + Sized + 'static {
    type Output: Send + 'static;
    const NAME: &'static str;

    /// One output for each input, in order.
    fn run(store: &Store, inputs: &[Self]) -> impl Future<Output = Result<Vec<Self::Output>>> + Send;
}

type Reply<Q> = oneshot::Sender<Result<<Q as Query>::Output>>;

pub struct SharedQuery<Q: Query> {
    store: Store,
    queue: Queue<(Q, Reply<Q>)>,
}

struct Runner<Q>(Store, PhantomData<Q>);

impl<Q: Query> SharedQuery<Q> {
    pub fn start(store: &Store) -> Self {
        let queue = Queue::start(Q::NAME, Runner(store.for_purpose(Purpose::Requests), PhantomData));
        Self { store: store.clone(), queue }
    }

    /// The input is queued at once, whether or not its output is awaited.
    pub fn ask(&self, input: Q) -> impl Future<Output = Result<Q::Output>> + use<Q> {
        let (reply, output) = oneshot::channel();
        if self.store.is_readable() {
            self.queue.push((input, reply));
        }
        async { timeout(REQUEST_TIMEOUT, output).await?.map_err(|_| StoreError::down())? }
    }
}

impl<Q: Query> Worker for Runner<Q> {
    type Item = (Q, Reply<Q>);

    async fn run(&mut self, pending: &mut Vec<Self::Item>) {
        let (inputs, replies): (Vec<_>, Vec<_>) = pending.drain(..pending.len().min(LARGEST_BATCH)).unzip();
        let outputs = match self.query(&inputs).await {
            Ok(outputs) => outputs.into_iter().map(Ok).collect(),
            // One at a time, so that a bad row fails only the requests that need it.
            Err(StoreError::BadRow(_)) if inputs.len() > 1 => {
                let mut outputs = Vec::new();
                for input in inputs.chunks(1) {
                    outputs.push(self.query(input).await.and_then(|mut one| one.pop().ok_or_else(StoreError::down)));
                }
                outputs
            }
            Err(error) => inputs.iter().map(|_| Err(error.clone())).collect(),
        };
        replies.into_iter().zip(outputs).for_each(|(reply, output)| drop(reply.send(output)));
    }
}

impl<Q: Query> Runner<Q> {
    async fn query(&self, inputs: &[Q]) -> Result<Vec<Q::Output>> {
        let result = match Q::run(&self.0, inputs).await {
            // One broken connection is not yet an outage.
            Err(StoreError::Unavailable(_)) => Q::run(&self.0, inputs).await,
            result => result,
        };
        result.inspect_err(|error| tracing::warn!(%error, query = Q::NAME, "a query failed"))
    }
}
