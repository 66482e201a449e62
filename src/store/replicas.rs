//! Which replicas are running, for the times when Redis cannot say.

use serde::{Deserialize, Serialize};

use super::sql::Column::{Int, Text};
use super::sql::{Conflict, Insert, JsonText};
use super::{Result, Session, Store};
use crate::domain::time::{DAY, Millis};

const REPLICAS: Insert =
    Insert { table: "replicas", columns: &[Int("id"), Int("seen_at"), Text("report")], conflict: Conflict::Replace };

/// What a replica says of itself.
#[derive(Serialize, Deserialize)]
pub struct ReplicaReport {
    /// Its machine and its port.
    pub name: String,
    pub version: String,
    pub started_at: Millis,
    pub reaches_redis: bool,
}

impl Session {
    /// Of the replicas that were seen after `since`, in order of name.
    pub async fn replica_reports(&mut self, since: Millis) -> Result<Vec<ReplicaReport>> {
        let source = "replicas WHERE seen_at > $1 AND report IS NOT NULL ORDER BY report";
        let rows: Vec<(JsonText<ReplicaReport>,)> = self.select("report", source, &[since.into()]).await?;
        Ok(rows.into_iter().map(|(JsonText(report),)| report).collect())
    }
}

impl Store {
    /// How many other replicas were seen after `since`, and when this one last was.
    pub async fn replicas(&self, id: i64, since: Millis) -> Result<(i64, Option<Millis>)> {
        let columns = "count(CASE WHEN id <> $1 AND seen_at > $2 THEN 1 END), max(CASE WHEN id = $1 THEN seen_at END)";
        let mut rows = self.session().await?.select(columns, "replicas", &[id.into(), since.into()]).await?;
        Ok(rows.pop().unwrap_or_default())
    }

    /// Also forgets replicas that crashed long ago.
    pub async fn renew_replica(&self, id: i64, now: Millis, report: &ReplicaReport) -> Result<()> {
        let mut db = self.session().await?;
        db.begin().await?;
        db.insert(&REPLICAS, &[(id, now, JsonText(report))]).await?;
        db.run("DELETE FROM replicas WHERE seen_at < $1", &[(now - DAY).into()]).await?;
        db.commit().await
    }

    pub async fn remove_replica(&self, id: i64) -> Result<()> {
        self.session().await?.run_alone("DELETE FROM replicas WHERE id = $1", &[id.into()]).await.map(drop)
    }
}
