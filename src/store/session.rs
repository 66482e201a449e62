//! One connection, on which no statement waits for ever.

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;

use super::driver::{Cell, Connection};
use super::sql::{Arg, Dialect, Insert};
use super::{Result, Store, StoreError};

/// Bounds the text of one statement.
const ROWS_AT_ONCE: usize = 5000;

/// Dropping it in a transaction rolls that back.
pub struct Session {
    pub(super) store: Store,
    connection: Option<Connection>,
    /// A statement was left unfinished, so the connection's state is unknown.
    interrupted: bool,
    in_transaction: bool,
    reusable: bool,
    write_turn: Option<OwnedMutexGuard<()>>,
}

impl Session {
    pub(super) async fn open(store: &Store) -> Result<Self> {
        let connection = patiently(store, store.0.pool.acquire()).await??;
        let (store, connection) = (store.clone(), Some(connection));
        Ok(Self { store, connection, interrupted: false, in_transaction: false, reusable: true, write_turn: None })
    }

    pub(super) async fn begin(&mut self) -> Result<()> {
        if self.dialect() == Dialect::Sqlite {
            self.write_turn = Some(patiently(&self.store, self.store.0.write_turn.clone().lock_owned()).await?);
        }
        self.in_transaction = true;
        self.run("BEGIN", &[]).await.map(drop)
    }

    pub(super) async fn commit(&mut self) -> Result<()> {
        self.run("COMMIT", &[]).await?;
        self.in_transaction = false;
        self.write_turn = None;
        Ok(())
    }

    /// Returns the number of rows changed.
    pub(super) async fn run(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<u64> {
        let sql = self.dialect().translate(sql);
        let (store, connection) = self.start()?;
        let changed = patiently(store, connection.execute(sql, args)).await??;
        self.interrupted = false;
        Ok(changed)
    }

    /// `SELECT columns FROM source`, with each row read as a tuple or, in order, as a struct's fields.
    pub(super) async fn select<T: DeserializeOwned>(
        &mut self,
        columns: &str,
        source: &str,
        args: &[Arg<'_>],
    ) -> Result<Vec<T>> {
        let sql = format!(
            "SELECT '[' || COALESCE(string_agg(line, ','), '') || ']'
             FROM (SELECT CAST(json_build_array({columns}) AS TEXT) AS line FROM {source}) AS found"
        );
        let text: Option<String> = self.cell(&sql, args).await?;
        Ok(serde_json::from_str(&text.unwrap_or_default())?)
    }

    pub(super) async fn find<T: DeserializeOwned>(
        &mut self,
        columns: &str,
        source: &str,
        args: &[Arg<'_>],
    ) -> Result<Option<T>> {
        Ok(self.select(columns, source, args).await?.pop())
    }

    /// One column of a query that has exactly one row.
    pub(super) async fn value<T: DeserializeOwned>(
        &mut self,
        column: &str,
        source: &str,
        args: &[Arg<'_>],
    ) -> Result<T> {
        let (value,) = self.find(column, source, args).await?.ok_or(sqlx::Error::RowNotFound)?;
        Ok(value)
    }

    /// The first column of the first row, as the database has it.
    pub(super) async fn cell<T: Cell>(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Option<T>> {
        let sql = self.dialect().translate(sql);
        let (store, connection) = self.start()?;
        let cell = patiently(store, connection.cell(sql, args)).await??;
        self.interrupted = false;
        Ok(cell)
    }

    /// Each row is a tuple in the order of the columns. Returns the number written.
    pub(super) async fn insert<R: Serialize + Sync>(&mut self, insert: &Insert, rows: &[R]) -> Result<u64> {
        let mut written = 0;
        for chunk in rows.chunks(ROWS_AT_ONCE) {
            written += self.run(&insert.sql(), &[(&serde_json::to_string(chunk)?).into()]).await?;
        }
        Ok(written)
    }

    pub(super) fn dialect(&self) -> Dialect {
        self.store.0.dialect
    }

    pub(super) fn never_reuse(&mut self) {
        self.reusable = false;
    }

    fn start(&mut self) -> Result<(&Store, &mut Connection)> {
        self.interrupted = true;
        Ok((&self.store, self.connection.as_mut().ok_or_else(StoreError::down)?))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.interrupted || self.in_transaction || !self.reusable {
            // Closing needs no answer from the database, as a ROLLBACK would.
            self.connection.take().into_iter().for_each(Connection::discard);
        }
    }
}

async fn patiently<T>(store: &Store, work: impl Future<Output = T>) -> Result<T> {
    timeout(store.0.patience, work).await.map_err(|_| StoreError::timed_out())
}
