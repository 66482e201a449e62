//! Metrics and logs.

pub mod access;
pub mod logs;
mod metrics;
mod writer;

pub use self::metrics::{Ending, Metrics, RouteMetrics};
