pub mod config;
pub mod domain;
pub mod manage;
pub mod store;
