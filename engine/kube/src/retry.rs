//! The pauses between the tries of one call.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use phaseline::Backoff;

/// Counts the failures in a row. Its jitter is its own, so that callers which failed together spread out.
pub struct Pauses {
    backoff: Backoff,
    failures: u32,
    seed: u64,
}

impl Pauses {
    pub fn new(backoff: Backoff) -> Self {
        Self { backoff, failures: 0, seed: RandomState::new().hash_one(()) }
    }

    /// Notes a failure, and tells how long to wait after it.
    pub fn next_pause(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        self.backoff.pause(self.failures, self.seed)
    }
}
