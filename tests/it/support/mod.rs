//! What the tests are built from. Every call blocks, and every server is on loopback and stops when dropped.
//!
//! ```ignore
//! for fleet in Fleet::with("routes: { work: { match: POST /work, cost: 2 } }").replicas(2).on_each_database() {
//!     let token = fleet.funded("acme", 10);
//!     let reply = fleet.call(&token, "POST /work").on(1).mock(Mock::status(500)).send();
//!     assert_eq!((reply.status, reply.charged(), fleet.balance("acme")), (500, 0, 10));
//! }
//! ```

mod backend;
mod call;
mod chromium;
mod connection;
mod fleet;
mod held;
mod message;
mod mock;
mod operator;
mod postgres;
mod process;
mod redis;
mod relay;
mod replica;
mod server;
mod sql;
mod wait;

pub use backend::Backend;
pub use call::Call;
pub use chromium::Chromium;
pub use connection::Connection;
pub use fleet::{ADMIN_TOKEN, Blueprint, Fleet};
pub use held::Held;
pub use message::{Headers, Reply, Request, count, gunzip, gzip, statuses, verdicts};
pub use mock::{Gate, Mock};
pub use operator::{Ran, Token};
pub use postgres::Postgres;
pub use process::{Process, free_port};
pub use redis::{Certificate, Redis};
pub use relay::Relay;
pub use replica::Replica;
pub use serde_json::{Value, json};
pub use server::Server;
pub use wait::{LONGEST_WAIT, at_once, eventually, eventually_is, let_changes_spread, now, pause, within};
