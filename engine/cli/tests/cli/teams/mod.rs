//! Fleet files, commands side by side, and the controller as a team's tenants use it.

mod faults;
mod files;
mod handover;
mod plan_runs;
mod recipes;
mod sources;
mod tenants;

use serde_json::{Value, json};

use crate::user::{User, eventually};

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Name }}'}, \
                   data: {size: '{{ .Params.SIZE }}', password: '{{ .Params.PASSWORD }}'} }";

/// A runbook whose `deploy` applies a ConfigMap. With `WAIT`, it then waits for the ConfigMap `go`.
fn app_files() -> [(&'static str, String); 3] {
    let go = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "go"});
    let plan = |steps: Value| json!({"phases": [{"name": "main", "steps": steps}]});
    let operator = json!({
        "apiVersion": "phaseline.dev/v1", "name": "app", "operatorVersion": "1.0.0",
        "tasks": [
            {"name": "map", "kind": "Apply", "spec": {"resources": ["map.yaml"]}},
            {"name": "wait", "kind": "Wait", "spec": {"object": go, "until": "has(self.metadata)"}},
            {"name": "ask", "kind": "Approval", "spec": {"message": "Go on?"}},
        ],
        "plans": {
            "deploy": plan(json!([{"name": "map", "tasks": ["map"]}, {"name": "wait", "tasks": ["wait"], "when": "params.WAIT"}])),
            "backup": plan(json!([{"name": "map", "tasks": ["map"]}])),
            "gated": plan(json!([{"name": "ask", "tasks": ["ask"]}])),
        },
    });
    let parameters = "parameters:\n- {name: SIZE, default: 1}\n- {name: PASSWORD, default: none}\n- {name: WAIT, type: boolean, default: false}\n";
    [
        ("operator.yaml", operator.to_string()),
        ("params.yaml", parameters.into()),
        ("templates/map.yaml", MAP.into()),
    ]
}

fn write_app(user: &User) {
    for (path, text) in app_files() {
        user.write(&format!("app/{path}"), text);
    }
}

fn write_fleet(user: &User, name: &str, instances: &str) {
    user.write(
        "fleet.yaml",
        format!("apiVersion: phaseline.dev/v1\nkind: Fleet\nname: {name}\ninstances:{instances}\n"),
    );
}

/// Each instance of an `apply`'s JSON, with its result.
fn results(output: &str) -> String {
    let report: Value = serde_json::from_str(output).unwrap();
    let line = |each: &Value| format!("{} {}", each["instance"], each["result"]).replace('"', "");
    report["instances"].as_array().unwrap().iter().map(line).collect::<Vec<_>>().join(", ")
}

fn instance(name: &str, spec: Value) -> String {
    json!({"apiVersion": "kudo.dev/v1beta1", "kind": "Instance", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

/// The reason and the message of `Ready`, once the present spec has been seen.
fn readiness(user: &User, name: &str) -> String {
    let it: Value = serde_json::from_str(&user.kubectl(&format!("get instance {name} -o json"))).unwrap();
    let ready = &it["status"]["conditions"][0];
    let is_seen = it["status"]["observedGeneration"] == it["metadata"]["generation"];
    if is_seen {
        format!("{}: {}", ready["reason"], ready["message"]).replace(['"', '\\'], "")
    } else {
        String::new()
    }
}

#[track_caller]
fn comes_to_say(user: &User, name: &str, words: &str) {
    let says = || Some(readiness(user, name)).filter(|said| !said.contains(words)).unwrap_or(words.into());
    eventually(says, words);
}

fn data(user: &User, name: &str, key: &str) -> String {
    user.kubectl(&format!("get configmap {name} --ignore-not-found -o jsonpath={{.data.{key}}}"))
}
