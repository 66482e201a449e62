//! `credits add`, `remove`, `quote` and `verify`.

use anyhow::ensure;
use clap::{Args, Subcommand};

use super::context::{Context, with_store};
use super::output::{self, counted};
use crate::domain::cost::MAX_CREDITS;
use crate::domain::price::Quote;
use crate::domain::scalar;
use crate::manage::credits::{self, Grant, GrantReceipt, Mismatch, Verification};

#[derive(Subcommand)]
pub enum Command {
    /// Grant credits
    #[command(after_help = "Example:\n  metergate credits add acme 5000 --ref payment-1042")]
    Add(Movement),
    /// Take credits back, even if that leaves a debt
    #[command(after_help = "Example:\n  metergate credits remove acme 5000 --ref chargeback-1042")]
    Remove(Movement),
    /// Price a purchase
    #[command(after_help = "Example:\n  metergate credits quote 250000 --account acme")]
    Quote {
        #[arg(value_parser = amount, allow_negative_numbers = true)]
        credits: i64,
        /// Use this account's own price, if it has one
        #[arg(long)]
        account: Option<String>,
    },
    /// Recompute every balance from the ledger, and fail if one differs
    #[command(after_help = "Example:\n  metergate credits verify")]
    Verify,
}

#[derive(Args)]
pub struct Movement {
    account: String,
    #[arg(value_parser = amount, allow_negative_numbers = true)]
    credits: i64,
    /// Such as a payment's id. The same one for the same account counts once
    #[arg(long = "ref", value_name = "REF")]
    reference: String,
}

fn amount(text: &str) -> Result<i64, &'static str> {
    scalar::signed_number(text)
        .filter(|amount| (1..=MAX_CREDITS).contains(amount))
        .ok_or("credits are a whole number from 1 to 10^15")
}

pub fn run(command: Command, context: &Context) -> anyhow::Result<()> {
    let (config, output) = (&context.config()?, context.output);
    let grant = |Movement { account, credits, reference }, sign: i64| {
        let grant = Grant { credits: sign * credits, reference };
        with_store(config, async |store| output.show(&credits::grant(store, &account, grant).await?, receipt))
    };
    match command {
        Command::Add(movement) => grant(movement, 1),
        Command::Remove(movement) => grant(movement, -1),
        Command::Quote { credits, account } => with_store(config, async |store| {
            output.show(&credits::quote(store, config, credits, account.as_deref()).await?, quote)
        }),
        Command::Verify => {
            let found = with_store(config, async |store| Ok(credits::verify(store).await?))?;
            output.show(&found, verification)?;
            ensure!(
                found.mismatches.is_empty(),
                "the ledger disagrees with {}",
                counted(found.mismatches.len(), "balance")
            );
            Ok(())
        }
    }
}

fn receipt(GrantReceipt { account, reference, granted, repeated, credits }: &GrantReceipt) -> String {
    match (repeated, *granted > 0) {
        (true, _) => {
            format!("`{reference}` was already counted, so nothing changed. The balance of {account} is {credits}.")
        }
        (false, true) => format!("Added {granted}. The balance of {account} is {credits}."),
        (false, false) => format!("Removed {}. The balance of {account} is {credits}.", -granted),
    }
}

fn quote(Quote { credits, currency, per_1000, total }: &Quote) -> String {
    format!("{credits} credits cost {total} {currency}, at {per_1000} for 1,000.")
}

fn verification(Verification { accounts, entries, mismatches }: &Verification) -> String {
    if mismatches.is_empty() {
        return format!("Every balance matches the ledger (accounts: {accounts}, entries: {entries}).");
    }
    let row =
        |Mismatch { account, balance, ledger }: &Mismatch| [account.clone(), balance.to_string(), ledger.to_string()];
    output::table(["account", "balance", "ledger"], mismatches.iter().map(row))
}
