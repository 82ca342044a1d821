//! Restarts pods when a ConfigMap or Secret that they consume changes, through a hash of those in
//! the pod template. Only data goes into the hash, so no label or annotation restarts anything.

use std::collections::BTreeSet;

use phaseline_plans::instance::Recorded;
use phaseline_plans::names::{ObjectKey, ObjectRef, items, text};
use phaseline_plans::package::digest;
use phaseline_plans::run::task::TaskState;
use serde_json::{Value, json};
use tokio::sync::RwLockReadGuard;

use super::json::{annotation, set, version};
use super::{despite_conflicts, kinds, marks, own};
use crate::task::{TaskContext, TaskError};

pub const HASH: &str = "kudo.dev/dependencies-hash";
/// On an adopted workload: `OURS=THEIRS`, two hashes of the data that its pods had at that time.
pub const ADOPTED: &str = "phaseline.dev/adopted-hash";
const SKIP: &str = "kudo.dev/skip-hash-calculation";

/// What the pods of a rolling workload read.
pub fn consumed(workload: &Value) -> Vec<ObjectKey> {
    if !kinds::rolls(&ObjectKey::of(workload)) {
        return Vec::new();
    }
    let (pod, mut keys) = (&workload["spec"]["template"]["spec"], BTreeSet::new());
    let mut look = |holder: &Value, config_map: &str, secret: &str| {
        for (kind, name) in [("ConfigMap", text(holder, config_map)), ("Secret", text(holder, secret))] {
            keys.extend((!name.is_empty()).then(|| ObjectKey::new("v1", kind, name)));
        }
    };
    for volume in items(pod, "/volumes") {
        look(volume, "/configMap/name", "/secret/secretName");
        items(volume, "/projected/sources")
            .iter()
            .for_each(|source| look(source, "/configMap/name", "/secret/name"));
    }
    for container in items(pod, "/initContainers").iter().chain(items(pod, "/containers")) {
        items(container, "/env")
            .iter()
            .for_each(|env| look(&env["valueFrom"], "/configMapKeyRef/name", "/secretKeyRef/name"));
        items(container, "/envFrom")
            .iter()
            .for_each(|source| look(source, "/configMapRef/name", "/secretRef/name"));
    }
    // Such a name cannot exist, and must not get into a URL.
    keys.into_iter().filter(|key| phaseline_plans::names::check_object_name(key).is_ok()).collect()
}

/// `None` if the workload consumes nothing that counts.
async fn hash(context: &TaskContext, workload: &Value) -> Result<Option<String>, TaskError> {
    let (cluster, keys) = (context.cluster()?, consumed(workload));
    let objects: Vec<_> = keys.iter().map(|key| own(context, "v1", &key.kind, &key.name)).collect();
    let live = futures::future::try_join_all(objects.iter().map(|object| cluster.get(object))).await?;
    let counted = keys.iter().zip(&live).filter_map(|(key, live)| Some((key, live.as_ref()?)));
    let counted = counted.filter(|(_, live)| annotation(live, SKIP).is_none());
    let parts: Vec<_> = counted
        .map(|(key, live)| json!([key.to_string(), live["data"], live["binaryData"]]).to_string())
        .collect();
    Ok((!parts.is_empty()).then(|| digest(parts)[..32].to_owned()))
}

/// The value of [`ADOPTED`], with which our way of hashing restarts no pod by itself.
pub async fn equivalence(context: &TaskContext, live: &Value) -> Result<String, TaskError> {
    let theirs = annotation(&live["spec"]["template"], HASH).unwrap_or("");
    Ok(format!("{}={theirs}", hash(context, live).await?.unwrap_or_default()))
}

fn as_adopted(hash: Option<String>, live: Option<&Value>) -> Option<String> {
    match live.and_then(|live| annotation(live, ADOPTED)?.split_once('=')) {
        Some((ours, theirs)) if ours == hash.as_deref().unwrap_or("") => {
            Some(theirs.to_owned()).filter(|theirs| !theirs.is_empty())
        }
        _ => hash,
    }
}

/// The hash stays right for as long as the guard is held, or is corrected right after.
pub async fn add_hash<'a>(
    context: &'a TaskContext,
    workload: &mut Value,
    live: Option<&Value>,
) -> Result<RwLockReadGuard<'a, ()>, TaskError> {
    let steady = context.lane.dependencies.read().await;
    if let Some(hash) = as_adopted(hash(context, workload).await?, live) {
        set(workload, "/spec/template/metadata/annotations", HASH, hash);
    }
    Ok(steady)
}

/// Corrects the hash of the instance's workloads that consume any of what a task has `applied`,
/// and gives those that now roll. One that the run has yet to apply is left to its own task.
pub async fn restart_consumers(
    context: &TaskContext,
    applied: &BTreeSet<ObjectKey>,
) -> Result<Vec<Value>, TaskError> {
    if !applied.iter().any(kinds::is_configuration) {
        return Ok(Vec::new());
    }
    let _alone = context.lane.dependencies.write().await;
    let latest = context.latest();
    let run = latest.current().map_or(&context.entry.run, |entry| &entry.run);
    let is_to_come = |task: &str| {
        run.plan
            .slots()
            .any(|slot| run.task(slot).name == task && *run.task_state(slot) != TaskState::Complete)
    };
    let is_stale = |entry: &&Recorded| {
        let Some((applied_by, consumed)) = &entry.consumes else { return false };
        consumed.iter().any(|key| applied.contains(key))
            && !entry.leftover
            && !applied.contains(&entry.object.key())
            && (*applied_by == run.id() || !is_to_come(&entry.task))
    };
    let mut rolling = Vec::new();
    for entry in latest.inventory.notable().filter(is_stale).collect::<Vec<_>>() {
        let rehashed = despite_conflicts(|| rehash(context, &entry.object)).await;
        rolling.extend(rehashed.map_err(|error| error.about(&entry.object))?);
    }
    Ok(rolling)
}

async fn rehash(context: &TaskContext, object: &ObjectRef) -> Result<Option<Value>, TaskError> {
    let Some(live) =
        context.cluster()?.get(object).await?.filter(|live| marks::is_ours(live, context.instance()))
    else {
        return Ok(None);
    };
    let hash = as_adopted(hash(context, &live).await?, Some(&live));
    if annotation(&live["spec"]["template"], HASH) == hash.as_deref() {
        return Ok(None);
    }
    let template = json!({"metadata": {"annotations": {HASH: hash}}});
    let patch = json!({"metadata": {"resourceVersion": version(&live)}, "spec": {"template": template}});
    context.patch(object, patch).await.map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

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
