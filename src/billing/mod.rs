//! What happens to money while a gateway runs: charges, refunds, jobs and idempotent retries.

mod backlog;
mod jobs;
mod keys;
mod ledger;
mod order;
mod owed;
mod posting;
mod work;
mod writer;

pub use self::jobs::{Jobs, poll_interval};
pub use self::keys::{Claim, Keys, Lease, Prior};
pub use self::ledger::Ledger;
pub use self::work::{Amendment, Charge, KeyedResponse, Recorded, Refund, Rejection};
