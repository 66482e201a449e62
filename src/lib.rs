pub mod config;
pub mod domain;
pub mod limiter;
pub mod manage;
pub mod meter;
pub mod store;
pub mod telemetry;
