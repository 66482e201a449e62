//! `account create`, `set`, `reset-limits`, `show` and `list`.

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};

use super::context::{Context, with_store};
use super::output::{self, Output};
use crate::domain::limit::Limit;
use crate::domain::price::Price;
use crate::manage::accounts::{self, AccountChange, AccountView, NewAccount};
use crate::manage::input::Patch;
use crate::store::Store;

#[derive(Subcommand)]
pub enum Command {
    /// Create an account
    #[command(after_help = "Example:\n  metergate account create acme --plan pro --limit create=500/min")]
    Create {
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change an account; what is not given stays
    #[command(after_help = "Examples:
  metergate account set acme --suspended
  metergate account set acme --suspended=false --limit create=")]
    Set {
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Fill an account's windows and token buckets again, its tokens' too
    #[command(after_help = "Example:\n  metergate account reset-limits acme")]
    ResetLimits { name: String },
    /// Show an account and its balance
    #[command(after_help = "Example:\n  metergate account show acme --json")]
    Show { name: String },
    /// List accounts by name: the first 100, or all with --json
    #[command(after_help = "Example:\n  metergate account list --search acme")]
    List {
        /// Only those whose names hold this
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
    },
}

#[derive(Args)]
pub struct Settings {
    /// One of the configuration's plans; a new account gets the first
    #[arg(long)]
    plan: Option<String>,
    /// Give it the `extended` ceilings
    #[arg(long, value_name = "false", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    extended: Option<bool>,
    /// Refuse all its requests
    #[arg(long, value_name = "false", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    suspended: Option<bool>,
    /// A limit of its own, on BUCKET or BUCKET.ROUTE; `BUCKET=` removes it. May be repeated
    #[arg(long = "limit", value_name = "BUCKET=RATE", value_parser = limit)]
    limits: Vec<(String, Patch<Limit>)>,
    /// Its own price for 1,000 credits; empty removes it
    #[arg(long, value_name = "PRICE")]
    price_per_1000: Option<Patch<Price>>,
}

pub fn limit(text: &str) -> Result<(String, Patch<Limit>), String> {
    let (bucket, limit) = text.split_once('=').ok_or("write it like create=60/min, or create= to remove it")?;
    Ok((bucket.trim().to_owned(), limit.parse()?))
}

pub fn run(command: Command, context: &Context) -> anyhow::Result<()> {
    let config = &context.config()?;
    with_store(config, async |store| {
        let account = match command {
            Command::Create { name, settings } => {
                accounts::create(store, config, NewAccount::new(name, settings.into())).await?
            }
            Command::Set { name, settings } => accounts::set(store, config, &name, settings.into()).await?,
            Command::ResetLimits { name } => accounts::reset_limits(store, &name).await?,
            Command::Show { name } => accounts::show(store, &name).await?,
            Command::List { search } => return list(store, search.as_deref(), context.output).await,
        };
        context.output.show(&account, |account| output::fields(NAMES.into_iter().zip(cells(account))))
    })
}

async fn list(store: &Store, search: Option<&str>, output: Output) -> anyhow::Result<()> {
    let (accounts, has_more) = if output.json {
        (accounts::all(store, search).await?, false)
    } else {
        let page = accounts::list(store, search, None, None).await?;
        (page.accounts, page.next_cursor.is_some())
    };
    output.show(&accounts, |accounts| output::table(NAMES, accounts.iter().map(cells)))?;
    if has_more {
        output::remark(&format!("These are the first {}. --search narrows the list; --json has all.", accounts.len()));
    }
    Ok(())
}

const NAMES: [&str; 8] = ["name", "plan", "credits", "extended", "suspended", "limits", "price_per_1000", "created_at"];

fn cells(account: &AccountView) -> [String; 8] {
    [
        account.name.clone(),
        account.plan.clone(),
        account.credits.to_string(),
        output::yes_or_no(account.extended),
        output::yes_or_no(account.suspended),
        output::limits(&account.limits),
        output::or_dash(account.price_per_1000.map(|price| price.to_string()).unwrap_or_default()),
        output::time(account.created_at),
    ]
}

impl From<Settings> for AccountChange {
    fn from(Settings { plan, extended, suspended, limits, price_per_1000 }: Settings) -> Self {
        let (limits, price_per_1000) = (limits.into_iter().collect(), price_per_1000.unwrap_or_default());
        Self { plan, extended, suspended, limits, price_per_1000 }
    }
}
