//! Lets a request outlive its client. A hang-up drops the handler, and would drop its charge with it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

#[derive(Clone, Default)]
pub struct Commitment(Arc<AtomicBool>);

/// Runs in its caller's task, and gets a task of its own only if it is dropped after committing.
pub struct Outlive<F: Future<Output: Send> + Send + 'static> {
    unfinished: Option<Pin<Box<F>>>,
    commitment: Commitment,
}

pub fn once_committed<F: Future<Output: Send> + Send>(work: impl FnOnce(Commitment) -> F) -> Outlive<F> {
    let commitment = Commitment::default();
    Outlive { unfinished: Some(Box::pin(work(commitment.clone()))), commitment }
}

impl Commitment {
    /// From now on the work runs to its end.
    pub fn make(&self) {
        self.0.store(true, Relaxed);
    }
}

impl<F: Future<Output: Send> + Send> Future for Outlive<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        let Some(work) = &mut self.unfinished else { return Poll::Pending };
        let output = ready!(work.as_mut().poll(context));
        self.unfinished = None;
        Poll::Ready(output)
    }
}

impl<F: Future<Output: Send> + Send> Drop for Outlive<F> {
    fn drop(&mut self) {
        if let Some(work) = self.unfinished.take().filter(|_| self.commitment.0.load(Relaxed))
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}
