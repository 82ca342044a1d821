//! The CustomResourceDefinitions.

use serde_json::{Value, json};

/// What `status.observedGeneration` is until the controller has seen a resource. Tools such as kstatus take a
/// resource that lacks it to be current.
pub(super) const UNSEEN: i64 = -1;

/// The definitions of Operator, OperatorVersion, Instance and PlanRun. They keep fields that they do not
/// know, so that whatever was written for KUDO's is accepted, and the controller can name a mistyped one.
pub fn definitions() -> Vec<Value> {
    let operator = open_object(json!({"description": text("What the operator does.")}));
    let version = open_object(json!({
        "operator": open_object(json!({"name": text("The package's name.")})),
        "version": text("The operator's version."),
        "appVersion": text("The version of the application."),
        "apiVersion": text("The format of the tasks and plans: phaseline.dev/v1, or by default KUDO's."),
        "templates": texts("The files under templates/, by name."),
    }));
    let ready = |field| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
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
    let run_columns = vec![
        column("Instance", "string", ".spec.instance"),
        column("Action", "string", ".spec.action"),
        column("Plan", "string", ".spec.plan"),
        column("Status", "string", ".status.status"),
    ];
    vec![
        definition("kudo.dev/v1beta1", "Operator", operator, None, operator_columns),
        definition("kudo.dev/v1beta1", "OperatorVersion", version, None, version_columns),
        definition(
            "kudo.dev/v1beta1",
            "Instance",
            instance_spec(),
            Some(instance_status()),
            instance_columns,
        ),
        definition("phaseline.dev/v1", "PlanRun", plan_run_spec(), Some(plan_run_status()), run_columns),
    ]
}

pub(super) fn instance_spec() -> Value {
    let mut values =
        json!({"type": "object", "nullable": true, "x-kubernetes-preserve-unknown-fields": true});
    values["description"] = "A chart's values, or a package's parameters with their own types.".into();
    open_object(json!({
        "operatorVersion": open_object(json!({"name": text("The OperatorVersion to run."), "namespace": text("Its namespace, if that is another.")})),
        "source": text("In place of operatorVersion: the URL of a package or chart, oci://HOST/PATH/NAME, or a name in the catalogs."),
        "parameters": texts("The values that differ from the defaults."),
        "values": values,
        "valuesFrom": {
            "type": "object",
            "nullable": true,
            "description": "Values that come from Secrets of this namespace. A chart's is named by its path.",
            "additionalProperties": open_object(json!({"secret": text("The Secret's name."), "key": text("The key in it.")})),
        },
        "serviceAccountName": text("The account of this namespace as which the controller acts for the Instance."),
        "catalogs": {"type": "array", "items": {"type": "string"}, "description": "Where to look for the source and its children by name."},
        "version": text("The versions of the source to accept, such as ^1.2."),
        "appVersion": text("The versions of the application to accept."),
        "channel": text("The channel whose versions to accept."),
        "autoUpgrade": choice("The largest step that a check takes without asking.", &["never", "patch", "minor", "major"]),
        "onFailure": choice("What the instance does when a change fails.", &["hold", "rollback"]),
        "schedules": texts("When plans run by themselves, by plan: five-field cron, or an interval such as @every 5m."),
        "windows": {"type": "array", "items": {"type": "string"}, "description": "When automatic upgrades and disruptive plans may start, each as CRON=DURATION."},
        "timeZone": text("The time zone of the schedules and windows, such as Europe/Berlin. The default is UTC."),
        "drift": choice("What is done when somebody else edits or deletes one of its objects.", &["ignore", "report", "repair"]),
        "planExecution": open_object(json!({
            "planName": text("Set it to run that plan, and clear it to cancel. It is cleared when the plan ends."),
            "uid": text("The controller sets it, to tell one request from the next."),
        })),
    }))
}

fn instance_status() -> Value {
    json!({
        "state": text("CONVERGED, FAILED or IN_PROGRESS: how the plans stand that the revision calls for."),
        "revision": number("The revision that is desired. Each accepted change makes a new one."),
        "convergedRevision": number("The last revision whose plans have all completed."),
        "operatorVersion": text("The version of the package or chart in that revision."),
        "acceptedGeneration": number("The last generation whose spec was put in force."),
        "acceptedOperatorVersion": text("The OperatorVersion that it named, or a digest of its source."),
        "acceptedRevision": number("The revision that it came to."),
        "plan": text("The plan of the current or latest run."),
        "status": text("The status of that run."),
        "nextWindow": text("When its next window opens."),
    })
}

pub(super) fn plan_run_spec() -> Value {
    let properties = json!({
        "instance": text("The Instance, in this namespace."),
        "action": choice("What to do.", &["trigger", "retry", "cancel", "approve", "reject", "rollback"]),
        "plan": text("For trigger: the plan."),
        "parameters": texts("For trigger: values for this run alone."),
        "step": text("For approve and reject: the step that waits, if there are several."),
        "run": number("For approve and reject: refuse unless it is this run that waits."),
        "comment": text("For approve and reject: a remark for the history."),
        "revision": number("For rollback: the revision to go back to. By default it is the last converged one before the present."),
        "now": {"type": "boolean", "description": "For trigger and retry: wait for no window. A retry then also starts what waits for one."},
        "force": {"type": "boolean", "description": "For trigger, cancel and rollback: what --force does."},
    });
    let mut spec = open_object(properties);
    spec["required"] = json!(["instance", "action"]);
    spec["x-kubernetes-validations"] =
        json!([{"rule": "self == oldSelf", "message": "a PlanRun cannot be changed; make another"}]);
    spec
}

fn plan_run_status() -> Value {
    json!({
        "status": text("PENDING, IN_PROGRESS, COMPLETE, FATAL_ERROR or CANCELLED."),
        "message": text("Why it waits, or how it failed."),
    })
}

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn texts(description: &str) -> Value {
    json!({"type": "object", "nullable": true, "additionalProperties": {"type": "string"}, "description": description})
}

fn choice(description: &str, words: &[&str]) -> Value {
    json!({"type": "string", "enum": words, "description": description})
}

fn number(description: &str) -> Value {
    json!({"type": "integer", "format": "int64", "description": description})
}

fn column(name: &str, value_type: &str, path: &str) -> Value {
    json!({"name": name, "type": value_type, "jsonPath": path})
}

/// An object that keeps the fields which its schema does not name.
fn open_object(properties: Value) -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties})
}

/// `status` has the properties of a status that the controller writes.
fn definition(
    api_version: &str,
    kind: &str,
    spec: Value,
    status: Option<Value>,
    mut columns: Vec<Value>,
) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let singular = kind.to_lowercase();
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
    let subresources = if status.is_some() { json!({"status": {}}) } else { json!({}) };
    let status = match status {
        Some(mut properties) => {
            properties["observedGeneration"] = number("The generation that the conditions are about.");
            properties["observedGeneration"]["default"] = UNSEEN.into();
            let mut status = open_object(properties);
            status["default"] = json!({"observedGeneration": UNSEEN});
            status
        }
        None => open_object(json!({})),
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{singular}s.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "singular": singular, "plural": format!("{singular}s")},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": subresources,
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": open_object(json!({"spec": spec, "status": status}))},
            }],
        },
    })
}
