//! `import`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::context::{Context, with_store};
use super::output;
use crate::config::Config;
use crate::manage::import::{self, ImportFile, Summary, Tally};

#[derive(Args)]
#[command(after_help = r#"Each line is an account:
  {"name": "acme", "plan": "pro", "credits": 500, "tokens": [{"secret": "..."}, {"sha256": "hex"}]}

A repeat changes only what differs from the last import.

Example:
  metergate import accounts.jsonl --dry-run"#)]
pub struct Arguments {
    /// `-` reads standard input
    file: PathBuf,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(Arguments { file, dry_run }: &Arguments, context: &Context) -> anyhow::Result<()> {
    let config = &context.config()?;
    let file = read(file, config).map_err(|error| anyhow!("nothing was imported\n{error:#}"))?;
    let summary = with_store(config, async |store| {
        let bar = bar("Importing {wide_bar} {human_pos}/{human_len} accounts", file.accounts() as u64)?;
        Ok(import::apply(store, config, &file, *dry_run, |done| bar.inc(done as u64)).await?)
    })?;
    context.output.show(&summary, describe)
}

fn read(path: &Path, config: &Config) -> anyhow::Result<ImportFile> {
    if path == "-" {
        return Ok(ImportFile::read("standard input", io::stdin().lock(), config)?);
    }
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let bar = bar("Checking  {wide_bar} {bytes}/{total_bytes}", file.metadata()?.len())?;
    Ok(ImportFile::read(&name, bar.wrap_read(file), config)?)
}

/// Drawn only on a terminal, and cleared when dropped.
fn bar(template: &str, length: u64) -> anyhow::Result<ProgressBar> {
    Ok(ProgressBar::new(length)
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}

fn describe(Summary { dry_run, accounts, tokens, credits_granted, balances_left_alone }: &Summary) -> String {
    let tally = |Tally { created, changed, unchanged }: &Tally| {
        format!("{created} created, {changed} changed, {unchanged} unchanged")
    };
    let left_alone = match balances_left_alone {
        0 => String::new(),
        count => format!(
            "; {} exported from this database left alone (use `credits add` or `credits remove`)",
            output::counted(count, "balance")
        ),
    };
    let fields = output::fields([
        ("accounts", tally(accounts)),
        ("tokens", tally(tokens)),
        ("credits", format!("{credits_granted} granted{left_alone}")),
    ]);
    if *dry_run { format!("A dry run, so nothing was changed. The import would give:\n{fields}") } else { fields }
}
