//! Statements on a fleet's own database, whichever it is, as an operator might run them.

use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tokio::runtime::Runtime;

use super::Fleet;

/// An open transaction. Dropping it rolls it back.
pub struct Transaction {
    _connection: AnyConnection,
    _runtime: Runtime,
}

impl Fleet {
    /// Returns the number of rows changed.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> u64 {
        let (runtime, connection, changed) = self.connect_and_run(statements);
        runtime.block_on(connection.close()).unwrap();
        changed
    }

    /// Returns once the statement has run, and so holds its locks.
    #[track_caller]
    pub fn transaction(&self, statement: &str) -> Transaction {
        let (_runtime, _connection, _) = self.connect_and_run(&format!("BEGIN; {statement}"));
        Transaction { _connection, _runtime }
    }

    #[track_caller]
    fn connect_and_run(&self, statements: &str) -> (Runtime, AnyConnection, u64) {
        sqlx::any::install_default_drivers();
        let file = format!("sqlite:{}?mode=rwc", self.folder().join("metergate.db").display());
        let url = self.postgres.as_ref().map_or(file, |postgres| postgres.url());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut connection = runtime.block_on(AnyConnection::connect(&url)).unwrap();
        let done = runtime.block_on(sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut connection)).unwrap();
        (runtime, connection, done.rows_affected())
    }
}
