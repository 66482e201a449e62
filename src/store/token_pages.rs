//! An account's tokens for its page, which must not read them all.

use super::{Result, Session};
use crate::domain::account::Token;
use crate::domain::id::{AccountId, TokenId};
use crate::domain::time::Millis;

/// 1 for a token that works at the time `$2`, as `Token::is_live` has it.
const IS_LIVE: &str = "(CASE WHEN revoked = 0 AND (expires_at IS NULL OR expires_at > $2) THEN 1 ELSE 0 END)";

impl Session {
    /// How many it has, and how many of those work.
    pub async fn count_tokens(&mut self, account: AccountId, now: Millis) -> Result<(u64, u64)> {
        let columns = format!("COUNT(*), COALESCE(SUM({IS_LIVE}), 0)");
        self.only(&columns, "tokens WHERE account_id = $1", &[account.into(), now.into()]).await
    }

    /// Working tokens come first, and the newest at the top. The page begins at `first`.
    pub async fn token_page(
        &mut self,
        account: AccountId,
        first: Option<&Token>,
        count: usize,
        now: Millis,
    ) -> Result<Vec<Token>> {
        let (is_live, at, id) =
            first.map_or((true, Millis::MAX, TokenId::NONE), |token| (token.is_live(now), token.created_at, token.id));
        let order = format!("ORDER BY {IS_LIVE} DESC, created_at DESC, id DESC");
        let condition = format!(
            "id IN (SELECT id FROM tokens WHERE account_id = $1 AND ({IS_LIVE}, created_at, id) <= ($3, $4, $5) {order}
             LIMIT {count}) {order}"
        );
        let args = [account.into(), now.into(), i64::from(is_live).into(), at.into(), id.into()];
        Ok(self.tokens_where(&condition, &args).await?.into_iter().map(|stored| stored.token).collect())
    }
}
