//! The hash in a pod template of the ConfigMaps and Secrets that the pods read. When it changes, the pods restart.
//!
//! Only the objects' data and the note of an [overwritten edit](overwritten) go into the hash, so a new label restarts
//! nothing. Only the objects of the instance's own tree count, so a Secret that somebody else rotates restarts
//! nothing either.

use std::collections::BTreeSet;

use phaseline_plans::instance::Inventory;
use phaseline_plans::names::{ObjectKey, ObjectRef, items, text};
use phaseline_plans::package::digest;
use serde_json::{Value, json};

use super::marks::{Owner, Ownership};
use super::overwritten::DATA_FIELDS;
use super::{Objects, kinds, labels, managers, overwritten, references};
use crate::base::cluster::{ClusterError, ClusterErrorKind};
use crate::base::json::{annotate, annotation, label, uid};

pub const HASH: &str = "kudo.dev/dependencies-hash";
/// On an adopted workload: `OURS=THEIRS`. Both are hashes of the data that its pods had when it was adopted,
/// one as we compute it and one as its pod template had it. While the data stays the same, the template keeps
/// `THEIRS`, so that adopting restarts no pod.
pub const ADOPTED: &str = "phaseline.dev/adopted-hash";
/// On a ConfigMap or Secret whose data has been written since release 0.1.
///
/// That release also hashed objects from outside the tree, so a hash that it wrote cannot be computed again.
/// Such a hash is left as it is until one of the workload's own objects bears this annotation. An object that
/// has been removed cannot bear it, so the workloads that read that object get it instead.
pub const DATA_CHANGED: &str = "phaseline.dev/data-changed";
/// The hash of a workload that has had data to read, and has none now.
const NO_DATA: &str = "none";
const SKIP: &str = "kudo.dev/skip-hash-calculation";

