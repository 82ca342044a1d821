//! Changes that the server refuses to make in place. An object that loses nothing by it is replaced.
//! For any other, the error names the field and the way out.

use phaseline_plans::names::{ObjectKey, ObjectRef, items, text};
use serde_json::Value;

use super::{Objects, edits, kinds, managers, marks};
use crate::base::cluster::{ClusterError, ClusterErrorKind};
use crate::base::json::{annotation, number, set, uid, version};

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
    /// Deletes the object that the server has refused to change, if it can be made again from the manifest
    /// with no loss, and gives it. Otherwise the error is the `refusal` with advice.
    pub(super) async fn make_way_for(
        &self,
        manifest: &Value,
        before: &Value,
        takes_over: bool,
        refusal: ClusterError,
    ) -> Result<Value, ClusterError> {
        let object = ObjectRef::of(before);
        let manager = self.owner.field_manager(object.namespace.is_some());
        // The fields of an earlier manager may have become ours since it was read.
        let live = self.cluster.get(&object).await?.filter(|live| uid(live) == uid(before));
        let live =
            live.ok_or_else(|| ClusterError::new(ClusterErrorKind::Conflict, "it has been replaced"))?;
        let is_ours_alone = (object.namespace.is_some() || self.owner.others(&live).is_empty())
            && (takes_over || self.owner.may_change(&live))
            && annotation(&live, marks::PREEXISTING).is_none()
            && !managers::has_fields_of_others(&live, &manager);
        let is_guarded = marks::is_kept(&live) || !items(&live, "/metadata/finalizers").is_empty();
        if !is_ours_alone || is_guarded || !is_all_in_its_manifest(&object.key()) {
            return Err(advise(refusal, manifest, &live));
        }

        // No object is deleted for a replacement that would be refused, so a copy of it is tried first.
        let mut copy = manifest.clone();
        let name_of_copy = format!("phaseline-{}", &marks::hash(manifest)[..16]);
        set(&mut copy, "/metadata", "name", &*name_of_copy);
        if let Err(mut error) = self.cluster.dry_run(&copy, &manager, None).await {
            error.message = error.message.replace(&name_of_copy, &object.name);
            let is_about_the_manifest = error.is_transient() || error.message.contains("is invalid");
            return Err(if is_about_the_manifest { error } else { advise(refusal, manifest, &live) });
        }
        self.warn(format!("{object} is replaced, since it cannot be changed in place"));
        self.cluster.delete_alone(&object, uid(&live), version(&live)).await?;
        Ok(live)
    }
}

/// The server passes over this change in silence, and the Service would stay without an address.
pub fn check_cluster_address(manifest: &Value, live: &Value) -> Result<(), ClusterError> {
    let was_applied_headless =
        live["spec"]["clusterIP"] == "None" && managers::has_applied(live, "/spec/clusterIP");
    let wants_an_address = text(manifest, "/spec/clusterIP").is_empty()
        && manifest["spec"]["clusterIPs"].is_null()
        && manifest["spec"]["type"] != "ExternalName";
    if live["kind"] == "Service" && was_applied_headless && wants_an_address {
        return Err(ClusterError::fatal("it is invalid: spec.clusterIP: may not change from None"));
    }
    Ok(())
}

/// Whether the object has no state, address or pod that a new one would lack.
fn is_all_in_its_manifest(key: &ObjectKey) -> bool {
    let kinds: &[&str] = match key.group.as_str() {
        "" => &["ConfigMap", "Secret"],
        "rbac.authorization.k8s.io" => &["RoleBinding", "ClusterRoleBinding"],
        "storage.k8s.io" => &["StorageClass"],
        "scheduling.k8s.io" => &["PriorityClass"],
        "networking.k8s.io" => &["IngressClass"],
        "node.k8s.io" => &["RuntimeClass"],
        _ => &[],
    };
    kinds.contains(&key.kind.as_str())
}

/// Adds to the server's refusal the fields that it has not named, and what the user can do.
pub(super) fn advise(mut error: ClusterError, manifest: &Value, live: &Value) -> ClusterError {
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
    let wanted = number(manifest, "/spec/replicas").unwrap_or(1);
    if let Some(present) = number(live, "/spec/replicas").filter(|present| *present > wanted) {
        error.message +=
            &format!("; it then has the package's {wanted} replicas, and not its present {present}");
    }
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
    let is_dropped = |field: &&String| {
        let is_absent = manifest["spec"][field.as_str()].is_null();
        is_absent
            && !changeable.contains(&field.as_str())
            && managers::has_applied(live, &format!("/spec/{field}"))
    };
    let dropped = live["spec"].as_object().into_iter().flat_map(|spec| spec.keys()).filter(is_dropped);
    differing.chain(dropped.map(|field| format!("spec.{field}"))).collect()
}
