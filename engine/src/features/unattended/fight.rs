//! Keeps the repairs of one object from going on without end, when somebody undoes each of them.

use std::time::Duration;

use tokio::time::Instant;

/// So many repairs in a row are made at once.
const WITHOUT_A_PAUSE: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// An object that needs no repair for this long after a pause starts afresh.
const PEACE: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub(super) struct Fight {
    rounds: u32,
    paused_until: Option<Instant>,
}

impl Fight {
    /// Until when the next repair must wait, if it must.
    pub fn pause(&self) -> Option<Instant> {
        self.paused_until.filter(|until| Instant::now() < *until)
    }

    /// A repair that has failed would fail again if it were repeated at once.
    pub fn count_a_repair(&mut self, has_failed: bool) {
        let now = Instant::now();
        if self.paused_until.is_some_and(|until| now > until + PEACE) {
            self.rounds = 0;
        }
        self.rounds = self.rounds.saturating_add(1).max(if has_failed { WITHOUT_A_PAUSE } else { 0 });
        let pause = match self.rounds.checked_sub(WITHOUT_A_PAUSE) {
            Some(pauses) => FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(pauses)).min(LONGEST_PAUSE),
            None => Duration::ZERO,
        };
        self.paused_until = Some(now + pause);
    }
}
