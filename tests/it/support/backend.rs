//! The backend: it records each request, and responds as the request's script says, else as its page says, else 200.

use std::collections::HashMap;
use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Connection, Mock, Request, Server, eventually, free_port};

pub struct Backend {
    pub server: Server,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    seen: Mutex<Vec<Request>>,
    pages: Mutex<HashMap<String, Arc<Mock>>>,
}

impl Backend {
    pub fn start() -> Self {
        Self::on(free_port())
    }

    pub fn on(port: u16) -> Self {
        let state = Arc::new(State::default());
        Self { state: state.clone(), server: Server::on(port, move |stream| drop(state.serve(stream))) }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.server.port)
    }

    /// Sets the response for a path and query, spelled exactly so.
    pub fn page(&self, target: &str, response: Mock) {
        self.state.pages.lock().insert(target.to_owned(), Arc::new(response));
    }

    /// Every request so far, oldest first. One is recorded once it is read whole, before it gets its response.
    pub fn seen(&self) -> Vec<Request> {
        self.state.seen.lock().clone()
    }

    pub fn seen_at(&self, target: &str) -> Vec<Request> {
        self.state.seen.lock().iter().filter(|request| request.target == target).cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.state.seen.lock().len()
    }

    #[track_caller]
    pub fn last(&self) -> Request {
        self.state.seen.lock().last().cloned().expect("the backend was asked")
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        eventually(&format!("the backend has seen {count} requests"), || self.count() >= count);
    }
}

impl State {
    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        let mut connection = Connection::over(stream)?;
        loop {
            let request = connection.request()?;
            let script = Mock::asked_by(&request).or_else(|| self.pages.lock().get(&request.target).cloned());
            self.seen.lock().push(request.clone());
            script.unwrap_or_else(|| Arc::new(Mock::ok())).play(&request, &mut connection)?;
        }
    }
}
