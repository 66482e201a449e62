//! SQL: accounts, tokens, the ledger, jobs and the change feed, on SQLite or PostgreSQL.

mod batcher;
pub mod bookkeeper;
pub mod books;
mod connect;
pub mod counters;
pub mod directory;
mod driver;
pub mod feed;
pub mod history;
mod imports;
pub mod jobs;
pub mod keys;
pub mod lock;
mod lookup;
pub mod overview;
mod posting;
pub mod registry;
mod replicas;
mod session;
pub mod snapshots;
mod sql;
mod submissions;
pub mod work;

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

pub use self::session::Session;
use self::sql::Dialect;
use crate::config::Database;
use crate::domain::time::{self, Millis};

/// How long one step of a request waits for the database, so that its answer comes within 5 s.
const REQUEST_PATIENCE: Duration = Duration::from_secs(4);
/// How long a command waits. An import, or a check of the whole ledger, takes its time.
const COMMAND_PATIENCE: Duration = Duration::from_mins(30);

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(String);

/// Who opens the database, which decides how long it is waited for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Gateway,
    Command,
}

/// A handle on the database. Clones share everything.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    location: Database,
    instance: OnceLock<String>,
    pool: driver::Pool,
    dialect: Dialect,
    patience: Duration,
    /// SQLite has one writer, and makes the others sleep and retry. Within a process, they queue here.
    write_turn: Arc<tokio::sync::Mutex<()>>,
    /// The database's clock less this machine's.
    clock_offset: AtomicI64,
    readable: AtomicBool,
    writable: AtomicBool,
}

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(location: &Database, role: Role) -> Result<Self> {
        let opened = connect::open(location, role).await;
        let store = Self(Arc::new(Shared {
            pool: opened.map_err(|error| StoreError(format!("cannot open the database ({location}): {error}")))?,
            location: location.clone(),
            instance: OnceLock::new(),
            dialect: Dialect::of(location),
            patience: if role == Role::Gateway { REQUEST_PATIENCE } else { COMMAND_PATIENCE },
            write_turn: Arc::default(),
            clock_offset: AtomicI64::new(0),
            readable: AtomicBool::new(true),
            writable: AtomicBool::new(true),
        }));
        let mut db = store.session().await?;
        db.revision().await?;
        let _ = store.0.instance.set(db.value("instance", "meta", &[]).await?);
        Ok(store)
    }

    pub async fn session(&self) -> Result<Session> {
        Session::open(self).await
    }

    /// The time on the database's clock, on which all replicas agree.
    pub fn now(&self) -> Millis {
        local_time() + self.0.clock_offset.load(Relaxed)
    }

    /// Whether the last read and the last write of a running gateway worked.
    pub fn is_up(&self) -> bool {
        self.is_readable() && self.0.writable.load(Relaxed)
    }

    /// Tells this database from others, in a Redis that they share and in an export.
    pub fn instance(&self) -> &str {
        self.0.instance.get().map_or("", String::as_str)
    }

    /// Lets SQLite fold its log into the main file.
    pub async fn close(&self) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.0.pool.close()).await;
    }

    fn is_readable(&self) -> bool {
        self.0.readable.load(Relaxed)
    }

    fn set_clock(&self, now: Millis) {
        /// Less than this is the query's own delay, and following it would make time jitter.
        const NOTICEABLE: Millis = 250;
        let offset = now - local_time();
        if (offset - self.0.clock_offset.load(Relaxed)).abs() > NOTICEABLE {
            self.0.clock_offset.store(offset, Relaxed);
        }
    }

    fn report_read(&self, result: Result<(), &StoreError>) {
        report(&self.0.readable, "read", result);
    }

    fn report_write(&self, result: Result<(), &StoreError>) {
        report(&self.0.writable, "written", result);
    }
}

fn report(health: &AtomicBool, verb: &str, result: Result<(), &StoreError>) {
    match (health.swap(result.is_ok(), Relaxed), result) {
        (true, Err(error)) => {
            tracing::error!(%error, "the database cannot be {verb}; routes with a cost are unavailable")
        }
        (false, Ok(())) => tracing::info!("the database can be {verb} again"),
        _ => {}
    }
}

fn local_time() -> Millis {
    time::since_epoch(SystemTime::now())
}

impl StoreError {
    fn timed_out() -> Self {
        Self("the database did not answer in time".to_owned())
    }

    fn down() -> Self {
        Self("the database is down".to_owned())
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self(format!("the database holds something unreadable: {error}"))
    }
}
