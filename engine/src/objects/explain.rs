//! Fetches what an engineer would, to learn why an object is not healthy: its pods, Events and logs.
//!
//! None of this needs a permission that applying does not. Whatever cannot be read is left unsaid.

use std::time::Duration;

use phaseline_plans::names::{ObjectKey, ObjectRef, items, text};
use serde_json::Value;

use super::health::workloads::lacks_pods;
use super::{kinds, labels};
use crate::base::cluster::{Cluster, ClusterError, LogPart, Scope, without_variables};
use crate::base::json::{name, number, uid, version};
use crate::base::logs::ContainerLog;
use crate::base::pods;

const LOG_LINES: usize = 20;
const LONGEST_LINE: usize = 1000;
/// An explanation must not hold up the work that it explains.
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

pub const FAILED_CREATE: &str = "FailedCreate";
/// Its message ends with what a probe printed, which is the container's own text.
const FAILED_PROBE: &str = "Unhealthy";
/// The Events whose messages come from Kubernetes alone, and so may be stored.
const STORABLE_REASONS: [&str; 11] = [
    FAILED_CREATE,
    "FailedMount",
    "FailedMapVolume",
    "FailedAttachVolume",
    "FailedCreatePodSandBox",
    "NetworkNotReady",
    "Pulling",
    "FailedBinding",
    "ExternalProvisioning",
    "ProvisioningFailed",
    "SyncLoadBalancerFailed",
];

/// The latest Event about an object, fit to be stored.
#[derive(Clone, PartialEq, Eq)]
pub struct LatestEvent {
    pub reason: String,
    pub message: String,
    /// It changes when the Event happens again.
    pub version: String,
}

/// Objects whose Events may explain a wait. Each has its UID, if that is known.
pub type EventSubjects = Vec<(ObjectRef, Option<String>)>;

async fn in_time<T>(call: impl Future<Output = Result<T, ClusterError>>) -> Result<T, ClusterError> {
    let answer = tokio::time::timeout(ANSWER_WITHIN, call).await;
    answer.unwrap_or_else(|_| Err(ClusterError::outage("no answer")))
}

/// The pods of a workload, as the server has them now.
pub async fn pods_of(cluster: &dyn Cluster, workload: &Value) -> Vec<Value> {
    let object = ObjectRef::of(workload);
    let Some(label) = labels::of_pods(workload) else { return Vec::new() };
    let scope = Scope::new("v1", "Pod", object.namespace.as_deref());
    let mut pods = in_time(cluster.list(&scope, label)).await.unwrap_or_default();
    pods.retain(|pod| pods::belongs_to(pod, workload));
    pods
}

/// The pod to ask about an object: the object itself, or the one of its `pods` that blocks it.
pub fn suspect<'a>(object: &'a Value, pods: impl DoubleEndedIterator<Item = &'a Value>) -> Option<&'a Value> {
    if kinds::is_pod(&ObjectKey::of(object)) { Some(object) } else { pods::blocker(pods) }
}

/// Adds to `why` what the suspect pod and the latest Event say.
pub fn describe(
    why: &str,
    object: &Value,
    suspect: Option<&Value>,
    latest_event: Option<&LatestEvent>,
) -> String {
    let mut text = why.to_owned();
    if let Some(pod) = suspect.filter(|pod| uid(pod) != uid(object)) {
        text += &format!("; pod {} {}", name(pod), pods::trouble(pod));
    }
    if let Some(LatestEvent { reason, message, .. }) = latest_event {
        text += &format!("; {reason}: {}", without_variables(message, object));
    }
    text
}

/// The objects whose Events are worth reading. There are none if the status of the object or of its pod says
/// all that an Event would.
pub fn event_subjects(object: &Value, suspect: Option<&Value>) -> EventSubjects {
    let itself = |object| vec![(ObjectRef::of(object), Some(uid(object).to_owned()))];
    let Some(pod) = suspect else {
        return if lacks_pods(object) || object["kind"] == "Service" { itself(object) } else { Vec::new() };
    };
    if pods::scheduling_obstacle(pod).is_some_and(|obstacle| obstacle.contains("PersistentVolumeClaim")) {
        let names = items(pod, "/spec/volumes").iter().map(|it| text(it, "/persistentVolumeClaim/claimName"));
        let namespace = Some(text(pod, "/metadata/namespace"));
        let claim = |name| (ObjectRef::new("v1", "PersistentVolumeClaim", namespace, name), None);
        return names.filter(|name| !name.is_empty()).map(claim).collect();
    }
    let is_unexplained = |container: &Value| {
        let is_starting = matches!(pods::waiting_reason(container), "ContainerCreating" | "PodInitializing");
        is_starting || (container["ready"] == false && !container["state"]["running"].is_null())
    };
    if pods::containers(pod).any(is_unexplained) { itself(pod) } else { Vec::new() }
}

/// Only an object's latest Event counts, since a later one shows that an earlier obstacle has gone.
pub async fn latest_event(
    cluster: &dyn Cluster,
    event_subjects: &EventSubjects,
) -> Result<Option<LatestEvent>, ClusterError> {
    for (object, its_uid) in event_subjects {
        let mut events = in_time(cluster.events(object)).await?;
        events.retain(|event| its_uid.as_ref().is_none_or(|uid| event["involvedObject"]["uid"] == **uid));
        let latest = events.iter().max_by_key(|event| version(event).parse::<u128>().ok());
        if let Some(event) = latest.and_then(storable) {
            return Ok(Some(event));
        }
    }
    Ok(None)
}

fn storable(event: &Value) -> Option<LatestEvent> {
    let reason = text(event, "/reason");
    let message = text(event, "/message").trim_start_matches("(combined from similar events): ");
    let message = match reason {
        FAILED_PROBE => message.split(':').next()?,
        _ if STORABLE_REASONS.contains(&reason) => message,
        _ => return None,
    };
    Some(LatestEvent { reason: reason.into(), message: shortened(message), version: version(event).into() })
}

/// The status of the pod's first container that has failed.
pub fn failed_container(pod: &Value) -> Option<&Value> {
    pods::containers(pod).find(|container| pods::failure(container).is_some())
}

/// What the pod's failed container wrote; `None` if there is none, or if nothing of it can be read.
pub async fn log(cluster: &dyn Cluster, pod: &Value) -> Option<ContainerLog> {
    let container = failed_container(pod)?;
    let end = pods::failure(container)?;
    let part = LogPart {
        container: text(container, "/name").to_owned(),
        is_previous: !container["state"]["running"].is_null(),
        lines: LOG_LINES,
    };
    let written = in_time(cluster.log(&ObjectRef::of(pod), &part)).await.unwrap_or_default();
    let lines: Vec<_> = written.lines().map(shortened).collect();
    let message = text(end, "/message").trim();
    let termination_message = (!message.is_empty()).then(|| shortened(message));
    (!lines.is_empty() || termination_message.is_some()).then(|| ContainerLog {
        pod: name(pod).to_owned(),
        container: part.container,
        exit_code: number(end, "/exitCode"),
        lines,
        termination_message,
    })
}

fn shortened(line: &str) -> String {
    match line.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}
