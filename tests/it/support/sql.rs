//! Statements on a fleet's own database, whichever it is, as an operator might run them.

use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection, raw_sql};

use super::Fleet;

/// An open connection. Dropping it closes that, which rolls back its transaction.
pub struct Transaction(Option<Box<dyn FnOnce() + Send>>);

impl Fleet {
    /// Returns the number of rows changed.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> u64 {
        self.connect_and_run(statements).0
    }

    /// Returns once the statement has run, and so holds its locks.
    #[track_caller]
    pub fn transaction(&self, statement: &str) -> Transaction {
        self.connect_and_run(&format!("BEGIN; {statement}")).1
    }

    #[track_caller]
    fn connect_and_run(&self, statements: &str) -> (u64, Transaction) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        macro_rules! run {
            ($connection:ty, $url:expr) => {{
                let mut connection = runtime.block_on(<$connection>::connect(&$url)).unwrap();
                let done = runtime.block_on(raw_sql(AssertSqlSafe(statements)).execute(&mut connection)).unwrap();
                (done.rows_affected(), Transaction(Some(Box::new(move || drop(runtime.block_on(connection.close()))))))
            }};
        }
        match &self.postgres {
            Some(postgres) => run!(PgConnection, postgres.url()),
            None => run!(SqliteConnection, format!("sqlite:{}?mode=rwc", self.folder().join("metergate.db").display())),
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|close| close());
    }
}
