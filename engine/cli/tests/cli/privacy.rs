//! Who can see what, and what text from a package can do to a terminal.

use std::os::unix::fs::PermissionsExt;

use crate::controller::{administrator, apply_package, comes_to, controller};
use crate::http::get;
use crate::user::User;

const VALUE: &str = "m4rker-of-a-value";
const SECRET: &str = "m4rker-of-a-secret";
/// The start of both in base64.
const ENCODED: &str = "bTRya2Vy";

/// `BREAK` puts the value where the template, the YAML parser or the server refuses it.
fn write_package(user: &User) {
    user.write(
        "p/params.yaml",
        "parameters: [{name: VALUE}, {name: BREAK, default: ''}, {name: COUNT, type: integer, default: 1}]",
    );
    user.write(
        "p/operator.yaml",
        "{name: p, operatorVersion: 1.0.0, tasks: [{name: t, kind: Apply, spec: {resources: [a.yaml]}}],
          plans: {deploy: {phases: [{name: p, steps: [{name: s, tasks: [t]}]}]}}}",
    );
    user.write(
        "p/templates/a.yaml",
        r#"{{ $secret := print "m4rker-of" "-a-secret" .Params.COUNT }}
apiVersion: v1
kind: Secret
metadata: {name: s}
stringData: {secret: {{ $secret }}, value: {{ .Params.VALUE }} }
{{ if eq .Params.BREAK "data" }}data: {raw: {{ $secret }}! }{{ end }}
{{ if eq .Params.BREAK "type" }}data: {raw: [{{ $secret }}]}{{ end }}
{{ if eq .Params.BREAK "yaml" }}x: [{{ .Params.VALUE }}: {{ $secret }}: {{ end }}
{{ if eq .Params.BREAK "function" }}{{ b64dec .Params.VALUE }}{{ end }}
{{ if eq .Params.BREAK "range" }}{{ range .Params.VALUE }}{{ end }}{{ end }}
---
apiVersion: v1
kind: Pod
metadata:
  name: p
  annotations: {value: {{ .Params.VALUE }} }
  {{ if eq .Params.BREAK "label" }}labels: {a: "{{ .Params.VALUE }} !"}{{ end }}
spec:
  containers: [{name: c, image: app}]
  {{ if eq .Params.BREAK "number" }}activeDeadlineSeconds: {{ .Params.VALUE }}{{ end }}
"#,
    );
}

#[track_caller]
fn is_clean(text: &str, markers: &[&str]) {
    let leak = text.lines().find(|line| markers.iter().any(|marker| line.contains(marker)));
    assert_eq!(leak, None);
}

fn no_marker_shows(user: &User, failures: usize) {
    write_package(user);
    let serve = user.shell("export RUST_LOG=trace; exec \"$0\" serve --listen 0 $OPTIONS 2>log");
    let log = || std::fs::read_to_string(user.path("log")).unwrap_or_default();
    crate::user::eventually(|| log().contains("Serving "), true);
    let url = log().lines().find_map(|line| line.strip_prefix("Listening on ")).unwrap().to_owned();
    let run = |line: &str| {
        user.shell(&format!("export RUST_LOG=trace; phaseline {line} --instance it 2>&1")).ends()
    };

    assert_eq!(run(&format!("install ./p --create-namespace -p VALUE={VALUE}")).status, 0);
    let diff = run("update -p COUNT=2 --dry-run").out + &run("update -p COUNT=2 --dry-run -o json").out;
    assert!(diff.contains("Secret"), "{diff}");
    is_clean(&diff, &[SECRET, ENCODED]);

    let mut all = run(&format!("update -p COUNT={VALUE}")).out;
    let mut failed = 0;
    for fault in ["data", "type", "yaml", "function", "range", "label", "number"] {
        is_clean(&run(&format!("update -p BREAK={fault} --dry-run")).out, &[SECRET, ENCODED]);
        let ran = run(&format!("update -p BREAK={fault}"));
        failed += usize::from(ran.status != 0);
        all += &(ran.out + &run("plan status").out + &run("plan history -o json").out);
        for path in [
            "/metrics",
            "/v1/instances",
            &format!("/v1/instances/{}/it/history", user.options.get(3).map_or("default", String::as_str)),
        ] {
            all += &get(&url, path).1;
        }
    }
    serve.signal("TERM").exits(0);
    assert!(failed >= failures && log().contains("INFO"), "{failed}");
    is_clean(&(all + &log()), &[VALUE, SECRET, ENCODED]);
}

