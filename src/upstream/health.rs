//! Health checks: a GET to each node of an upstream that has `health`, from every replica.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Request};
use tokio::time::{MissedTickBehavior, interval, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::client::address_request;
use super::node::Node;
use super::{Failure, Upload};
use crate::config::{Health, Upstream};

/// A check may take until the next is due, within these bounds. A busy node is given time, and a hung one is noticed.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Checks one node until it is dropped.
pub struct Checker {
    check: Check,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone, PartialEq)]
struct Check {
    health: Health,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Checker {
    /// The checker that `upstream` asks for, which is the `running` one if a reload has changed nothing about it.
    pub fn renew(running: Option<Self>, node: &Arc<Node>, upstream: Option<&Upstream>) -> Option<Self> {
        let Some((health, upstream)) = upstream.and_then(|upstream| Some((upstream.health.clone()?, upstream))) else {
            drop(running);
            node.forget_checks();
            return None;
        };
        let check = Check { health, headers: upstream.headers.clone() };
        running.filter(|running| running.check == check).or_else(|| {
            Some(Self { _task: AbortOnDropHandle::new(tokio::spawn(check.clone().repeat(node.clone()))), check })
        })
    }
}

impl Check {
    async fn repeat(self, node: Arc<Node>) {
        let mut ticks = interval(self.health.every);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let checked = timeout(self.health.every.clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT), self.send(&node)).await;
            node.note_check(match checked.unwrap_or(Err(Failure::Timeout)) {
                Ok(status) if status.is_success() => Ok(()),
                Ok(status) => Err(format!("the status is {}", status.as_u16())),
                Err(failure) => Err(failure.to_string()),
            });
        }
    }

    /// On a new connection, since a node that accepts none is of no use.
    async fn send(&self, node: &Node) -> Result<http::StatusCode, Failure> {
        let mut request = Request::new(Upload::default());
        address_request(&mut request, node.address(), &self.health.path, &self.headers)?;
        let mut connection = node.pool.connect().await?;
        Ok(connection.link.sender.send_request(request).await.map_err(Failure::Broken)?.status())
    }
}
