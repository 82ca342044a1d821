//! A workload's pods: which they are, which one blocks it, and why.

use phaseline_plans::names::{items, text};
use serde_json::Value;

use super::json::{condition, holds, is_terminating, label, name, number, uid};

pub const REVISION: &str = "controller-revision-hash";
pub const TEMPLATE_HASH: &str = "pod-template-hash";
pub const CRASH_LOOP: &str = "CrashLoopBackOff";

/// With these reasons for waiting, the kubelet's message is about an image.
const IMAGE_TROUBLES: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
/// A message about a container's configuration that has one of these names only objects, keys and users.
const CONFIGURATION_TROUBLES: [&str; 3] = ["\" not found", "couldn't find key", "runAsNonRoot"];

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
        (reason, _) if may_be_stored(reason, message) => {
            Some(format!("has container {name} in {reason}: {message}"))
        }
        (reason, Some(exit)) => Some(format!("has container {name} in {reason}, after it {exit}")),
        (reason, None) => Some(format!("has container {name} in {reason}")),
    }
}

/// The kubelet's other messages may quote a command, or a variable that comes from a Secret.
fn may_be_stored(reason: &str, message: &str) -> bool {
    let is_about_configuration = reason == "CreateContainerConfigError"
        && CONFIGURATION_TROUBLES.iter().any(|phrase| message.contains(phrase));
    is_about_configuration || (IMAGE_TROUBLES.contains(&reason) && !message.is_empty())
}

fn describe_exit(end: &Value) -> String {
    match text(end, "/reason") {
        "" | "Error" => format!("exited with {}", end["exitCode"]),
        reason => format!("exited with {} ({reason})", end["exitCode"]),
    }
}

/// The pod that best explains why its workload is not healthy. Only the unready pods of the newest template
/// count. Among those, one with a failed container comes first, and then the newest.
pub fn blocker<'a>(pods: impl DoubleEndedIterator<Item = &'a Value>) -> Option<&'a Value> {
    let is_unready =
        |pod: &&Value| !is_ready(pod) && !is_terminating(pod) && pod["status"]["phase"] != "Succeeded";
    // They are reversed so that of equals, the first is chosen.
    let unready: Vec<_> = pods.filter(is_unready).rev().collect();
    let created_at = |pod: &&'a Value| text(pod, "/metadata/creationTimestamp");
    let template = |pod: &'a Value| label(pod, REVISION).or(label(pod, TEMPLATE_HASH));
    let newest = template(unready.iter().copied().max_by_key(created_at)?);
    let has_failed = |pod| containers(pod).any(|container| failure(container).is_some());
    unready
        .into_iter()
        .filter(|pod| template(pod) == newest)
        .max_by_key(|pod| (has_failed(pod), created_at(pod)))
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
    fn the_newest_template_is_blamed_even_if_an_older_one_crashes() {
        let pod = |template: &str, created_at: &str, code: i64| {
            let status = json!({"containerStatuses": [{"state": {"terminated": {"exitCode": code}}}]});
            json!({"metadata": {"labels": {TEMPLATE_HASH: template}, "creationTimestamp": created_at}, "status": status})
        };
        let pods = [pod("old", "1", 1), pod("new", "2", 1), pod("new", "3", 0)];
        assert_eq!(blocker(pods.iter()), Some(&pods[1]));
        assert_eq!(blocker([&pods[0], &pods[2]].into_iter()), Some(&pods[2]));
    }

    #[test]
    fn a_message_that_may_quote_a_variable_is_left_out() {
        let waiting = json!({"reason": "CreateContainerConfigError", "message": "error SubPath `/hunter2` is absolute"});
        assert!(!trouble_of(json!({"name": "c", "state": {"waiting": waiting}})).contains("hunter2"));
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
