//! Idle connections to one address.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Failure;
use super::connect::{Connector, Link};
use crate::config::Address;

/// Backends close idle connections after as little as 2 s. A request that loses that race cannot be
/// sent again unless it is a GET or HEAD, so others use only a connection that was busy just now.
const SURELY_OPEN: Duration = Duration::from_secs(1);
const LONGEST_IDLE: Duration = Duration::from_secs(15);
/// So that a busy gateway, too, follows a name to a new address.
const LONGEST_LIFE: Duration = Duration::from_secs(30);
/// For the rest of a body, after the backend has responded without it.
const LATE_UPLOAD: Duration = Duration::from_secs(2);
const MOST_IDLE: usize = 1024;

pub struct Pool {
    pub address: Address,
    connector: Arc<Connector>,
    /// The most recently used is last.
    idle: Mutex<Vec<Idle>>,
}

pub struct Connection {
    pub link: Link,
    pub reused: bool,
    opened: Instant,
    pool: Arc<Pool>,
}

struct Idle {
    link: Link,
    opened: Instant,
    since: Instant,
}

impl Pool {
    pub fn start(address: Address, connector: Arc<Connector>) -> Arc<Self> {
        let pool = Arc::new(Self { address, connector, idle: Mutex::default() });
        tokio::spawn(close_idle(Arc::downgrade(&pool)));
        pool
    }

    pub fn reuse(self: &Arc<Self>, repeatable: bool) -> Option<Connection> {
        let mut idle = self.idle.lock();
        loop {
            let has_paused = idle.last()?.since.elapsed() >= SURELY_OPEN;
            let Idle { link, opened, .. } = idle.pop_if(|_| repeatable || !has_paused)?;
            if link.sender.is_ready() {
                link.may_be_dropped.store(has_paused, Relaxed);
                return Some(Connection { link, reused: true, opened, pool: self.clone() });
            }
        }
    }

    pub async fn connect(self: &Arc<Self>) -> Result<Connection, Failure> {
        let link = self.connector.connect(&self.address).await.map_err(Failure::Unreachable)?;
        Ok(Connection { link, reused: false, opened: Instant::now(), pool: self.clone() })
    }
}

impl Connection {
    /// For when its response has been read to the end.
    pub fn recycle(mut self) {
        if self.link.sender.is_ready() {
            self.rest();
        } else if !self.link.sender.is_closed() {
            tokio::spawn(async move {
                if let Ok(Ok(())) = tokio::time::timeout(LATE_UPLOAD, self.link.sender.ready()).await {
                    self.rest();
                }
            });
        }
    }

    fn rest(self) {
        let (Self { link, opened, pool, .. }, since) = (self, Instant::now());
        let mut idle = pool.idle.lock();
        if since - opened < LONGEST_LIFE && idle.len() < MOST_IDLE {
            idle.push(Idle { link, opened, since });
        }
    }
}

/// Ends with its pool.
async fn close_idle(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(LONGEST_IDLE / 3).await;
        let Some(pool) = pool.upgrade() else { break };
        pool.idle.lock().retain(|idle| idle.since.elapsed() < LONGEST_IDLE && !idle.link.sender.is_closed());
    }
}
