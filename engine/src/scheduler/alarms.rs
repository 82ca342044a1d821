//! The timers of one actor, such as a step's deadline or the end of a backoff.
//!
//! They are in memory alone. After a crash, the actor sets them again from the stored state of its run.

use std::collections::BTreeMap;
use std::time::Duration;

use phaseline_plans::run::Event;
use tokio::time::{Instant, sleep_until};

#[derive(Default)]
pub(super) struct Alarms {
    /// The number keeps the alarms of one moment in the order in which they were set.
    events: BTreeMap<(Instant, u64), Event>,
    last_number: u64,
}

impl Alarms {
    /// An alarm that is too far away for the clock is not set, since it would never ring.
    pub fn set(&mut self, delay: Duration, event: Event) {
        if let Some(at) = Instant::now().checked_add(delay) {
            self.last_number += 1;
            self.events.insert((at, self.last_number), event);
        }
    }

    pub fn clear(&mut self) {
        self.events.clear();
    }

    /// Waits for the earliest alarm and gives its event. It is safe to cancel.
    pub async fn next(&mut self) -> Event {
        let Some(earliest) = self.events.first_entry() else { return std::future::pending().await };
        sleep_until(earliest.key().0).await;
        earliest.remove()
    }
}
