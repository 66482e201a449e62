//! A small map that all replicas share, kept in one Redis hash.

use std::time::Duration;

use foldhash::HashMap;
use redis::{Cmd, FromRedisValue};
use tokio::time::timeout;

use super::pool::{Fault, Pool};
use crate::config;

/// For one command, with the time to connect. It is longer than `redis.timeout`, so requests should not wait for it.
const TIMEOUT: Duration = Duration::from_secs(5);
/// Entries in one reply, so that a large map does not hold Redis up.
const PAGE: usize = 1000;

/// Clones share one connection, which is made when it is first needed.
#[derive(Clone)]
pub struct SharedMap(Pool);

impl SharedMap {
    /// The hash is `PREFIX:INSTANCE:NAME`.
    pub fn new(config: &config::Redis, instance: &str, name: &str) -> Result<Self, Fault> {
        Pool::new(config, format!("{}:{instance}:{name}", config.prefix)).map(Self)
    }

    pub async fn put(&self, entries: &[(String, Vec<u8>)]) -> Result<(), Fault> {
        if entries.is_empty() { Ok(()) } else { self.query(self.command("HSET").arg(entries)).await }
    }

    pub async fn remove(&self, names: &[String]) -> Result<(), Fault> {
        if names.is_empty() { Ok(()) } else { self.query(self.command("HDEL").arg(names)).await }
    }

    /// Each entry once, in no order.
    pub async fn entries(&self) -> Result<Vec<(String, Vec<u8>)>, Fault> {
        let (mut entries, mut cursor) = (HashMap::default(), 0);
        loop {
            let (next, page): (u64, Vec<(String, Vec<u8>)>) =
                self.query(self.command("HSCAN").arg(cursor).arg("COUNT").arg(PAGE)).await?;
            entries.extend(page);
            if next == 0 {
                return Ok(entries.into_iter().collect());
            }
            cursor = next;
        }
    }

    fn command(&self, name: &str) -> Cmd {
        redis::cmd(name).arg(self.0.key()).take()
    }

    async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Fault> {
        let query = async { Ok(self.0.get().await?.query(command).await?) };
        timeout(TIMEOUT, query).await.map_err(|_| Fault::Timeout)?
    }
}
