//! Every account and token, in memory, so that no request needs a query to be recognised.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::domain::account::{Account, Token};
use crate::domain::id::{AccountId, TokenId};
use crate::domain::secret::SecretHash;

#[derive(Default)]
pub struct Directory(RwLock<Maps>);

#[derive(Default)]
struct Maps {
    accounts: HashMap<AccountId, Arc<Account>>,
    tokens: HashMap<TokenId, Arc<Token>>,
    secrets: HashMap<SecretHash, Arc<Token>>,
}

#[derive(Clone)]
pub struct Caller {
    pub account: Arc<Account>,
    pub token: Arc<Token>,
}

impl Directory {
    /// Revoked and expired tokens are found too.
    pub fn by_secret(&self, hash: SecretHash) -> Option<Caller> {
        let maps = self.0.read();
        maps.caller(maps.secrets.get(&hash)?)
    }

    pub fn by_token(&self, id: TokenId) -> Option<Caller> {
        let maps = self.0.read();
        maps.caller(maps.tokens.get(&id)?)
    }

    /// Says whether the account was known before.
    pub(super) fn put_account(&self, account: Account) -> bool {
        self.0.write().accounts.insert(account.id, Arc::new(account)).is_some()
    }

    pub(super) fn put_token(&self, token: Token) {
        let (mut maps, token) = (self.0.write(), Arc::new(token));
        for hash in maps.tokens.insert(token.id, token.clone()).iter().flat_map(|replaced| replaced.hashes()) {
            maps.secrets.remove(&hash);
        }
        maps.secrets.extend(token.hashes().map(|hash| (hash, token.clone())));
    }

    pub(super) fn clear(&self) {
        *self.0.write() = Maps::default();
    }
}

impl Maps {
    fn caller(&self, token: &Arc<Token>) -> Option<Caller> {
        Some(Caller { account: self.accounts.get(&token.account)?.clone(), token: token.clone() })
    }
}
