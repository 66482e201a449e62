//! A configuration's upstreams, each with its client.

use std::sync::Arc;

use super::{Client, Connector};
use crate::config::Config;

pub struct Backends {
    pub config: Arc<Config>,
    /// In the order of the configuration's upstreams.
    pub clients: Vec<Client>,
}

impl Backends {
    pub fn new(config: Arc<Config>, connector: &Arc<Connector>) -> Arc<Self> {
        Arc::new(Self {
            clients: config.upstreams.values().map(|upstream| Client::new(upstream, connector)).collect(),
            config,
        })
    }
}
