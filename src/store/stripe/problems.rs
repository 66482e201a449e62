//! Events and invoices that need the operator, until they succeed or are dismissed.

use serde::Deserialize;

use crate::domain::time::Millis;
use crate::store::sql::Column::{Int, Text};
use crate::store::sql::{self, Conflict, Insert};
use crate::store::{Result, Session};

const PROBLEMS: Insert = Insert {
    table: "stripe_problems",
    columns: &[Text("subject"), Int("at"), Text("source"), Text("message")],
    conflict: Conflict::Replace,
};

#[derive(Deserialize)]
pub struct Problem {
    /// The id of the session, subscription, payment or overage. Each has only its latest problem.
    pub subject: String,
    pub at: Millis,
    /// The event's type and id, or the period whose overage it is.
    pub source: String,
    pub message: String,
}

impl Session {
    pub async fn save_stripe_problem(&mut self, Problem { subject, at, source, message }: &Problem) -> Result<()> {
        self.begin().await?;
        self.insert(&PROBLEMS, &[(subject, at, source, message)]).await?;
        self.commit().await
    }

    /// As a part of the caller's transaction. Returns whether there was one.
    pub async fn remove_stripe_problem(&mut self, subject: &str) -> Result<bool> {
        Ok(self.run("DELETE FROM stripe_problems WHERE subject = $1", &[subject.into()]).await? > 0)
    }

    /// The newest few, and the number of all.
    pub async fn stripe_problems(&mut self, most: i64) -> Result<(Vec<Problem>, i64)> {
        let source = "stripe_problems ORDER BY at DESC LIMIT $1";
        let newest = self.select(&sql::names(PROBLEMS.columns), source, &[most.into()]).await?;
        Ok((newest, self.value("COUNT(*)", "stripe_problems", &[]).await?))
    }
}
