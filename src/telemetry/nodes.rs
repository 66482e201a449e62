//! The metrics of backends' nodes. They are read at each scrape, so a node that has drained leaves no series behind.

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntGaugeVec, Opts};

pub struct NodeStatus {
    pub upstream: String,
    pub url: String,
    pub is_up: bool,
    pub is_draining: bool,
    pub in_flight: i64,
    pub open_jobs: i64,
}

/// A name, its help, and how it is read.
type Gauge = (&'static str, &'static str, fn(&NodeStatus) -> i64);

const GAUGES: [Gauge; 4] = [
    ("metergate_upstream_up", "Whether this replica has the node in service.", |node| node.is_up.into()),
    ("metergate_upstream_in_flight", "This replica's requests in flight at the node.", |node| node.in_flight),
    ("metergate_upstream_open_jobs", "Open jobs of all replicas at the node.", |node| node.open_jobs),
    ("metergate_upstream_draining", "Whether the node has left the file, and still has work.", |node| {
        node.is_draining.into()
    }),
];

pub(super) struct NodeCollector<F>(pub F);

impl<F: Fn() -> Vec<NodeStatus> + Send + Sync> Collector for NodeCollector<F> {
    fn desc(&self) -> Vec<&Desc> {
        Vec::new()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let nodes = self.0();
        let family = |(name, help, read): Gauge| {
            let gauges = IntGaugeVec::new(Opts::new(name, help), &["upstream", "url"]).ok()?;
            for node in &nodes {
                gauges.with_label_values(&[&node.upstream, &node.url]).set(read(node));
            }
            gauges.collect().pop()
        };
        GAUGES.into_iter().filter_map(family).collect()
    }
}
