//! What an operator does to a fleet, through the command line and the admin API.

use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use super::message::parse;
use super::{Fleet, free_port};

/// Commands do not listen, so one pair of ports does for them all.
static UNUSED_PORTS: LazyLock<(u16, u16)> = LazyLock::new(|| (free_port(), free_port()));

#[derive(Clone, Debug)]
pub struct Token {
    pub id: String,
    pub secret: String,
}

impl Token {
    /// From what `token create` or `token rotate` printed.
    #[track_caller]
    pub fn shown_in(value: &Value) -> Self {
        let text = |key: &str| value[key].as_str().unwrap_or_else(|| panic!("no {key} in {value}")).to_owned();
        Self { id: text("id"), secret: text("secret") }
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.stdin(Stdio::null()).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { succeeded: output.status.success(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Fleet {
    /// Runs a command on the fleet's configuration. `line` is split at spaces.
    pub fn run(&self, line: &str) -> Ran {
        self.run_words(&line.split_whitespace().collect::<Vec<_>>())
    }

    pub fn run_words(&self, words: &[&str]) -> Ran {
        Ran::of(self.command_on(UNUSED_PORTS.0, UNUSED_PORTS.1).args(words).arg("--config").arg(self.config_file()))
    }

    /// Runs a command that must succeed, with `--json`.
    #[track_caller]
    pub fn cli(&self, line: &str) -> Value {
        let ran = self.run(&format!("{line} --json"));
        assert!(ran.succeeded, "{line}: {}", ran.stderr);
        parse(ran.stdout.as_bytes())
    }

    /// Creates an account, like `acme` or `acme --plan pro`, and its first token.
    #[track_caller]
    pub fn account(&self, name_and_options: &str) -> Token {
        self.funded(name_and_options, 0)
    }

    /// Like `account`, with a grant whose ref is `opening`.
    #[track_caller]
    pub fn funded(&self, name_and_options: &str, credits: i64) -> Token {
        let name = name_and_options.split(' ').next().unwrap();
        self.cli(&format!("account create {name_and_options}"));
        if credits > 0 {
            self.cli(&format!("credits add {name} {credits} --ref opening"));
        }
        self.token(name)
    }

    /// Creates a token, like `acme` or `acme --routes search`.
    #[track_caller]
    pub fn token(&self, account_and_options: &str) -> Token {
        Token::shown_in(&self.cli(&format!("token create {account_and_options}")))
    }

    /// As the database has it.
    #[track_caller]
    pub fn balance(&self, account: &str) -> i64 {
        self.cli(&format!("account show {account}"))["credits"].as_i64().unwrap()
    }

    /// Every entry, from all pages.
    #[track_caller]
    pub fn ledger(&self, account: &str) -> Vec<Value> {
        let (mut entries, mut query) = (Vec::new(), String::new());
        loop {
            let page = self.admin(&format!("GET /v1/accounts/{account}/ledger{query}")).send().json();
            entries.extend_from_slice(page["entries"].as_array().unwrap_or_else(|| panic!("no entries in {page}")));
            query = match &page["next_cursor"] {
                Value::Null => return entries,
                cursor => format!("?cursor={}", cursor.to_string().trim_matches('"')),
            };
        }
    }
}
