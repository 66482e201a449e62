//! Lets a request outlive its client. A hang-up drops the handler, and would drop its charge with it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use tracing::instrument::{Instrument, Instrumented};

#[derive(Clone, Default)]
pub struct Detach(Arc<AtomicBool>);

/// Runs in its caller's task, and gets a task of its own only if it is dropped after it has asked for that.
pub struct Detachable<F: Future<Output: Send> + Send + 'static> {
    unfinished: Option<Instrumented<Pin<Box<F>>>>,
    detach: Detach,
}

pub fn on_demand<F: Future<Output: Send> + Send>(work: impl FnOnce(Detach) -> F) -> Detachable<F> {
    let detach = Detach::default();
    // With the room made first, the future is built in place, and its unused kilobytes are not copied there.
    let work = Box::into_pin(Box::write(Box::new_uninit(), work(detach.clone())));
    Detachable { unfinished: Some(work.in_current_span()), detach }
}

impl Detach {
    /// From now on the work runs to its end.
    pub fn if_client_leaves(&self) {
        self.0.store(true, Relaxed);
    }
}

impl<F: Future<Output: Send> + Send> Future for Detachable<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        let Some(work) = &mut self.unfinished else { return Poll::Pending };
        let output = ready!(Pin::new(work).poll(context));
        self.unfinished = None;
        Poll::Ready(output)
    }
}

impl<F: Future<Output: Send> + Send> Drop for Detachable<F> {
    fn drop(&mut self) {
        if let Some(work) = self.unfinished.take().filter(|_| self.detach.0.load(Relaxed))
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}
