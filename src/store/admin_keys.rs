//! The staff's keys as rows.

use serde::Deserialize;

use super::registry::Edit;
use super::sql::Column::{Int, Text};
use super::sql::{self, Conflict, Insert};
use super::{Result, Session};
use crate::domain::secret::SecretHash;
use crate::domain::staff::Role;
use crate::domain::time::Millis;

const KEYS: Insert = Insert {
    table: "admin_keys",
    columns: &[Text("hash"), Text("name"), Text("role"), Int("created_at"), Int("revoked_at")],
    conflict: Conflict::Replace,
};

#[derive(Deserialize)]
pub struct AdminKey {
    pub hash: SecretHash,
    pub name: String,
    pub role: Role,
    pub created_at: Millis,
    pub revoked_at: Option<Millis>,
}

impl Edit {
    pub async fn save_admin_key(&mut self, key: &AdminKey) -> Result<()> {
        let AdminKey { hash, name, role, created_at, revoked_at } = key;
        self.db.insert(&KEYS, &[(hash, name, role, created_at, revoked_at)]).await.map(drop)
    }
}

impl Session {
    /// Oldest first, revoked ones too.
    pub async fn admin_keys(&mut self) -> Result<Vec<AdminKey>> {
        self.select(&sql::names(KEYS.columns), "admin_keys ORDER BY created_at, name", &[]).await
    }

    pub async fn live_admin_key(&mut self, hash: SecretHash) -> Result<Option<AdminKey>> {
        let source = "admin_keys WHERE hash = $1 AND revoked_at IS NULL";
        self.find(&sql::names(KEYS.columns), source, &[(&hash.to_hex()).into()]).await
    }

    pub async fn has_admin_keys(&mut self) -> Result<bool> {
        Ok(self.find::<(i64,)>("1", "admin_keys LIMIT 1", &[]).await?.is_some())
    }
}
