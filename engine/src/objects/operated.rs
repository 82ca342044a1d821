//! The fields that controllers or the server fill in, and that a manifest must be fitted to.

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::names::{ObjectKey, ObjectRef, items, text};
use serde_json::Value;

use super::{CALLS_AT_ONCE, kinds, managers, unless_refused};
use crate::base::cluster::{Cluster, ClusterError, Scope};
use crate::base::json::{annotate, annotation, items_mut, number, set, take};

/// The `replicas` of the manifest that was last applied, or `none`. It tells a count that the package has
/// changed from one that an autoscaler has.
pub const APPLIED_REPLICAS: &str = "phaseline.dev/applied-replicas";
const REPLICAS: &str = "/spec/replicas";

/// Whether a port for which the manifest names no protocol has another than the default.
pub fn has_another_protocol(manifest: &Value, live: &Value) -> bool {
    let differs = |(wanted, port): (&Value, &Value)| {
        text(wanted, "/protocol").is_empty() && !matches!(text(port, "/protocol"), "" | "TCP")
    };
    match (manifest, live) {
        (Value::Object(fields), _) => {
            items(manifest, "/ports").iter().zip(items(live, "/ports")).any(differs)
                || fields.iter().any(|(key, value)| has_another_protocol(value, &live[key]))
        }
        (Value::Array(wanted), Value::Array(present)) => {
            wanted.iter().zip(present).any(|(wanted, item)| has_another_protocol(wanted, item))
        }
        _ => false,
    }
}

/// Takes out the placeholders that a controller fills in. Applying one would undo its work for a while.
pub fn drop_placeholders(manifest: &mut Value) {
    if manifest["kind"] == "ClusterRole" && manifest["aggregationRule"].is_object() {
        take(manifest, "", "rules");
    }
    match ObjectKey::of(manifest).group.as_str() {
        "admissionregistration.k8s.io" => {
            for webhook in items_mut(manifest, "/webhooks") {
                drop_empty_authority(webhook, "/clientConfig");
            }
        }
        "apiextensions.k8s.io" => drop_empty_authority(manifest, "/spec/conversion/webhook/clientConfig"),
        "apiregistration.k8s.io" => drop_empty_authority(manifest, "/spec"),
        _ => {}
    }
}

/// `Cg==` is a line break in base64, which older versions of kubebuilder write.
fn drop_empty_authority(object: &mut Value, holder: &str) {
    if object.pointer(holder).is_some_and(|holder| holder["caBundle"] == "" || holder["caBundle"] == "Cg==") {
        take(object, holder, "caBundle");
    }
}

/// The server copies `serviceAccountName` to the older field `serviceAccount`, and back if it is dropped.
/// So to take a workload's account away, both must be emptied.
pub fn clear_dropped_account(manifest: &mut Value, live: &Value) {
    const FIELDS: [&str; 2] = ["serviceAccountName", "serviceAccount"];
    let Some(template) = kinds::pod_template(&ObjectKey::of(manifest)) else { return };
    let pod = format!("{template}/spec");
    let pointers = FIELDS.map(|field| format!("{pod}/{field}"));
    let was_ours = pointers.iter().any(|at| !text(live, at).is_empty() && managers::has_applied(live, at));
    if was_ours && pointers.iter().all(|at| text(manifest, at).is_empty()) {
        for field in FIELDS {
            set(manifest, &pod, field, "");
        }
    }
}

/// The object that a manifest scales, if it is a HorizontalPodAutoscaler.
pub fn target(autoscaler: &Value) -> Option<ObjectKey> {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let key = || {
        ObjectKey::of(autoscaler).neighbour(
            text(target, "/apiVersion"),
            text(target, "/kind"),
            text(target, "/name"),
        )
    };
    (autoscaler["kind"] == "HorizontalPodAutoscaler").then(key)
}

/// Gives the manifest that is about to be sent the annotation, for what the `package`'s manifest says.
pub fn note_replicas(manifest: &mut Value, package: &Value) {
    if number(package, REPLICAS).is_some() || kinds::scales(&ObjectKey::of(package)) {
        annotate(manifest, APPLIED_REPLICAS, describe_replicas(package));
    }
}

fn describe_replicas(manifest: &Value) -> String {
    number(manifest, REPLICAS).map_or("none".into(), |count| count.to_string())
}

/// Gives the manifest the `live` count of replicas if an autoscaler decides it, unless the package asks for
/// a new one. `comes_with_autoscaler` tells that one is being applied along with it.
pub async fn keep_replicas(
    cluster: &dyn Cluster,
    manifest: &mut Value,
    live: &Value,
    comes_with_autoscaler: bool,
) -> Result<(), ClusterError> {
    // A HorizontalPodAutoscaler neither scales to zero nor from it, but a controller such as KEDA does.
    let present = number(live, REPLICAS).filter(|count| *count > 0 || was_scaled_by_a_controller(live));
    let Some(present) = present else { return Ok(()) };
    let last_applied = annotation(live, APPLIED_REPLICAS);
    let would_undo_scaling = match number(manifest, REPLICAS) {
        Some(wanted) => {
            let is_as_before = last_applied.is_none_or(|last| last == describe_replicas(manifest));
            is_as_before && wanted != 0 && wanted != present
        }
        // A field that we have applied, and that nobody else has written, returns to its default of 1.
        None => present != 1 && managers_of_replicas(live).all(managers::is_phaselines),
    };
    if would_undo_scaling && (comes_with_autoscaler || has_autoscaler(cluster, live).await?) {
        set(manifest, "/spec", "replicas", present);
    }
    Ok(())
}

fn managers_of_replicas(live: &Value) -> impl Iterator<Item = &Value> {
    let entries = items(live, "/metadata/managedFields").iter();
    entries.filter(|entry| !entry["fieldsV1"]["f:spec"]["f:replicas"].is_null())
}

fn was_scaled_by_a_controller(live: &Value) -> bool {
    managers_of_replicas(live)
        .any(|entry| entry["subresource"] == "scale" && !text(entry, "/manager").starts_with("kubectl"))
}

/// Without the right to list autoscalers, it goes by one of the workload's name, and by who has scaled it.
async fn has_autoscaler(cluster: &dyn Cluster, live: &Value) -> Result<bool, ClusterError> {
    let workload = &ObjectRef::of(live);
    let scope = &Scope::new("autoscaling/v1", "HorizontalPodAutoscaler", workload.namespace.as_deref());
    let scales_it = |name: String| async move {
        let autoscaler = ObjectRef::new(&scope.api_version, &scope.kind, scope.namespace.as_deref(), &name);
        let autoscaler = unless_refused(cluster.get(&autoscaler).await)?.flatten();
        Ok::<_, ClusterError>(autoscaler.as_ref().and_then(target) == Some(workload.key()))
    };
    if scales_it(workload.name.clone()).await? {
        return Ok(true);
    }
    let Some(autoscalers) = unless_refused(cluster.list_all(scope).await)? else {
        return Ok(was_scaled_by_a_controller(live));
    };
    let names: Vec<_> = autoscalers.iter().map(|autoscaler| ObjectRef::of(autoscaler).name).collect();
    stream::iter(names).map(scales_it).buffered(CALLS_AT_ONCE).try_any(std::future::ready).await
}
