//! A gateway for metered APIs. A request's steps are in `gateway/proxy.rs`, and `cli/serve.rs` puts the parts together.
//! `docs/architecture.md` explains the design. The modules are public for the tests, and are not a stable interface.

pub mod admin;
pub mod admission;
pub mod batch;
pub mod billing;
pub mod budget;
pub mod cli;
pub mod config;
pub mod domain;
pub mod gateway;
pub mod limiter;
pub mod listener;
pub mod manage;
pub mod net;
pub mod offload;
pub mod outbound;
pub mod portal;
pub mod store;
pub mod stripe;
pub mod supervisor;
pub mod telemetry;
pub mod upstream;
pub mod web;
pub mod webhooks;
