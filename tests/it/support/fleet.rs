//! Replicas of the real binary that share one configuration file, with their own backend and stores.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use tempfile::TempDir;

use super::{Backend, Call, Postgres, Process, Redis, Replica, Token, free_port, now, pause};

pub const ADMIN_TOKEN: &str = "an-admin-token-for-the-tests-0123456789";

/// Added to a test's YAML, unless it has the section itself. A slow machine must not pass for a Redis outage.
const SECTIONS: [&str; 5] = [
    r#"listen: "${LISTEN}""#,
    r#"admin: { listen: "${ADMIN_LISTEN}", token: "${ADMIN_TOKEN}" }"#,
    r#"database: { url: "${DATABASE_URL}" }"#,
    r#"redis: { url: "${REDIS_URL:-}", timeout: 10s }"#,
    r#"upstreams: { default: { url: "${UPSTREAM_URL}" } }"#,
];

const DAY: i64 = 86_400;
/// No test lasts longer, so one that starts this far from midnight sees a single day's window.
const LONGEST_TEST: i64 = 90;

#[derive(Clone)]
#[must_use]
pub struct Blueprint {
    yaml: String,
    replicas: usize,
    has_redis: bool,
    has_postgres: bool,
    env: BTreeMap<String, String>,
}

impl Blueprint {
    /// More than one brings a Redis with it. With 0, only commands run.
    pub fn replicas(self, replicas: usize) -> Self {
        Self { replicas, has_redis: self.has_redis || replicas > 1, ..self }
    }

    pub fn redis(self) -> Self {
        Self { has_redis: true, ..self }
    }

    pub fn postgres(self) -> Self {
        Self { has_postgres: true, ..self }
    }

    /// Sets a variable for the YAML. `REDIS_URL`, `DATABASE_URL` and `UPSTREAM_URL` replace the fleet's own servers.
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.insert(name.to_owned(), value.to_string());
        self
    }

    /// A fleet on SQLite, then one on PostgreSQL.
    pub fn on_each_database(self) -> impl Iterator<Item = Fleet> {
        [self.clone(), self.postgres()].into_iter().map(Self::start)
    }

    /// One replica that keeps its limits itself, then two that share a Redis.
    pub fn alone_and_shared(self) -> impl Iterator<Item = Fleet> {
        [self.clone(), self.replicas(2)].into_iter().map(Self::start)
    }

    pub fn start(self) -> Fleet {
        while DAY - now() % DAY < LONGEST_TEST {
            pause(1000);
        }
        let backend = Backend::start();
        let redis = (self.has_redis && !self.env.contains_key("REDIS_URL")).then(Redis::start);
        let postgres = self.has_postgres.then(Postgres::start);
        let own = [
            ("ADMIN_TOKEN", ADMIN_TOKEN.to_owned()),
            ("METERGATE_ADMIN_TOKEN", ADMIN_TOKEN.to_owned()),
            ("UPSTREAM_URL", backend.url()),
            ("REDIS_URL", redis.as_ref().map(Redis::url).unwrap_or_default()),
            ("DATABASE_URL", postgres.as_ref().map_or("sqlite://metergate.db".to_owned(), Postgres::url)),
        ];
        let env = own.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(self.env).collect();
        let mut fleet = Fleet { replicas: Vec::new(), backend, redis, postgres, env, folder: TempDir::new().unwrap() };
        fleet.configure(&self.yaml);
        fleet.replicas = (0..self.replicas).map(|_| fleet.launch(&[])).collect();
        fleet.replicas.iter().for_each(Replica::wait_until_ready);
        fleet
    }
}

/// If the test fails, the replicas' logs are printed.
pub struct Fleet {
    pub replicas: Vec<Replica>,
    pub backend: Backend,
    pub redis: Option<Redis>,
    pub postgres: Option<Postgres>,
    pub env: BTreeMap<String, String>,
    folder: TempDir,
}

