//! Keeps work on large bodies from delaying other accounts' requests.
//!
//! Parsing and gzip never wait, so a serving thread that does them serves nobody else meanwhile. Large work therefore
//! runs on other threads, and accounts take turns at them.

use std::num::NonZero;
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::id::AccountId;

/// Nobody notices work that takes no longer.
const BRIEF: Duration = Duration::from_micros(100);
/// JSON of up to this size is parsed that quickly, whatever its shape.
pub const SMALL: usize = 64 << 10;
/// Up to this size it takes a millisecond at most, which is not worth a move to another thread.
pub const MEDIUM: usize = 512 << 10;
/// Each thread may hold a document that no account's share of memory has been charged for yet.
const MOST_THREADS: usize = 8;

/// At least two, so that one account never has them all.
static THREAD_COUNT: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get).clamp(2, MOST_THREADS));
static THREADS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*THREAD_COUNT));
/// An account's further work waits here, so that it cannot fill the queue for `THREADS`.
static TURNS: LazyLock<AccountSemaphores> = LazyLock::new(|| AccountSemaphores::new(*THREAD_COUNT / 2));

/// Does `work`, whose time grows with `size` bytes of JSON, in the place that suits that size.
pub async fn run<T: Send + 'static>(account: AccountId, size: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if size <= SMALL {
        return work();
    }
    // Boxed, so that the many small requests do not carry their state.
    if size <= MEDIUM { Box::pin(in_turn(account, work)).await } else { Box::pin(on_a_thread(account, work)).await }
}

/// Works on this thread. If that took long, other requests go before the account's next piece of work.
async fn in_turn<T>(account: AccountId, work: impl FnOnce() -> T) -> T {
    let _turn = TURNS.acquire(account, 1).await;
    let began = Instant::now();
    let result = work();
    if began.elapsed() > BRIEF {
        tokio::task::yield_now().await;
    }
    result
}

pub async fn on_a_thread<T: Send + 'static>(account: AccountId, work: impl FnOnce() -> T + Send + 'static) -> T {
    let permits = (TURNS.acquire(account, 1).await, THREADS.acquire().await);
    // The permits come back with the result, so they last as long as the work even if the client leaves.
    let ended = tokio::task::spawn_blocking(move || (work(), permits)).await;
    match ended.map_err(|error| error.try_into_panic()) {
        Ok((result, _permits)) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// A semaphore for each account, which exists only while someone holds or awaits its permits.
pub struct AccountSemaphores {
    permits: usize,
    in_use: Mutex<HashMap<AccountId, Weak<Semaphore>>>,
}

impl AccountSemaphores {
    pub fn new(permits: usize) -> Self {
        Self { permits, in_use: Mutex::default() }
    }

    /// Waits for `permits`, or for all that an account has if that is fewer. The oldest request goes first.
    pub async fn acquire(&self, account: AccountId, permits: usize) -> Option<OwnedSemaphorePermit> {
        let permits = u32::try_from(permits.min(self.permits)).ok()?;
        self.of(account).acquire_many_owned(permits).await.ok()
    }

    fn of(&self, account: AccountId) -> Arc<Semaphore> {
        let mut in_use = self.in_use.lock();
        in_use.get(&account).and_then(Weak::upgrade).unwrap_or_else(|| {
            if in_use.len() == in_use.capacity() {
                in_use.retain(|_, semaphore| semaphore.strong_count() > 0);
            }
            let semaphore = Arc::new(Semaphore::new(self.permits));
            in_use.insert(account, Arc::downgrade(&semaphore));
            semaphore
        })
    }
}
