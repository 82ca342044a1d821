//! Ownership: an annotation on the live object for each instance that owns it.
//!
//! The key is `NAMESPACE.owner.phaseline.dev/INSTANCE`, and the value a hash of what that instance
//! last applied. Marks are on the cluster, so separate state folders agree about them.

use phaseline_plans::names::{InstanceId, text};
use serde_json::{Value, json};

use super::json::{annotation, label, version};

pub const DOMAIN: &str = ".owner.phaseline.dev/";
/// On a cluster-scoped object that existed before any instance applied it.
pub const PREEXISTING: &str = "phaseline.dev/preexisting";
const KEEP: &str = "phaseline.dev/keep";

pub fn key(id: &InstanceId) -> String {
    format!("{}{DOMAIN}{}", id.namespace, id.name)
}

pub fn hash(manifest: &Value) -> String {
    phaseline_plans::package::digest([manifest.to_string()])[..32].to_owned()
}

pub fn is_ours(live: &Value, id: &InstanceId) -> bool {
    annotation(live, &key(id)).is_some()
}

pub fn other_owners(live: &Value, id: &InstanceId) -> Vec<InstanceId> {
    let keys = live["metadata"]["annotations"].as_object().into_iter().flat_map(|map| map.keys());
    let owners = keys
        .filter_map(|key| key.split_once(DOMAIN))
        .map(|(namespace, name)| InstanceId::new(namespace, name));
    owners.filter(|owner| owner != id).collect()
}

pub fn is_kept(live: &Value) -> bool {
    annotation(live, KEEP).is_some_and(|value| value != "false")
}

/// Whose the object is, for a message.
pub fn describe_owner(live: &Value, id: &InstanceId) -> String {
    if let Some(owner) = other_owners(live, id).first() {
        format!("belongs to instance {} in namespace {}", owner.name, owner.namespace)
    } else if let Some(release) = annotation(live, "meta.helm.sh/release-name") {
        format!("belongs to the Helm release {release}")
    } else if let Some(instance) = label(live, super::labels::INSTANCE) {
        format!("is labelled for the KUDO instance {instance}, and has no owner's mark")
    } else {
        match text(live, "/metadata/managedFields/0/manager") {
            "" => "was not made by Phaseline".into(),
            manager => format!("was made by {manager}"),
        }
    }
}

/// A patch that takes our mark off, unless the object has changed meanwhile.
pub fn removal(live: &Value, id: &InstanceId) -> Value {
    let mut annotations = json!({key(id): null});
    if other_owners(live, id).is_empty() {
        annotations[PREEXISTING] = Value::Null;
    }
    json!({"metadata": {"resourceVersion": version(live), "annotations": annotations}})
}

/// The field manager. An object in a namespace has one owner, so whoever takes it over replaces
/// all that the last one applied, mark included. The owners of a shared one each keep their fields.
pub fn manager(id: &InstanceId, namespaced: bool) -> String {
    if namespaced { "phaseline".into() } else { id.to_string() }
}
