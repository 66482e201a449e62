//! Runs the script on Redis: one server, a cluster, or a primary that sentinels name.

use std::pin::pin;
use std::time::Duration;

use deadpool_redis::sentinel::{SentinelNodeConnectionInfo, SentinelServerType, TlsMode};
use deadpool_redis::{cluster, sentinel};
use redis::aio::MultiplexedConnection;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Cmd, ConnectionInfo, FromRedisValue, IntoConnectionInfo, RedisError};
use tokio::time::timeout;
use url::Url;

use super::call::{Call, ROSTER, SCRIPT};
use crate::config::{self, RedisNodes};

/// No request waits for this: connections are made in the background. A frozen node of a cluster costs
/// the client two of its own one-second timeouts.
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);

/// Hash tags whose slots are evenly spaced, so that a cluster's shards get equal parts.
const CLUSTER_TAGS: [&str; 16] =
    ["18", "455", "83", "223", "105", "443", "95", "235", "265", "375", "413", "155", "273", "363", "405", "48"];

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it did not answer in time")]
    Timeout,
    #[error("{0}")]
    Redis(#[from] RedisError),
    #[error("{0}")]
    Other(String),
}

/// Makes and checks one partition's connection. Partitions do not share one, since a cluster's client
/// holds up every command while it looks for a shard that is frozen.
pub struct Remote {
    pool: Pool,
    timeout: Duration,
    script_hash: String,
}

enum Pool {
    Single(deadpool_redis::Pool),
    Cluster(cluster::Pool),
    Sentinel(sentinel::Pool),
}

#[derive(Clone)]
pub enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

/// The key of each partition. These are all the keys that metergate uses.
pub fn partition_keys(config: &config::Redis, instance: &str) -> Vec<String> {
    let key = format!("{}:{instance}", config.prefix);
    match config.nodes {
        RedisNodes::Cluster(_) => CLUSTER_TAGS.iter().map(|tag| format!("{key}:{{{tag}}}")).collect(),
        _ => vec![key],
    }
}

impl Remote {
    pub fn new(config: &config::Redis) -> Result<Self, Fault> {
        let pool = match &config.nodes {
            RedisNodes::Single(url) => {
                let untimed = AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
                let manager = deadpool_redis::Manager::new_with_config(address(&url.0)?, untimed)?;
                Pool::Single(deadpool_redis::Pool::builder(manager).max_size(1).build().map_err(other)?)
            }
            RedisNodes::Cluster(urls) => {
                let manager = cluster::Manager::new(addresses(&urls.0)?, false)?;
                Pool::Cluster(cluster::Pool::builder(manager).max_size(1).build().map_err(other)?)
            }
            RedisNodes::Sentinel { master, nodes, username, password } => {
                let sentinels = addresses(&nodes.0)?;
                let first = sentinels.first().map(ConnectionInfo::redis_settings);
                let primary = SentinelNodeConnectionInfo {
                    tls_mode: nodes.0.iter().any(|url| url.scheme() == "rediss").then_some(TlsMode::Secure),
                    redis_connection_info: Some(deadpool_redis::RedisConnectionInfo {
                        username: username.clone().or_else(|| first?.username().map(str::to_owned)),
                        password: password.0.clone().or_else(|| first?.password().map(str::to_owned)),
                        ..Default::default()
                    }),
                };
                let manager =
                    sentinel::Manager::new(sentinels, master.clone(), Some(primary), SentinelServerType::Master)?;
                Pool::Sentinel(sentinel::Pool::builder(manager).max_size(1).build().map_err(other)?)
            }
        };
        Ok(Self { pool, timeout: config.timeout, script_hash: redis::Script::new(SCRIPT).get_hash().to_owned() })
    }

    /// A connection on which `key` has just proved writable, in time.
    pub async fn connect(&self, key: &str) -> Result<Connection, Fault> {
        let mut connection = timeout(CONNECT_PATIENCE, self.pool.checkout()).await.map_err(|_| Fault::Timeout)??;
        let probe = self.within_timeout(connection.query::<i64>(redis::cmd("HDEL").arg(key).arg(""))).await;
        probe.map(|_| connection)
    }

    pub async fn run(&self, connection: &mut Connection, key: &str, call: &Call) -> Result<Vec<u8>, Fault> {
        let command = |name, script: &str| {
            let mut command =
                Cmd::with_capacity(call.cells.len() + 6, call.input.len() + size_of_val(&call.cells[..]) + 256);
            command.arg(name).arg(script).arg("1").arg(key).arg(&call.input[..]).arg(ROSTER);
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

    /// After any fault the connection is let go: it may lead to a server that is frozen, or no longer the primary.
    async fn within_timeout<T>(&self, query: impl Future<Output = Result<T, RedisError>>) -> Result<T, Fault> {
        // In two parts, so that if this process was stalled, a reply that has long arrived is still read.
        let (mut query, last_part) = (pin!(query), self.timeout / 10);
        let result = match timeout(self.timeout - last_part, &mut query).await {
            Err(_) => timeout(last_part, query).await,
            in_time => in_time,
        };
        result.map_err(|_| Fault::Timeout).and_then(|reply| Ok(reply?)).inspect_err(|_| self.pool.discard())
    }
}

impl Pool {
    async fn checkout(&self) -> Result<Connection, Fault> {
        Ok(match self {
            Self::Single(pool) => Connection::Single(pool.get().await.map_err(other)?.clone()),
            Self::Cluster(pool) => Connection::Cluster(pool.get().await.map_err(other)?.clone()),
            Self::Sentinel(pool) => {
                let mut connection: MultiplexedConnection = pool.get().await.map_err(other)?.clone();
                // The client's own timeout must not come before ours.
                connection.set_response_timeout(Duration::from_hours(1));
                Connection::Single(connection)
            }
        })
    }

    fn discard(&self) {
        match self {
            Self::Single(pool) => drop(pool.retain(|_, _| false)),
            Self::Cluster(pool) => drop(pool.retain(|_, _| false)),
            Self::Sentinel(pool) => drop(pool.retain(|_, _| false)),
        }
    }
}

impl Connection {
    async fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, RedisError> {
        match self {
            Self::Single(connection) => command.query_async(connection).await,
            Self::Cluster(connection) => command.query_async(connection).await,
        }
    }
}

fn address(url: &Url) -> Result<ConnectionInfo, RedisError> {
    Ok(url.as_str().into_connection_info()?.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
}

fn addresses(urls: &[Url]) -> Result<Vec<ConnectionInfo>, RedisError> {
    urls.iter().map(address).collect()
}

pub fn other(error: impl ToString) -> Fault {
    Fault::Other(error.to_string())
}
