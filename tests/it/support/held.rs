//! Requests that stay in flight for as long as a test needs them to.

use super::{Call, Connection, Fleet, Gate, Mock, Reply, eventually};

pub struct Held {
    connection: Connection,
    gate: Gate,
}

impl Fleet {
    /// Sends the call, and returns once the backend has it. The backend gives `response` when it is let.
    #[track_caller]
    pub fn hold(&self, call: Call, response: Mock) -> Held {
        let gate = Gate::closed();
        let script = response.after(&gate).register().to_string();
        let connection = call.header(Mock::HEADER, &script).begin();
        eventually("the backend has the request", || {
            self.backend.seen().iter().any(|request| request.header(Mock::HEADER) == Some(&script))
        });
        Held { connection, gate }
    }
}

impl Held {
    #[track_caller]
    pub fn finish(mut self) -> Reply {
        self.gate.open();
        self.connection.reply().unwrap()
    }

    /// The client leaves. The backend responds when the returned gate is opened.
    pub fn hang_up(self) -> Gate {
        self.gate
    }
}
