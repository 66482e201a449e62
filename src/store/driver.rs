//! A connection that is either SQLite's or PostgreSQL's, with the settings that durability needs.
//!
//! sqlx's own `Any` driver is configured by a URL alone, and a URL cannot turn off the startup parameter
//! that PgBouncer refuses.

use std::path::Path;

use futures_util::stream::{BoxStream, StreamExt};
use sqlx::migrate::Migrate;
use sqlx::postgres::PgConnectOptions;
use sqlx::query::Query;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection as _, Database, Decode, Encode, PgConnection, Postgres, Row, Sqlite,
    SqliteConnection, Type,
};

use super::sql::{self, Arg, Column, Rows};
use super::{Result, StoreError};
use crate::config;

/// `synchronous = FULL` is what makes a commit survive a power cut.
const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 67108864";

/// Every query goes by a key, and a plan cached while a table was small must stay right when it is large.
const POSTGRES_SETTINGS: &str = "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET jit = off; SET client_min_messages = error; SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

/// What a column of either database can be read as.
pub trait Cell: for<'r> Decode<'r, Sqlite> + for<'r> Decode<'r, Postgres> + Type<Sqlite> + Type<Postgres> {}

impl Cell for String {}
impl Cell for Vec<u8> {}

/// Evaluates the same expression whichever the database is, and classifies its error.
macro_rules! either {
    ($value:expr, $inner:ident => $expression:expr) => {
        match $value {
            Connection::Sqlite($inner) => $expression.map_err(StoreError::from_sqlite),
            Connection::Postgres($inner) => $expression.map_err(StoreError::from_postgres),
        }
    };
}

impl Connection {
    /// `own` has the settings for its purpose. Statements are never logged: they carry what must not reach a log.
    pub async fn open(location: &config::Database, own: &str) -> Result<Self> {
        let unavailable = |error: sqlx::Error| StoreError::Unavailable(error.to_string());
        let (mut connection, settings) = match location {
            config::Database::Sqlite(path) => {
                let options = SqliteConnectOptions::new().filename(path).create_if_missing(true);
                let connection = options.disable_statement_logging().connect().await.map_err(unavailable)?;
                (Self::Sqlite(connection), SQLITE_SETTINGS)
            }
            config::Database::Postgres(url) => {
                // PgBouncer refuses a client that sends `extra_float_digits`, and no column holds a float.
                let options = PgConnectOptions::from_url(&url.0).map_err(unavailable)?.extra_float_digits(None);
                let connection = options.disable_statement_logging().connect().await.map_err(unavailable)?;
                (Self::Postgres(connection), POSTGRES_SETTINGS)
            }
        };
        let settings = format!("{settings}; {own}");
        either!(&mut connection, inner => sqlx::raw_sql(AssertSqlSafe(settings)).execute(inner).await.map(drop))?;
        Ok(connection)
    }

    pub async fn open_read_only(file: &Path) -> Result<Self> {
        let options = SqliteConnectOptions::new().filename(file).read_only(true).disable_statement_logging();
        options.connect().await.map(Self::Sqlite).map_err(StoreError::from_sqlite)
    }

    /// Returns the number of rows changed.
    pub async fn execute(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<u64> {
        either!(self, inner => query(sql, args).execute(inner).await.map(|done| done.rows_affected()))
    }

    /// Like `execute`, for a statement around `Dialect::bound`. SQLite takes each value, and PostgreSQL each column.
    pub async fn execute_with(&mut self, sql: String, Rows { columns, mut values }: Rows<'_>) -> Result<u64> {
        match self {
            Self::Sqlite(inner) => {
                let mut query = sqlx::query(AssertSqlSafe(sql));
                for (value, column) in values.into_iter().zip(columns.iter().cycle()) {
                    query = match column {
                        Column::Int(_) => query.bind(value.as_i64()),
                        Column::Text(_) => query.bind(sql::text(value)),
                    };
                }
                query.execute(inner).await.map(|done| done.rows_affected()).map_err(StoreError::from_sqlite)
            }
            Self::Postgres(inner) => {
                let mut query = sqlx::query(AssertSqlSafe(sql));
                for (index, column) in columns.iter().enumerate() {
                    let values = values.iter_mut().skip(index).step_by(columns.len());
                    query = match column {
                        Column::Int(_) => query.bind(Vec::from_iter(values.map(|value| value.as_i64()))),
                        Column::Text(_) => query.bind(Vec::from_iter(values.map(|value| sql::text(value.take())))),
                    };
                }
                query.execute(inner).await.map(|done| done.rows_affected()).map_err(StoreError::from_postgres)
            }
        }
    }

    /// The first column of the first row.
    pub async fn cell<T: Cell>(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Option<T>> {
        either!(self, inner => {
            query(sql, args).fetch_optional(inner).await.and_then(|row| row.map(|row| row.try_get(0)).transpose())
        })
    }

    /// The first column of each row, as it arrives.
    pub fn texts(&mut self, sql: &str) -> BoxStream<'_, Result<String>> {
        match self {
            Self::Sqlite(inner) => {
                let rows = query(sql, &[]).fetch(inner);
                rows.map(|row| row.and_then(|row| row.try_get(0)).map_err(StoreError::from_sqlite)).boxed()
            }
            Self::Postgres(inner) => {
                let rows = query(sql, &[]).fetch(inner);
                rows.map(|row| row.and_then(|row| row.try_get(0)).map_err(StoreError::from_postgres)).boxed()
            }
        }
    }

    pub fn migrations(&mut self) -> &mut (dyn Migrate + Send) {
        match self {
            Self::Sqlite(inner) => inner,
            Self::Postgres(inner) => inner,
        }
    }

    pub async fn ping(&mut self) -> Result<()> {
        either!(self, inner => inner.ping().await)
    }

    pub async fn close(self) -> Result<()> {
        either!(self, inner => inner.close().await)
    }
}

fn query<'a, DB: Database>(sql: &str, args: &[Arg<'a>]) -> Query<'static, DB, DB::Arguments>
where
    i64: Encode<'a, DB> + Type<DB>,
    &'a str: Encode<'a, DB> + Type<DB>,
    &'a [u8]: Encode<'a, DB> + Type<DB>,
{
    // Only constants are ever formatted into a statement; values go in `args`.
    args.iter().fold(sqlx::query(AssertSqlSafe(sql.to_owned())), |query, arg| match *arg {
        Arg::Int(number) => query.bind(number),
        Arg::Text(text) => query.bind(text),
        Arg::Blob(bytes) => query.bind(bytes),
    })
}
