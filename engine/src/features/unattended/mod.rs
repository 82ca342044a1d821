//! What a process that stays up does for instances that have no work.
//!
//! | module | job |
//! |---|---|
//! | `attendant` | Knows which instances have such policies, and wakes each at its slots |
//! | `drift_watcher`, `watched`, `repair_backoff` | Watches one tree's objects for drift, and has them repaired, though not without end |
//! | `alerts` | Delivers alerts |
//!
//! Windows need none of this. An instance that waits for one has work, and so has an actor.

mod alerts;
mod attendant;
mod drift_watcher;
mod repair_backoff;
mod watched;

use std::time::Duration;

use phaseline_plans::instance::Instance;
use phaseline_plans::names::InstanceId;
use phaseline_store::{StoreError, Table};

pub(crate) use self::alerts::deliver;
pub(crate) use self::attendant::attend;
use crate::scheduler::Scheduler;

/// How soon anything here is tried again after the store or the cluster has failed.
const AFTER_AN_ERROR: Duration = Duration::from_secs(2);

/// The instances that [need attending](phaseline_plans::instance::Head::needs_attending).
async fn all_attended(scheduler: &Scheduler) -> Vec<InstanceId> {
    loop {
        match scheduler.repository.instances(Table::Attended, None).await {
            Ok(ids) => return ids,
            Err(error) => tracing::warn!(%error, "the instances with schedules or alerts cannot be listed"),
        }
        tokio::time::sleep(AFTER_AN_ERROR).await;
    }
}

/// The instance, if it is one of those. The others are not even loaded.
async fn if_attended(scheduler: &Scheduler, id: &InstanceId) -> Result<Option<Instance>, StoreError> {
    if scheduler.repository.is_in(Table::Attended, id).await? {
        scheduler.snapshot(id).await
    } else {
        Ok(None)
    }
}
