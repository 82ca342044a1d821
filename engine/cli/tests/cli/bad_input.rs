//! Bad input names the cause and the way out, and records nothing.

use serde_json::json;

use crate::user::User;

const OPERATOR: &str = "name: app
operatorVersion: 1.0.0
tasks:
  - {name: app, kind: Apply, spec: {resources: [app.yaml]}}
plans:
  deploy: {phases: [{name: main, steps: [{name: app, tasks: [app]}]}]}
";
const TEMPLATE: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Name }}\n";

#[test]
fn each_refusal_names_its_cause() {
    let user = User::simulating();
    user.ok("install examples/storefront/cache -n other");
    let mut report = String::new();
    let long = "x".repeat(52);
    for (name, operator, template) in [
        ("unclosed", OPERATOR.into(), format!("{TEMPLATE}{{{{ if .Name }}}}\n")),
        ("unknown-task", OPERATOR.replace("[app]", "[ap]").replace("Apply", "Aply"), TEMPLATE.into()),
        ("unknown-key", OPERATOR.into(), TEMPLATE.replace(".Name", ".Params.NAME")),
    ] {
        user.write(&format!("{name}/operator.yaml"), operator);
        user.write(&format!("{name}/templates/app.yaml"), template);
    }
    user.write("values.yaml", "METRICS: true\n API_REPLICAS: [\n");
    for line in [
        "install unclosed",
        "install unknown-task",
        "install unknown-key",
        "install ./missing",
        "install kafka",
        "install examples/ledger -p API_REPLICA=3 -p METRICS=hunter2",
        "install examples/ledger -p hunter2",
        "install examples/ledger -P values.yaml",
        "install examples/ledger --instance Ledger",
        &format!("install examples/ledger --instance {long}"),
        "update --instance nobody",
        "plan status --instance nobody",
    ] {
        let ran = user.exits(2, line);
        assert_eq!(ran.out, "");
        assert!(!ran.err.contains("hunter2"));
        let told: Vec<_> = ran.err.lines().filter(|line| !line.starts_with("Simulated")).collect();
        report += &format!("$ phaseline {line}\n{}\n\n", told.join("\n"));
    }
    insta::assert_snapshot!("refusals", report);
    assert_eq!(user.json("get instances"), json!([]));
    assert_eq!(user.json("gc"), json!({"removed": []}));
}

#[test]
fn there_is_no_silent_fallback_to_the_simulation() {
    let user = User::new();
    let ran = user.exits(2, "install examples/ledger");
    assert!(ran.err.contains("no usable kubeconfig") && ran.err.contains("--simulate"));

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let cluster = json!([{"name": "c", "cluster": {"server": server}}]);
    let kubeconfig = json!({"current-context": "c", "clusters": cluster, "contexts": [{"name": "c", "context": {"cluster": "c"}}]});
    user.write(".kube/config", kubeconfig.to_string());
    let ran = user.exits(2, "install examples/ledger");
    assert!(ran.err.contains(&server) && ran.err.contains("cannot be reached"), "{}", ran.err);
    assert!(!user.path(".local").exists());
}

#[test]
#[ignore = "needs the test bed"]
fn a_state_folder_refuses_another_cluster() {
    let user = User::on_the_bed();
    user.exits(2, "install ./missing --state s --simulate");
    user.ok("install examples/storefront/cache --state s --create-namespace");
    for line in ["resume --state s --simulate", "get instances --state s --simulate"] {
        assert!(user.exits(2, line).err.contains("belongs to the cluster at https://127.0.0.1"));
    }
}

#[test]
fn input_past_a_limit_is_refused_with_the_limit() {
    let user = User::simulating();
    for (arguments, expected) in crate::oversized::write(&user.path("")) {
        let told = user.exits(2, &arguments).err;
        assert!(told.contains(expected) && told.len() < 5000, "{arguments}: {told:.5000}");
    }
    assert_eq!(user.json("get instances"), json!([]));
}
