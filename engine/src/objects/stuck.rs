//! Deletes the pods on which a StatefulSet's rollout is stuck.

use std::collections::BTreeMap;
use std::time::Duration;

use phaseline_plans::backoff::Backoff;
use phaseline_plans::names::ObjectRef;
use serde_json::Value;
use tokio::time::Instant;

use super::Objects;
use crate::base::cluster::{ClusterError, ClusterErrorKind};
use crate::base::json::{uid, version};

/// A StatefulSet may bring a pod back at its old revision, and that one must get time to start.
const BETWEEN_DELETIONS: Backoff =
    Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(600) };

/// The last deletion of each stuck pod, by name.
#[derive(Default)]
pub struct StuckPods(BTreeMap<String, Deletion>);

struct Deletion {
    uid: String,
    /// How many pods of this name have been deleted.
    count: u32,
    next_allowed: Instant,
}

impl StuckPods {
    /// Deletes the pod, or tells when it may be deleted.
    pub async fn delete(
        &mut self,
        objects: &Objects<'_>,
        pod: &Value,
    ) -> Result<Option<Instant>, ClusterError> {
        let object = ObjectRef::of(pod);
        let count = match self.0.get(&object.name) {
            Some(last) if last.uid == uid(pod) => return Ok(None),
            Some(last) if last.next_allowed > Instant::now() => return Ok(Some(last.next_allowed)),
            Some(last) => last.count.saturating_add(1),
            None => 1,
        };
        match objects.cluster.delete(&object, uid(pod), Some(version(pod))).await {
            // It has changed, perhaps to ready, and the watch will say so.
            Err(error) if error.kind == ClusterErrorKind::Conflict => return Ok(None),
            deleted => deleted.map_err(|error| error.about(&object))?,
        }
        objects.warn(format!(
            "deleted {object}, which was outdated and not ready, so that the rollout can go on"
        ));
        let next_allowed = Instant::now() + BETWEEN_DELETIONS.exact_pause(count);
        self.0.insert(object.name, Deletion { uid: uid(pod).to_owned(), count, next_allowed });
        Ok(None)
    }
}
