//! Metrics and logs.

pub mod access;
pub mod logs;
mod metrics;
mod nodes;
pub mod traffic;
mod writer;

pub use self::metrics::{Ending, Metrics, RouteMetrics};
pub use self::nodes::NodeStatus;
