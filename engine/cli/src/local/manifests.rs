//! What runs the controller in a cluster.

use serde_json::{Value, json};

use crate::args::{Global, SYSTEM_NAMESPACE, Share};

const PORT: u16 = 8080;

pub fn all(global: &Global, image: &str, replicas: u16, share: &Share) -> Vec<Value> {
    let namespace = global.namespace.as_deref().unwrap_or(SYSTEM_NAMESPACE);
    let shard = global.storage.shard.clone().or(share.shard());
    let name = shard.as_ref().map_or("phaseline".into(), |shard| format!("phaseline-{shard}"));
    let own = json!({"name": name, "namespace": namespace});
    let lease = humantime::format_duration(global.storage.lease_duration).to_string();
    let options = [
        ("store", Some("cluster".into())),
        ("store-namespace", Some(namespace.into())),
        ("shard", shard),
        ("lease-duration", Some(lease)),
        ("listen", Some(format!("0.0.0.0:{PORT}"))),
        ("state", Some("/state".into())),
        ("log-format", Some("json".into())),
        ("selector", share.selector.clone()),
        ("history-limit", global.settings.history_limit.map(|runs| runs.to_string())),
        ("pipe-image", global.settings.pipe_image.clone()),
    ];
    let options =
        options.into_iter().chain(share.namespaces.iter().map(|it| ("watch-namespace", Some(it.clone()))));
    // Kubernetes expands `$(NAME)` in arguments, unless the dollar is doubled.
    let options = options.filter_map(|(flag, value)| Some(format!("--{flag}={}", value?.replace('$', "$$"))));
    let arguments = ["controller".into(), "run".into()].into_iter().chain(options).collect();

    let mut objects = phaseline_kube::controller::definitions();
    objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": own}));
    objects.extend(rights(&name, namespace, &share.namespaces));
    objects.push(deployment(&own, image, replicas, arguments));
    objects
}

/// A package may hold any kind, RBAC included, so wherever the controller works it may do anything.
fn rights(name: &str, own: &str, watched: &[String]) -> Vec<Value> {
    const GROUP: &str = "rbac.authorization.k8s.io";
    let api_version = format!("{GROUP}/v1");
    let role = format!("{name}.{own}");
    let binding = |kind: &str, metadata: Value| {
        json!({
            "apiVersion": api_version, "kind": kind, "metadata": metadata,
            "roleRef": {"apiGroup": GROUP, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": own}],
        })
    };
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let mut objects = vec![
        json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": {"name": role}, "rules": rules}),
    ];
    if watched.is_empty() {
        objects.push(binding("ClusterRoleBinding", json!({"name": role})));
    } else {
        let namespaces: std::collections::BTreeSet<_> =
            watched.iter().map(String::as_str).chain([own]).collect();
        objects.extend(
            namespaces
                .iter()
                .map(|namespace| binding("RoleBinding", json!({"name": role, "namespace": namespace}))),
        );
    }
    objects
}

fn deployment(metadata: &Value, image: &str, replicas: u16, arguments: Vec<String>) -> Value {
    let labels =
        json!({"app.kubernetes.io/name": "phaseline", "app.kubernetes.io/instance": metadata["name"]});
    let probe = |path| json!({"httpGet": {"path": path, "port": "http"}});
    let container = json!({
        "name": "controller",
        "image": image,
        "args": arguments,
        "ports": [{"name": "http", "containerPort": PORT}],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "state", "mountPath": "/state"}],
    });
    let pod = json!({
        "serviceAccountName": metadata["name"],
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "fsGroup": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "state", "emptyDir": {}}],
    });
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
}
