//! Leaves to controllers the fields that they operate, though a manifest has a value for them.

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::names::{ObjectKey, ObjectRef, items, text};
use serde_json::Value;

use super::{CALLS_AT_ONCE, kinds};
use crate::base::cluster::{Cluster, ClusterError, Scope};
use crate::base::json::{annotate, annotation, items_mut, number, set, take};

/// The `replicas` of the manifest that was last applied, or `none`. It tells a count that the package has
/// changed from one that an autoscaler has.
pub const APPLIED_REPLICAS: &str = "phaseline.dev/applied-replicas";
const REPLICAS: &str = "/spec/replicas";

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

/// The object that a manifest scales, if it is a HorizontalPodAutoscaler.
pub fn target(autoscaler: &Value) -> Option<ObjectKey> {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let key = || ObjectKey::new(text(target, "/apiVersion"), text(target, "/kind"), text(target, "/name"));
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
    // An autoscaler neither scales to zero nor from it.
    let Some(present) = number(live, REPLICAS).filter(|count| *count > 0) else { return Ok(()) };
    let last_applied = annotation(live, APPLIED_REPLICAS);
    let would_undo_scaling = match number(manifest, REPLICAS) {
        Some(wanted) => {
            let is_as_before = last_applied.is_none_or(|last| last == describe_replicas(manifest));
            is_as_before && wanted != 0 && wanted != present
        }
        // A field that we have applied, and that nobody else has written, returns to its default of 1.
        None => present != 1 && managers_of_replicas(live).all(|entry| entry["operation"] == "Apply"),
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
        let is_a_controllers = |entry: &Value| {
            entry["subresource"] == "scale" && !text(entry, "/manager").starts_with("kubectl")
        };
        return Ok(managers_of_replicas(live).any(is_a_controllers));
    };
    let names: Vec<_> = autoscalers.iter().map(|autoscaler| ObjectRef::of(autoscaler).name).collect();
    stream::iter(names).map(scales_it).buffered(CALLS_AT_ONCE).try_any(std::future::ready).await
}

fn unless_refused<T>(answer: Result<T, ClusterError>) -> Result<Option<T>, ClusterError> {
    match answer {
        Err(error) if error.is_transient() => Err(error),
        answer => Ok(answer.ok()),
    }
}
