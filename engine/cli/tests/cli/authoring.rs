//! The commands that need no cluster, and the manners of the program.

use serde_json::json;

use crate::corpus::corpus;
use crate::user::{User, binary};

const OPERATOR: &str = r#"name: app
operatorVersion: 1.0.0
maintainer: me
tasks:
  - {name: app, kind: Apply, spec: {resources: [app.yaml, old.yaml, confg.yaml]}}
  - {name: app, kind: Dummy}
  - {name: broken, kind: Apply, spec: {resources: [open.yaml]}}
  - {name: db, kind: KudoOperator, spec: {package: ./db, parameterFile: db.yaml}}
  - {name: loop, kind: KudoOperator, spec: {package: ./loop}}
plans:
  deploy:
    strategy: paralel
    phases: [{name: main, steps: [{name: all, tasks: [app, brokn, db, loop]}]}]
"#;
const PLAN: &str = "plans: {deploy: {phases: [{name: p, steps: [{name: s, tasks: [t]}]}]}}";

#[test]
fn verify_reports_everything_at_once() {
    let user = User::new();
    for (path, text) in [
        ("operator.yaml", OPERATOR),
        (
            "params.yaml",
            "parameters:\n  - {name: SIZE, type: integer, default: big}\n  - {name: NAME, default: x, trigger: deplyo}\n",
        ),
        ("templates/app.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Params.NAM }}\n"),
        ("templates/config.yaml", ""),
        (
            "templates/old.yaml",
            "apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\nmetadata: {name: a}\n",
        ),
        ("templates/open.yaml", "{{ if .Name }}\n"),
        ("templates/db.yaml", "PASWORD: x\n"),
        ("db/operator.yaml", "{name: db, operatorVersion: 1.0.0, plans: {deploy: {}}}"),
        ("db/params.yaml", "parameters: [{name: PASSWORD}]"),
        (
            "loop/operator.yaml",
            &format!(
                "name: loop\noperatorVersion: 1.0.0\ntasks: [{{name: t, kind: KudoOperator, spec: {{package: ../}}}}]\n{PLAN}"
            ),
        ),
    ] {
        user.write(&format!("app/{path}"), text);
    }
    insta::assert_snapshot!("verify", user.exits(2, "package verify app").out);
    let data: serde_json::Value =
        serde_json::from_str(&user.exits(2, "package verify app -o json").out).unwrap();
    assert_eq!((&data["valid"], data["errors"][0]["line"].is_u64()), (&json!(false), true));
}

#[test]
fn verify_warns_of_what_is_unused_and_of_a_child_that_no_upgrade_reaches() {
    let user = User::new();
    user.ok("package new app");
    user.ok("package new app/db");
    user.write(
        "app/templates/app.yaml",
        "apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\nmetadata: {name: a}\n",
    );
    user.write(
        "app/operator.yaml",
        "name: app\noperatorVersion: 1.0.0\ntasks:\n- {name: t, kind: KudoOperator, spec: {package: ./db}}
- {name: app, kind: Apply, spec: {resources: [app.yaml]}}\n- {name: idle, kind: Dummy}
plans:\n  deploy: {phases: [{name: p, steps: [{name: s, tasks: [t, app]}]}]}\n  upgrade: {}\n",
    );
    insta::assert_snapshot!("verify_warnings", user.ok("package verify app"));
}

#[test]
#[ignore = "needs the corpus"]
fn no_published_package_has_an_error() {
    for package in std::fs::read_dir(corpus()).unwrap() {
        let subject = format!("{} --catalog {}", package.unwrap().path().display(), corpus().display());
        assert_eq!(User::new().json(&format!("package verify {subject}"))["errors"], json!([]));
    }
}

#[test]
fn render_takes_in_the_children_and_leaves_no_state() {
    let user = User::new();
    let list =
        user.json("package render examples/storefront --instance s -p LEDGER_REPLICAS=7 -p CACHE=false");
    let deployments = list["items"].as_array().unwrap().iter().filter(|it| it["kind"] == "Deployment");
    let deployments: Vec<_> = deployments.map(|it| it["metadata"]["name"].as_str().unwrap()).collect();
    assert_eq!(deployments, ["s-ledger-api", "s-web"]);
    assert!(list.to_string().contains(r#""replicas":7"#));
    assert!(user.exits(2, "package render examples/ledger --plan bakup").err.contains("backup"));
    assert!(!user.path(".local").exists());
}

#[test]
fn graphs_show_children_and_keep_names_as_text() {
    let user = User::new();
    let name = r#""a\"] --> b; <i>&\\""#;
    user.write(
        "p/operator.yaml",
        format!(
            "name: p\noperatorVersion: 1.0.0\ntasks: [{{name: t, kind: Dummy}}]\n{}",
            PLAN.replace("name: s", &format!("name: {name}"))
        ),
    );
    let lines = ["examples/storefront --plan backup", "p", "p --format dot"];
    insta::assert_snapshot!("graphs", lines.map(|line| user.ok(&format!("package graph {line}"))).join("\n"));
}

#[test]
fn a_scenario_that_hangs_or_is_misspelt_cannot_pass() {
    let user = User::new();
    user.ok("package new app");
    user.write(
        "app/tests/hangs.yaml",
        "steps:\n- faults: {pods: [{outcome: never-ready}]}\n- install: {wait: false}\n- until: never said\n",
    );
    assert!(user.exits(1, "package test app --update").out.contains("hangs.yaml: failed"));
    user.write("app/tests/hangs.yaml", "steps:\n- instal\n");
    let told = user.exits(2, "package test app").err;
    assert!(told.contains("hangs.yaml:2") && told.contains("did you mean \"install\""), "{told}");
    assert!(user.exits(2, "package new app").err.contains("exists"));
}

#[test]
fn it_is_a_kubectl_plugin_completes_and_minds_its_output() {
    let user = User::new();
    std::os::unix::fs::symlink(binary(), user.path("kubectl-phaseline")).unwrap();
    assert!(
        user.shell("./kubectl-phaseline install --help")
            .exits(0)
            .out
            .contains("kubectl phaseline install ./kafka")
    );
    for shell in ["bash", "zsh", "fish"] {
        assert!(user.ok(&format!("completions {shell}")).contains("dry-run"));
    }
    let closed = user.shell("{ sleep 0.2; phaseline completions bash; echo $? >&2; } | true").exits(0);
    assert_eq!(closed.err, "0\n");
}

#[test]
#[ignore = "needs Python, for a terminal"]
fn a_terminal_gets_colour_unless_it_says_no() {
    let user = User::new();
    let terminal = "python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' \"$0\" package verify nothing";
    let has_colour =
        |setting| user.shell(&format!("TERM=xterm {setting} {terminal}")).exits(0).out.contains("\x1b[31m");
    assert_eq!(["", "NO_COLOR=1"].map(has_colour), [true, false]);
}
