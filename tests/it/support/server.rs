//! A loopback listener that gives each connection a thread.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::free_port;

/// Dropping it closes the listener and every connection.
pub struct Server {
    pub port: u16,
    is_stopping: Arc<AtomicBool>,
    open: Arc<Mutex<Vec<Arc<TcpStream>>>>,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    /// The connection is closed when `serve` returns.
    pub fn start(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        Self::on(free_port(), serve)
    }

    pub fn on(port: u16, serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let mut server = Self { port, is_stopping: Arc::default(), open: Arc::default(), acceptor: None };
        let (is_stopping, open, serve) = (server.is_stopping.clone(), server.open.clone(), Arc::new(serve));
        server.acceptor = Some(thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !is_stopping.load(Ordering::SeqCst)).flatten() {
                let (handle, open, serve) = (Arc::new(stream.try_clone().unwrap()), open.clone(), serve.clone());
                open.lock().push(handle.clone());
                thread::spawn(move || {
                    serve(stream);
                    handle.shutdown(Shutdown::Both).ok();
                    open.lock().retain(|other| !Arc::ptr_eq(other, &handle));
                });
            }
        }));
        server
    }

    pub fn close_connections(&self) {
        for stream in self.open.lock().iter() {
            stream.shutdown(Shutdown::Both).ok();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        // Only a connection wakes a blocked accept.
        TcpStream::connect(("127.0.0.1", self.port)).ok();
        self.acceptor.take().map(JoinHandle::join);
        self.close_connections();
    }
}
