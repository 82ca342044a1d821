//! A workload's pods: which they are, which one blocks it, and why.

use phaseline_plans::names::{items, text};
use serde_json::Value;

use super::json::{condition, holds, is_terminating, label, name, number, uid};

pub const REVISION: &str = "controller-revision-hash";
pub const TEMPLATE_HASH: &str = "pod-template-hash";
pub const CRASH_LOOP: &str = "CrashLoopBackOff";

/// With these reasons for waiting, the kubelet's message names an image, a Secret or a ConfigMap. With
/// others it may quote a command or a variable, and so must not be stored.
const EXPLAINED_REASONS: [&str; 5] = [
    "CreateContainerConfigError",
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
];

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

/// The status of each container, in the order in which they start.
pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(pod, "/status/initContainerStatuses").iter().chain(items(pod, "/status/containerStatuses"))
}

pub fn waiting_reason(container: &Value) -> &str {
    text(container, "/state/waiting/reason")
}

/// How a container has failed, if it has and is not ready again: its present end, or else its last one.
pub fn failure(container: &Value) -> Option<&Value> {
    let end = container.pointer("/state/terminated").or(container.pointer("/lastState/terminated"))?;
    (container["ready"] != true && end["exitCode"] != 0).then_some(end)
}

/// Why the scheduler has found no node for the pod.
pub fn scheduling_obstacle(pod: &Value) -> Option<&str> {
    let scheduled = condition(pod, "PodScheduled").filter(|scheduled| scheduled["status"] == "False")?;
    Some(text(scheduled, "/message"))
}

/// Why a pod is not ready, to follow its name.
pub fn trouble(pod: &Value) -> String {
    if let Some(trouble) = containers(pod).find_map(container_trouble) {
        return trouble;
    }
    if let Some(obstacle) = scheduling_obstacle(pod) {
        return format!("cannot be scheduled: {obstacle}");
    }
    match (text(pod, "/status/phase"), text(pod, "/status/reason"), text(pod, "/status/message")) {
        ("Failed", "", _) => "failed".into(),
        ("Failed", reason, "") => format!("failed {reason}"),
        ("Failed", reason, message) => format!("failed {reason}: {message}"),
        ("Running", ..) => "is not ready".into(),
        _ => "is pending".into(),
    }
}

fn container_trouble(container: &Value) -> Option<String> {
    let name = text(container, "/name");
    let message = text(container, "/state/waiting/message");
    let exit = failure(container).map(describe_exit);
    match (waiting_reason(container), exit) {
        ("", Some(exit)) if !container["state"]["terminated"].is_null() => {
            Some(format!("failed: container {name} {exit}"))
        }
        ("" | "PodInitializing", _) => None,
        (reason, _) if EXPLAINED_REASONS.contains(&reason) && !message.is_empty() => {
            Some(format!("has container {name} in {reason}: {message}"))
        }
        (reason, Some(exit)) => Some(format!("has container {name} in {reason}, after it {exit}")),
        (reason, None) => Some(format!("has container {name} in {reason}")),
    }
}

fn describe_exit(end: &Value) -> String {
    match text(end, "/reason") {
        "" | "Error" => format!("exited with {}", end["exitCode"]),
        reason => format!("exited with {} ({reason})", end["exitCode"]),
    }
}

/// Of the pods that keep their workload from being healthy, the one that tells most: one whose container
/// has failed, or else any. Among those it is the newest, since older ones may be of an earlier template.
pub fn blocker<'a>(pods: impl DoubleEndedIterator<Item = &'a Value>) -> Option<&'a Value> {
    let unready =
        pods.filter(|pod| !is_ready(pod) && !is_terminating(pod) && pod["status"]["phase"] != "Succeeded");
    let has_failed = |pod| containers(pod).any(|container| failure(container).is_some());
    unready.rev().max_by_key(|pod| (has_failed(pod), text(pod, "/metadata/creationTimestamp")))
}

pub fn partition(set: &Value) -> i64 {
    number(set, "/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn trouble_of(container: Value) -> String {
        trouble(&json!({"status": {"containerStatuses": [container]}}))
    }

    #[test]
    fn a_missing_secret_is_named_and_a_crash_has_its_exit_code() {
        let waiting = json!({"reason": "CreateContainerConfigError", "message": "secret \"db\" not found"});
        assert_eq!(
            trouble_of(json!({"name": "c", "state": {"waiting": waiting}})),
            "has container c in CreateContainerConfigError: secret \"db\" not found"
        );
        let last = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "hunter2"}});
        let waiting = json!({"reason": CRASH_LOOP, "message": "hunter2"});
        assert_eq!(
            trouble_of(json!({"name": "c", "state": {"waiting": waiting}, "lastState": last})),
            "has container c in CrashLoopBackOff, after it exited with 137 (OOMKilled)"
        );
    }
}
