//! Restarts pods when a ConfigMap or Secret that they consume changes, through a hash of those in
//! the pod template. Only their data and the note of an
//! [overwritten edit](overwritten) go into the hash, so a new label restarts nothing.

use std::collections::BTreeSet;

use phaseline_plans::names::{ObjectKey, ObjectRef, items, text};
use phaseline_plans::package::digest;
use serde_json::{Value, json};

use super::marks::{Hold, Owner};
use super::wait::Awaited;
use super::{Objects, despite_conflicts, kinds, overwritten};
use crate::base::cluster::ClusterError;
use crate::base::json::{annotation, version};

pub const HASH: &str = "kudo.dev/dependencies-hash";
/// On an adopted workload: `OURS=THEIRS`, two hashes of the data that its pods had at that time.
pub const ADOPTED: &str = "phaseline.dev/adopted-hash";
/// Names the work that last restarted a workload. It is written along with the hash, so that any
/// later attempt at that work knows that it still has this rollout to wait for.
pub const RESTARTED_FOR: &str = "phaseline.dev/restarted-for";
const SKIP: &str = "kudo.dev/skip-hash-calculation";

/// What the pods of a rolling workload read.
pub fn consumed(workload: &Value) -> Vec<ObjectKey> {
    if !kinds::rolls(&ObjectKey::of(workload)) {
        return Vec::new();
    }
    let pod = &workload["spec"]["template"]["spec"];
    let mut keys = BTreeSet::new();
    let mut look = |holder: &Value, config_map: &str, secret: &str| {
        for (kind, name) in [("ConfigMap", text(holder, config_map)), ("Secret", text(holder, secret))] {
            keys.extend((!name.is_empty()).then(|| ObjectKey::new("v1", kind, name)));
        }
    };
    for volume in items(pod, "/volumes") {
        look(volume, "/configMap/name", "/secret/secretName");
        for source in items(volume, "/projected/sources").iter() {
            look(source, "/configMap/name", "/secret/name");
        }
    }
    for container in items(pod, "/initContainers").iter().chain(items(pod, "/containers")) {
        for env in items(container, "/env").iter() {
            look(&env["valueFrom"], "/configMapKeyRef/name", "/secretKeyRef/name");
        }
        for source in items(container, "/envFrom").iter() {
            look(source, "/configMapRef/name", "/secretRef/name");
        }
    }
    // Such a name cannot exist, and must not get into a URL.
    keys.into_iter().filter(|key| phaseline_plans::names::check_object_name(key).is_ok()).collect()
}

/// Swaps the two hashes of [`ADOPTED`]. Theirs may be the one that we compute for other data, if the
/// workload was once ours, and a change to that data must still restart the pods.
fn as_adopted(hash: Option<String>, live: Option<&Value>) -> Option<String> {
    let Some((ours, theirs)) = live.and_then(|live| annotation(live, ADOPTED)?.split_once('=')) else {
        return hash;
    };
    let swapped = if hash.as_deref().unwrap_or("") == ours {
        theirs
    } else if hash.as_deref() == Some(theirs) {
        ours
    } else {
        return hash;
    };
    (!swapped.is_empty()).then(|| swapped.to_owned())
}

/// The hash that a workload's pod template has.
pub(super) fn present_hash(workload: &Value) -> Option<&str> {
    annotation(&workload["spec"]["template"], HASH)
}

impl Objects<'_> {
    /// `None` if the workload consumes nothing that counts.
    async fn hash_of_data(&self, workload: &Value) -> Result<Option<String>, ClusterError> {
        let keys = consumed(workload);
        let objects: Vec<_> = keys.iter().map(|key| self.in_namespace("v1", &key.kind, &key.name)).collect();
        let live =
            futures::future::try_join_all(objects.iter().map(|object| self.cluster.get(object))).await?;
        let mut parts = Vec::new();
        for (key, live) in keys.iter().zip(live) {
            if let Some(live) = live.filter(|live| annotation(live, SKIP).is_none()) {
                parts.push(json!([key.to_string(), live["data"], live["binaryData"]]).to_string());
                parts.extend(overwritten::part_of_hash(&live));
            }
        }
        Ok((!parts.is_empty()).then(|| digest(parts)[..32].to_owned()))
    }

    /// The hash that a workload's pod template should have now.
    pub(super) async fn due_hash(
        &self,
        workload: &Value,
        live: Option<&Value>,
    ) -> Result<Option<String>, ClusterError> {
        Ok(as_adopted(self.hash_of_data(workload).await?, live))
    }

    /// The value of [`ADOPTED`], with which our way of hashing restarts no pod by itself.
    pub(super) async fn hash_equivalence(&self, live: &Value) -> Result<String, ClusterError> {
        let ours = self.hash_of_data(live).await?.unwrap_or_default();
        Ok(format!("{ours}={}", present_hash(live).unwrap_or("")))
    }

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
        if owner.hold(&live) != Hold::Ours {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_adopted_workload_has_another_hash_for_any_other_data() {
        let live = json!({"metadata": {"annotations": {ADOPTED: "ours=theirs"}}});
        let due = ["ours", "theirs", "other"].map(|hash| as_adopted(Some(hash.into()), Some(&live)).unwrap());
        assert_eq!(due, ["theirs", "ours", "other"]);
    }

    #[test]
    fn every_way_to_read_a_config_map_or_secret_counts() {
        let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": {"spec": {
            "volumes": [
                {"configMap": {"name": "a"}}, {"secret": {"secretName": "e"}},
                {"projected": {"sources": [{"configMap": {"name": "b"}}, {"secret": {"name": "f"}}]}},
            ],
            "initContainers": [{"envFrom": [{"configMapRef": {"name": "c"}}, {"secretRef": {"name": "g"}}]}],
            "containers": [{"env": [{"valueFrom": {"configMapKeyRef": {"name": "d"}}}, {"valueFrom": {"secretKeyRef": {"name": "h"}}}]}],
        }}}});
        let found: String =
            consumed(&workload).iter().map(|key| format!("{}{} ", &key.kind[..1], key.name)).collect();
        assert_eq!(found, "Ca Cb Cc Cd Se Sf Sg Sh ");
    }
}
