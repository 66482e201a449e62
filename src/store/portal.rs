//! What the portal keeps besides sessions: links that sign in once, and the budgets that customers give their keys.

use super::registry::Edit;
use super::sessions::{SessionRow, Subject};
use super::sql::Column::{Int, Text};
use super::sql::{Conflict, Insert, JsonText};
use super::{Result, Session, Store};
use crate::domain::id::{AccountId, TokenId};
use crate::domain::key_budgets::Budgets;
use crate::domain::secret::SecretHash;
use crate::domain::time::Millis;

const BUDGETS: Insert =
    Insert { table: "key_budgets", columns: &[Int("token_id"), Text("budgets")], conflict: Conflict::Replace };

impl Edit {
    /// A link is kept as a session that no cookie can name, so it expires, and ends with a suspension, as they do.
    pub async fn save_portal_link(&mut self, hash: SecretHash, account: AccountId, expires_at: Millis) -> Result<()> {
        let (subject, salt, seal) = (Subject::Account(account), String::new(), String::new());
        self.db.add_session(&SessionRow { hash, subject, salt, seal, expires_at }).await
    }

    pub async fn save_budgets(&mut self, token: TokenId, budgets: &Budgets) -> Result<()> {
        self.db.insert(&BUDGETS, &[(token, JsonText(budgets))]).await.map(drop)
    }
}

impl Store {
    /// Uses the link up and starts the session, or does neither. Of any number of tries at once, one succeeds.
    pub async fn redeem_portal_link(&self, link: SecretHash, session: &SessionRow) -> Result<bool> {
        let (mut db, hash) = (self.session().await?, link.to_hex());
        db.begin().await?;
        let sql = "DELETE FROM sessions WHERE hash = $1 AND expires_at > $2";
        if db.run(sql, &[(&hash).into(), self.now().into()]).await? == 0 {
            return db.rollback().await.map(|()| false);
        }
        db.add_session(session).await?;
        db.commit().await.map(|()| true)
    }
}

impl Session {
    pub async fn budgets(&mut self, token: TokenId) -> Result<Budgets> {
        let row = self.find("token_id, budgets", "key_budgets WHERE token_id = $1", &[token.into()]).await?;
        Ok(row.map(|(_, JsonText(budgets)): (i64, _)| budgets).unwrap_or_default())
    }
}
