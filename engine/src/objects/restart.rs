//! Restarts the pods of a workload, by patching the [hash](super::dependencies_hash) that is due into its pod template.

use phaseline_plans::names::ObjectRef;
use serde_json::{Value, json};

use super::awaited::Awaited;
use super::dependencies_hash::{HASH, present_hash};
use super::marks::{Owner, Ownership};
use super::{Objects, despite_conflicts};
use crate::base::cluster::ClusterError;
use crate::base::json::{annotation, version};

/// Names the work that last restarted a workload. It is written along with the hash, so that any
/// later attempt at that work knows that it still has this rollout to wait for.
pub const RESTARTED_FOR: &str = "phaseline.dev/restarted-for";

impl Objects<'_> {
    /// Corrects the hash of one of `owner`'s workloads, and gives it if its rollout must be waited for.
    /// The caller holds [`Coordination::hashes`](super::Coordination::hashes) alone.
    pub async fn restart(&self, object: &ObjectRef, owner: &Owner) -> Result<Option<Awaited>, ClusterError> {
        let rolling = despite_conflicts(|| self.restart_once(object, owner)).await;
        let rolling = rolling.map_err(|error| error.about(object))?;
        Ok(rolling.map(|live| Awaited::restarted(live, self.coordination)))
    }

    async fn restart_once(&self, object: &ObjectRef, owner: &Owner) -> Result<Option<Value>, ClusterError> {
        let Some(live) = self.cluster.get(object).await? else {
            self.warn(format!("{object} is missing, so it has no pods to restart"));
            return Ok(None);
        };
        if owner.ownership(&live) != Ownership::Ours {
            return Ok(None);
        }
        let work = format!("{}/{}", self.owner.uid, self.author.work);
        let hash = self.due_hash(&live, Some(&live)).await?;
        if present_hash(&live) == hash.as_deref() {
            let is_our_rollout = annotation(&live, RESTARTED_FOR) == Some(&work);
            return Ok(is_our_rollout.then_some(live));
        }
        let patch = json!({
            "metadata": {"resourceVersion": version(&live), "annotations": {RESTARTED_FOR: work}},
            "spec": {"template": {"metadata": {"annotations": {HASH: hash}}}},
        });
        self.cluster.patch(object, &patch).await.map(Some)
    }
}
