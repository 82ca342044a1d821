//! An actor's wait for a window.

use std::collections::BTreeSet;

use phaseline_plans::instance::{Delta, Instance, News, Notice};
use phaseline_plans::run::Status;
use phaseline_plans::time::Time;

use crate::base::clock::Clock;

#[derive(Default)]
pub(super) struct WindowWait {
    opens_at: Option<Time>,
    /// The obligations of whose waiting the listeners have been told.
    told: BTreeSet<u64>,
}

impl WindowWait {
    /// `now` must be the time at which the instance was last advanced, or a window could open unnoticed in between.
    pub fn reconsider(&mut self, instance: &Instance, now: Time, delta: &mut Delta) {
        let waiting: Vec<_> = instance.waiting_for_a_window(now).collect();
        self.opens_at = waiting.first().and_then(|_| instance.head.policy.unattended.next_opening(now));
        if let Some(opens_at) = self.opens_at {
            for obligation in waiting.iter().filter(|obligation| !self.told.contains(&obligation.id)) {
                let reason = format!("waiting for the window that opens at {opens_at}");
                let news = News::Transition(Status::Pending, Some(reason));
                delta.notices.push(Notice {
                    run: instance.head.next_run,
                    path: vec![obligation.work.to_string()],
                    news,
                });
            }
        }
        self.told = waiting.iter().map(|obligation| obligation.id).collect();
    }

    /// Returns when a window may have opened.
    pub async fn end(&self, clock: &Clock) {
        match self.opens_at {
            Some(opens_at) => clock.sleep_towards(opens_at).await,
            None => std::future::pending().await,
        }
    }
}

/// A dry run shows what would happen once a window is open, and says that there would be a wait.
pub(super) fn skip_the_wait(instance: &mut Instance, now: Time, delta: &mut Delta) {
    let Some(plan) = instance.waiting_for_a_window(now).next().map(|it| it.work.to_string()) else { return };
    if let Some(opens_at) = instance.head.policy.unattended.next_opening(now) {
        let news = News::Warning(format!("plan {plan} would wait for the window that opens at {opens_at}"));
        delta.notices.push(Notice { run: instance.head.next_run, path: vec![plan], news });
    }
    instance.forget_windows(delta);
}
