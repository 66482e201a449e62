//! Makes renewals and expiries happen on time, and applies edited plans.
//!
//! Every replica and every command may do so. An account is worked on while its balance is locked, and whoever comes
//! second finds nothing to do, so each happens once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::{Instant, sleep};

use super::wallets::Wallets;
use crate::config::Config;
use crate::domain::account::Account;
use crate::domain::counter::Snapshot;
use crate::domain::id::AccountId;
use crate::domain::plan::Plans;
use crate::store::snapshots::Publish;
use crate::store::{Result, Session, Store, StoreError};
use crate::supervisor;

/// Well within the 2 s that a renewal may be late.
const INTERVAL: Duration = Duration::from_millis(200);
/// Charges may have to wait for one transaction, which this keeps to some tens of milliseconds.
const ACCOUNTS_IN_A_TRANSACTION: usize = 250;
/// After this many, the accounts that are due are listed again, so that busy ones do not queue behind idle ones.
const ACCOUNTS_IN_A_ROUND: usize = 10_000;
/// A new gateway does this many before it serves, so that nobody spends what expired while no gateway ran.
const ACCOUNTS_AT_START: usize = 1000;
/// Longer than a batch of charges holds a balance, and shorter than such a batch waits for one.
const LOCK_TIMEOUT: Duration = Duration::from_millis(100);
/// How long an account is left alone after its balance was found locked, and after one of its rows was unusable.
const LOCKED_RETRY: Duration = Duration::from_millis(500);
const BAD_ROW_RETRY: Duration = Duration::from_secs(10);

struct Renewer {
    store: Store,
    publish: Publish,
    /// The plans that `edited` was found for.
    plans: Option<Plans>,
    edited: Vec<AccountId>,
    /// When each account that has failed is tried again.
    postponed: HashMap<AccountId, Instant>,
}

struct Batch {
    accounts: Vec<AccountId>,
    /// Otherwise locked balances are skipped.
    waits: bool,
    /// Only an edit may change accounts. Edits run one at a time, so a gateway avoids them where it can.
    is_edit: bool,
}

enum Attempt {
    Done { skipped: Vec<AccountId>, balances: Vec<Snapshot> },
    NeedsEdit,
}

/// Returns once the first of what is due has been done. `config` gives the configuration that is in force.
pub async fn start(store: &Store, publish: Publish, config: impl Fn() -> Arc<Config> + Send + 'static) {
    let mut renewer =
        Renewer { store: store.clone(), publish, plans: None, edited: Vec::new(), postponed: HashMap::default() };
    let first = config();
    let _ = renewer.round(&first.plan_terms, ACCOUNTS_AT_START).await;
    supervisor::spawn("renewals", async move {
        loop {
            let config = config();
            // The change feed reports the database's outages.
            if !renewer.round(&config.plan_terms, ACCOUNTS_IN_A_ROUND).await.unwrap_or(false) {
                sleep(INTERVAL).await;
            }
        }
    });
}

/// Brings these accounts up to date, and returns those for which it could not. New balances go to `publish`, or
/// without it through the change feed.
pub async fn renew(
    store: &Store,
    plans: &Plans,
    accounts: &[AccountId],
    publish: Option<&Publish>,
) -> Result<Vec<(AccountId, StoreError)>> {
    let batch =
        |accounts: &[AccountId]| Batch { accounts: accounts.to_vec(), waits: false, is_edit: publish.is_none() };
    let mut batches: VecDeque<_> = accounts.chunks(ACCOUNTS_IN_A_TRANSACTION).map(batch).collect();
    let mut failed = Vec::new();
    while let Some(mut batch) = batches.pop_front() {
        match attempt(store, plans, &batch, publish.is_none()).await {
            Ok(Attempt::Done { skipped, balances }) => {
                publish.inspect(|publish| publish(&balances));
                // A busy account's balance is locked nearly all the time, so skipping it again might never end.
                let waits = !skipped.is_empty() && !batch.waits;
                batches.extend(waits.then_some(Batch { accounts: skipped, waits, ..batch }));
            }
            Ok(Attempt::NeedsEdit) => batches.push_front(Batch { is_edit: true, ..batch }),
            // Somebody's row is at fault, and halving finds out whose.
            Err(error @ (StoreError::Locked | StoreError::BadRow(_))) => match batch.accounts[..] {
                [account] => failed.push((account, error)),
                _ => {
                    let half = batch.accounts.split_off(batch.accounts.len() / 2);
                    batches.extend([Batch { accounts: half, ..batch }, batch]);
                }
            },
            Err(error) => return Err(error),
        }
    }
    Ok(failed)
}