/// What the pods of a rolling workload read.
pub fn consumed(workload: &Value) -> Vec<ObjectKey> {
    let own = ObjectKey::of(workload);
    if !kinds::rolls(&own) {
        return Vec::new();
    }
    let pod = &workload["spec"]["template"]["spec"];
    let mut keys = BTreeSet::new();
    let mut look = |holder: &Value, config_map: &str, secret: &str| {
        for (kind, name) in [("ConfigMap", text(holder, config_map)), ("Secret", text(holder, secret))] {
            keys.extend((!name.is_empty()).then(|| own.neighbour("v1", kind, name)));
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

/// Gives the manifest of a ConfigMap or a Secret the annotation [`DATA_CHANGED`], if it is due.
/// `was_applied` tells that this same manifest is the last that we applied to the `live` object.
pub(super) fn note_changed_data(manifest: &mut Value, live: Option<&Value>, was_applied: bool) {
    let is_due = live.is_none_or(|live| {
        let changes = |field| changes_entries(manifest, live, field);
        annotation(live, DATA_CHANGED).is_some() || (!was_applied && DATA_FIELDS.into_iter().any(changes))
    });
    if is_due {
        annotate(manifest, DATA_CHANGED, "true");
    }
}

/// An entry that only somebody else has set stays, and so is no change.
fn changes_entries(manifest: &Value, live: &Value, field: &str) -> bool {
    let entries = |object: &Value| object[field].as_object().cloned().unwrap_or_default();
    let wanted = entries(manifest);
    let has_no_managers = items(live, "/metadata/managedFields").is_empty();
    let is_ours = |key: &String| has_no_managers || managers::has_applied(live, &format!("/{field}/{key}"));
    overwritten::lacks_an_entry(live, manifest, field)
        || entries(live).keys().any(|key| !wanted.contains_key(key) && is_ours(key))
}

/// One of the objects that a workload reads.
#[derive(PartialEq)]
enum Source {
    Own(Value),
    Anothers,
    Missing,
}

/// The instances of one tree.
#[derive(Default)]
pub struct TreeMembers {
    /// Those that have yet to be installed are included.
    pub names: BTreeSet<String>,
    pub inventories: Vec<Inventory>,
}

/// What a workload's pods read.
struct Consumed {
    /// Of the tree's own objects; `None` if none counts.
    hash: Option<String>,
    /// Some object is another's, and none of the tree's own has changed since release 0.1.
    may_have_an_older_hash: bool,
}

impl Objects<'_> {
    async fn read_consumed(&self, workload: &Value) -> Result<Consumed, ClusterError> {
        let keys = consumed(workload);
        let sources = futures::future::try_join_all(keys.iter().map(|key| self.read_source(key))).await?;
        let mut parts = Vec::new();
        let mut has_changed = false;
        for (key, source) in keys.iter().zip(&sources) {
            if let Source::Own(live) = source
                && annotation(live, SKIP).is_none()
            {
                let edit = overwritten::part_of_hash(live);
                has_changed |= edit.is_some() || annotation(live, DATA_CHANGED).is_some();
                parts.push(json!([key.to_string(), live["data"], live["binaryData"]]).to_string());
                parts.extend(edit);
            }
        }
        Ok(Consumed {
            hash: (!parts.is_empty()).then(|| digest(parts)[..32].to_owned()),
            may_have_an_older_hash: !has_changed && sources.contains(&Source::Anothers),
        })
    }

    /// An object is the tree's own if it is labelled for one of its instances. The label is there before an
    /// adoption has entered the object in any inventory. Another's may be one that we are not allowed to read.
    async fn read_source(&self, key: &ObjectKey) -> Result<Source, ClusterError> {
        let is_recorded = |tree_members: TreeMembers| {
            tree_members.inventories.iter().any(|inventory| inventory.get(key).is_some())
        };
        let live = match self.cluster.get(&key.locate("v1", &self.owner.id.namespace)).await {
            Err(error) if error.kind == ClusterErrorKind::MayClear => {
                return if is_recorded(self.journal.tree_members().await?) {
                    Err(error)
                } else {
                    Ok(Source::Anothers)
                };
            }
            answer => answer?,
        };
        let Some(live) = live else { return Ok(Source::Missing) };
        // A controller may copy the labels of our custom resource onto a Secret that it makes.
        let is_a_controllers = references::has_a_foreign_owner(&live);
        let is_own = match label(&live, labels::INSTANCE) {
            None => false,
            Some(_) if is_a_controllers => is_recorded(self.journal.tree_members().await?),
            Some(instance) => {
                instance == self.owner.id.name || self.journal.tree_members().await?.names.contains(instance)
            }
        };
        Ok(if is_own { Source::Own(live) } else { Source::Anothers })
    }

    /// The hash that a workload's pod template should have now.
    pub(super) async fn due_hash(
        &self,
        workload: &Value,
        live: Option<&Value>,
    ) -> Result<Option<String>, ClusterError> {
        let consumed = self.read_consumed(workload).await?;
        let has_lost_data = live.is_some_and(|live| annotation(live, DATA_CHANGED).is_some());
        Ok(match live.and_then(present_hash) {
            Some(present) if consumed.may_have_an_older_hash && !has_lost_data => Some(present.to_owned()),
            // Applying would not remove a hash that a restart has patched on, so it gets another value.
            Some(_) => as_adopted(consumed.hash, live).or(Some(NO_DATA.into())),
            None => as_adopted(consumed.hash, live),
        })
    }

    /// Notes on one of `owner`'s workloads that data which it reads is about to be removed. That is needed
    /// only if its hash could afterwards be taken for one of release 0.1.
    pub async fn note_loss_of_data(&self, object: &ObjectRef, owner: &Owner) -> Result<(), ClusterError> {
        let live = self.cluster.get(object).await?;
        let Some(live) = live.filter(|live| owner.ownership(live) == Ownership::Ours) else { return Ok(()) };
        for key in consumed(&live) {
            if self.read_source(&key).await? == Source::Anothers {
                let patch = json!({"metadata": {"uid": uid(&live), "annotations": {DATA_CHANGED: "true"}}});
                return self.cluster.patch(object, &patch).await.map(drop);
            }
        }
        Ok(())
    }

    /// The value of [`ADOPTED`], with which our way of hashing restarts no pod by itself.
    pub(super) async fn hash_equivalence(&self, live: &Value) -> Result<String, ClusterError> {
        let ours = self.read_consumed(live).await?.hash.unwrap_or_default();
        Ok(format!("{ours}={}", present_hash(live).unwrap_or("")))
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
