//! Metrics, logs and traces.

pub mod access;
pub mod logs;
mod metrics;
mod nodes;
pub mod traces;
pub mod traffic;
mod writer;

pub use self::metrics::{Ending, Metrics, RouteMetrics};
pub use self::nodes::NodeStatus;
