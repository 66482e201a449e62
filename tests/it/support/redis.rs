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
    /// What `redis-cli` needs to be let in, if the server takes only TLS.
    tls: Vec<String>,
    folder: TempDir,
}

/// The files of a self-signed certificate for 127.0.0.1, which servers and clients both present and trust.
pub struct Certificate {
    pub cert: String,
    pub key: String,
    _folder: TempDir,
}

impl Certificate {
    pub fn generate() -> Self {
        let folder = TempDir::new().unwrap();
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let [cert, key] = [("cert", made.cert.pem()), ("key", made.signing_key.serialize_pem())].map(|(name, text)| {
            std::fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name).display().to_string()
        });
        Self { cert, key, _folder: folder }
    }
}

impl Redis {
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// `options` come first on the command line, so a sentinel can begin them with its file.
    pub fn with(options: &[&str]) -> Self {
        Self::launch(options, &["--port"], &[])
    }

    /// It takes only TLS, and only from clients that present `certificate`.
    pub fn with_tls(options: &[&str], Certificate { cert, key, .. }: &Certificate) -> Self {
        let files = ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert];
        let rest = ["--tls-cluster", "yes", "--tls-replication", "yes", "--port", "0", "--tls-port"];
        Self::launch(options, &[&files[..], &rest].concat(), &["--tls", "--cert", cert, "--key", key, "--cacert", cert])
    }

    /// The port follows `listening`.
    fn launch(options: &[&str], listening: &[&str], tls: &[&str]) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect::<Vec<_>>();
        let arguments =
            owned(&[options, &["--bind", "127.0.0.1", "--save", ""], listening, &[&port.to_string()]].concat());
        Self { port, process: launch(&arguments, port, folder.path()), arguments, tls: owned(tls), folder }
    }

    pub fn url(&self) -> String {
        if self.tls.is_empty() { Self::url_at(self.port) } else { format!("rediss://127.0.0.1:{}", self.port) }
    }

    /// For a relay's port.
    pub fn url_at(port: u16) -> String {
        format!("redis://127.0.0.1:{port}")
    }

    /// Kills it if it runs, and starts it on the same port with no data but what `save` has saved.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(&self.arguments, self.port, self.folder.path());
    }

    /// What `redis-cli` prints.
    pub fn cli(&self, words: &[&str]) -> String {
        output_of(
            Command::new("redis-cli")
                .args(["-h", "127.0.0.1", "-p", &self.port.to_string()])
                .args(&self.tls)
                .args(words),
        )
    }
}

fn launch(arguments: &[String], port: u16, folder: &Path) -> Process {
    let process = Process::spawn(Command::new("redis-server").args(arguments).current_dir(folder), &folder.join("log"));
    process.wait_until("Redis listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}
