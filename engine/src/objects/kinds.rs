//! What the engine knows about particular kinds.

use phaseline_plans::names::ObjectKey;

fn parts(key: &ObjectKey) -> (&str, &str) {
    (&key.group, &key.kind)
}

/// Objects are applied in this order, and deleted in the reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wave {
    /// Others cannot be applied until these are healthy.
    Foundation,
    /// Deleted after the claims that are bound to them.
    Volume,
    Configuration,
    Binding,
    Workload,
    /// Deleted while the controller that holds their finalizers is still there.
    Custom,
    /// A webhook with no server behind it blocks what it covers.
    Webhook,
}

pub fn wave(key: &ObjectKey) -> Wave {
    match parts(key) {
        ("", "Namespace") | ("apiextensions.k8s.io", _) => Wave::Foundation,
        ("", "PersistentVolume") => Wave::Volume,
        ("", "Service") | ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => {
            Wave::Binding
        }
        // A token's Secret is removed again if its ServiceAccount is not there yet.
        ("", "Secret") => Wave::Binding,
        ("", "Pod" | "ReplicationController") => Wave::Workload,
        ("" | "rbac.authorization.k8s.io" | "storage.k8s.io" | "scheduling.k8s.io", _) => Wave::Configuration,
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Wave::Webhook,
        ("apps" | "batch" | "policy" | "autoscaling" | "networking.k8s.io", _) => Wave::Workload,
        _ => Wave::Custom,
    }
}

/// Where a kind keeps its pod template.
pub fn pod_template(key: &ObjectKey) -> Option<&'static str> {
    match parts(key) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => Some("/spec/template"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
        _ => None,
    }
}

/// Whether a change to the pod template replaces the pods.
pub fn rolls(key: &ObjectKey) -> bool {
    matches!(parts(key), ("apps", "Deployment" | "StatefulSet" | "DaemonSet"))
}

/// Whether an autoscaler can scale it, even if its manifest has no `replicas`.
pub fn scales(key: &ObjectKey) -> bool {
    matches!(parts(key), ("apps", "Deployment" | "StatefulSet" | "ReplicaSet"))
}

/// Whether its health is part of the instance's, long after it was applied.
pub fn is_serving(key: &ObjectKey) -> bool {
    rolls(key) || matches!(parts(key), ("apps", "ReplicaSet") | ("", "Pod" | "Service"))
}

/// Whether the kind may come from a CRD. A few rare kinds of Kubernetes' own count too.
pub fn is_custom(key: &ObjectKey) -> bool {
    wave(key) == Wave::Custom
}

pub fn is_definition(key: &ObjectKey) -> bool {
    parts(key) == ("apiextensions.k8s.io", "CustomResourceDefinition")
}

pub fn is_volume(key: &ObjectKey) -> bool {
    wave(key) == Wave::Volume
}

pub fn is_pod(key: &ObjectKey) -> bool {
    parts(key) == ("", "Pod")
}

pub fn is_job(key: &ObjectKey) -> bool {
    parts(key) == ("batch", "Job")
}

pub fn is_stateful_set(key: &ObjectKey) -> bool {
    parts(key) == ("apps", "StatefulSet")
}

pub fn is_claim(key: &ObjectKey) -> bool {
    parts(key) == ("", "PersistentVolumeClaim")
}

pub fn is_namespace(key: &ObjectKey) -> bool {
    parts(key) == ("", "Namespace")
}

pub fn is_configuration(key: &ObjectKey) -> bool {
    matches!(parts(key), ("", "ConfigMap" | "Secret"))
}

/// Whether other objects cannot outlast it: those in a Namespace, those of a CRD's kind, or the claim that
/// is bound to a PersistentVolume.
pub fn is_container(key: &ObjectKey) -> bool {
    matches!(wave(key), Wave::Foundation | Wave::Volume)
}

/// Whether deleting it takes data with it that no plan can bring back.
pub fn holds_data(key: &ObjectKey) -> bool {
    is_claim(key) || is_container(key)
}

/// Whether it has a pod template, and does not replace its pods when that changes.
pub fn keeps_its_old_pods(key: &ObjectKey) -> bool {
    matches!(parts(key), ("apps", "ReplicaSet") | ("", "ReplicationController"))
}
