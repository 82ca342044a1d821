//! What the docs give people to copy: the job for CI, and Argo CD's health check.

use std::process::Command;

use serde_json::{Value, json};

use super::{comes_to_say, data, instance, write_app, write_fleet};
use crate::controller::{administrator, apply_package, controller, field};
use crate::user::{User, project};

/// The first block of YAML after a heading.
fn recipe(page: &str, heading: &str) -> Value {
    let text = std::fs::read_to_string(project().join(page)).unwrap();
    let (_, section) = text.split_once(heading).unwrap();
    let (_, block) = section.split_once("```yaml").unwrap();
    serde_yaml::from_str(block.split_once("```").unwrap().0).unwrap()
}

#[test]
#[ignore = "needs the test bed"]
fn the_job_comments_on_a_pull_request_and_applies_a_push() {
    let workflow = recipe("docs/fleets.md", "## A job for CI");
    let user = User::on_the_bed();
    let mut runner = User::new();
    runner.options = [&user.options[..], &["--shard".into(), user.namespace().into()]].concat();
    write_app(&runner);
    let environments =
        format!("environments: {{prod: {{instances: {{{}/a: {{values: {{SIZE: 3}}}}}}}}}}", user.namespace());
    write_fleet(&runner, "f", &format!(" [{{name: a, package: ./app}}]\n{environments}"));
    let on = |event: &str| {
        let steps = workflow["jobs"]["fleet"]["steps"].as_array().unwrap();
        let step = steps.iter().find(|step| step["if"] == format!("github.event_name == '{event}'")).unwrap();
        let script = step["run"].as_str().unwrap().replace("${{ github.event.number }}", "7");
        let store = workflow["env"]["PHASELINE_STORE"].as_str().unwrap();
        // In place of GitHub's command, this prints the file that is its last argument.
        let preamble = format!("set -e; export PHASELINE_STORE={store}; gh() {{ cat \"$5\"; }}");
        runner.shell(&format!("{preamble}\n{script}")).exits(0).out
    };

    let comment = on("pull_request");
    assert!(comment.contains("```diff") && comment.contains(r#"size: "3""#), "{comment}");
    assert_eq!(data(&user, "a", "size"), "");
    on("push");
    assert_eq!(data(&user, "a", "size"), "3");
    assert!(!on("pull_request").contains("```diff"));
    assert_eq!(runner.json("plan status a --store cluster")["state"], "CONVERGED");
}

fn as_lua(value: &Value) -> String {
    let table = |items: Vec<String>| format!("{{{}}}", items.join(", "));
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("[====[{text}]====]"),
        Value::Array(items) => table(items.iter().map(as_lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(key, field)| format!("[{key:?}] = {}", as_lua(field))).collect())
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// Argo CD runs its checks in Lua 5.1, with the resource as `obj`.
fn health_in_argo(user: &User, name: &str) -> String {
    let settings = recipe("docs/controller.md", "## Argo CD and Flux");
    let check = settings["data"]["resource.customizations.health.kudo.dev_Instance"].as_str().unwrap();
    let resource = serde_json::from_str(&user.kubectl(&format!("get instance {name} -o json"))).unwrap();
    let script = format!(
        "obj = {}\nlocal function check()\n{check}\nend\nio.write(check().status)",
        as_lua(&resource)
    );
    user.write("check.lua", script);
    let output = Command::new("lua").arg(user.path("check.lua")).output().expect("lua must be on the PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs the test bed"]
fn argos_health_check_passes_only_an_instance_that_is_ready_for_its_present_spec() {
    let user = administrator();
    write_app(&user);
    apply_package(&user, "./app");
    assert_eq!(health_in_argo(&user, "it"), "Progressing");

    let version = field(&user, "it", ".spec.operatorVersion.name");
    let with = |parameters| json!({"operatorVersion": {"name": version}, "parameters": parameters});
    let running = controller(&user, "").until("Serving");
    user.apply(&instance("waiting", with(json!({"WAIT": "true"}))));
    user.apply(&instance("refused", with(json!({"UNKNOWN": "1"}))));
    comes_to_say(&user, "it", "ResourcesReady");
    comes_to_say(&user, "waiting", ": ");
    comes_to_say(&user, "refused", "Refused");
    let found = ["it", "waiting", "refused"].map(|name| health_in_argo(&user, name));
    assert_eq!(found, ["Healthy", "Progressing", "Degraded"]);

    running.signal("TERM").exits(0);
    user.apply(&instance("it", with(json!({"SIZE": "2"}))));
    assert_eq!(health_in_argo(&user, "it"), "Progressing");
}
