//! The health of the kinds that run pods. Each but a Job's supposes that its controller has seen the object.

use phaseline_plans::names::text;
use serde_json::Value;

use super::{Health, explain};
use crate::base::cluster::{is_denial, without_variables};
use crate::base::json::{condition, holds, number};
use crate::base::pods;

pub fn deployment(object: &Value) -> Health {
    let wanted = replicas(object);
    let shortfall = short(object, "updatedReplicas", wanted, "up to date")
        .or_else(|| surplus(object))
        .or_else(|| short(object, "availableReplicas", wanted, "available"));
    let Some(shortfall) = shortfall else { return Health::Healthy };
    let progress = condition(object, "Progressing").unwrap_or(&Value::Null);
    let refusal = holds(object, "ReplicaFailure").unwrap_or(&Value::Null);
    let shortfall = without_variables(&explain(&shortfall, refusal), object);
    if object["spec"]["paused"] == true {
        Health::Waiting(format!("it is paused, and {shortfall}"))
    } else if progress["reason"] == "ProgressDeadlineExceeded" {
        Health::Failed(format!("it has passed its progress deadline, and {shortfall}"))
    } else if is_denial(text(refusal, "/message")) && is_about_the_newest_pods(refusal, progress) {
        Health::Failed(shortfall)
    } else {
        Health::Waiting(shortfall)
    }
}

/// The refusal may be that of an earlier template's ReplicaSet. The condition `Progressing` quotes the
/// name of the newest one, with which the names of its pods begin.
fn is_about_the_newest_pods(refusal: &Value, progress: &Value) -> bool {
    let replica_set = text(progress, "/message").split('"').nth(1);
    replica_set.is_some_and(|name| text(refusal, "/message").contains(&format!("\"{name}-")))
}

pub fn stateful_set(object: &Value) -> Option<String> {
    let wanted = replicas(object);
    let to_update = if rolls_by_itself(object) { wanted.saturating_sub(pods::partition(object)) } else { 0 };
    short(object, "readyReplicas", wanted, "ready")
        .or_else(|| short(object, "updatedReplicas", to_update, "up to date"))
        .or_else(|| surplus(object))
        .or_else(|| not_ready_for_long_enough(object))
}

pub fn daemon_set(object: &Value) -> Option<String> {
    let wanted = count(object, "desiredNumberScheduled");
    short(object, "updatedNumberScheduled", if rolls_by_itself(object) { wanted } else { 0 }, "up to date")
        .or_else(|| short(object, "numberAvailable", wanted, "available"))
}

pub fn replica_set(object: &Value) -> Option<String> {
    short(object, "readyReplicas", replicas(object), "ready")
        .or_else(|| surplus(object))
        .or_else(|| not_ready_for_long_enough(object))
}

pub fn job(object: &Value) -> Health {
    if let Some(failure) = holds(object, "Failed") {
        Health::Failed(explain("it failed", failure))
    } else if holds(object, "Complete").is_some() {
        Health::Healthy
    } else if object["spec"]["suspend"] == true {
        Health::Waiting("it is suspended".into())
    } else {
        Health::Waiting("it has not finished".into())
    }
}

/// Whether the workload's controller has yet to create a pod that it needs. A Deployment's does so
/// through a ReplicaSet, and passes that one's failure on as a condition.
pub fn lacks_pods(object: &Value) -> bool {
    match text(object, "/kind") {
        "StatefulSet" | "ReplicaSet" | "ReplicationController" => {
            count(object, "replicas") < replicas(object)
        }
        "DaemonSet" => {
            count(object, "currentNumberScheduled") < count(object, "desiredNumberScheduled").max(1)
        }
        "Job" => count(object, "active") == 0 && object["spec"]["suspend"] != true,
        _ => false,
    }
}

fn replicas(object: &Value) -> i64 {
    number(object, "/spec/replicas").unwrap_or(1)
}

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn short(object: &Value, field: &str, wanted: i64, what: &str) -> Option<String> {
    let have = count(object, field);
    (have < wanted).then(|| format!("{have} of {wanted} pods are {what}"))
}

fn surplus(object: &Value) -> Option<String> {
    (count(object, "replicas") > replicas(object)).then(|| "old pods are still running".into())
}

fn not_ready_for_long_enough(object: &Value) -> Option<String> {
    let seconds = number(object, "/spec/minReadySeconds").filter(|seconds| *seconds > 0)?;
    let shortfall = short(object, "availableReplicas", replicas(object), "available")?;
    Some(format!("{shortfall}, for which each must be ready for {seconds} s"))
}

fn rolls_by_itself(object: &Value) -> bool {
    text(object, "/spec/updateStrategy/type") != "OnDelete"
}
