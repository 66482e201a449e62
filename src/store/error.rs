//! Why the database did not do something. The kind says who is affected, and whether trying again can help.

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// It cannot be reached, or it refuses all work of this kind, as when its disk is full.
    #[error("{0}")]
    Unavailable(String),
    /// It may be slow or gone. A commit that timed out may still have happened.
    #[error("the database did not respond in time")]
    Timeout,
    /// Other rows can be used meanwhile.
    #[error("another transaction keeps a row locked")]
    Locked,
    /// One row cannot be read or written. Other rows can.
    #[error("a row in the database is unusable: {0}")]
    BadRow(String),
}

impl StoreError {
    pub(super) fn down() -> Self {
        Self::Unavailable("the database is down".to_owned())
    }

    pub(super) fn from_postgres(error: sqlx::Error) -> Self {
        Self::by_code(error, |code, message| match (code, code.get(..2)) {
            // A lock timeout, or a deadlock.
            ("55P03", _) | (_, Some("40")) => Self::Locked,
            ("57014", _) => Self::Timeout,
            // Bad data, a broken constraint, or a trigger's exception.
            (_, Some("22" | "23" | "P0")) => Self::BadRow(message),
            _ => Self::Unavailable(message),
        })
    }

    pub(super) fn from_sqlite(error: sqlx::Error) -> Self {
        Self::by_code(error, |code, message| match code.parse::<u32>().map(|extended| extended & 0xff) {
            // SQLite locks the whole file, so `BUSY` concerns every account.
            Ok(5 | 6) => Self::Timeout,
            // A value that a function rejects or that is too large, a broken constraint, or a wrong type.
            Ok(1 | 18..=20) => Self::BadRow(message),
            _ => Self::Unavailable(message),
        })
    }

    fn by_code(error: sqlx::Error, classify: impl FnOnce(&str, String) -> Self) -> Self {
        match (&error, error.as_database_error().and_then(|reported| reported.code())) {
            (_, Some(code)) => classify(&code, error.to_string()),
            (sqlx::Error::ColumnDecode { .. }, _) => Self::BadRow(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::BadRow(error.to_string())
    }
}

impl From<tokio::time::error::Elapsed> for StoreError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Timeout
    }
}
