//! The marks by which Helm knows an object for its own.

use phaseline_plans::names::{InstanceId, items};
use serde_json::Value;

use crate::base::json::{annotate, annotation, set};

pub(super) const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub(super) const FIELD_MANAGER: &str = "helm";

/// Whether Helm has marked the object for the release of this name.
pub(super) fn is_of_release(live: &Value, id: &InstanceId) -> bool {
    annotation(live, RELEASE_NAME) == Some(&id.name)
        && annotation(live, RELEASE_NAMESPACE) == Some(&id.namespace)
}

pub(super) fn is_of_another_release(live: &Value, id: &InstanceId) -> bool {
    annotation(live, RELEASE_NAME).is_some() && !is_of_release(live, id)
}

/// Has a patch take Helm's marks off.
pub(super) fn unmark(patch: &mut Value) {
    annotate(patch, RELEASE_NAME, Value::Null);
    annotate(patch, RELEASE_NAMESPACE, Value::Null);
}

/// Whether Helm has written the object, and has not marked it for any release.
pub(super) fn has_written_unmarked(live: &Value) -> bool {
    let mut managers = items(live, "/metadata/managedFields").iter();
    managers.any(|entry| entry["manager"] == FIELD_MANAGER) && annotation(live, RELEASE_NAME).is_none()
}

/// Has a patch put on the marks by which Helm takes an object for its own.
pub(super) fn mark(patch: &mut Value, id: &InstanceId) {
    annotate(patch, RELEASE_NAME, &*id.name);
    annotate(patch, RELEASE_NAMESPACE, &*id.namespace);
    set(patch, "/metadata/labels", "app.kubernetes.io/managed-by", "Helm");
}
