//! Bringing accounts, tokens and balances from another system: JSON Lines, all or nothing, safe to repeat.

mod file;
mod line;
mod memory;
mod plan;

use serde::Serialize;

pub use self::file::ImportFile;
use self::plan::{Planner, StoredBatch, Writes};
use super::{Error, Result, credits};
use crate::config::Config;
use crate::store::Store;

/// Few enough statements to be quick, and small enough to keep memory level.
const LINES_AT_ONCE: usize = 5000;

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
    let at = |number| move |problem| Error::Invalid(file.at(number, problem));
    let mut edit = store.edit().await?;
    let mut planner = Planner::new(store, &mut edit, config).await?;
    for lines in file.lines.chunks(LINES_AT_ONCE) {
        let (mut stored, mut writes) = (StoredBatch::read(&mut edit, lines).await?, Writes::default());
        for line in lines {
            planner.plan(line, &mut stored, &mut writes).map_err(at(line.number))?;
        }
        if !dry_run {
            writes.save(&mut edit).await?;
        }
        progress(lines.len());
    }

    // Last and all at once, so that balances are locked in order, and charges wait as little as can be.
    let reference = format!("import_{}", hex::encode(rand::random::<[u8; 8]>()));
    let accounts: Vec<_> = planner.grants.iter().map(|(_, account, _)| *account).collect();
    let mut balances = edit.db.lock_balances(&accounts).await?;
    for (number, account, amount) in planner.grants {
        credits::post(&mut balances, account, amount, &reference).map_err(at(number))?;
    }
    if !dry_run {
        balances.save(&mut edit.db).await?;
        edit.commit().await?;
    }
    Ok(Summary { dry_run, ..planner.summary })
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