async fn attempt(store: &Store, plans: &Plans, batch: &Batch, tells_feed: bool) -> Result<Attempt> {
    if batch.is_edit {
        let mut edit = store.routine_edit().await?;
        let updated = update(&mut edit.db, plans, batch).await?;
        let is_news = |(account, is_edited): &(Account, bool)| *is_edited || tells_feed && updated.has_changed(account);
        let news: Vec<_> =
            updated.accounts.iter().filter(|account| is_news(account)).map(|(account, _)| account.clone()).collect();
        edit.save_accounts(&news).await?;
        return updated.commit(&mut edit.db).await;
    }
    let mut db = store.session().await?;
    db.begin().await?;
    let updated = update(&mut db, plans, batch).await?;
    if updated.accounts.iter().any(|(_, is_edited)| *is_edited) {
        return db.rollback().await.map(|()| Attempt::NeedsEdit);
    }
    updated.commit(&mut db).await
}

struct Updated {
    wallets: Wallets<'static>,
    /// Each with whether its own row has to change.
    accounts: Vec<(Account, bool)>,
    skipped: Vec<AccountId>,
}

async fn update(db: &mut Session, plans: &Plans, batch: &Batch) -> Result<Updated> {
    db.set_lock_timeout(LOCK_TIMEOUT).await?;
    let balances = match batch.waits {
        true => db.lock_balances(&batch.accounts).await?,
        false => db.lock_free_balances(&batch.accounts, None).await?,
    };
    let (locked, skipped): (Vec<_>, _) =
        batch.accounts.iter().partition(|account| balances.balance(**account).is_some());
    // Read after the lock, which every change of plan takes too.
    let before: Vec<_> = db.accounts(&locked).await?.into_iter().map(|stored| stored.account).collect();
    let (mut wallets, mut after) = (Wallets::new(balances), before.clone());
    wallets.update(db, plans, &mut after).await?;
    let edited: Vec<_> = before.iter().zip(&after).map(|(before, after)| before != after).collect();
    Ok(Updated { wallets, accounts: after.into_iter().zip(edited).collect(), skipped })
}

impl Updated {
    fn has_changed(&self, account: &Account) -> bool {
        self.wallets.changed().contains(&account.id)
    }

    async fn commit(self, db: &mut Session) -> Result<Attempt> {
        let Self { wallets, skipped, .. } = self;
        let balances = wallets.changed().iter().filter_map(|account| wallets.balances.balance(*account)).collect();
        wallets.save(db).await?;
        db.commit().await?;
        Ok(Attempt::Done { skipped, balances })
    }
}

impl Renewer {
    /// Says whether more is waiting.
    async fn round(&mut self, plans: &Plans, most: usize) -> Result<bool> {
        let mut db = self.store.session().await?;
        // Only after a change, or two replicas with different files would undo each other's work for ever.
        if self.plans.as_ref() != Some(plans) {
            self.edited = db.accounts_on_edited_plans(plans).await?;
            self.plans = Some(plans.clone());
        }
        let mut accounts = db.due_accounts(self.store.now(), most + self.postponed.len()).await?;
        drop(db);
        let now = Instant::now();
        let retried = self.postponed.extract_if(|_, until| *until <= now).map(|(account, _)| account);
        self.edited.extend(retried);
        accounts.retain(|account| !self.postponed.contains_key(account));
        let later = self.edited.len().saturating_sub(most.saturating_sub(accounts.len()));
        let is_full = accounts.len() >= most || later > 0;
        accounts.extend(&self.edited[later..]);

        let failed = renew(&self.store, plans, &accounts, Some(&self.publish)).await?;
        self.edited.truncate(later);
        for (account, error) in failed {
            let is_locked = matches!(error, StoreError::Locked);
            if !is_locked {
                tracing::error!(account_id = account.0, %error, "an account's credits cannot be renewed");
            }
            self.postponed.insert(account, Instant::now() + if is_locked { LOCKED_RETRY } else { BAD_ROW_RETRY });
        }
        Ok(is_full)
    }
}
