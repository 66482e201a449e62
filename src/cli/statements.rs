//! `statements`.

use clap::Args;

use super::context::{Context, with_store};
use super::output::{self, ListFormat};
use crate::manage::statements::{self, StatementView};

#[derive(Args)]
#[command(after_help = "Examples:
  metergate statements acme
  metergate statements --month 2030-01 --csv > january.csv")]
pub struct Arguments {
    /// Only this account's [default: all]
    account: Option<String>,
    /// Only the periods whose last moment is in this month, in UTC
    #[arg(long, value_name = "2030-01")]
    month: Option<String>,
    #[command(flatten)]
    format: ListFormat,
}

pub fn run(Arguments { account, month, format }: &Arguments, context: &Context) -> anyhow::Result<()> {
    let (config, wanted) = (&context.config()?, &statements::of_month(month.as_deref())?);
    let found = with_store(config, async |store| match account {
        Some(name) => Ok(statements::of_account(store, config, name, wanted).await?),
        None => Ok(statements::of_all(store, config, wanted).await?),
    })?;
    let names =
        ["account", "plan", "from", "to", "opening", "granted", "used", "expired", "overage", "closing", "invoice"];
    context.output.list(*format, &found, names, cells)
}

fn cells(statement: &StatementView) -> [String; 11] {
    let StatementView { opening, granted, used, expired, overage, closing, overage_total, currency, .. } = statement;
    [
        statement.account.clone(),
        statement.plan.clone(),
        output::time(statement.period_start),
        output::time(statement.period_end),
        opening.to_string(),
        granted.to_string(),
        used.to_string(),
        expired.to_string(),
        overage.to_string(),
        closing.to_string(),
        if statement.closed { format!("{overage_total} {currency}") } else { "open".to_owned() },
    ]
}
