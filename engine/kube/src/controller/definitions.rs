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
        "apiVersion": text("The format of the tasks and plans: phaseline.dev/v1, or by default KUDO's."),
        "templates": texts("The files under templates/, by name."),
    });
    let instance = json!({
        "operatorVersion": open(json!({"name": text("The OperatorVersion to run."), "namespace": text("Its namespace, if that is another.")})),
        "parameters": texts("The values that differ from the defaults."),
        "planExecution": open(json!({"planName": text("Set it to run that plan, and clear it to cancel. It is cleared when the plan ends.")})),
    });
    let number =
        |description: &str| json!({"type": "integer", "format": "int64", "description": description});
    let status = json!({
        "state": text("CONVERGED, FAILED or IN_PROGRESS: how the plans stand that the revision calls for."),
        "revision": number("The revision that is desired. Each accepted change makes a new one."),
        "convergedRevision": number("The last revision whose plans have all completed."),
        "observedGeneration": number("The generation that the conditions are about."),
        "acceptedGeneration": number("The last generation whose spec was put in force."),
        "acceptedOperatorVersion": text("The OperatorVersion that it named."),
        "plan": text("The plan of the current or latest run."),
        "status": text("The status of that run."),
    });
    let instance_columns = vec![
        column("Version", "string", ".spec.operatorVersion.name"),
        column("State", "string", ".status.state"),
        column("Revision", "integer", ".status.revision"),
        column("Converged", "integer", ".status.convergedRevision"),
        column("Plan", "string", ".status.plan"),
        column("Status", "string", ".status.status"),
        column("Ready", "string", &ready("status")),
        column("Reason", "string", &ready("reason")),
    ];
    let version_columns = vec![
        column("Operator", "string", ".spec.operator.name"),
        column("Version", "string", ".spec.version"),
        column("App", "string", ".spec.appVersion"),
    ];
    let operator_columns = vec![column("Description", "string", ".spec.description")];
    vec![
        definition("Operator", operator, json!({}), operator_columns),
        definition("OperatorVersion", version, json!({}), version_columns),
        definition("Instance", instance, status, instance_columns),
    ]
}

fn column(name: &str, value_type: &str, path: &str) -> Value {
    json!({"name": name, "type": value_type, "jsonPath": path})
}

fn open(properties: Value) -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties})
}

fn definition(kind: &str, spec: Value, status: Value, mut columns: Vec<Value>) -> Value {
    let singular = kind.to_lowercase();
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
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
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": open(json!({"spec": open(spec), "status": open(status)}))},
            }],
        },
    })
}
