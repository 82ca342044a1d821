//! Keeps the repairs of one object from going on without end, when somebody undoes each of them.

use std::time::Duration;

use phaseline_plans::backoff::Backoff;
use tokio::time::Instant;

/// This many repairs in a row are made without a pause.
const WITHOUT_A_PAUSE: u32 = 5;
const PAUSES: Backoff = Backoff { first: Duration::from_secs(10), longest: Duration::from_secs(3600) };
/// An object that needs no repair for this long after a pause starts afresh.
const QUIET_TIME: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub(super) struct RepairBackoff {
    rounds: u32,
    paused_until: Option<Instant>,
}

impl RepairBackoff {
    /// Until when the next repair must wait, if it must.
    pub fn pause(&self) -> Option<Instant> {
        self.paused_until.filter(|until| Instant::now() < *until)
    }

    /// After a repair that has failed, the pauses begin at once, since the next would fail in the same way.
    pub fn count_a_repair(&mut self, has_failed: bool) {
        let now = Instant::now();
        if self.paused_until.is_some_and(|until| now > until + QUIET_TIME) {
            self.rounds = 0;
        }
        self.rounds = self.rounds.saturating_add(1).max(if has_failed { WITHOUT_A_PAUSE } else { 0 });
        let pause = match self.rounds.checked_sub(WITHOUT_A_PAUSE) {
            Some(earlier_pauses) => PAUSES.exact_pause(earlier_pauses + 1),
            None => Duration::ZERO,
        };
        self.paused_until = Some(now + pause);
    }
}
