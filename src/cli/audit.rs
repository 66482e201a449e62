//! `audit`.

use clap::Args;

use super::context::{Context, with_store};
use super::output;
use crate::manage::audit::{self, AuditEntry};

#[derive(Args)]
#[command(after_help = "Example:\n  metergate audit --account acme")]
pub struct Arguments {
    /// Only this account's
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Print CSV, for spreadsheets
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn run(arguments: &Arguments, context: &Context) -> anyhow::Result<()> {
    let (account, output) = (arguments.account.as_deref(), context.output);
    with_store(&context.config()?, async |store| {
        if arguments.csv {
            return output::csv(&NAMES, audit::all(store, account).await?);
        }
        let (entries, has_more) = if output.json {
            (audit::all(store, account).await?, false)
        } else {
            let page = audit::list(store, account, None, None).await?;
            (page.entries, page.next_cursor.is_some())
        };
        output.show(&entries, |entries| output::table(NAMES, entries.iter().map(cells)))?;
        if has_more {
            output::remark(&format!("These are the newest {}. --json and --csv have all.", entries.len()));
        }
        Ok(())
    })
}

const NAMES: [&str; 6] = ["at", "actor", "action", "account", "target", "changes"];

fn cells(entry: &AuditEntry) -> [String; 6] {
    let changes: Vec<_> = entry.changes.0.iter().map(|(field, change)| format!("{field}: {change}")).collect();
    [
        output::time(entry.at),
        entry.actor.clone(),
        entry.action.clone(),
        output::or_dash(entry.account.clone().unwrap_or_default()),
        output::or_dash(entry.target.clone().unwrap_or_default()),
        output::or_dash(changes.join(", ")),
    ]
}
