//! Wakes each instance when a slot of its schedules comes, and starts a watcher for each that has a policy for drift.
//!
//! It keeps one time for each instance, and sleeps until the first. So its cost does not grow with those that are not due.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use phaseline_plans::instance::Chore;
use phaseline_plans::names::InstanceId;
use phaseline_plans::time::Time;
use phaseline_plans::unattended::DriftPolicy;

use super::drift_watcher::DriftWatchers;
use super::{AFTER_AN_ERROR, all_attended, if_attended};
use crate::base::error::Error;
use crate::scheduler::Scheduler;

/// How many instances are woken at once. Their commits share a flush.
const AT_ONCE: usize = 64;
/// If the clock goes back by more than this, every instance's next slot is worked out anew.
const SMALL_STEP_BACK: Duration = Duration::from_secs(3600);
const AFTER_AN_UNREADABLE_INSTANCE: Duration = Duration::from_secs(30);

pub(crate) async fn attend(scheduler: Arc<Scheduler>) -> Infallible {
    let _alone = scheduler.locks.attendant.lock().await;
    let mut changes = scheduler.broadcasts.changes.listen(scheduler.spawner.stop.clone());
    let mut attendant = Attendant {
        scheduler: &scheduler,
        alarms: Alarms::default(),
        watchers: DriftWatchers::new(&scheduler),
    };
    attendant.look_at_all().await;
    let mut latest = scheduler.now();
    while !scheduler.spawner.stop.is_cancelled() {
        let now = scheduler.now();
        if std::mem::replace(&mut latest, now).since(now) > SMALL_STEP_BACK {
            attendant.look_at_all().await;
        }
        attendant.wake_those_due(now).await;
        let next = attendant.alarms.first();
        tokio::select! {
            biased;
            changed = changes.next() => if let Some(id) = changed {
                attendant.look_at(&id).await;
            },
            () = scheduler.settings.clock.sleep_towards(next.unwrap_or_default()), if next.is_some() => {}
        }
    }
    std::future::pending().await
}

struct Attendant<'a> {
    scheduler: &'a Arc<Scheduler>,
    alarms: Alarms,
    watchers: DriftWatchers,
}

impl Attendant<'_> {
    async fn look_at_all(&mut self) {
        for id in all_attended(self.scheduler).await {
            self.look_at(&id).await;
            tokio::task::consume_budget().await;
        }
    }

    async fn look_at(&mut self, id: &InstanceId) {
        self.watchers.tell_of_a_change(id);
        let now = self.scheduler.now();
        match if_attended(self.scheduler, id).await {
            Ok(instance) => {
                let head = instance
                    .filter(|instance| self.scheduler.may_act_for(instance))
                    .map(|instance| instance.head);
                self.alarms.set(id, head.as_ref().and_then(|head| head.next_slot(now)));
                self.watchers
                    .set(id, head.is_some_and(|head| head.policy.unattended.drift != DriftPolicy::Ignore));
            }
            Err(error) => {
                tracing::warn!(instance = %id, %error, "its schedules cannot be read");
                self.alarms.set(id, Some(now + AFTER_AN_UNREADABLE_INSTANCE));
            }
        }
    }

    async fn wake_those_due(&mut self, now: Time) {
        let wakes: Vec<_> = self.alarms.due(now).map(|id| wake(self.scheduler.clone(), id.clone())).collect();
        let mut woken = stream::iter(wakes).buffered(AT_ONCE);
        while let Some((id, outcome)) = woken.next().await {
            match outcome {
                Ok(()) => self.look_at(&id).await,
                Err(error) => {
                    tracing::warn!(instance = %id, %error, "its scheduled plans cannot be queued");
                    self.alarms.set(&id, Some(self.scheduler.now() + AFTER_AN_ERROR));
                }
            }
        }
    }
}

async fn wake(scheduler: Arc<Scheduler>, id: InstanceId) -> (InstanceId, Result<(), Error>) {
    let outcome = match scheduler.snapshot(&id).await {
        Ok(Some(instance)) if instance.head.cursors.is_empty() => Ok(()),
        Ok(Some(instance)) => scheduler.do_chore(&instance, Chore::KeepSchedules).await,
        Ok(None) => Ok(()),
        Err(error) => Err(error.into()),
    };
    (id, outcome)
}

/// One time for each instance.
#[derive(Default)]
struct Alarms {
    by_instance: BTreeMap<InstanceId, Time>,
    by_time: BTreeSet<(Time, InstanceId)>,
}

impl Alarms {
    fn set(&mut self, id: &InstanceId, time: Option<Time>) {
        if let Some(old) = self.by_instance.remove(id) {
            self.by_time.remove(&(old, id.clone()));
        }
        if let Some(time) = time {
            self.by_instance.insert(id.clone(), time);
            self.by_time.insert((time, id.clone()));
        }
    }

    fn first(&self) -> Option<Time> {
        self.by_time.first().map(|(time, _)| *time)
    }

    fn due(&self, now: Time) -> impl Iterator<Item = &InstanceId> {
        self.by_time.iter().take_while(move |(time, _)| *time <= now).map(|(_, id)| id)
    }
}
