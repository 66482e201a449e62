//! What an import reads and remembers, many accounts at a time.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Result;
use super::registry::Edit;
use super::sql::Column::{Int, Text};
use super::sql::{Conflict, Insert};
use crate::domain::account::{Account, Token};
use crate::domain::id::AccountId;
use crate::domain::secret::SecretHash;

const IMPORTS: Insert =
    Insert { table: "imports", columns: &[Int("account_id"), Text("line")], conflict: Conflict::Replace };

impl Edit {
    pub async fn accounts_named(&mut self, names: impl Iterator<Item = &str>) -> Result<Vec<Account>> {
        let (condition, names) = self.db.dialect().among(Text("name"), names)?;
        let found = self.db.accounts_where(&condition, &[(&names).into()]).await?;
        Ok(found.into_iter().map(|stored| stored.account).collect())
    }

    pub async fn tokens_of_all(&mut self, accounts: &[AccountId]) -> Result<Vec<Token>> {
        self.tokens_among(self.db.dialect().among(Int("account_id"), accounts.iter())?).await
    }

    pub async fn tokens_with(&mut self, hashes: impl Iterator<Item = SecretHash>) -> Result<Vec<Token>> {
        self.tokens_among(self.db.dialect().among(Text("hash"), hashes)?).await
    }

    /// Secrets that were rotated with a grace, and whose they are. No index has them, so ask once.
    pub async fn previous_hashes(&mut self) -> Result<Vec<(SecretHash, AccountId)>> {
        self.db.select("previous_hash, account_id", "tokens WHERE previous_hash IS NOT NULL", &[]).await
    }

    pub async fn last_imports<T: DeserializeOwned>(&mut self, accounts: &[AccountId]) -> Result<Vec<(AccountId, T)>> {
        let (condition, ids) = self.db.dialect().among(Int("account_id"), accounts.iter())?;
        let source = format!("imports WHERE {condition}");
        let rows: Vec<(AccountId, String)> = self.db.select("account_id, line", &source, &[(&ids).into()]).await?;
        rows.into_iter().map(|(account, line)| Ok((account, serde_json::from_str(&line)?))).collect()
    }

    pub async fn save_imports<T: Serialize>(&mut self, lines: Vec<(AccountId, T)>) -> Result<()> {
        let rows = lines.into_iter().map(|(account, line)| Ok((account, serde_json::to_string(&line)?)));
        self.db.insert(&IMPORTS, &rows.collect::<Result<Vec<_>>>()?).await.map(drop)
    }

    async fn tokens_among(&mut self, (condition, values): (String, String)) -> Result<Vec<Token>> {
        let found = self.db.tokens_where(&condition, &[(&values).into()]).await?;
        Ok(found.into_iter().map(|stored| stored.token).collect())
    }
}
