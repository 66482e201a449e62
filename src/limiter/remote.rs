//! Runs the script on Redis.

use std::pin::pin;
use std::time::Duration;

use redis::{Cmd, RedisError};
use tokio::time::timeout;

use super::call::{Call, ROSTER, SCRIPT};
use super::pool::{Connection, Fault, Pool};
use crate::config::{self, RedisNodes};

/// Hash tags whose slots are evenly spaced, so that a cluster's shards get equal parts.
const CLUSTER_TAGS: [&str; 16] =
    ["18", "455", "83", "223", "105", "443", "95", "235", "265", "375", "413", "155", "273", "363", "405", "48"];

pub struct Remote {
    pub pool: Pool,
    timeout: Duration,
    script_hash: String,
}

/// The key of each partition.
pub fn partition_keys(config: &config::Redis, instance: &str) -> Vec<String> {
    let key = format!("{}:{instance}", config.prefix);
    match config.nodes {
        RedisNodes::Cluster(_) => CLUSTER_TAGS.iter().map(|tag| format!("{key}:{{{tag}}}")).collect(),
        _ => vec![key],
    }
}

impl Remote {
    pub fn new(config: &config::Redis, key: String) -> Result<Self, Fault> {
        let script_hash = redis::Script::new(SCRIPT).get_hash().to_owned();
        Ok(Self { pool: Pool::new(config, key)?, timeout: config.timeout, script_hash })
    }

    pub async fn run(&self, connection: &mut Connection, call: &Call) -> Result<Vec<u8>, Fault> {
        let command = |name, script: &str| {
            let mut command =
                Cmd::with_capacity(call.cells.len() + 6, call.input.len() + size_of_val(&call.cells[..]) + 256);
            command.arg(name).arg(script).arg("1").arg(self.pool.key()).arg(&call.input[..]).arg(ROSTER);
            for cell in &call.cells {
                command.arg(&cell[..]);
            }
            command
        };
        self.within_timeout(async {
            match connection.query(&command("EVALSHA", &self.script_hash)).await {
                Err(error) if error.code() == Some("NOSCRIPT") => connection.query(&command("EVAL", SCRIPT)).await,
                result => result,
            }
        })
        .await
    }

    async fn within_timeout<T>(&self, query: impl Future<Output = Result<T, RedisError>>) -> Result<T, Fault> {
        // In two parts, so that if this process was stalled, a reply that has long arrived is still read.
        let (mut query, last_part) = (pin!(query), self.timeout / 10);
        let result = match timeout(self.timeout - last_part, &mut query).await {
            Err(_) => timeout(last_part, query).await,
            in_time => in_time,
        };
        result.map_err(|_| Fault::Timeout).and_then(|reply| Ok(reply?))
    }
}
