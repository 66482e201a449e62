//! Changes to locked balances that their wallets have to follow.
//!
//! The rules are in `domain::wallet`. This loads wallets, and turns what they do into ledger entries and statements in
//! the caller's transaction. Periods close and plans change only in `update`, and credits are granted only in `grant`.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::events;
use crate::domain::account::Account;
use crate::domain::explanation::{Change, Detail};
use crate::domain::id::AccountId;
use crate::domain::plan::Plans;
use crate::domain::statement::{RouteTally, Statement};
use crate::domain::time::Millis;
use crate::domain::wallet::{Movement, MovementKind, Span, Wallet};
use crate::store::history::RequestRow;
use crate::store::ledger::{Balances, Cause, Entry, EntryKind, Served};
use crate::store::{Result, Session};

pub struct Wallets<'a> {
    pub balances: Balances<'a>,
    /// An account has none until its first `update`, and until then none of its credits expire.
    wallets: HashMap<AccountId, Wallet>,
    changed: BTreeSet<AccountId>,
    closed: Vec<(AccountId, Statement)>,
}

/// Makes a request's entries add up to `credits`.
pub struct Adjustment<'a> {
    pub request: &'a RequestRow,
    pub credits: i64,
    /// The kind of the entry, if it gives some back.
    pub refund: EntryKind,
    pub change: Change,
    /// Set for an operator's refund, after which the request's charge never changes again.
    pub note: Option<&'a str>,
}

impl<'a> Wallets<'a> {
    pub fn new(balances: Balances<'a>) -> Self {
        Self { balances, wallets: HashMap::default(), changed: BTreeSet::new(), closed: Vec::new() }
    }

    pub fn get(&self, account: AccountId) -> Option<&Wallet> {
        self.wallets.get(&account)
    }

    /// With the entries posted so far.
    pub fn balance(&self, account: AccountId) -> i64 {
        self.balances.balance(account).map_or(0, |balance| balance.amount)
    }

    pub async fn load(&mut self, db: &mut Session, accounts: impl Iterator<Item = AccountId>) -> Result<()> {
        let missing: Vec<_> = accounts.filter(|account| !self.wallets.contains_key(account)).collect();
        self.wallets.extend(db.wallets(&missing).await?);
        Ok(())
    }

    /// Gives a new account the wallet that has just been opened for it.
    pub fn insert(&mut self, account: AccountId, wallet: Wallet) {
        self.wallets.insert(account, wallet);
        self.post_journal(account);
    }

    /// Makes the renewals and expiries that are due, and applies each account's plan and settings as they are now.
    /// An account's plan, next plan and overdraft may change, and the caller must then save it.
    pub async fn update(&mut self, db: &mut Session, plans: &Plans, accounts: &mut [Account]) -> Result<()> {
        self.load(db, accounts.iter().map(|account| account.id)).await?;
        self.adopt_missing(db, plans, accounts).await?;
        let (now, mut closed) = (self.balances.now, Vec::new());
        for account in accounts {
            let id = account.id;
            if self.get(id).is_some_and(|wallet| wallet.is_behind(account, plans, now)) {
                let statements = self.change(id, |wallet| {
                    wallet.update(account, plans, now);
                    std::mem::take(&mut wallet.journal.closed)
                });
                closed
                    .extend(statements.filter(|statements| !statements.is_empty()).map(|statements| (id, statements)));
            }
            account.overdraft = self.get(id).map_or(0, Wallet::overdraft);
        }
        self.close_statements(db, closed).await
    }

    /// A negative amount is a removal: of the longest-lived credits, or of what is left of those that expire then.
    pub fn grant(&mut self, account: AccountId, credits: i64, expires_at: Option<Millis>, reference: &str) {
        let credits = self.change(account, |wallet| wallet.grant(credits, expires_at)).unwrap_or(credits);
        self.balances.post(Entry {
            account,
            kind: EntryKind::Grant,
            credits,
            cause: Cause::Reference(reference.into()),
        });
    }

    /// Whether a charge needs its wallet loaded, because credits have lapsed since it reserved them.
    pub fn has_lapsed(&self, account: AccountId, reserved_at: Millis) -> bool {
        self.balances.lapsed_at(account).is_some_and(|at| Wallet::may_have_lapsed(reserved_at, at))
    }

    pub fn charge(&mut self, account: AccountId, credits: i64, reserved_at: Millis, cause: Cause<'a>) {
        if credits > 0 && self.has_lapsed(account, reserved_at) {
            self.change(account, |wallet| wallet.charge(credits, reserved_at));
        }
        self.balances.post(Entry { account, kind: EntryKind::Charge, credits: -credits, cause });
    }

