//! A pool and a connection that are either SQLite's or PostgreSQL's.
//!
//! sqlx's own `Any` driver is configured by a URL alone, and a URL cannot turn off the startup parameter
//! that PgBouncer refuses.

use sqlx::pool::PoolConnection;
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Database, Decode, Encode, Postgres, Row, Sqlite, Type};

use super::sql::Arg;

pub enum Pool {
    Sqlite(sqlx::Pool<Sqlite>),
    Postgres(sqlx::Pool<Postgres>),
}

pub enum Connection {
    Sqlite(PoolConnection<Sqlite>),
    Postgres(PoolConnection<Postgres>),
}

/// What a column of either database can be read as.
pub trait Cell: for<'r> Decode<'r, Sqlite> + for<'r> Decode<'r, Postgres> + Type<Sqlite> + Type<Postgres> {}

impl Cell for String {}
impl Cell for Vec<u8> {}

/// Evaluates the same expression, whichever the database is.
macro_rules! either {
    ($value:expr, $inner:ident => $expression:expr) => {
        match $value {
            Self::Sqlite($inner) => $expression,
            Self::Postgres($inner) => $expression,
        }
    };
}

impl Pool {
    pub async fn acquire(&self) -> sqlx::Result<Connection> {
        match self {
            Self::Sqlite(pool) => pool.acquire().await.map(Connection::Sqlite),
            Self::Postgres(pool) => pool.acquire().await.map(Connection::Postgres),
        }
    }

    pub async fn close(&self) {
        either!(self, pool => pool.close().await);
    }
}

impl Connection {
    /// Returns the number of rows changed.
    pub async fn execute(&mut self, sql: String, args: &[Arg<'_>]) -> sqlx::Result<u64> {
        either!(self, connection => Ok(query(sql, args).execute(&mut **connection).await?.rows_affected()))
    }

    /// The first column of the first row.
    pub async fn cell<T: Cell>(&mut self, sql: String, args: &[Arg<'_>]) -> sqlx::Result<Option<T>> {
        either!(self, connection => {
            let row = query(sql, args).fetch_optional(&mut **connection).await?;
            row.map(|row| row.try_get(0)).transpose()
        })
    }

    /// Closes it without waiting for the database, instead of returning it to the pool.
    pub fn discard(self) {
        either!(self, connection => drop(connection.detach()));
    }
}

fn query<'a, DB: Database>(sql: String, args: &[Arg<'a>]) -> Query<'static, DB, DB::Arguments>
where
    i64: Encode<'a, DB> + Type<DB>,
    &'a str: Encode<'a, DB> + Type<DB>,
    &'a [u8]: Encode<'a, DB> + Type<DB>,
{
    // Only constants are ever formatted into a statement; values go in `args`.
    args.iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, arg| match *arg {
        Arg::Int(number) => query.bind(number),
        Arg::Text(text) => query.bind(text),
        Arg::Blob(bytes) => query.bind(bytes),
    })
}
