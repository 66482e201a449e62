//! A real PostgreSQL server, copied from a template so that it starts quickly.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use super::process::{Process, free_port, output_of};

/// With fsync off, commits still survive the server's crash: only the machine's would lose them.
const SETTINGS: [&str; 4] =
    ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "shared_buffers=16MB"];

/// Debian keeps the programs off the PATH. Elsewhere this is empty.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max()
        .unwrap_or_default()
});

/// PostgreSQL refuses to run as root, so root runs it as this user and group.
static OWNER: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
    let id = |words: &[&str]| output_of(Command::new("id").args(words)).parse::<u32>().unwrap();
    (id(&["-u"]) == 0).then(|| (id(&["-u", "postgres"]), id(&["-g", "postgres"])))
});

static TEMPLATE: LazyLock<PathBuf> = LazyLock::new(|| {
    let version = output_of(program("postgres").arg("--version")).replace(|c: char| !c.is_alphanumeric(), "");
    let template = Path::new(env!("CARGO_TARGET_TMPDIR")).join(version);
    fs::create_dir_all(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let one_run_at_a_time = File::create(template.with_extension("lock")).unwrap();
    one_run_at_a_time.lock().unwrap();
    if !template.exists() {
        let (folder, draft) = (owned_folder(), template.with_extension("draft"));
        let options = ["-A", "trust", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync", "--wal-segsize=1"];
        output_of(program("initdb").args(options).arg("-D").arg(folder.path().join("data")));
        fs::remove_dir_all(&draft).ok();
        copy(&folder.path().join("data"), &draft);
        fs::rename(draft, &template).unwrap();
    }
    template
});

pub struct Postgres {
    pub port: u16,
    process: Process,
    folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With more variables in its environment, until a restart.
    pub fn start_with(env: &[(&str, String)]) -> Self {
        let (port, folder) = (free_port(), owned_folder());
        copy(&TEMPLATE, &folder.path().join("data"));
        Self { port, process: launch(port, folder.path(), env), folder }
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// For a relay's port.
    pub fn url_at(port: u16) -> String {
        format!("postgres://postgres@127.0.0.1:{port}/postgres")
    }

    /// Ends it and its connections at once, with no checkpoint.
    pub fn crash(&self) {
        self.process.signal("QUIT");
        self.process.exit_status();
    }

    /// Crashes it if it runs, and starts it on the same port and data.
    pub fn restart(&mut self) {
        self.crash();
        self.process = launch(self.port, self.folder.path(), &[]);
    }

    /// From now on, each transaction that changes a balance takes this long to commit.
    pub fn slow_commits(&self, seconds: f64) {
        self.sql(&format!(
            "CREATE OR REPLACE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                PERFORM pg_sleep_until(statement_timestamp() + interval '{seconds} s');
                RETURN NULL;
            END $$;
            DO $$ BEGIN
                CREATE CONSTRAINT TRIGGER slow AFTER UPDATE ON balances INITIALLY DEFERRED
                FOR EACH ROW EXECUTE FUNCTION slow();
            EXCEPTION WHEN duplicate_object THEN NULL;
            END $$"
        ));
    }

    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// What `psql` prints: a line a row, with `|` between columns.
    pub fn sql(&self, query: &str) -> String {
        output_of(program("psql").args(["-XAt", "-c", query, &self.url()]))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // A plain kill would leave its workers and shared memory behind.
        self.crash();
    }
}

fn launch(port: u16, folder: &Path, env: &[(&str, String)]) -> Process {
    let mut command = program("postgres");
    command.envs(env.iter().cloned()).arg("-D").arg(folder.join("data")).args(["-p", &port.to_string()]);
    let process = Process::spawn(command.args(SETTINGS.map(|setting| format!("--{setting}"))), &folder.join("log"));
    let is_ready = || program("pg_isready").args(["-q", "-d", &Postgres::url_at(port)]).status().unwrap().success();
    process.wait_until("PostgreSQL is ready", is_ready);
    process
}

fn program(name: &str) -> Command {
    let mut command = Command::new(PROGRAMS.join(name));
    command.current_dir("/");
    if let Some((user, group)) = *OWNER {
        command.uid(user).gid(group);
    }
    command
}

fn owned_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    chown(folder.path(), OWNER.map(|(user, _)| user), None).unwrap();
    folder
}

fn copy(from: &Path, to: &Path) {
    output_of(Command::new("cp").arg("-Rp").args([from, to]));
}