#[test]
fn no_marker_shows_on_the_simulation() {
    no_marker_shows(&User::simulating(), 3);
}

#[test]
#[ignore = "needs the test bed"]
fn no_marker_shows_on_a_real_server() {
    no_marker_shows(&User::on_the_bed(), 7);
}

#[test]
#[ignore = "needs the test bed"]
fn no_marker_shows_in_an_event_or_the_status_of_an_instance() {
    let user = administrator();
    write_package(&user);
    let running = controller(&user, "").until("Serving");
    apply_package(&user, &format!("./p -p VALUE={VALUE} -p BREAK=label"));
    comes_to(&user, "deploy FATAL_ERROR PlanInFatalError");
    let shown = user.kubectl("get events -o yaml") + &user.kubectl("get instance it -o jsonpath={.status}");
    assert!(shown.contains("Invalid value"), "{shown}");
    is_clean(&(shown + &running.killed().err), &[VALUE, SECRET, ENCODED]);
}

#[test]
fn nobody_else_can_reach_the_state_the_socket_or_an_export() {
    let user = User::simulating();
    user.shell("umask 0; mkdir open; phaseline install examples/storefront/cache --state open; phaseline export open/all --state open").exits(0);
    let _serve = user.shell("umask 0; exec \"$0\" serve --simulate --state open").until("Serving");
    let entries = std::fs::read_dir(user.path("open")).unwrap().map(|entry| entry.unwrap().path());
    for path in entries.chain([user.path("open/run/socket")]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o77, 0, "{path:?}");
    }
}

#[test]
fn control_characters_are_spelt_out() {
    const EVIL: &str = r#""x\e[2J\x9b\r\u202e\"]; y""#;
    let user = User::simulating();
    user.write("p/params.yaml", format!("parameters: [{{name: {EVIL}, default: {EVIL}}}]"));
    user.write(
        "p/templates/a.yaml",
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{a: {EVIL}}} }}"),
    );
    user.write(
        "p/operator.yaml",
        format!(
            "{{name: p, operatorVersion: 1.0.0, description: {EVIL}, {EVIL}: 1, tasks: [{{name: {EVIL}, kind: Apply, spec: {{resources: [a.yaml]}} }}],
              plans: {{deploy: {{phases: [{{name: {EVIL}, steps: [{{name: {EVIL}, tasks: [{EVIL}]}}]}}]}} }} }}"
        ),
    );
    user.write("faults.yaml", format!("requests: [{{verb: apply, error: fatal, message: {EVIL}}}]"));
    user.write("q/operator.yaml", "name: \x1b[2J\n");
    let local = [
        "package verify p",
        "package verify q",
        "package render p",
        "package graph p",
        "package graph p --format dot",
        "catalog search --catalog .",
    ];
    let stateful = [
        "install ./p --dry-run",
        "install ./p --faults faults.yaml",
        "plan status",
        "plan history",
        "plan history --timeline",
        "get params",
        "plan retry",
    ];
    let lines =
        local.map(String::from).into_iter().chain(stateful.map(|line| format!("{line} --instance it")));
    for line in lines {
        for format in ["-o text", "-o yaml", "-o json --log-format json"] {
            let ran = user.shell(&format!("RUST_LOG=phaseline=debug phaseline {line} {format} 2>&1")).ends();
            assert!(
                !ran.out.is_empty() && !ran.out.contains(['\x1b', '\u{9b}', '\r', '\u{202e}']),
                "{line} {format}: {:?}",
                ran.out
            );
        }
    }
}
