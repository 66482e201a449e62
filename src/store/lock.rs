//! Locks between processes. Each ends with its process, however that ends.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::{Result, Session, Store, StoreError};
use crate::config::Database;

/// "metergat" in ASCII.
const ADVISORY_KEY: i64 = 0x6d65_7465_7267_6174;
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Held by the one gateway that may serve a database without Redis.
pub enum SoleGateway {
    File(File),
    Advisory(AbortOnDropHandle<()>),
}

impl Store {
    pub async fn claim_sole_gateway(&self) -> Result<SoleGateway> {
        let taken = || {
            StoreError("another gateway without Redis is serving this database; replicas need Redis to share limits, so set `redis.url`".into())
        };
        if let Database::Sqlite(path) = &self.0.location {
            let cannot = |error: io::Error| StoreError(format!("cannot lock the database: {error}"));
            let file = beside(path, "gateway").map_err(cannot)?;
            return match file.try_lock() {
                Ok(()) => Ok(SoleGateway::File(file)),
                Err(TryLockError::WouldBlock) => Err(taken()),
                Err(TryLockError::Error(error)) => Err(cannot(error)),
            };
        }
        // A gateway that has only just died may not have been noticed yet.
        let session = match self.advisory_lock().await? {
            Some(session) => session,
            None => {
                tokio::time::sleep(CHECK_INTERVAL).await;
                self.advisory_lock().await?.ok_or_else(taken)?
            }
        };
        Ok(SoleGateway::Advisory(AbortOnDropHandle::new(tokio::spawn(self.clone().keep_advisory_lock(session)))))
    }

    async fn advisory_lock(&self) -> Result<Option<Session>> {
        let mut db = self.session().await?;
        // So that the lock of a machine that has vanished ends within 30 s.
        db.run("SET idle_session_timeout = '30s'", &[]).await?;
        db.never_reuse();
        let locked: bool = db.value("pg_try_advisory_lock($1)", "meta", &[ADVISORY_KEY.into()]).await?;
        Ok(locked.then_some(db))
    }

    /// The lock ends with its connection, so it is taken again after an outage.
    async fn keep_advisory_lock(self, session: Session) {
        let mut held = Some(session);
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            if let Some(db) = &mut held
                && db.run("SELECT 1", &[]).await.is_ok()
            {
                continue;
            }
            drop(held.take());
            match self.advisory_lock().await {
                Ok(None) => tracing::error!(
                    "another gateway without Redis has taken this database; stop one, or limits and balances are not shared"
                ),
                retaken => held = retaken.ok().flatten(),
            }
        }
    }
}

/// Waits until no other process is migrating this SQLite file.
pub(super) async fn migration_turn(database: &Path) -> io::Result<File> {
    let file = beside(database, "migration")?;
    tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
}

/// Not the database file itself: closing a second handle on that would drop SQLite's own locks.
fn beside(database: &Path, purpose: &str) -> io::Result<File> {
    let mut name = database.canonicalize().unwrap_or_else(|_| database.to_owned()).into_os_string();
    name.push(format!(".{purpose}.lock"));
    File::options().create(true).append(true).open(name)
}
