//! Whether an object is doing what it was applied for. A pure function of the object.

use phaseline_plans::names::{ObjectKey, items, text};
use serde_json::Value;

use crate::base::json::{condition, holds, number};
use crate::base::pods;

#[derive(Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    Waiting(String),
    Failed(String),
}

pub fn health(object: &Value) -> Health {
    let key = ObjectKey::of(object);
    let waits = |reason: Option<String>| reason.map_or(Health::Healthy, Health::Waiting);
    let observed = number(object, "/status/observedGeneration");
    let is_behind = observed < number(object, "/metadata/generation");
    let unseen = || Health::Waiting("its controller has not seen this change yet".into());
    match (key.group.as_str(), key.kind.as_str()) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") if is_behind => unseen(),
        ("apps", "Deployment") => waits(deployment(object)),
        ("apps", "StatefulSet") => waits(stateful_set(object)),
        ("apps", "DaemonSet") => waits(daemon_set(object)),
        ("apps", "ReplicaSet") => waits(short(object, "readyReplicas", replicas(object), "ready")),
        ("batch", "Job") => match holds(object, "Failed") {
            Some(failure) => Health::Failed(explain("it failed", failure)),
            None => waits(holds(object, "Complete").is_none().then(|| "it has not finished".into())),
        },
        ("", "Pod") => match text(object, "/status/phase") {
            "Succeeded" => Health::Healthy,
            "Failed" => Health::Failed(format!("it {}", pods::trouble(object))),
            _ => waits((!pods::is_ready(object)).then(|| format!("it {}", pods::trouble(object)))),
        },
        ("", "Service") => waits(service(object)),
        ("", "Namespace") => {
            waits((text(object, "/status/phase") != "Active").then(|| "it is not active".into()))
        }
        ("", "PersistentVolumeClaim") => Health::Healthy,
        ("apiextensions.k8s.io", _) => waits(holds(object, "Established").is_none().then(|| {
            let refusal = condition(object, "NamesAccepted").filter(|names| names["status"] == "False");
            explain("it is not established", refusal.unwrap_or(&Value::Null))
        })),
        ("kudo.dev", "Instance") if condition(object, "Ready").is_none() => unseen(),
        _ if observed.is_some() && is_behind => unseen(),
        _ => by_conditions(object),
    }
}

fn explain(what: &str, condition: &Value) -> String {
    let why =
        [text(condition, "/message"), text(condition, "/reason")].into_iter().find(|why| !why.is_empty());
    why.map_or(what.to_owned(), |why| format!("{what}: {why}"))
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

fn rolls_by_itself(object: &Value) -> bool {
    text(object, "/spec/updateStrategy/type") != "OnDelete"
}

fn deployment(object: &Value) -> Option<String> {
    let wanted = replicas(object);
    let reason = short(object, "updatedReplicas", wanted, "up to date")
        .or_else(|| surplus(object))
        .or_else(|| short(object, "availableReplicas", wanted, "available"))?;
    Some(explain(&reason, holds(object, "ReplicaFailure").unwrap_or(&Value::Null)))
}

fn stateful_set(object: &Value) -> Option<String> {
    let wanted = replicas(object);
    let to_update = if rolls_by_itself(object) { wanted.saturating_sub(pods::partition(object)) } else { 0 };
    short(object, "readyReplicas", wanted, "ready")
        .or_else(|| short(object, "updatedReplicas", to_update, "up to date"))
        .or_else(|| surplus(object))
}

fn daemon_set(object: &Value) -> Option<String> {
    let wanted = count(object, "desiredNumberScheduled");
    short(object, "updatedNumberScheduled", if rolls_by_itself(object) { wanted } else { 0 }, "up to date")
        .or_else(|| short(object, "numberAvailable", wanted, "available"))
}

/// The server gives a Service its cluster address when it is created.
fn service(object: &Value) -> Option<String> {
    let unreachable = items(object, "/status/loadBalancer/ingress").is_empty()
        && items(object, "/spec/externalIPs").is_empty();
    (text(object, "/spec/type") == "LoadBalancer" && unreachable)
        .then(|| "its load balancer has no address".into())
}

fn by_conditions(object: &Value) -> Health {
    if let Some(stalled) = holds(object, "Stalled") {
        Health::Failed(explain("it has stalled", stalled))
    } else if let Some(reconciling) = holds(object, "Reconciling") {
        Health::Waiting(explain("it is reconciling", reconciling))
    } else if let Some(ready) = condition(object, "Ready").filter(|ready| ready["status"] != "True") {
        Health::Waiting(explain("it is not ready", ready))
    } else {
        Health::Healthy
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(kind: &str, spec: Value, status: Value) -> String {
        let (version, kind) = kind.rsplit_once('/').unwrap();
        let object = json!({"apiVersion": version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status});
        format!("{:?}", health(&object))
    }

    #[test]
    fn a_rollout_is_done_only_for_the_applied_generation() {
        let status = |seen, all| json!({"observedGeneration": seen, "replicas": all, "updatedReplicas": 1, "availableReplicas": 1});
        assert!(verdict("apps/v1/Deployment", json!({}), status(1, 1)).contains("not seen"));
        assert!(verdict("apps/v1/Deployment", json!({}), status(2, 2)).contains("old pods"));
        assert_eq!(verdict("apps/v1/Deployment", json!({}), status(2, 1)), "Healthy");
    }

    #[test]
    fn a_stateful_set_honours_partition_and_on_delete() {
        let status =
            json!({"observedGeneration": 2, "replicas": 3, "readyReplicas": 3, "updatedReplicas": 1});
        let with = |strategy| {
            verdict("apps/v1/StatefulSet", json!({"replicas": 3, "updateStrategy": strategy}), status.clone())
        };
        assert_eq!(with(json!({})), r#"Waiting("1 of 3 pods are up to date")"#);
        assert_eq!(with(json!({"rollingUpdate": {"partition": 2}})), "Healthy");
        assert_eq!(with(json!({"type": "OnDelete"})), "Healthy");
    }

    #[test]
    fn a_load_balancer_needs_an_address() {
        assert!(verdict("v1/Service", json!({"type": "LoadBalancer"}), json!({})).contains("no address"));
        assert_eq!(
            verdict("v1/Service", json!({"type": "LoadBalancer", "externalIPs": ["192.0.2.1"]}), json!({})),
            "Healthy"
        );
    }

    #[test]
    fn other_kinds_go_by_the_conditions_that_they_have() {
        let with = |kind, value| {
            verdict(
                "x.io/v1/Thing",
                json!({}),
                json!({"conditions": [{"type": kind, "status": value, "reason": "Why"}]}),
            )
        };
        assert_eq!(verdict("x.io/v1/Thing", json!({}), Value::Null), "Healthy");
        assert_eq!(with("Ready", "False"), r#"Waiting("it is not ready: Why")"#);
        assert_eq!(with("Reconciling", "True"), r#"Waiting("it is reconciling: Why")"#);
        assert_eq!(with("Stalled", "True"), r#"Failed("it has stalled: Why")"#);
        assert!(verdict("x.io/v1/Thing", json!({}), json!({"observedGeneration": 1})).contains("not seen"));
    }
}
