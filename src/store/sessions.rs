//! Browsers' sessions as rows.

use serde::{Deserialize, Serialize};

use super::sql::Column::{Int, Text};
use super::sql::{self, Conflict, Insert, JsonText};
use super::{Result, Session, Store};
use crate::domain::id::AccountId;
use crate::domain::secret::SecretHash;
use crate::domain::time::Millis;

const SESSIONS: Insert = Insert {
    table: "sessions",
    columns: &[Text("hash"), Text("subject"), Text("salt"), Text("seal"), Int("expires_at")],
    conflict: Conflict::Fail,
};

/// Who signed in.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    AdminToken,
    /// By the hash of its secret, since a revoked key's name can be used again.
    StaffKey(SecretHash),
    Account(AccountId),
}

#[derive(Clone)]
pub struct SessionRow {
    pub hash: SecretHash,
    pub subject: Subject,
    pub salt: String,
    pub seal: String,
    pub expires_at: Millis,
}

impl Store {
    pub async fn live_session(&self, hash: SecretHash) -> Result<Option<SessionRow>> {
        let (source, key) = ("sessions WHERE hash = $1 AND expires_at > $2", hash.to_hex());
        let args = [(&key).into(), self.now().into()];
        let row = self.session().await?.find(&sql::names(SESSIONS.columns), source, &args).await?;
        Ok(row.map(|(hash, JsonText(subject), salt, seal, expires_at)| SessionRow {
            hash,
            subject,
            salt,
            seal,
            expires_at,
        }))
    }

    pub async fn replace_sessions(&self, ended: &[SecretHash], new: Option<&SessionRow>) -> Result<()> {
        let mut db = self.session().await?;
        db.begin().await?;
        let (is_ended, hashes) = db.dialect().among(Text("hash"), ended.iter())?;
        db.run(&format!("DELETE FROM sessions WHERE {is_ended}"), &[(&hashes).into()]).await?;
        if let Some(new) = new {
            db.add_session(new).await?;
        }
        db.commit().await
    }
}

impl Session {
    /// Also forgets the sessions that have expired.
    pub(super) async fn add_session(&mut self, row: &SessionRow) -> Result<()> {
        let SessionRow { hash, subject, salt, seal, expires_at } = row;
        self.run("DELETE FROM sessions WHERE expires_at <= $1", &[self.store.now().into()]).await?;
        self.insert(&SESSIONS, &[(hash, JsonText(subject), salt, seal, expires_at)]).await.map(drop)
    }

    /// Signs these out everywhere, as a part of the open transaction.
    pub async fn end_sessions_of(&mut self, subjects: impl Iterator<Item = Subject>) -> Result<()> {
        let (is_theirs, subjects) = self.dialect().among(Text("subject"), subjects.map(JsonText))?;
        self.run(&format!("DELETE FROM sessions WHERE {is_theirs}"), &[(&subjects).into()]).await.map(drop)
    }
}
