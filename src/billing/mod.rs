//! Every rule about money while a gateway runs.
//!
//! A request gets a `Quote`, is checked as a `Purchase`, becomes a `Sale` once it has its ticket, and is settled for a
//! `Receipt`. `ledger.rs` is how any of that is made durable, and `poller.rs` follows jobs to their ends.

mod backlog;
mod events;
mod follow_up;
mod jobs;
mod keys;
mod ledger;
mod order;
mod owed;
mod poller;
mod posting;
mod quote;
mod receipt;
pub mod renewals;
pub mod replay;
pub mod retention;
mod sale;
mod settle;
mod state;
mod summary;
mod uncounted;
mod wallets;
mod work;
mod writer;

pub use self::follow_up::end_job;
pub use self::keys::Claim;
pub use self::quote::{Edits, Quote, Sent, quote};
pub use self::receipt::{OpenStream, Receipt, StreamEnd};
pub use self::sale::{Begun, Call, Purchase, Sale};
pub use self::state::Billing;
pub use self::summary::{Expiring, PeriodSummary};
pub use self::wallets::{Adjustment, Wallets};
