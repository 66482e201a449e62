//! Connections with the settings that durability needs, and migrations.

use std::time::Duration;

use anyhow::{Context, bail};
use sqlx::migrate::{Migrate, MigrateError, Migrator};
use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, PgConnection, SqliteConnection};

use super::driver::Pool;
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

pub async fn open(location: &Database, role: Role) -> anyhow::Result<Pool> {
    // Statements are never logged: they carry what must not reach a log.
    match location {
        Database::Sqlite(path) => {
            let options =
                SqliteConnectOptions::new().filename(path).create_if_missing(true).disable_statement_logging();
            // PostgreSQL has a migration lock of its own.
            let _turn = lock::migration_turn(path).await?;
            let mut connection = connect(&options).await?;
            configure_sqlite(&mut connection).await?;
            migrate(&SQLITE, connection).await?;
            let pool = pool().after_connect(|connection, _| Box::pin(configure_sqlite(connection)));
            Ok(Pool::Sqlite(pool.connect_lazy_with(options)))
        }
        Database::Postgres(url) => {
            // PgBouncer refuses a client that sends `extra_float_digits`, and no column holds a float.
            let options = PgConnectOptions::from_url(&url.0)?.extra_float_digits(None).disable_statement_logging();
            let mut connection = connect(&options).await?;
            configure_postgres(&mut connection, Role::Command).await?;
            migrate(&POSTGRES, connection).await?;
            let pool = pool()
                .before_acquire(|connection, _| Box::pin(check(connection)))
                .after_connect(move |connection, _| Box::pin(configure_postgres(connection, role)));
            Ok(Pool::Postgres(pool.connect_lazy_with(options)))
        }
    }
}

async fn connect<O: ConnectOptions<Connection: Sized>>(options: &O) -> anyhow::Result<O::Connection> {
    Ok(tokio::time::timeout(CONNECT_PATIENCE, options.connect()).await.context("it does not answer")??)
}

async fn migrate(migrator: &Migrator, mut connection: impl Connection + Migrate) -> anyhow::Result<()> {
    match migrator.run_direct(None, &mut connection, false).await {
        Err(MigrateError::VersionMissing(version)) => {
            bail!(
                "it has format {version}, from a newer version of metergate; upgrade this program. Nothing was changed"
            )
        }
        result => result?,
    }
    Ok(connection.close().await?)
}

fn pool<DB: sqlx::Database>() -> PoolOptions<DB> {
    PoolOptions::new().max_connections(MOST_CONNECTIONS).acquire_timeout(CONNECT_PATIENCE).test_before_acquire(false)
}

async fn check(connection: &mut PgConnection) -> Result<bool, sqlx::Error> {
    tokio::time::timeout(CHECK_PATIENCE, connection.ping()).await.map_err(std::io::Error::from)??;
    Ok(true)
}

async fn configure_sqlite(connection: &mut SqliteConnection) -> Result<(), sqlx::Error> {
    connection.execute(SQLITE_SETTINGS).await.map(drop)
}

async fn configure_postgres(connection: &mut PgConnection, role: Role) -> Result<(), sqlx::Error> {
    // A process that freezes in a transaction must not keep others from the rows that it has locked.
    // Nor may statements that a gateway has stopped waiting for pile up behind a lock.
    let abandoned = match role {
        Role::Gateway => "SET idle_in_transaction_session_timeout = '2s'; SET statement_timeout = '5s'",
        Role::Command => "SET idle_in_transaction_session_timeout = '60s'",
    };
    connection.execute(POSTGRES_SETTINGS).await?;
    connection.execute(abandoned).await.map(drop)
}
