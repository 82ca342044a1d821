//! A workload's pods: which they are, which one blocks it, and which Kubernetes is stuck on.

use phaseline_plans::names::{items, text};
use serde_json::Value;

use super::json::{condition, holds, is_terminating, label, name, number, uid};

pub const REVISION: &str = "controller-revision-hash";
pub const TEMPLATE_HASH: &str = "pod-template-hash";

pub fn is_ready(pod: &Value) -> bool {
    holds(pod, "Ready").is_some()
}

pub fn belongs_to(pod: &Value, workload: &Value) -> bool {
    // A Deployment owns its pods through a ReplicaSet that is named after it.
    let hash = if workload["kind"] == "Deployment" { label(pod, TEMPLATE_HASH) } else { None };
    let replica_set = hash.map(|hash| format!("{}-{hash}", name(workload)));
    let owns = |owner: &Value| {
        owner["uid"] == uid(workload) || replica_set.as_ref().is_some_and(|set| owner["name"] == **set)
    };
    items(pod, "/metadata/ownerReferences").iter().any(owns)
}

/// Why a pod is not ready, to follow its name.
pub fn trouble(pod: &Value) -> String {
    let containers =
        items(pod, "/status/initContainerStatuses").iter().chain(items(pod, "/status/containerStatuses"));
    for container in containers {
        let name = text(container, "/name");
        let waiting = text(container, "/state/waiting/reason");
        if let Some(code) = number(container, "/state/terminated/exitCode").filter(|code| *code != 0) {
            return format!("failed: container {name} exited with {code}");
        } else if !matches!(waiting, "" | "PodInitializing") {
            return format!("has container {name} in {waiting}");
        }
    }
    match (
        condition(pod, "PodScheduled").filter(|scheduled| scheduled["status"] == "False"),
        text(pod, "/status/phase"),
    ) {
        (Some(unscheduled), _) => format!("cannot be scheduled: {}", text(unscheduled, "/message")),
        (None, "Failed") => format!("failed {}", text(pod, "/status/reason")).trim_end().to_owned(),
        (None, "Running") => "is not ready".into(),
        (None, _) => "is pending".into(),
    }
}

/// The first pod that keeps its workload from being healthy, and why.
pub fn blocker<'a>(pods: impl Iterator<Item = &'a Value>) -> Option<String> {
    let mut unready =
        pods.filter(|pod| !is_ready(pod) && !is_terminating(pod) && pod["status"]["phase"] != "Succeeded");
    unready.next().map(|pod| format!("pod {} {}", name(pod), trouble(pod)))
}

pub fn partition(set: &Value) -> i64 {
    number(set, "/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0)
}

/// A StatefulSet replaces a pod only once it is ready, so one that a bad template has broken
/// blocks the corrected template for ever (kubernetes/kubernetes#67250).
pub fn is_stuck(pod: &Value, set: &Value) -> bool {
    let ordinal = name(pod).rsplit('-').next().and_then(|ordinal| ordinal.parse::<i64>().ok());
    let first = number(set, "/spec/ordinals/start").unwrap_or(0).saturating_add(partition(set));
    let wanted = text(set, "/status/updateRevision");
    set["apiVersion"] == "apps/v1"
        && set["kind"] == "StatefulSet"
        && number(set, "/status/observedGeneration") >= number(set, "/metadata/generation")
        && text(set, "/spec/updateStrategy/type") != "OnDelete"
        && ordinal >= Some(first)
        && !is_ready(pod)
        && !is_terminating(pod)
        && label(pod, REVISION).is_some_and(|revision| !wanted.is_empty() && revision != wanted)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_unready_outdated_pod_that_would_be_rolled_is_stuck() {
        let set = |strategy| json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": {"updateStrategy": strategy}, "status": {"updateRevision": "new"}});
        let pod = |revision, ready| json!({"metadata": {"name": "db-1", "labels": {REVISION: revision}}, "status": {"conditions": [{"type": "Ready", "status": ready}]}});
        assert!(is_stuck(&pod("old", "False"), &set(json!({"rollingUpdate": {"partition": 1}}))));
        assert!(!is_stuck(&pod("old", "False"), &set(json!({"rollingUpdate": {"partition": 2}}))));
        assert!(!is_stuck(&pod("old", "False"), &set(json!({"type": "OnDelete"}))));
        assert!(!is_stuck(&pod("old", "True"), &set(json!({}))));
        assert!(!is_stuck(&pod("new", "False"), &set(json!({}))));
    }
}
