//! Connections with the settings that durability needs, and migrations.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{AnyConnection, AnyPool, ConnectOptions, Connection};

use super::{Role, lock};
use crate::config::Database;

/// Most work is batched onto a few connections; the rest serve reports and the admin API.
const MOST_CONNECTIONS: u32 = 10;
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// After a failover, an idle connection may lead nowhere. A request must have time left to make a new one.
const CHECK_PATIENCE: Duration = Duration::from_secs(1);

static SQLITE: Migrator = sqlx::migrate!("migrations/sqlite");
static POSTGRES: Migrator = sqlx::migrate!("migrations/postgres");

/// `synchronous = FULL` is what makes a commit survive a power cut.
const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA cache_size = -8192; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 67108864";

/// Every query goes by a key, and a plan cached while a table was small must stay right when it is large.
const POSTGRES_SETTINGS: &str = "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET jit = off; SET client_min_messages = error; SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub async fn open(location: &Database, role: Role) -> anyhow::Result<AnyPool> {
    sqlx::any::install_default_drivers();
    let options = options(location)?;
    let is_sqlite = matches!(location, Database::Sqlite(_));
    // PostgreSQL has a migration lock of its own.
    let _turn = match location {
        Database::Sqlite(path) => Some(lock::migration_turn(path).await?),
        Database::Postgres(_) => None,
    };
    let connecting = tokio::time::timeout(CONNECT_PATIENCE, options.connect());
    let mut connection = connecting.await.context("it does not answer")??;
    configure(&mut connection, is_sqlite, Role::Command).await?;
    match if is_sqlite { &SQLITE } else { &POSTGRES }.run_direct(None, &mut connection, false).await {
        Err(MigrateError::VersionMissing(version)) => {
            bail!(
                "it has format {version}, from a newer version of metergate; upgrade this program. Nothing was changed"
            )
        }
        result => result?,
    }
    connection.close().await?;

    Ok(AnyPoolOptions::new()
        .max_connections(MOST_CONNECTIONS)
        .acquire_timeout(CONNECT_PATIENCE)
        .test_before_acquire(false)
        .before_acquire(move |connection, _| Box::pin(check(connection, is_sqlite)))
        .after_connect(move |connection, _| Box::pin(configure(connection, is_sqlite, role)))
        .connect_lazy_with(options))
}

fn options(location: &Database) -> Result<AnyConnectOptions, sqlx::Error> {
    let url = match location {
        Database::Sqlite(path) => sqlite_url(path),
        Database::Postgres(url) => url.0.to_string(),
    };
    // Statements carry what must not reach a log.
    Ok(url.parse::<AnyConnectOptions>()?.disable_statement_logging())
}

fn sqlite_url(path: &Path) -> String {
    format!("sqlite:{}?mode=rwc", percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC))
}

async fn check(connection: &mut AnyConnection, is_sqlite: bool) -> Result<bool, sqlx::Error> {
    if !is_sqlite {
        tokio::time::timeout(CHECK_PATIENCE, connection.ping()).await.map_err(std::io::Error::from)??;
    }
    Ok(true)
}

async fn configure(connection: &mut AnyConnection, is_sqlite: bool, role: Role) -> Result<(), sqlx::Error> {
    use sqlx::Executor;
    if is_sqlite {
        return connection.execute(SQLITE_SETTINGS).await.map(drop);
    }
    // A process that freezes in a transaction must not keep others from the rows that it has locked.
    // Nor may statements that a gateway has stopped waiting for pile up behind a lock.
    let abandoned = match role {
        Role::Gateway => "SET idle_in_transaction_session_timeout = '2s'; SET statement_timeout = '5s'",
        Role::Command => "SET idle_in_transaction_session_timeout = '60s'",
    };
    connection.execute(POSTGRES_SETTINGS).await?;
    connection.execute(abandoned).await.map(drop)
}
