//! What all controllers of a cluster have in common: the definitions, and the namespace with their state.
//! Deleting either would uninstall everybody.

use serde_json::{Value, json};

use super::Installation;

pub fn objects(namespace: &str) -> Vec<Value> {
    let mut objects = phaseline_kube::controller::definitions();
    objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    for object in &mut objects {
        object["metadata"]["annotations"] = json!({
            "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
            "kustomize.toolkit.fluxcd.io/prune": "disabled",
        });
    }
    objects
}

/// A policy that refuses to delete them. `kubectl delete -f` goes in the order of the file, so it meets this
/// controller's policy before it removes that. The other controllers' policies stay.
pub fn guard(installation: &Installation) -> [Value; 2] {
    const API_VERSION: &str = "admissionregistration.k8s.io/v1";
    let name = installation.name_in_the_cluster();
    let definitions = phaseline_kube::controller::definitions();
    let definitions: Vec<_> = definitions.iter().map(|definition| &definition["metadata"]["name"]).collect();
    let rule = |group: &str, resource: &str, names: Value| json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["DELETE"], "resources": [resource], "resourceNames": names});
    let rules = [
        rule("apiextensions.k8s.io", "customresourcedefinitions", json!(definitions)),
        rule("", "namespaces", json!([installation.namespace])),
    ];
    let message = "this is kept, because every Phaseline controller needs it; once all controllers are gone it can be deleted";
    [
        json!({
            "apiVersion": API_VERSION, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name},
            "spec": {
                "matchConstraints": {"resourceRules": rules},
                "validations": [{"expression": "false", "message": message, "reason": "Forbidden"}],
            },
        }),
        json!({
            "apiVersion": API_VERSION, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": name},
            "spec": {"policyName": name, "validationActions": ["Deny"]},
        }),
    ]
}
