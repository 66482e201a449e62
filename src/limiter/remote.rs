//! Runs the script on Redis.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use redis::{Cmd, RedisResult};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::call::{self, Call, ROSTER, SCRIPT};
use super::pool::{Connection, Fault, Pool, Pooled};
use crate::config::{self, RedisNodes};

/// Hash tags whose slots are evenly spaced, so that a cluster's shards get equal parts.
const CLUSTER_TAGS: [&str; 16] =
    ["18", "455", "83", "223", "105", "443", "95", "235", "265", "375", "413", "155", "273", "363", "405", "48"];

/// A connection with the means to replace it.
pub struct Remote {
    pub pool: Pool,
    /// Unset while Redis is down.
    connection: Option<Pooled>,
    pub timeout: Duration,
    /// Ends the call under way, for a request behind it that can wait no longer.
    pub interrupt: Arc<Notify>,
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

/// What every call is allowed, however late it is. A process that was stalled still reads a reply that has long
/// arrived, and a Redis that works quickly through a backlog is not taken for one that is down.
pub fn grace(timeout: Duration) -> Duration {
    timeout / 10
}

impl Remote {
    pub fn new(config: &config::Redis, key: String) -> Result<Self, Fault> {
        let (pool, script_hash) = (Pool::new(config, key)?, redis::Script::new(SCRIPT).get_hash().to_owned());
        Ok(Self { pool, connection: None, timeout: config.timeout, interrupt: Arc::default(), script_hash })
    }

    pub fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    /// The old connection is closed, not pooled: it may lead to a server that is no longer the primary.
    pub fn set_connection(&mut self, connection: Option<Pooled>) {
        drop(std::mem::replace(&mut self.connection, connection).map(Pooled::take));
    }

    /// If the connection breaks, or is silent for half of the time, the call is also sent on a new one.
    /// Calls are numbered, so the script runs it only once.
    pub async fn run(&mut self, call: &Call, deadline: Instant) -> Result<Vec<u8>, Fault> {
        let mut connection = self.connection.as_deref().ok_or(Fault::Timeout)?.clone();
        let (now, grace) = (Instant::now(), grace(self.timeout));
        let halfway = now + deadline.saturating_duration_since(now).max(grace) / 2;
        let (reply, replacement) = {
            let mut first = pin!(self.evaluate(&mut connection, call));
            let broken = tokio::select! {
                biased;
                reply = &mut first => match reply {
                    Err(error) if error.is_unrecoverable_error() || error.is_io_error() => true,
                    reply => return Ok(reply?),
                },
                () = self.interrupt.notified() => return Err(Fault::Timeout),
                () = sleep_until(halfway) => false,
            };
            let second = async {
                let mut fresh = self.pool.get_new().await?;
                Ok::<_, Fault>((self.evaluate(&mut fresh, call).await?, Some(fresh)))
            };
            // If the second is told that the call has run, only the first can have its readings.
            let second = second.then(async |result| match result {
                Ok((ref reply, _)) if !call::is_repeat(reply) => result,
                _ if broken => result,
                _ => std::future::pending().await,
            });
            tokio::select! {
                biased;
                reply = &mut first, if !broken => (reply?, None),
                result = Box::pin(second) => result?,
                () = self.interrupt.notified() => return Err(Fault::Timeout),
                () = sleep_until(deadline - grace).then(|()| sleep(grace)) => return Err(Fault::Timeout),
            }
        };
        if replacement.is_some() {
            self.set_connection(replacement);
        }
        Ok(reply)
    }

    async fn evaluate(&self, connection: &mut Connection, call: &Call) -> RedisResult<Vec<u8>> {
        let command = |name, script: &str| {
            let mut command =
                Cmd::with_capacity(call.fields.len() + 6, call.input.len() + size_of_val(&call.fields[..]) + 256);
            command.arg(name).arg(script).arg("1").arg(self.pool.key()).arg(&call.input[..]).arg(ROSTER);
            for field in &call.fields {
                command.arg(&field[..]);
            }
            command
        };
        match connection.query(&command("EVALSHA", &self.script_hash)).await {
            Err(error) if error.code() == Some("NOSCRIPT") => connection.query(&command("EVAL", SCRIPT)).await,
            result => result,
        }
    }
}
