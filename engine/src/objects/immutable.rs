//! Changes that the server refuses to make in place. An object that loses nothing by it is replaced.
//! For any other, the error names the field and the way out.

use phaseline_plans::names::{ObjectKey, ObjectRef, items};
use serde_json::Value;

use super::{Objects, edits, kinds, marks, overwritten};
use crate::base::cluster::{ClusterError, ClusterErrorKind};
use crate::base::json::{annotation, set};

/// How the server says that a field cannot be changed.
const REFUSALS: [&str; 9] = [
    "immutable",
    "cannot change roleRef",
    "may not be changed",
    "may not change",
    "updates to statefulset spec",
    "updates to parameters are forbidden",
    "updates to provisioner are forbidden",
    "updates to reclaimPolicy are forbidden",
    "can not be less than",
];

pub fn is_refusal(error: &ClusterError) -> bool {
    error.kind == ClusterErrorKind::Fatal
        && error.message.contains("is invalid")
        && REFUSALS.iter().any(|phrase| error.message.contains(phrase))
}

impl Objects<'_> {
    /// Whether the `live` object may be deleted and made again from the manifest. The server is asked about
    /// a copy under another name, so that no object is deleted for a replacement that would be refused.
    pub(super) async fn may_replace(
        &self,
        manifest: &Value,
        live: &Value,
        manager: &str,
        takes_over: bool,
    ) -> Result<bool, ClusterError> {
        let is_ours_alone = (live["metadata"]["namespace"].is_string() || self.owner.others(live).is_empty())
            && (takes_over || self.owner.may_change(live))
            && annotation(live, marks::PREEXISTING).is_none();
        let is_guarded = marks::is_kept(live) || !items(live, "/metadata/finalizers").is_empty();
        if !is_ours_alone || is_guarded || !is_all_in_its_manifest(live) {
            return Ok(false);
        }
        let mut copy = manifest.clone();
        set(&mut copy, "/metadata", "name", format!("phaseline-{}", &marks::hash(manifest)[..16]));
        match self.cluster.dry_run(&copy, manager, None).await {
            Err(error) if error.is_transient() => Err(error),
            answer => Ok(answer.is_ok()),
        }
    }
}

/// Whether the object has no state, address or pod that a new one would lack.
fn is_all_in_its_manifest(live: &Value) -> bool {
    let key = ObjectKey::of(live);
    match (key.group.as_str(), key.kind.as_str()) {
        ("", "ConfigMap" | "Secret") => !overwritten::has_data_of_others(live),
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding")
        | ("storage.k8s.io", "StorageClass")
        | ("scheduling.k8s.io", "PriorityClass")
        | ("networking.k8s.io", "IngressClass")
        | ("node.k8s.io", "RuntimeClass") => true,
        _ => false,
    }
}

/// Adds to the server's refusal the fields that it has not named, and what the user can do.
pub fn advise(mut error: ClusterError, manifest: &Value, live: &Value) -> ClusterError {
    let object = ObjectRef::of(live);
    let fields = fixed_fields_that_differ(manifest, live);
    if !fields.is_empty() {
        error.message += &format!("; the package changes {}", fields.join(", "));
    }
    let namespace = object.namespace.as_ref().map_or(String::new(), |namespace| format!(" -n {namespace}"));
    let delete = format!("kubectl delete {} {}{namespace}", object.kind.to_lowercase(), object.name);
    let key = object.key();
    let way_out = if kinds::is_stateful_set(&key) {
        format!("run `{delete} --cascade=orphan`, which keeps its pods and claims,")
    } else if kinds::holds_data(&key) {
        format!("save its data, which is lost with it, run `{delete}`")
    } else {
        format!("run `{delete}`")
    };
    error.message += &format!("; either put the old value back, or {way_out} and then plan retry");
    error
}

/// For these kinds the server says only that `spec` is at fault.
fn fixed_fields_that_differ(manifest: &Value, live: &Value) -> Vec<String> {
    let key = ObjectKey::of(live);
    let changeable: &[&str] = if kinds::is_stateful_set(&key) {
        &[
            "replicas",
            "ordinals",
            "template",
            "updateStrategy",
            "revisionHistoryLimit",
            "persistentVolumeClaimRetentionPolicy",
            "minReadySeconds",
        ]
    } else if kinds::is_pod(&key) {
        &["activeDeadlineSeconds", "tolerations"]
    } else if kinds::is_claim(&key) {
        &["resources", "volumeAttributesClassName"]
    } else {
        return Vec::new();
    };
    let fields = manifest["spec"].as_object().into_iter().flatten();
    let fixed = fields.filter(|(field, _)| !changeable.contains(&field.as_str()));
    let differing = fixed.filter_map(|(field, wanted)| {
        Some(format!("spec.{field}{}", edits::deepest_difference(wanted, &live["spec"][field])?))
    });
    differing.collect()
}
