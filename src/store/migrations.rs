//! Brings the schema up to date, once, however many processes start together.

use std::borrow::Cow;

use anyhow::{Context, bail};
use sqlx::migrate::{Migrate, MigrateError, Migrator};

use super::driver::Connection;
use super::pool::CONNECT_TIMEOUT;
use super::{Purpose, Role, lock};
use crate::config::Database;

/// Our own, so that another program that uses sqlx can share the database.
const TABLE: &str = "metergate_migrations";
/// Where format 1 recorded itself.
const FORMAT_1_TABLE: &str = "_sqlx_migrations";

static SQLITE: Migrator = sqlx::migrate!("migrations/sqlite");
static POSTGRES: Migrator = sqlx::migrate!("migrations/postgres");

pub async fn run(location: &Database) -> anyhow::Result<()> {
    // PostgreSQL has a migration lock of its own.
    let (_lock, migrations) = match location {
        Database::Sqlite(path) => (Some(lock::migration_turn(path).await?), &SQLITE.migrations),
        Database::Postgres(_) => (None, &POSTGRES.migrations),
    };
    let migrator = Migrator { migrations: Cow::Borrowed(migrations), table_name: TABLE.into(), ..Migrator::DEFAULT };
    let connecting = Connection::open(location, Role::Command.postgres_timeouts(Purpose::Background));
    let mut connection = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.context("it does not respond")??;
    let migrated = migrate(&migrator, &mut connection).await;
    connection.close().await?;
    migrated
}

async fn migrate(migrator: &Migrator, connection: &mut Connection) -> anyhow::Result<()> {
    if is_format_1(migrator, connection.migrations()).await? {
        // The row for format 2 in the old table is what makes the older version refuse this database.
        connection.execute("BEGIN", &[]).await?;
        connection.execute(&format!("INSERT INTO {TABLE} SELECT * FROM {FORMAT_1_TABLE}"), &[]).await?;
        connection.execute(&format!("UPDATE {FORMAT_1_TABLE} SET version = 2"), &[]).await?;
        connection.execute("COMMIT", &[]).await?;
    }
    let result = match connection {
        Connection::Sqlite(connection) => migrator.run_direct(None, connection, false).await,
        Connection::Postgres(connection) => migrator.run_direct(None, connection, false).await,
    };
    if let Err(MigrateError::VersionMissing(version)) = result {
        bail!("it has format {version}, from a newer version of metergate; upgrade this program. Nothing was changed");
    }
    Ok(result?)
}

/// Also takes the migration lock, which lasts until the connection closes.
async fn is_format_1(migrator: &Migrator, connection: &mut (dyn Migrate + Send)) -> Result<bool, MigrateError> {
    connection.lock().await?;
    connection.ensure_migrations_table(TABLE).await?;
    if !connection.list_applied_migrations(TABLE).await?.is_empty() {
        return Ok(false);
    }
    // The table may be missing, or another program's.
    let applied = connection.list_applied_migrations(FORMAT_1_TABLE).await.unwrap_or_default();
    Ok(applied.iter().map(|applied| &applied.checksum).eq(migrator.iter().take(1).map(|first| &first.checksum)))
}
