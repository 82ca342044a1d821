//! The CustomResourceDefinitions.

use serde_json::{Value, json};

/// The definitions of Operator, OperatorVersion and Instance. They keep fields that they do not
/// know, so that whatever was written for KUDO's is accepted.
pub fn definitions() -> Vec<Value> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let texts = |description: &str| json!({"type": "object", "nullable": true, "additionalProperties": {"type": "string"}, "description": description});
    let ready = |field| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    let operator = json!({"description": text("What the operator does.")});
    let version = json!({
        "operator": open(json!({"name": text("The package's name.")})),
        "version": text("The operator's version."),
        "appVersion": text("The version of the application."),
        "templates": texts("The files under templates/, by name."),
    });
    let instance = json!({
        "operatorVersion": open(json!({"name": text("The OperatorVersion to run."), "namespace": text("Its namespace, if that is another.")})),
        "parameters": texts("The values that differ from the defaults."),
        "planExecution": open(json!({"planName": text("Set it to run that plan, and clear it to cancel. It is cleared when the plan ends.")})),
    });
    let columns = [
        ("Version", ".spec.operatorVersion.name"),
        ("Plan", ".status.plan"),
        ("Status", ".status.status"),
        ("Ready", &ready("status")),
        ("Reason", &ready("reason")),
    ];
    vec![
        definition("Operator", operator, &[("Description", ".spec.description")]),
        definition(
            "OperatorVersion",
            version,
            &[("Operator", ".spec.operator.name"), ("Version", ".spec.version"), ("App", ".spec.appVersion")],
        ),
        definition("Instance", instance, &columns),
    ]
}

fn open(properties: Value) -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties})
}

fn definition(kind: &str, spec: Value, columns: &[(&str, &str)]) -> Value {
    let singular = kind.to_lowercase();
    let columns =
        columns.iter().map(|(name, path)| json!({"name": name, "type": "string", "jsonPath": path}));
    let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{singular}s.kudo.dev")},
        "spec": {
            "group": "kudo.dev",
            "scope": "Namespaced",
            "names": {"kind": kind, "singular": singular, "plural": format!("{singular}s")},
            "versions": [{
                "name": "v1beta1",
                "served": true,
                "storage": true,
                "subresources": if kind == "Instance" { json!({"status": {}}) } else { json!({}) },
                "additionalPrinterColumns": columns.chain([age]).collect::<Vec<_>>(),
                "schema": {"openAPIV3Schema": open(json!({"spec": open(spec), "status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}))},
            }],
        },
    })
}
