//! How a job ended, and what a gateway still has to do about it.
//!
//! A job can end in a command, which reaches neither the limiter nor the backend. So every end is left in the job's row,
//! and one gateway takes it from there: it frees the slots, counts the end and, if need be, tells the backend to stop.

use serde::{Deserialize, Serialize};

use super::named::named;
use super::time::Millis;

/// Doubling from 10 s, these span 20 minutes, which is enough for a node to be restarted.
const MAX_CANCEL_ATTEMPTS: u32 = 8;
const FIRST_RETRY: Millis = 10_000;

named! {
    pub enum JobEnding {
        Done = "done",
        Failed = "failed",
        Deadline = "deadline",
        /// Its node no longer knew it.
        Forgotten = "forgotten",
        /// An operator ended it, and gave its charge back.
        Refunded = "refunded",
        /// An operator ended it, and let its charge stand.
        Kept = "kept",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FollowUp {
    pub ending: JobEnding,
    /// How often a gateway has taken it.
    pub attempts: u32,
}

impl FollowUp {
    pub fn new(ending: JobEnding) -> Self {
        Self { ending, attempts: 0 }
    }

    /// What is left if this attempt to cancel fails, and how long it waits.
    pub fn retry(self) -> Option<(Self, Millis)> {
        let next = Self { attempts: self.attempts.saturating_add(1), ..self };
        (next.attempts < MAX_CANCEL_ATTEMPTS).then(|| (next, FIRST_RETRY << self.attempts))
    }
}
