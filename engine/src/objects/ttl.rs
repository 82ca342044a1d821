//! Holds a Job that removes itself, until its outcome has been seen.
//!
//! With `ttlSecondsAfterFinished`, a Job may finish and vanish between two looks, or while no process runs.
//! It would then be run again. A finalizer keeps it in place for as long as its task waits for it.

use futures::future::join_all;
use phaseline_plans::backoff::Backoff;
use phaseline_plans::names::{ObjectKey, ObjectRef, items};
use serde_json::Value;
use tokio::time::sleep;

use super::health::{Health, health};
use super::{Objects, despite_conflicts, kinds, marks};
use crate::base::cluster::ClusterError;
use crate::base::json::{set, uid};

pub const FINALIZER: &str = "phaseline.dev/await-outcome";
const FINALIZERS: &str = "/metadata/finalizers";

/// Gives the manifest the finalizer, if it is such a Job.
pub fn hold(manifest: &mut Value) {
    if removes_itself(manifest) {
        let finalizers = with_finalizer(manifest);
        set(manifest, "/metadata", "finalizers", finalizers);
    }
}

/// Has a patch put the finalizer back on such a Job that is still at work, as after a cancel.
pub fn hold_again(patch: &mut Value, live: &Value) {
    if removes_itself(live) && !is_held(live) && matches!(health(live), Health::Waiting(_)) {
        set(patch, "/metadata", "finalizers", with_finalizer(live));
    }
}

pub fn removes_itself(object: &Value) -> bool {
    kinds::is_job(&ObjectKey::of(object)) && !object["spec"]["ttlSecondsAfterFinished"].is_null()
}

fn with_finalizer(job: &Value) -> Vec<Value> {
    items(job, FINALIZERS).iter().cloned().chain([FINALIZER.into()]).collect()
}

/// Whether it is a finished Job that tells its outcome, even if it is being deleted.
pub fn holds_an_outcome(live: &Value) -> bool {
    is_held(live) && !matches!(health(live), Health::Waiting(_))
}

pub fn is_held(live: &Value) -> bool {
    items(live, FINALIZERS).iter().any(|finalizer| finalizer == FINALIZER)
}

/// Has a patch take the finalizer off, if the `live` object has it.
pub fn release(patch: &mut Value, live: &Value) {
    if is_held(live) {
        let others = items(live, FINALIZERS).iter().filter(|finalizer| *finalizer != FINALIZER);
        set(patch, "/metadata", "finalizers", others.cloned().collect::<Vec<_>>());
    }
}

impl Objects<'_> {
    /// Lets those of the Jobs go that are ours, after their task has failed for good.
    pub async fn release_jobs_of_a_failure(&self, jobs: Vec<ObjectRef>) {
        let reads = join_all(jobs.iter().map(|job| self.cluster.get(job))).await;
        let ours = reads.into_iter().flatten().flatten().filter(|live| self.owner.may_change(live));
        self.release_finished_jobs(&Vec::from_iter(ours)).await;
    }

    /// Takes the finalizer off Jobs whose outcome is known. It retries through an outage by itself. If the
    /// whole task were retried instead, it might find a Job gone and run it again.
    pub(super) async fn release_finished_jobs(&self, jobs: &[Value]) {
        let release = async |job| {
            for failures in 1.. {
                match self.release_job(job).await {
                    Ok(()) => return,
                    Err(error) if error.is_transient() => {
                        sleep(Backoff::default().exact_pause(failures)).await
                    }
                    Err(error) => return self.warn(format!("the finalizer {FINALIZER} stays on {error}")),
                }
            }
        };
        join_all(jobs.iter().map(release)).await;
    }

    /// Lets the object go, if it was held when it was last `seen`.
    pub(super) async fn release_job(&self, seen: &Value) -> Result<(), ClusterError> {
        if !is_held(seen) {
            return Ok(());
        }
        let object = &ObjectRef::of(seen);
        let release_once = || async move {
            let live = self.cluster.get(object).await?;
            let Some(live) = live.filter(|live| uid(live) == uid(seen) && is_held(live)) else {
                return Ok(());
            };
            let mut patch = marks::empty_patch(&live);
            release(&mut patch, &live);
            self.cluster.patch(object, &patch).await.map(drop)
        };
        despite_conflicts(release_once).await.map_err(|error| error.about(object))
    }
}
