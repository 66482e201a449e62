//! The command line: arguments, and what each command prints.

mod account;
mod admin_key;
mod audit;
mod backup;
mod collector;
mod context;
mod credits;
mod demo;
mod explain;
mod import;
mod job;
mod output;
mod reload;
mod serve;
mod setup;
mod statements;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::context::Context;
use crate::config::Config;
use crate::telemetry::logs;

const EXAMPLES: &str = "Examples:
  metergate demo
  metergate serve --upstream http://127.0.0.1:3000
  metergate account create acme
  metergate token create acme --json";

#[derive(Parser)]
#[command(version, about, after_help = EXAMPLES, max_term_width = 110)]
struct Arguments {
    /// The configuration [default: $METERGATE_CONFIG, else ./metergate.yaml, else the built-in one]
    #[arg(long, global = true, value_name = "FILE", help_heading = "For every command")]
    config: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long, global = true, help_heading = "For every command")]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Try it: a gateway, a sample scraping backend and accounts, with nothing installed
    Demo(demo::Arguments),
    /// Run the gateway
    #[command(after_help = "Examples:
  metergate serve
  metergate serve --upstream http://127.0.0.1:3000")]
    Serve {
        /// With no configuration file: the backend to forward everything to
        #[arg(long, value_name = "URL")]
        upstream: Option<String>,
    },
    /// Write a commented configuration, unless there is one
    #[command(after_help = "Example:\n  metergate init --upstream http://127.0.0.1:3000")]
    Init {
        /// The backend
        #[arg(long, value_name = "URL")]
        upstream: Option<String>,
    },
    /// Validate the configuration, without any server
    #[command(after_help = "Example:\n  metergate check --config next.yaml")]
    Check,
    /// Show the route, limits, clamps and cost that a request would get
    Explain(explain::Arguments),
    /// Create, change and list accounts
    #[command(subcommand)]
    Account(account::Command),
    /// Create, change, rotate and revoke tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Grant, remove, refund, price and verify credits
    #[command(subcommand)]
    Credits(credits::Command),
    /// List and end open jobs
    #[command(subcommand)]
    Job(job::Command),
    /// Show what was granted, used, expired and is to be invoiced in each period
    Statements(statements::Arguments),
    /// Create, list and revoke the staff's keys to the admin API and the console
    #[command(subcommand)]
    AdminKey(admin_key::Command),
    /// Show who changed what, newest first
    Audit(audit::Arguments),
    /// Bring in accounts, tokens and balances from CSV or JSON, all or nothing
    Import(import::Arguments),
    /// Write the whole database to a new SQLite file, beside traffic
    #[command(after_help = "Example:\n  metergate backup metergate-$(date +%F).db")]
    Backup { file: PathBuf },
    /// Load a backup into an empty database of either kind, and verify it
    #[command(after_help = "Example:\n  metergate restore metergate-2030-01-31.db")]
    Restore { file: PathBuf },
    /// Print the configuration's JSON Schema, for editors
    #[command(after_help = "Example:\n  metergate schema > metergate.schema.json")]
    Schema,
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(metergate completions bash)")]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let Arguments { config, json, command } = Arguments::parse();
    let _flush = logs::FlushGuard;
    match run(command, &Context::new(config, json)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logs::fatal(&output::inert(&format!("error: {error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, context: &Context) -> anyhow::Result<()> {
    match command {
        Command::Demo(arguments) => demo::run(&arguments, context.output),
        Command::Serve { upstream } => {
            let (source, is_a_file) = context.source_to_serve(upstream.as_deref())?;
            serve::run(source, is_a_file)
        }
        Command::Init { upstream } => setup::init(context, upstream.as_deref()),
        Command::Check => setup::check(context),
        Command::Explain(arguments) => explain::run(&arguments, context),
        Command::Account(command) => account::run(command, context),
        Command::Token(command) => token::run(command, context),
        Command::Credits(command) => credits::run(command, context),
        Command::Job(command) => job::run(command, context),
        Command::Statements(arguments) => statements::run(&arguments, context),
        Command::AdminKey(command) => admin_key::run(command, context),
        Command::Audit(arguments) => audit::run(&arguments, context),
        Command::Import(arguments) => import::run(&arguments, context),
        Command::Backup { file } => backup::backup(&file, context),
        Command::Restore { file } => backup::restore(&file, context),
        Command::Schema => context.output.show(&Config::schema(), |schema| format!("{schema:#}")),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "metergate", &mut script);
            context.output.show(&String::from_utf8(script)?, String::clone)
        }
    }
}
