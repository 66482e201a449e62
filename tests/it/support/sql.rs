//! Statements on a fleet's own database, whichever it is, as an operator might run them.

use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection, query_scalar, raw_sql};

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

    /// The rows of a query that has one column, of text.
    #[track_caller]
    pub fn texts(&self, query: &str) -> Vec<String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        macro_rules! fetch {
            ($connection:ty, $url:expr) => {{
                let mut connection = runtime.block_on(<$connection>::connect(&$url)).unwrap();
                let rows = runtime.block_on(query_scalar(AssertSqlSafe(query)).fetch_all(&mut connection)).unwrap();
                runtime.block_on(connection.close()).unwrap();
                rows
            }};
        }
        match &self.postgres {
            Some(postgres) => fetch!(PgConnection, postgres.url()),
            None => fetch!(SqliteConnection, self.sqlite_url()),
        }
    }

    fn sqlite_url(&self) -> String {
        format!("sqlite:{}?mode=rwc", self.folder().join("metergate.db").display())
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
            None => run!(SqliteConnection, self.sqlite_url()),
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|close| close());
    }
}
