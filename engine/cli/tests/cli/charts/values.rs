//! A chart's values and notes at the command line.

use serde_json::json;

use crate::subject::says;
use crate::user::User;

#[test]
fn values_are_kept_until_they_are_changed_and_a_rollback_brings_the_old_ones_back() {
    let user = User::simulating();
    user.write("values.yaml", "\u{feff}replicas: 2 # for now\r\nnotice: from the file\r\n");
    let installed =
        user.exits(0, "install examples/noticeboard --instance it --set notice=hello -f values.yaml");
    says(&(installed.out + &installed.err), &["it: deploy COMPLETE", "http://it.default.svc"]);
    assert_eq!(user.json("get values it"), json!({"notice": "hello", "replicas": 2}));

    says(&user.ok("update it --set-json migration={\"command\":\"true\"}"), &["it: upgrade COMPLETE"]);
    assert_eq!(
        user.json("get values it"),
        json!({"notice": "hello", "replicas": 2, "migration": {"command": "true"}})
    );
    assert_eq!(user.json("get values it --all")["image"], "nginx:1.27");
    user.ok("test it");
    user.ok("rollback it");
    assert_eq!(user.json("get values it"), json!({"notice": "hello", "replicas": 2}));
    assert_eq!(user.ok("get notes it").trim(), "The page is served at http://it.default.svc.");
    user.ok("uninstall it");
}

#[test]
fn a_fault_in_a_template_names_its_file_its_line_and_its_callers() {
    let user = User::simulating();
    user.write_chart("app", "app", "1.0.0");
    user.write("app/templates/_helpers.tpl", "{{ define \"inner\" }}\n\n{{ .Values.no.such }}{{ end }}");
    user.write("app/templates/broken.yaml", "# first\n{{ include \"inner\" . }}");
    let refused = user.exits(2, "install ./app").err;
    says(&refused, &["templates/_helpers.tpl:3", "called from templates/broken.yaml:2"]);
    assert_eq!(user.json("get instances"), json!([]));
}

#[test]
fn the_authors_commands_know_a_chart() {
    let user = User::new();
    assert_eq!(user.ok("package verify examples/noticeboard"), "0 errors, 0 warnings\n");
    says(&user.ok("package graph examples/noticeboard"), &["pre-install", "run each hook"]);
    let rendered = user.ok("package render examples/noticeboard --instance it --set replicas=7");
    says(&rendered, &["replicas: 7", "name: it-migrate", "name: it-test"]);
}

#[test]
fn a_rollback_is_announced_by_its_own_command_and_by_the_status_alone() {
    const NOTE: &str = "Rollback in it: to revision 1 from revision 2";
    let user = User::simulating();
    user.ok("install examples/noticeboard --instance it");
    user.ok("update it --set notice=second");
    says(&user.exits(0, "rollback it").err, &[NOTE]);
    for line in ["update it", "test it"] {
        let said = user.exits(0, line).err;
        assert!(!said.contains(NOTE), "{line}: {said}");
    }
    says(&user.ok("status it"), &[NOTE]);
}

#[test]
fn values_for_one_run_of_a_chart_are_refused_with_the_way_to_set_them() {
    let user = User::simulating();
    user.ok("install examples/noticeboard --instance it");
    let said = user.exits(2, "plan trigger it --name upgrade -p notice=once").err;
    says(&said, &["takes no values of its own", "update NAME --set"]);
    assert!(!said.contains("set values with -p"), "{said}");
}
