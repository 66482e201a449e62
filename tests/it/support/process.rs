//! Child processes, and ports for them.

use std::fs::{self, File};
use std::net::TcpListener;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use parking_lot::Mutex;

use super::eventually;

/// Below the range from which the system gives clients their ports.
const PORTS: Range<u16> = 10_000..20_000;
const PORTS_IN_BLOCK: u16 = 100;

/// A loopback port on which nothing listens, and that no other test is given.
pub fn free_port() -> u16 {
    // Holding a block's first port claims the block against other runs of this suite.
    static CLAIMED: Mutex<(u16, Vec<TcpListener>)> = Mutex::new((PORTS.start, Vec::new()));
    let (next, claims) = &mut *CLAIMED.lock();
    loop {
        let port = *next;
        assert!(PORTS.contains(&port), "no free port in {PORTS:?}");
        *next += 1;
        if port.is_multiple_of(PORTS_IN_BLOCK) {
            match TcpListener::bind(("127.0.0.1", port)) {
                Ok(claim) => claims.push(claim),
                Err(_) => *next = port + PORTS_IN_BLOCK,
            }
        } else if is_free(port) {
            return port;
        }
    }
}

/// Binds without listening: a child that another test is spawning holds a copy of the socket for a moment,
/// and a listening copy would keep the port from its server.
fn is_free(port: u16) -> bool {
    let probe = tokio::net::TcpSocket::new_v4().unwrap();
    probe.set_reuseaddr(true).and_then(|()| probe.bind(([127, 0, 0, 1], port).into())).is_ok()
}

/// Killed when dropped. Its output is appended to the files `logs.out` and `logs.err`.
pub struct Process {
    child: Mutex<Child>,
    logs: PathBuf,
}

impl Process {
    pub fn spawn(command: &mut Command, logs: &Path) -> Self {
        let log = |ending| File::options().create(true).append(true).open(logs.with_extension(ending)).unwrap();
        let child = command.stdin(Stdio::null()).stdout(log("out")).stderr(log("err")).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        Self { child: Mutex::new(child), logs: logs.to_owned() }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// Takes a name like `TERM`, `HUP`, `STOP` or `CONT`.
    pub fn signal(&self, name: &str) {
        if self.is_running() {
            output_of(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]));
        }
    }

    pub fn is_running(&self) -> bool {
        self.child.lock().try_wait().unwrap().is_none()
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn exit_status(&self) -> ExitStatus {
        eventually("the process ends", || !self.is_running());
        self.child.lock().wait().unwrap()
    }

    /// As `kill -9`.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        child.kill().and_then(|()| child.wait()).unwrap();
    }

    /// Waits for `check`, but fails at once if the process ends.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut check: impl FnMut() -> bool) {
        eventually(what, || {
            assert!(self.is_running(), "exited before {what}:\n{}{}", self.stdout(), self.stderr());
            check()
        });
    }

    pub fn stdout(&self) -> String {
        self.log("out")
    }

    pub fn stderr(&self) -> String {
        self.log("err")
    }

    fn log(&self, ending: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.with_extension(ending)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}
