//! A real Redis server.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::process::{Process, free_port, output_of};

pub struct Redis {
    pub port: u16,
    pub process: Process,
    arguments: Vec<String>,
    folder: TempDir,
}

impl Redis {
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// `options` come first on the command line, so a sentinel can begin them with its file.
    pub fn with(options: &[&str]) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let mut arguments: Vec<_> = options.iter().map(ToString::to_string).collect();
        arguments.extend(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()].map(String::from));
        Self { port, process: launch(&arguments, port, folder.path()), arguments, folder }
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// For a relay's port.
    pub fn url_at(port: u16) -> String {
        format!("redis://127.0.0.1:{port}")
    }

    /// Kills it if it runs, and starts it on the same port with no data.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(&self.arguments, self.port, self.folder.path());
    }

    /// What `redis-cli` prints.
    pub fn cli(&self, words: &[&str]) -> String {
        output_of(Command::new("redis-cli").args(["-h", "127.0.0.1", "-p", &self.port.to_string()]).args(words))
    }
}

fn launch(arguments: &[String], port: u16, folder: &Path) -> Process {
    let process = Process::spawn(Command::new("redis-server").args(arguments).current_dir(folder), &folder.join("log"));
    process.wait_until("Redis listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}
