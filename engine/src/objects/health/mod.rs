//! Whether an object is doing what it was applied for. A pure function of the object.

pub mod custom;
pub mod rules;
pub mod workloads;

use phaseline_plans::names::{ObjectKey, items, text};
use serde_json::Value;

use crate::base::json::{condition, contains, holds, is_terminating, number};
use crate::base::pods;

#[derive(Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    Waiting(String),
    Failed(String),
}

impl Health {
    fn unless(reason: Option<String>) -> Self {
        reason.map_or(Self::Healthy, Self::Waiting)
    }

    fn unseen() -> Self {
        Self::Waiting("its controller has not seen this change yet".into())
    }
}

pub fn health(object: &Value) -> Health {
    let key = ObjectKey::of(object);
    let is_behind = number(object, "/status/observedGeneration") < number(object, "/metadata/generation");
    match (key.group.as_str(), key.kind.as_str()) {
        // The outcome of a Job stands, even while it is being deleted.
        ("batch", "Job") => workloads::job(object),
        _ if is_terminating(object) => Health::Waiting("it is being deleted".into()),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("", "ReplicationController")
            if is_behind =>
        {
            Health::unseen()
        }
        ("apps", "Deployment") => workloads::deployment(object),
        ("apps", "StatefulSet") => Health::unless(workloads::stateful_set(object)),
        ("apps", "DaemonSet") => Health::unless(workloads::daemon_set(object)),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => {
            Health::unless(workloads::replica_set(object))
        }
        ("", "Pod") => pod(object),
        ("", "Service") => Health::unless(service(object)),
        ("", "Namespace") => {
            Health::unless((text(object, "/status/phase") != "Active").then(|| "it is not active".into()))
        }
        ("", "PersistentVolumeClaim") if object["status"]["phase"] == "Lost" => {
            Health::Failed("it has lost its volume".into())
        }
        // Many claims bind only when a pod uses them, and that pod's workload is waited for.
        ("", "PersistentVolumeClaim" | "PersistentVolume") => Health::Healthy,
        ("apiextensions.k8s.io", _) => definition(object),
        ("apiregistration.k8s.io", _) => {
            Health::unless(unless_it_holds(object, "Available", "it is not available"))
        }
        ("kudo.dev", "Instance") if condition(object, "Ready").is_none() => Health::unseen(),
        _ => custom::health(object),
    }
}

/// `what`, followed by the message or the reason of a condition.
fn explain(what: &str, condition: &Value) -> String {
    let why =
        [text(condition, "/message"), text(condition, "/reason")].into_iter().find(|why| !why.is_empty());
    why.map_or(what.to_owned(), |why| format!("{what}: {why}"))
}

fn unless_it_holds(object: &Value, kind: &str, what: &str) -> Option<String> {
    holds(object, kind).is_none().then(|| explain(what, condition(object, kind).unwrap_or(&Value::Null)))
}

fn pod(pod: &Value) -> Health {
    let observed = number(pod, "/status/observedGeneration");
    match text(pod, "/status/phase") {
        "Succeeded" => Health::Healthy,
        "Failed" => Health::Failed(format!("it {}", pods::trouble(pod))),
        _ if !pods::is_ready(pod) => Health::Waiting(format!("it {}", pods::trouble(pod))),
        _ if observed.is_some() && observed < number(pod, "/metadata/generation") => Health::unseen(),
        _ => Health::Healthy,
    }
}

/// The server gives a Service its cluster address when it is created.
fn service(object: &Value) -> Option<String> {
    let unreachable = items(object, "/status/loadBalancer/ingress").is_empty()
        && items(object, "/spec/externalIPs").is_empty();
    (text(object, "/spec/type") == "LoadBalancer" && unreachable)
        .then(|| "its load balancer has no address".into())
}

/// A CRD whose new names conflict stays established under its old ones.
fn definition(definition: &Value) -> Health {
    if let Some(conflict) = condition(definition, "NamesAccepted").filter(|names| names["status"] == "False")
    {
        return Health::Failed(explain("its names conflict with those of another CRD", conflict));
    }
    if holds(definition, "Established").is_none() {
        return Health::Waiting("it is not established".into());
    }
    let accepted = &definition["status"]["acceptedNames"];
    if accepted.is_null() || contains(accepted, &definition["spec"]["names"]) {
        Health::Healthy
    } else {
        Health::unseen()
    }
}

#[cfg(test)]
mod tests;
