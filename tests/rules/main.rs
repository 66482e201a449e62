//! The configuration and the domain's rules. Nothing here needs a server.

mod config;
mod domain;
mod imports;
mod supervisor;
