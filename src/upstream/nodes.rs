//! Every node that is in use. It outlasts reloads, so a node keeps its connections, its load and its health.
//!
//! A URL that has left the configuration is draining. It is made again from what a job has stored whenever one
//! needs it, so draining goes on across a restart.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::client::Client;
use super::connect::Connector;
use super::health::Checker;
use super::node::Node;
use crate::config::{Address, Upstream};
use crate::telemetry::NodeStatus;

/// A draining node with no work is kept for this long, with its connections, for clients that fetch results.
const KEPT_IDLE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Nodes {
    connector: Arc<Connector>,
    /// By upstream and URL.
    known: Mutex<Known>,
}

type Known = BTreeMap<(String, Arc<str>), Entry>;

struct Entry {
    node: Arc<Node>,
    checker: Option<Checker>,
    last_needed: Instant,
}

impl Nodes {
    /// Puts these upstreams' URLs in service, and begins to drain all others.
    pub(super) fn configure(&self, upstreams: &IndexMap<String, Upstream>) -> Vec<Client> {
        let mut known = self.known.lock();
        let clients = upstreams.iter().map(|(name, upstream)| {
            let nodes = upstream.addresses.iter().map(|address| self.entry(&mut known, name, address.clone()));
            Client::new(nodes.collect(), upstream.headers.clone())
        });
        let clients = clients.collect();
        for Entry { node, checker, .. } in known.values_mut() {
            let upstream = upstreams.get(&node.upstream).filter(|upstream| upstream.addresses.contains(node.address()));
            if !node.is_draining.swap(upstream.is_none(), Relaxed) && upstream.is_none() {
                tracing::info!(upstream = node.upstream, url = &*node.url, "a node is draining");
            }
            *checker = Checker::renew(checker.take(), node, upstream);
        }
        clients
    }

    /// The node that a job has stored, whether or not it is still configured.
    pub(super) fn find(&self, upstream: &str, url: &str) -> Option<Arc<Node>> {
        let address = url.parse().ok()?;
        Some(self.entry(&mut self.known.lock(), upstream, address))
    }

    /// Takes each node's open jobs from `counts`, by upstream and URL, and forgets the nodes that have drained.
    pub async fn recount_jobs<E>(
        &self,
        counts: impl Future<Output = Result<Vec<(String, Option<String>, i64)>, E>>,
    ) -> Result<i64, E> {
        // Only the difference is applied, which keeps the jobs that this replica opens meanwhile.
        let noted = |entry: &Entry| (entry.node.clone(), -entry.node.open_jobs.load(Relaxed));
        let mut changes: BTreeMap<_, _> =
            self.known.lock().iter().map(|(key, entry)| (key.clone(), noted(entry))).collect();
        let counts = counts.await?;
        for (upstream, url, count) in &counts {
            if let Some(node) = url.as_ref().and_then(|url| self.find(upstream, url)) {
                changes.entry((upstream.clone(), node.url.clone())).or_insert((node, 0)).1 += count;
            }
        }
        for (node, change) in changes.into_values() {
            node.open_jobs.fetch_add(change, Relaxed);
        }
        self.known.lock().retain(|_, entry| is_in_use(&entry.node) || entry.last_needed.elapsed() < KEPT_IDLE);
        Ok(counts.iter().map(|(.., count)| count).sum())
    }

    /// A draining node is left out once it has no work, which tells the operator that it can be stopped.
    pub fn statuses(&self) -> Vec<NodeStatus> {
        let status = |node: &Arc<Node>| NodeStatus {
            upstream: node.upstream.clone(),
            url: node.url.to_string(),
            is_up: node.is_up(),
            is_draining: node.is_draining.load(Relaxed),
            in_flight: node.in_flight.load(Relaxed),
            open_jobs: node.open_jobs.load(Relaxed),
        };
        self.known.lock().values().map(|entry| &entry.node).filter(|node| is_in_use(node)).map(status).collect()
    }

    fn entry(&self, known: &mut Known, upstream: &str, address: Address) -> Arc<Node> {
        let last_needed = Instant::now();
        let entry = known.entry((upstream.to_owned(), address.to_string().into())).or_insert_with(|| Entry {
            node: Arc::new(Node::new(upstream, address, self.connector.clone())),
            checker: None,
            last_needed,
        });
        entry.last_needed = last_needed;
        entry.node.clone()
    }
}

fn is_in_use(node: &Node) -> bool {
    !node.is_draining.load(Relaxed) || node.in_flight.load(Relaxed) > 0 || node.open_jobs.load(Relaxed) > 0
}
