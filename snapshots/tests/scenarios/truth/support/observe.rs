//! Assertions about instances and objects. Each also writes down what it saw.

use phaseline::status::InstanceStatus;
use phaseline::{ObjectRef, State};
use phaseline_snapshots::Scenario;
use serde_json::Value;

/// An object of a common kind. It is in the scenario's namespace, if the kind lives in one.
pub fn named(s: &Scenario, kind: &str, name: &str) -> ObjectRef {
    let namespace = s.id("").namespace;
    let namespace = Some(namespace.as_str());
    match kind {
        "Namespace" => ObjectRef::new("v1", kind, None, name),
        "CustomResourceDefinition" => ObjectRef::new("apiextensions.k8s.io/v1", kind, None, name),
        "ClusterRole" | "ClusterRoleBinding" => {
            ObjectRef::new("rbac.authorization.k8s.io/v1", kind, None, name)
        }
        "Deployment" | "StatefulSet" => ObjectRef::new("apps/v1", kind, namespace, name),
        "Job" => ObjectRef::new("batch/v1", kind, namespace, name),
        _ => ObjectRef::new("v1", kind, namespace, name),
    }
}

/// The object, which must be there.
pub async fn read(s: &Scenario, kind: &str, name: &str) -> Value {
    let live = s.cluster().get(&named(s, kind, name)).await.unwrap();
    live.unwrap_or_else(|| panic!("there is no {kind} {name}\n{}", s.brief()))
}

pub async fn uid(s: &Scenario, kind: &str, name: &str) -> Value {
    read(s, kind, name).await["metadata"]["uid"].take()
}

pub async fn data(s: &Scenario, secret: &str) -> Value {
    let data = read(s, "Secret", secret).await["data"].take();
    assert!(data.is_object(), "Secret {secret} is empty");
    data
}

pub async fn status(s: &Scenario, instance: &str) -> InstanceStatus {
    s.engine().status(&s.id(instance)).await.unwrap()
}

/// Asserts a fact that is given as a sentence.
#[track_caller]
pub fn assert_that(s: &Scenario, fact: &str, holds: bool) {
    assert!(holds, "it is not true that {fact}\n{}", s.brief());
    s.note(fact);
}

/// Asserts the state, and that the status's outcome agrees with it.
pub async fn assert_state(s: &Scenario, instance: &str, expected: State) {
    let status = status(s, instance).await;
    assert_eq!(status.state, expected, "{instance}\n{}", s.brief());
    let by_outcome = match status.outcome() {
        None => State::InProgress,
        Some(Ok(())) => State::Converged,
        Some(Err(_)) => State::Failed,
    };
    assert_eq!(by_outcome, expected, "the outcome of {instance}\n{}", s.brief());

    let mut line = format!("{instance} is {expected} at revision {}", status.revision);
    if expected == State::Converged {
        assert_eq!(status.converged_revision, Some(status.revision), "\n{}", s.brief());
    } else if let Some(revision) = status.converged_revision {
        line += &format!(", and last converged at {revision}");
    }
    for failure in &status.failures {
        line += &format!("; {} is {}", failure.plan, failure.status);
    }
    s.note(line);
}

/// Asserts the `value` of a ConfigMap.
pub async fn assert_value(s: &Scenario, name: &str, expected: &str) {
    assert_eq!(read(s, "ConfigMap", name).await["data"]["value"], expected, "{name}\n{}", s.brief());
    s.note(format!("ConfigMap {name} holds {expected:?}"));
}

pub async fn assert_param(s: &Scenario, instance: &str, name: &str, expected: &str) {
    let params = s.engine().params(&s.id(instance)).await.unwrap();
    assert_eq!(params[name], expected, "{name} of {instance}\n{}", s.brief());
    s.note(format!("{instance} has {name}={expected}"));
}

pub async fn assert_version(s: &Scenario, instance: &str, expected: &str) {
    assert_eq!(status(s, instance).await.operator_version, expected, "{instance}\n{}", s.brief());
    s.note(format!("{instance} is on {expected}"));
}

/// Asserts which runs have completed, each as `PLAN VERSION`, oldest first.
pub async fn assert_completed(s: &Scenario, instance: &str, expected: &[&str]) {
    let history = s.engine().history(&s.id(instance)).await.unwrap();
    let completed = history.iter().filter(|run| run.status == phaseline::Status::Complete);
    let runs: Vec<_> = completed.map(|run| format!("{} {}", run.plan, run.operator_version)).collect();
    assert_eq!(runs, expected, "{instance}\n{}", s.brief());
    s.note(format!("{instance} has completed {}", runs.join(", ")));
}

pub async fn is_there(s: &Scenario, object: &ObjectRef) -> bool {
    let live = s.cluster().get(object).await.unwrap();
    live.is_some_and(|live| live["metadata"]["deletionTimestamp"].is_null())
}

pub async fn assert_there(s: &Scenario, kind: &str, name: &str) {
    assert_that(s, &format!("{kind} {name} is there"), is_there(s, &named(s, kind, name)).await);
}

pub async fn assert_gone(s: &Scenario, kind: &str, name: &str) {
    assert_that(s, &format!("{kind} {name} is not there"), !is_there(s, &named(s, kind, name)).await);
}

/// Asserts what has drifted, each as `INSTANCE: KIND NAME is HOW`.
pub async fn assert_drift(s: &Scenario, instance: &str, expected: &[&str]) {
    let drifts = s.engine().drift(&s.id(instance)).await.unwrap();
    let found: Vec<_> =
        drifts.iter().map(|each| format!("{}: {} is {}", each.instance, each.object, each.drift)).collect();
    assert_eq!(found, expected, "{drifts:?}\n{}", s.brief());
    s.note(format!("drift: [{}]", found.join("; ")));
}