    /// In order. A refund goes back to the credits that paid, and a late charge is paid like any other.
    pub async fn adjust(&mut self, db: &mut Session, adjustments: &[Adjustment<'a>]) -> Result<()> {
        if adjustments.is_empty() {
            return Ok(());
        }
        let requests = || adjustments.iter().map(|adjustment| adjustment.request);
        self.load(db, requests().map(|request| request.account)).await?;
        let mut charges = db.request_charges(&requests().map(|request| &*request.id).collect::<Vec<_>>()).await?;
        let spans_of = |request: &'a RequestRow| {
            charges
                .get(&request.id)
                .into_iter()
                .flat_map(|charges| &charges.paid.0)
                .map(|span| (request.account, *span))
        };
        let payments = db.payments(&requests().flat_map(spans_of).collect::<Vec<_>>()).await?;

        for Adjustment { request, credits, refund, change, note } in adjustments {
            let RequestRow { account, ref id, ref route, token, status, at, .. } = **request;
            let Some(charges) = charges.get_mut(id).filter(|charges| charges.waived.is_none()) else { continue };
            let (returned, now) = (charges.paid.credits() - credits, self.balances.now);
            if returned == 0 && note.is_none() {
                continue;
            }
            let spans = charges.paid.take_back(returned.max(0));
            if returned < 0 {
                charges.paid.0.push(Span { from: self.balances.charged(account), credits: -returned });
            }
            // The wallet is in step with the balance before this entry, and its own entries come after it.
            self.catch_up(account);
            let served = Served { id, route, token, status, at, detail: Some(Detail::Change(*change)) };
            let cause = note.map_or(Cause::Earlier(served), |note| Cause::Waived(served, note));
            let kind = if returned < 0 { EntryKind::Charge } else { *refund };
            self.balances.post(Entry { account, kind, credits: returned, cause });
            if let Some(wallet) = self.wallets.get_mut(&account) {
                let payments = payments.get(&account).map_or(&[][..], Vec::as_slice);
                spans.into_iter().for_each(|span| wallet.refund(span, at, payments, now));
                wallet.routes.amend(route, at, -returned);
                self.post_journal(account);
            }
        }
        Ok(())
    }

    /// Runs `work` on the account's wallet, if it is loaded, and posts the entries that it makes.
    pub fn change<T>(&mut self, account: AccountId, work: impl FnOnce(&mut Wallet) -> T) -> Option<T> {
        self.catch_up(account);
        let result = work(self.wallets.get_mut(&account)?);
        self.post_journal(account);
        Some(result)
    }

    /// The accounts whose wallets have changed.
    pub fn changed(&self) -> &BTreeSet<AccountId> {
        &self.changed
    }

    /// Writes everything. The caller commits.
    pub async fn save(self, db: &mut Session) -> Result<()> {
        let wanted = self.closed.iter().filter(|(account, _)| self.balances.has_listener(*account));
        let events = wanted.map(|(account, statement)| events::of_period(*account, statement));
        db.emit(&events.collect::<Result<Vec<_>>>()?).await?;
        self.balances.save(db).await?;
        let changed = self.changed.iter().filter_map(|account| Some((*account, self.wallets.get(account)?)));
        db.save_wallets(&changed.collect::<Vec<_>>()).await?;
        db.save_statements(self.closed).await
    }

    /// For accounts from format 1, or made by a replica of that format.
    async fn adopt_missing(&mut self, db: &mut Session, plans: &Plans, accounts: &[Account]) -> Result<()> {
        let now = self.balances.now;
        let missing: Vec<_> = accounts.iter().filter(|account| !self.wallets.contains_key(&account.id)).collect();
        let first_days: Vec<_> =
            missing.iter().map(|account| (account.id, Wallet::first_day(account, plans, now))).collect();
        let usage = db.usage_by_route(&first_days).await?;
        for account in missing {
            let used = usage.get(&account.id).into_iter().flatten().map(|route| route.credits).sum();
            if let Some(stored) = self.stored(account.id) {
                self.insert(account.id, Wallet::adopt(account, plans, stored, used, now));
            }
        }
        Ok(())
    }

    /// Gives the first of each account's statements its routes. Any others are of idle periods.
    async fn close_statements(&mut self, db: &mut Session, closed: Vec<(AccountId, Vec<Statement>)>) -> Result<()> {
        let now = self.balances.now;
        let from = |first_day: &dyn Fn(&Wallet) -> i64| -> Vec<_> {
            closed.iter().filter_map(|(account, _)| Some((*account, first_day(self.get(*account)?)))).collect()
        };
        let (old, new) = (from(&|wallet| wallet.routes.first_day), from(&|_| RouteTally::first_day_at(now)));
        let (mut old, mut new) = (db.usage_by_route(&old).await?, db.usage_by_route(&new).await?);
        for (account, mut statements) in closed {
            if let (Some(wallet), Some(first)) = (self.wallets.get_mut(&account), statements.first_mut()) {
                first.routes = wallet.routes.totals(&old.remove(&account).unwrap_or_default());
                wallet.routes = RouteTally::starting(now, &new.remove(&account).unwrap_or_default());
            }
            self.closed.extend(statements.into_iter().map(|statement| (account, statement)));
        }
        Ok(())
    }

    /// The balance and the running total of charges, with the entries posted so far.
    fn stored(&self, account: AccountId) -> Option<(i64, i64)> {
        Some((self.balances.balance(account)?.amount, self.balances.charged(account)?))
    }

    fn catch_up(&mut self, account: AccountId) {
        if let Some(((balance, charged), wallet)) = self.stored(account).zip(self.wallets.get_mut(&account)) {
            wallet.catch_up(balance, charged);
        }
    }

    fn post_journal(&mut self, account: AccountId) {
        let Some(wallet) = self.wallets.get_mut(&account) else { return };
        self.changed.insert(account);
        for Movement { kind, credits, plan } in wallet.journal.movements.drain(..) {
            let kind = match kind {
                MovementKind::Grant => EntryKind::Grant,
                MovementKind::Allowance => EntryKind::Allowance,
                MovementKind::Expiry => EntryKind::Expiry,
                MovementKind::Overage => EntryKind::Overage,
            };
            self.balances.post(Entry { account, kind, credits, cause: Cause::Plan(plan) });
        }
    }
}