impl Fleet {
    /// One replica, on SQLite, with no Redis, until the blueprint says otherwise. The YAML may be indented.
    pub fn with(yaml: &str) -> Blueprint {
        Blueprint { yaml: yaml.to_owned(), replicas: 1, has_redis: false, has_postgres: false, env: BTreeMap::new() }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn config_file(&self) -> PathBuf {
        self.folder().join("metergate.yaml")
    }

    /// Replaces the configuration file, by a rename.
    pub fn configure(&self, yaml: &str) {
        let draft = self.folder().join("draft");
        fs::write(&draft, Self::complete(yaml)).and_then(|()| fs::rename(draft, self.config_file())).unwrap();
    }

    /// The whole file for a test's YAML, whose lines keep their numbers.
    pub fn complete(yaml: &str) -> String {
        let margin = yaml.lines().filter_map(|line| line.find(|c| c != ' ')).min().unwrap_or(0);
        let mut lines: Vec<_> = yaml.lines().map(|line| line.get(margin..).unwrap_or("")).collect();
        for section in SECTIONS {
            if !lines.iter().any(|line| line.split(':').next() == section.split(':').next()) {
                lines.push(section);
            }
        }
        let text = lines.join("\n") + "\n";
        let names = text.replace("${METERGATE_", "${");
        assert!(names.contains("${LISTEN") && names.contains("${ADMIN_LISTEN"), "tests listen only on their own ports");
        text
    }

    /// The binary, in the fleet's folder and environment, with free ports to listen on and no arguments yet.
    pub fn command(&self) -> Command {
        self.command_on(free_port(), free_port())
    }

    pub(super) fn command_on(&self, port: u16, admin_port: u16) -> Command {
        self.command_through(&[], port, admin_port)
    }

    fn command_through(&self, wrapper: &[&str], port: u16, admin_port: u16) -> Command {
        let words = [wrapper, &[env!("CARGO_BIN_EXE_metergate")]].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        command.current_dir(self.folder()).env_remove("METERGATE_CONFIG").envs(&self.env);
        // The files that ship read the longer names.
        for (name, port) in [("LISTEN", port), ("ADMIN_LISTEN", admin_port)] {
            let address = format!("127.0.0.1:{port}");
            command.env(name, &address).env(format!("METERGATE_{name}"), address);
        }
        command
    }

    /// Starts a gateway with more variables, and neither waits for it nor adds it to `replicas`.
    pub fn launch(&self, env: &[(&str, &str)]) -> Replica {
        self.launch_through(&[], env)
    }

    /// Like `launch`, through a command that ends by replacing itself with its last arguments.
    pub fn launch_through(&self, wrapper: &[&str], env: &[(&str, &str)]) -> Replica {
        let (port, admin_port) = (free_port(), free_port());
        let mut command = self.command_through(wrapper, port, admin_port);
        command.envs(env.iter().copied()).arg("serve").arg("--config").arg(self.config_file());
        let process = Process::spawn(&mut command, &self.folder().join(format!("replica-{port}")));
        Replica { port, admin_port, process }
    }

    pub fn add_replica(&mut self) {
        let replica = self.launch(&[]);
        replica.wait_until_ready();
        self.replicas.push(replica);
    }

    /// Kills every replica that still runs, as `kill -9`, and starts as many new ones.
    pub fn restart(&mut self) {
        let count = self.replicas.drain(..).count();
        (0..count).for_each(|_| self.add_replica());
    }

    /// A request with a bearer token, for the first replica unless it is told otherwise.
    pub fn call(&self, token: &Token, line: &str) -> Call {
        self.anonymous(line).bearer(&token.secret)
    }

    pub fn anonymous(&self, line: &str) -> Call {
        Call::among(self.replicas.iter().map(|replica| replica.port).collect(), line)
    }

    /// A call to the admin port, with the admin token.
    pub fn admin(&self, line: &str) -> Call {
        Call::among(self.replicas.iter().map(|replica| replica.admin_port).collect(), line).bearer(ADMIN_TOKEN)
    }

    /// Summed over the replicas.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.replicas.iter().map(|replica| replica.metric(name, labels)).sum()
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("database: {}, Redis: {:?}", self.env["DATABASE_URL"], self.env["REDIS_URL"]);
            for (index, replica) in self.replicas.iter().enumerate() {
                eprintln!("replica {index} logged:\n{}", replica.process.stderr());
            }
        }
    }
}
