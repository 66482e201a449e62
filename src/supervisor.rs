//! Starts the tasks that last as long as the process, and reports the first one that stops.
//!
//! A replica that has lost one of them could pass its probes while it no longer charges or follows changes,
//! so `serve` exits when that happens.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::FutureExt;
use tokio::sync::SetOnce;

static FIRST_FAILURE: SetOnce<TaskFailure> = SetOnce::const_new();

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TaskFailure {
    #[error("the background task `{0}` panicked, so this replica stops")]
    Panicked(&'static str),
    #[error("the background task `{0}` ended, so this replica stops")]
    Ended(&'static str),
}

/// Runs a task that must never end.
pub fn spawn(name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(async move {
        report(name, AssertUnwindSafe(task).catch_unwind().await);
    });
}

/// Like `spawn`, for work that blocks.
pub fn spawn_thread(name: &'static str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new()
        .name(name.into())
        .spawn(move || report(name, catch_unwind(AssertUnwindSafe(work))))
        .map(drop)
}

fn report(name: &'static str, result: std::thread::Result<()>) {
    let _ = FIRST_FAILURE.set(if result.is_ok() { TaskFailure::Ended(name) } else { TaskFailure::Panicked(name) });
}

/// Returns when a task has panicked or ended.
pub async fn failure() -> TaskFailure {
    *FIRST_FAILURE.wait().await
}
