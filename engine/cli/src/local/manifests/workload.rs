//! The controller's Deployment, with its Service and its disruption budget.

use serde_json::{Value, json};

use super::Installation;
use crate::args::Global;

/// For the probes and the metrics.
const PORT: u16 = 8080;
/// For `/v1`, on the pod's loopback. Only `kubectl port-forward` reaches it, and RBAC governs that.
const API_PORT: u16 = 8081;

pub fn all(installation: &Installation, global: &Global) -> [Value; 3] {
    let labels =
        json!({"app.kubernetes.io/name": "phaseline", "app.kubernetes.io/instance": installation.name});
    let mut metadata = installation.metadata();
    metadata["labels"] = labels.clone();
    let object = |api_version, kind, spec| json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
    let selector = json!({"matchLabels": labels});
    let template = json!({"metadata": {"labels": labels}, "spec": pod(installation, global, &selector)});
    let ports = json!([{"name": "metrics", "port": PORT, "targetPort": "http"}]);
    let budget =
        json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": selector});
    [
        object(
            "apps/v1",
            "Deployment",
            json!({"replicas": installation.options.replicas, "selector": selector, "template": template}),
        ),
        object("v1", "Service", json!({"selector": labels, "ports": ports})),
        object("policy/v1", "PodDisruptionBudget", budget),
    ]
}

fn pod(installation: &Installation, global: &Global, selector: &Value) -> Value {
    let probe = |path| json!({"httpGet": {"path": path, "port": "http"}, "timeoutSeconds": 10});
    let container = json!({
        "name": "controller",
        "image": installation.options.image,
        "args": arguments(installation, global),
        "env": [{"name": "PHASELINE_WEBHOOK", "valueFrom": {"secretKeyRef": {"name": "phaseline-webhook", "key": "url", "optional": true}}}],
        "ports": [{"name": "http", "containerPort": PORT}],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": installation.options.memory_limit}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "state", "mountPath": "/state"}],
    });
    let spread = |key| json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector});
    json!({
        "serviceAccountName": installation.name,
        // The Service would otherwise give the container variables that begin with PHASELINE_.
        "enableServiceLinks": false,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "fsGroup": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "topologySpreadConstraints": [spread("kubernetes.io/hostname"), spread("topology.kubernetes.io/zone")],
        "containers": [container],
        "volumes": [{"name": "state", "emptyDir": {}}],
    })
}

fn arguments(installation: &Installation, global: &Global) -> Vec<String> {
    let share = &installation.options.share;
    let tenancy = &installation.options.tenancy;
    let mut options = vec![
        ("store", Some("cluster".into())),
        ("store-namespace", Some(installation.namespace.into())),
        ("shard", installation.shard.clone()),
        ("lease-duration", Some(humantime::format_duration(global.storage.lease_duration).to_string())),
        ("listen", Some(format!("127.0.0.1:{API_PORT}"))),
        ("listen-probes", Some(format!("0.0.0.0:{PORT}"))),
        ("state", Some("/state".into())),
        ("log-format", Some("json".into())),
        ("selector", share.selector.clone()),
        ("tenant-service-account", tenancy.tenant_service_account.clone()),
        ("history-limit", global.settings.history_limit.map(|runs| runs.to_string())),
        ("pipe-image", global.settings.pipe_image.clone()),
    ];
    options.extend(share.namespaces.iter().map(|namespace| ("watch-namespace", Some(namespace.clone()))));
    options.extend(tenancy.source_hosts.iter().map(|host| ("allow-source-host", Some(host.clone()))));
    // Kubernetes expands `$(NAME)` in arguments, unless the dollar is doubled.
    let options = options
        .into_iter()
        .filter_map(|(flag, value)| Some(format!("--{flag}={}", value?.replace('$', "$$"))));
    ["controller".into(), "run".into()].into_iter().chain(options).collect()
}
