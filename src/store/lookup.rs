//! Finding accounts and tokens, for an operator.

use super::registry::StoredAccount;
use super::{Result, Session};
use crate::domain::account::Token;
use crate::domain::id::{AccountId, TokenId};

impl Session {
    pub async fn account_name(&mut self, id: AccountId) -> Result<String> {
        self.value("name", "accounts WHERE id = $1", &[id.into()]).await
    }

    /// Up to `count` accounts whose names hold `search`, in order of name from `first`.
    pub async fn accounts_from(&mut self, first: &str, search: &str, count: i64) -> Result<Vec<StoredAccount>> {
        if search.is_empty() {
            return self.accounts_where("name >= $1 ORDER BY name LIMIT $2", &[first.into(), count.into()]).await;
        }
        let literal = search.to_ascii_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_");
        let condition = "name >= $1 AND lower(name) LIKE $3 ESCAPE '!' ORDER BY name LIMIT $2";
        self.accounts_where(condition, &[first.into(), count.into(), (&format!("%{literal}%")).into()]).await
    }

    pub async fn token(&mut self, id: TokenId) -> Result<Option<Token>> {
        Ok(self.tokens_where("id = $1", &[id.into()]).await?.pop().map(|stored| stored.token))
    }

    pub async fn tokens_of(&mut self, account: AccountId) -> Result<Vec<Token>> {
        let found = self.tokens_where("account_id = $1 ORDER BY created_at, id", &[account.into()]).await?;
        Ok(found.into_iter().map(|stored| stored.token).collect())
    }
}
