//! Metrics and logs.

pub mod access;
pub mod logs;
mod metrics;

pub use self::metrics::{Ending, Metrics, RouteMetrics};
