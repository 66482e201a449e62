//! Bringing accounts, tokens and balances from another system: JSON or CSV, all or nothing, safe to repeat.
//!
//! An import holds no lock for long. The whole file is checked with reads alone, and then staged in the database in
//! small steps. One commit accepts it. From then on, any process can apply its steps, each in a transaction of its own.

mod credits;
mod file;
mod line;
mod memory;
mod plan;
mod problems;
mod sheet;

use std::time::Duration;

use serde::Serialize;
use tokio::time::sleep;

pub use self::file::ImportFile;
use self::line::Line;
use self::plan::{Planner, StoredBatch, WalletWork, Writes};
use super::{Action, Actor, Error, Result};
use crate::billing::Wallets;
use crate::config::Config;
use crate::domain::audit::Changes;
use crate::domain::wallet::Wallet;
use crate::store::imports::{Stage, Step};
use crate::store::registry::Edit;
use crate::store::{Store, StoreError};

/// Accounts and tokens in one step, which charges may have to wait for. A line is never split.
const ROWS_IN_A_STEP: usize = 4000;
/// While a step waits for a locked balance it holds others, so it lets go of them for this long.
const LOCKED_RETRY: Duration = Duration::from_secs(1);

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub dry_run: bool,
    pub accounts: Tally,
    pub tokens: Tally,
    /// Less what was removed.
    pub credits_granted: i128,
    /// Of accounts that were exported from this same database.
    pub balances_left_alone: usize,
}

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub created: usize,
    pub changed: usize,
    pub unchanged: usize,
}

/// Tells `progress` of each batch of accounts that is done.
pub async fn apply(
    store: &Store,
    config: &Config,
    file: &ImportFile,
    dry_run: bool,
    progress: impl Fn(usize),
) -> Result<Summary> {
    loop {
        let stage = store.session().await?.new_import().await?;
        finish(store, config, |_| {}).await?;
        if dry_run {
            return Ok(Summary { dry_run, ..check(store, config, file, progress).await?.0 });
        }
        let (summary, steps) = check(store, config, file, |_| {}).await?;
        // Otherwise another import was accepted meanwhile, and the file has to be checked against that one too.
        if accept(store, &stage, &steps).await? {
            return finish(store, config, progress).await.map(|()| summary);
        }
    }
}

/// Applies what is left of an accepted import, if there is one. Several processes may do so at once.
pub async fn finish(store: &Store, config: &Config, progress: impl Fn(usize)) -> Result<()> {
    let steps = async {
        while let Some(step) = store.next_import_step().await? {
            match apply_step(store, config, step).await {
                Err(Error::Store(StoreError::Locked)) => sleep(LOCKED_RETRY).await,
                accounts => progress(accounts?),
            }
        }
        Ok(())
    };
    steps.await.map_err(|error: Error| {
        Error::Conflict(format!("an import is unfinished, and a gateway or the next command will resume it: {error}"))
    })
}

/// Works out all that the file would change, and takes no lock. Also returns the steps that change anything.
async fn check<'a>(
    store: &Store,
    config: &Config,
    file: &'a ImportFile,
    progress: impl Fn(usize),
) -> Result<(Summary, Vec<&'a [Line]>)> {
    let mut db = store.session().await?;
    let mut planner = Planner::new(store, &mut db, config).await?;
    planner.previous_hashes.extend(db.previous_hashes().await?);
    let mut changing = Vec::new();
    for lines in steps(&file.lines) {
        let (mut stored, mut writes) = (StoredBatch::read(&mut db, lines).await?, Writes::default());
        for line in lines {
            let planned = planner.plan(line, &mut stored, &mut writes);
            planned.map_err(|problem| Error::Invalid(file.at(line.number, problem)))?;
        }
        changing.extend((!writes.is_empty()).then_some(lines));
        progress(lines.len());
    }
    Ok((planner.summary, changing))
}

fn steps(lines: &[Line]) -> impl Iterator<Item = &[Line]> {
    let mut rows = 0;
    lines.chunk_by(move |line, next| {
        rows += 1 + line.tokens.len();
        let fits = rows + next.tokens.len() < ROWS_IN_A_STEP;
        rows = if fits { rows } else { 0 };
        fits
    })
}

async fn accept(store: &Store, stage: &Stage, steps: &[&[Line]]) -> Result<bool> {
    let mut db = store.session().await?;
    for (position, lines) in (0..).zip(steps) {
        db.stage_import_step(stage, position, lines).await?;
    }
    Ok(db.accept_import(stage).await?)
}

/// Plans the lines again under the lock, so that no edit made since the check is lost. Returns how many it applied.
async fn apply_step(store: &Store, config: &Config, step: Step) -> Result<usize> {
    let lines: Vec<Line> = store.session().await?.import_lines(&step).await?;
    // Only a command begins an import, whichever process finishes it.
    let mut edit = store.edit(Actor::CLI.authorize(Action::Import)?).await?;
    if !edit.take_import_step(&step).await? {
        return Ok(lines.len());
    }
    let at = |number| move |problem| Error::Invalid(format!("line {number}: {problem}"));
    let mut planner = Planner::new(store, &mut edit.db, config).await?;
    let (mut stored, mut writes) = (StoredBatch::read(&mut edit.db, &lines).await?, Writes::default());
    for line in &lines {
        planner.plan(line, &mut stored, &mut writes).map_err(at(line.number))?;
    }
    writes.save(&mut edit).await?;

    // Last, so that charges wait as little as can be.
    update_wallets(&mut edit, config, &lines, writes.wallets, &format!("import_{:016x}", step.stage.id)).await?;
    edit.commit().await?;
    Ok(lines.len())
}

async fn update_wallets(
    edit: &mut Edit,
    config: &Config,
    lines: &[Line],
    work: Vec<WalletWork>,
    reference: &str,
) -> Result<()> {
    let (plans, ids): (_, Vec<_>) = (&config.plan_terms, work.iter().map(|work| work.account.id).collect());
    let mut wallets = Wallets::new(edit.db.lock_balances(&ids).await?);
    let (new, old): (Vec<_>, Vec<_>) = work.iter().partition(|work| work.is_new);
    for WalletWork { line, account, credits, .. } in &new {
        let line = &lines[lines.partition_point(|earlier| earlier.number < *line)];
        wallets.insert(account.id, credits::new_wallet(line, account, plans, wallets.balances.now));
        credits.apply(&mut wallets, account, reference);
    }
    let mut accounts: Vec<_> = work.iter().map(|work| work.account.clone()).collect();
    wallets.update(&mut edit.db, plans, &mut accounts).await?;
    old.into_iter().for_each(|work| work.credits.apply(&mut wallets, &work.account, reference));

    for WalletWork { account, credits, .. } in work.iter().filter(|work| !work.credits.is_empty()) {
        let balance = wallets.balance(account.id);
        edit.record(account.id, None, Changes::of_balance(balance - credits.total(), balance));
    }

    accounts.iter_mut().for_each(|account| account.overdraft = wallets.get(account.id).map_or(0, Wallet::overdraft));
    wallets.save(&mut edit.db).await?;
    let edited = accounts.into_iter().zip(&work).filter(|(account, work)| *account != work.account);
    Ok(edit.save_accounts(&edited.map(|(account, _)| account).collect::<Vec<_>>()).await?)
}

impl Tally {
    fn count(&mut self, is_new: bool, changed: bool) {
        match (is_new, changed) {
            (true, _) => self.created += 1,
            (false, true) => self.changed += 1,
            (false, false) => self.unchanged += 1,
        }
    }
}
