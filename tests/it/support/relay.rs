//! A TCP relay between two loopback ports that can be made to misbehave.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;

use super::{Server, pause};

#[derive(Clone, Copy, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    Frozen,
    Cut,
    DropRepliesFrom(&'static str),
    DelayReplies(u64),
}

#[derive(Default)]
struct State {
    fault: Mutex<Fault>,
    requests: Mutex<Vec<u8>>,
    forgotten_at: Mutex<Option<Instant>>,
}

/// Each fault replaces the one before, and lasts until `heal`.
pub struct Relay {
    pub port: u16,
    server: Server,
    state: Arc<State>,
}

impl Relay {
    pub fn to(port: u16) -> Self {
        let state = Arc::new(State::default());
        let shared = state.clone();
        let server = Server::start(move |client| drop(shared.join(&client, port)));
        Self { port: server.port, server, state }
    }

    /// Connections stay open, and their bytes wait in both directions.
    pub fn freeze(&self) {
        self.set(Fault::Frozen);
    }

    /// Closes every connection, and each new one at once.
    pub fn cut(&self) {
        self.set(Fault::Cut);
        self.server.close_connections();
    }

    /// Requests arrive and replies vanish. A connection that lost a reply passes no later one, as in real TCP.
    pub fn drop_replies(&self) {
        self.drop_replies_from("");
    }

    /// Like `drop_replies`, on each connection from the first reply that holds `text`.
    pub fn drop_replies_from(&self, text: &'static str) {
        self.set(Fault::DropRepliesFrom(text));
    }

    pub fn delay_replies(&self, milliseconds: u64) {
        self.set(Fault::DelayReplies(milliseconds));
    }

    /// Passes nothing more on the connections that are open, and tells neither end, as a firewall does. New ones work.
    pub fn forget_connections(&self) {
        *self.state.forgotten_at.lock() = Some(Instant::now());
    }

    pub fn heal(&self) {
        self.set(Fault::None);
    }

    /// All that clients have sent through it.
    pub fn requests(&self) -> Vec<u8> {
        self.state.requests.lock().clone()
    }

    fn set(&self, fault: Fault) {
        *self.state.fault.lock() = fault;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
    }
}

impl State {
    fn join(&self, client: &TcpStream, port: u16) -> io::Result<()> {
        if *self.fault.lock() == Fault::Cut {
            return Ok(());
        }
        let server = &TcpStream::connect(("127.0.0.1", port))?;
        let direction = |from, to: &TcpStream, is_reply| {
            self.pump(from, to, is_reply).ok();
            to.shutdown(Shutdown::Both)
        };
        thread::scope(|scope| {
            scope.spawn(|| direction(server, client, true));
            direction(client, server, false)
        })
    }

    fn pump(&self, mut from: &TcpStream, mut to: &TcpStream, is_reply: bool) -> io::Result<()> {
        to.set_nodelay(true)?;
        let (mut buffer, mut has_lost_bytes) = ([0; 16 * 1024], false);
        let opened_at = Some(Instant::now());
        loop {
            let size = from.read(&mut buffer)?;
            has_lost_bytes |= *self.forgotten_at.lock() > opened_at;
            match self.fault_once_thawed() {
                _ if size == 0 => return Ok(()),
                Fault::Cut => return Ok(()),
                Fault::DropRepliesFrom(text) if is_reply => {
                    has_lost_bytes |= String::from_utf8_lossy(&buffer[..size]).contains(text);
                }
                Fault::DelayReplies(milliseconds) if is_reply => pause(milliseconds),
                _ => {}
            }
            if !is_reply {
                self.requests.lock().extend(&buffer[..size]);
            }
            if !has_lost_bytes {
                to.write_all(&buffer[..size])?;
            }
        }
    }

    fn fault_once_thawed(&self) -> Fault {
        loop {
            let fault = *self.fault.lock();
            if fault != Fault::Frozen {
                return fault;
            }
            pause(5);
        }
    }
}
