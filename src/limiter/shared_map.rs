//! A small map that all replicas share, kept in one Redis hash.

use super::pool::{Fault, Pool};
use crate::config;

/// It connects when it is first used. A command may take longer than `redis.timeout`, so requests should not wait for one.
#[derive(Clone)]
pub struct SharedMap(Pool);

impl SharedMap {
    /// The hash is `PREFIX:INSTANCE:NAME`.
    pub fn new(config: &config::Redis, instance: &str, name: &str) -> Result<Self, Fault> {
        Pool::new(config, format!("{}:{instance}:{name}", config.prefix)).map(Self)
    }

    pub async fn put(&self, entries: &[(String, Vec<u8>)]) -> Result<(), Fault> {
        if entries.is_empty() { Ok(()) } else { self.0.query(self.0.command("HSET").arg(entries)).await }
    }

    pub async fn remove(&self, names: &[String]) -> Result<(), Fault> {
        if names.is_empty() { Ok(()) } else { self.0.query(self.0.command("HDEL").arg(names)).await }
    }

    /// Each entry once, in no order.
    pub async fn entries(&self) -> Result<Vec<(String, Vec<u8>)>, Fault> {
        self.0.scan().await
    }
}
