//! The controller's roles, and those that let people use its resources.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Installation;

const GROUP: &str = "rbac.authorization.k8s.io";
const READ: [&str; 3] = ["get", "list", "watch"];

pub fn all(installation: &Installation) -> Vec<Value> {
    let watched: BTreeSet<_> = installation.options.share.namespaces.iter().map(String::as_str).collect();
    let has_tenants = installation.options.tenancy.tenant_service_account.is_some();
    let name = installation.name_in_the_cluster();
    let bind = |role_kind, name: &str, namespace| binding(installation, role_kind, name, namespace);

    // A package may hold any kind, RBAC included, so without tenants the controller may do anything where it works.
    let rules = if has_tenants { rules_with_tenants() } else { vec![rule("*", &["*"], &["*"])] };
    let mut objects = vec![object("ClusterRole", json!({"name": name}), json!({"rules": rules}))];
    if watched.is_empty() {
        objects.push(bind("ClusterRole", &name, None));
    } else {
        objects.extend(watched.iter().map(|namespace| bind("ClusterRole", &name, Some(namespace))));
        let name = format!("{name}.finalizers");
        objects.push(object(
            "ClusterRole",
            json!({"name": name}),
            json!({"rules": rules_for_finalizers(&watched)}),
        ));
        objects.push(bind("ClusterRole", &name, None));
    }

    let name = format!("{name}.store");
    let verbs = ["get", "list", "watch", "create", "update", "patch", "delete"];
    let rules = [rule("", &["secrets"], &verbs), rule("coordination.k8s.io", &["leases"], &verbs)];
    objects.push(object(
        "Role",
        json!({"name": name, "namespace": installation.namespace}),
        json!({"rules": rules}),
    ));
    objects.push(bind("Role", &name, Some(installation.namespace)));

    objects.push(for_people(installation, "view", &READ));
    // Without tenants, whoever can create an Instance has all the rights of the controller.
    if has_tenants {
        objects.push(for_people(
            installation,
            "edit",
            &["create", "update", "patch", "delete", "deletecollection"],
        ));
    }
    objects
}

fn rules_with_tenants() -> Vec<Value> {
    vec![
        rule("", &["serviceaccounts"], &["impersonate"]),
        rule("kudo.dev", &["instances"], &["get", "list", "watch", "create", "patch", "delete"]),
        rule("kudo.dev", &["instances/status"], &["patch"]),
        rule("kudo.dev", &["operatorversions"], &READ),
        rule("phaseline.dev", &["planruns"], &READ),
        rule("phaseline.dev", &["planruns/status"], &["patch"]),
        rule("events.k8s.io", &["events"], &["create", "patch"]),
        rule("", &["namespaces"], &["get"]),
        // These only tell it when to look at an Instance's health, which it then reads as the tenant.
        rule("", &["pods", "services"], &["list", "watch"]),
        rule("apps", &["daemonsets", "deployments", "replicasets", "statefulsets"], &["list", "watch"]),
    ]
}

/// Deleting a namespace deletes its RoleBindings at once. The controller must still be able to let its Instances go.
fn rules_for_finalizers(watched: &BTreeSet<&str>) -> Vec<Value> {
    let mut namespaces = rule("", &["namespaces"], &["get"]);
    namespaces["resourceNames"] = json!(watched);
    vec![
        namespaces,
        rule("kudo.dev", &["instances"], &["get", "list", "watch", "patch", "delete"]),
        rule("kudo.dev", &["instances/status"], &["patch"]),
    ]
}

/// Kubernetes adds it to its own role of that name, and so to the roles above that.
fn for_people(installation: &Installation, role: &str, verbs: &[&str]) -> Value {
    let name = format!("{}.{role}", installation.name_in_the_cluster());
    let labels = json!({format!("{GROUP}/aggregate-to-{role}"): "true"});
    let rules = [
        rule("kudo.dev", &["instances", "operators", "operatorversions"], verbs),
        rule("phaseline.dev", &["planruns"], verbs),
    ];
    object("ClusterRole", json!({"name": name, "labels": labels}), json!({"rules": rules}))
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// It has the role's name.
fn binding(installation: &Installation, role_kind: &str, role: &str, namespace: Option<&str>) -> Value {
    let content = json!({
        "roleRef": {"apiGroup": GROUP, "kind": role_kind, "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": installation.name, "namespace": installation.namespace}],
    });
    match namespace {
        Some(namespace) => object("RoleBinding", json!({"name": role, "namespace": namespace}), content),
        None => object("ClusterRoleBinding", json!({"name": role}), content),
    }
}

fn object(kind: &str, metadata: Value, mut content: Value) -> Value {
    content["apiVersion"] = format!("{GROUP}/v1").into();
    content["kind"] = kind.into();
    content["metadata"] = metadata;
    content
}
