//! The queue for SQLite's one writer.
//!
//! SQLite makes a second writer sleep and try again, so a busy process can keep another out for as long as it stays
//! busy. A lock on a file beside the database wakes the next writer as soon as the last has finished.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{Result, StoreError, lock};
use crate::config::Database;

pub struct WriteLock {
    database: PathBuf,
    /// Opened by the first writer. The mutex is the queue within this process.
    file: Arc<Mutex<Option<File>>>,
}

pub struct WriteGuard(OwnedMutexGuard<Option<File>>);

impl WriteLock {
    pub fn of(location: &Database) -> Option<Self> {
        let Database::Sqlite(path) = location else { return None };
        Some(Self { database: path.clone(), file: Arc::default() })
    }

    pub async fn acquire(&self) -> Result<WriteGuard> {
        let cannot = |error| StoreError::Unavailable(format!("cannot lock the database: {error}"));
        let mut guard = WriteGuard(self.file.clone().lock_owned().await);
        if guard.0.is_none() {
            *guard.0 = Some(lock::beside(&self.database, "write").map_err(cannot)?);
        }
        if guard.0.iter().all(|file| file.try_lock().is_ok()) {
            return Ok(guard);
        }
        // The guard goes with the thread, so that the lock is released even if nobody waits for it any more.
        let waited = tokio::task::spawn_blocking(move || guard.0.iter().try_for_each(File::lock).map(|()| guard));
        waited.await.unwrap_or_else(|error| Err(error.into())).map_err(cannot)
    }
}

impl Drop for WriteGuard {
    fn drop(&mut self) {
        let _ = self.0.iter().try_for_each(File::unlock);
    }
}
