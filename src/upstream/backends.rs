//! A configuration's upstreams, each with its client.

use std::sync::Arc;

use super::{Client, Nodes, Placement};
use crate::config::Config;

pub struct Backends {
    pub config: Arc<Config>,
    /// In the order of the configuration's upstreams.
    pub clients: Vec<Client>,
    /// For the jobs of an upstream that has left the configuration.
    unconfigured: Client,
    nodes: Arc<Nodes>,
}

impl Backends {
    pub fn new(config: Arc<Config>, nodes: &Arc<Nodes>) -> Arc<Self> {
        let clients = nodes.configure(&config.upstreams);
        Arc::new(Self { config, clients, unconfigured: Client::default(), nodes: nodes.clone() })
    }

    /// How to reach a job that this upstream took at this URL. Either may have left the configuration since.
    pub fn of_job(&self, upstream: &str, url: Option<&str>) -> Option<(&Client, Placement)> {
        let named = self.config.upstreams.get_index_of(upstream).map(|index| &self.clients[index]);
        let Some(url) = url else { return Some((named?, Placement::Any)) };
        let renamed = || self.clients.iter().find(|client| client.node(url).is_some());
        let client = named.or_else(renamed).unwrap_or(&self.unconfigured);
        let node = client.node(url).cloned().or_else(|| self.nodes.find(upstream, url))?;
        Some((client, Placement::On(node)))
    }
}
