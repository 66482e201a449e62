//! Webhooks as rows: accounts' endpoints and secrets, the outbox, and each delivery's progress.

mod credits;
mod deliveries;
mod endpoints;
mod outbox;
mod queue;

use sha2::{Digest, Sha256};

pub(super) use self::credits::CreditWatch;
pub use self::deliveries::{Audience, Delivery};
pub use self::endpoints::{Endpoint, Secrets};
pub use self::queue::{Attempted, Due, Message};

const EVENT_PREFIX: &str = "evt";
/// A delivery's id is the `webhook-id` of its attempts.
const DELIVERY_PREFIX: &str = "msg";

fn digest(text: &str) -> i64 {
    Sha256::digest(text).first_chunk().copied().map_or(0, i64::from_le_bytes)
}
