//! Where the engine gets the time and random numbers, so that a test can supply both.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use phaseline_plans::instance::Entropy;
use phaseline_plans::names::InstanceId;
use phaseline_plans::time::Time;
use uuid::Uuid;

#[derive(Clone)]
pub enum Clock {
    System,
    Virtual { now: Arc<dyn Fn() -> SystemTime + Send + Sync>, draws: Arc<AtomicU64> },
}

impl Clock {
    pub fn now(&self) -> Time {
        let now = match self {
            Self::System => SystemTime::now(),
            Self::Virtual { now, .. } => now(),
        };
        Time::default() + now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }

    /// Sleeps until a time of day, or for a part of the way. Timers do not notice that the clock has been set or that
    /// the machine has slept, so the caller must look at the clock again and again.
    pub async fn sleep_towards(&self, time: Time) {
        const LONGEST_SLEEP: Duration = Duration::from_secs(30);
        tokio::time::sleep(time.since(self.now()).min(LONGEST_SLEEP)).await;
    }

    /// A UID and a secret for a new instance. On virtual time they are predictable, so that a scenario always
    /// gives the same transcript.
    pub fn entropy(&self, id: &InstanceId) -> Entropy {
        let random = || Uuid::new_v4().simple().to_string();
        match self {
            Self::System => Entropy { uid: random(), secret: random() + &random() },
            Self::Virtual { draws, .. } => {
                let secret = format!("{id} {} {}", self.now().0, draws.fetch_add(1, Ordering::Relaxed));
                Entropy { uid: secret.clone(), secret }
            }
        }
    }
}
