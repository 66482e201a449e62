//! `backup` and `restore`.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail, ensure};
use serde::Serialize;
use tempfile::{TempDir, TempPath};

use super::context::{Context, as_command, with_store};
use super::output;
use crate::config::Database;
use crate::manage::credits::{self, Verification};
use crate::store::{Role, Store, copy};

const NOT_EMPTY: &str =
    "this database has accounts or admin keys, and a restore needs an empty one. Nothing was changed";

#[derive(Serialize)]
struct Copied {
    file: PathBuf,
    #[serde(flatten)]
    found: Verification,
}

pub fn backup(file: &Path, context: &Context) -> anyhow::Result<()> {
    let (config, name) = (&context.config()?, file.display());
    ensure!(file.symlink_metadata().is_err(), "{name} exists, and a backup replaces no file; choose another name");
    if let Database::Sqlite(path) = &config.startup.database {
        // Otherwise a job that runs in the wrong folder would make empty backups.
        ensure!(path.exists(), "there is no database at {}; give --config FILE", path.display());
    }
    // The file gets its name only once it is whole.
    let parent = std::path::absolute(file)?.parent().context("a backup needs a file's name")?.to_owned();
    let folder = private_folder(&parent).with_context(|| format!("cannot write {name}"))?;
    let draft = folder.path().join("backup.db");
    let found = with_store(config, async |store| {
        let backup = Store::open(&Database::Sqlite(draft.clone()), Role::Command).await?;
        backup.without_journal().await?;
        let found = fill(&backup, store, "Backing up").await;
        backup.close().await;
        found
    })?;
    publish(&draft, file, &parent).with_context(|| format!("cannot write {name}"))?;
    report(context, "Backed up to", Copied { file: file.to_owned(), found })
}

pub fn restore(file: &Path, context: &Context) -> anyhow::Result<()> {
    let (config, name) = (&context.config()?, file.display());
    File::open(file).with_context(|| format!("cannot read {name}"))?;
    // An older backup has to be migrated, and that happens to a copy.
    let folder = private_folder(&std::env::temp_dir()).context("cannot make a temporary folder")?;
    let working_copy = folder.path().join("backup.db");
    let found = as_command(config, async |store| {
        ensure!(store.session().await?.is_empty().await?, NOT_EMPTY);
        // A gateway would go on with the empty database's name and revisions.
        let Ok(_alone) = store.lock_for_gateway(false).await else {
            bail!("a gateway is serving this database; stop it first. Nothing was changed");
        };
        copy::duplicate(file, &working_copy).await.with_context(|| format!("cannot read {name} as a backup"))?;
        let backup = Store::open(&Database::Sqlite(working_copy), Role::Command).await?;
        let found = fill(store, &backup, "Restoring").await;
        backup.close().await;
        found
    })?;
    report(context, "Restored from", Copied { file: file.to_owned(), found })
}

async fn fill(target: &Store, source: &Store, action: &str) -> anyhow::Result<Verification> {
    let bar = output::progress_bar(&format!("{action} {{wide_bar}} {{human_pos}}/{{human_len}} rows"), 0)?;
    let progress = |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    };
    ensure!(target.fill_from(source, progress).await?, NOT_EMPTY);
    Ok(credits::verify(target).await?)
}

/// The copy is kept even if its ledger is wrong: it may be the only one that there is.
fn report(context: &Context, action: &str, copied: Copied) -> anyhow::Result<()> {
    let describe = |Copied { file, found }: &Copied| {
        format!("{action} {}.\n{}", file.display(), super::credits::verification(found))
    };
    context.output.show(&copied, describe)?;
    ensure!(copied.found.mismatches.is_empty(), "the copy is whole, but its ledger disagrees with these balances");
    Ok(())
}

fn private_folder(parent: &Path) -> std::io::Result<TempDir> {
    tempfile::Builder::new().prefix(".metergate-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

fn publish(draft: &Path, file: &Path, parent: &Path) -> std::io::Result<()> {
    let written = File::open(draft)?;
    written.set_permissions(Permissions::from_mode(0o600))?;
    written.sync_all()?;
    TempPath::try_from_path(draft)?.persist_noclobber(file)?;
    File::open(parent)?.sync_all()
}
