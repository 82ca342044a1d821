//! The commands as a Helm user types them.

use serde_json::json;

use crate::user::User;

const PARAMS: &str = "apiVersion: kudo.dev/v1beta1\nparameters: [{name: COLOUR, default: red}]";
const SETTINGS: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: '{{ .Name }}'}
data: {colour: '{{ .Params.COLOUR }}', version: '{{ .OperatorVersion }}'}";

/// Has versions 1.0.0 and 2.0.0 of a package, in `catalog/1` and `catalog/2`.
fn author() -> User {
    let user = User::simulating();
    for major in [1, 2] {
        let operator = format!(
            "apiVersion: kudo.dev/v1beta1
name: paint
operatorVersion: {major}.0.0
tasks: [{{name: app, kind: Apply, spec: {{resources: [settings.yaml]}}}}]
plans: {{deploy: {{phases: [{{name: main, steps: [{{name: app, tasks: [app]}}]}}]}}}}"
        );
        user.write(&format!("catalog/{major}/operator.yaml"), operator);
        user.write(&format!("catalog/{major}/params.yaml"), PARAMS);
        user.write(&format!("catalog/{major}/templates/settings.yaml"), SETTINGS);
    }
    user
}

fn with_shop() -> User {
    let user = author();
    user.ok("install catalog/1 --instance shop --catalog catalog");
    user
}

#[test]
fn a_query_answers_as_the_command_that_it_stands_for() {
    let user = with_shop();
    user.ok("install catalog/1 --instance other -n elsewhere");
    for (spelling, command) in [
        ("list", "get instances"),
        ("ls -a -A", "get instances -A"),
        ("status shop --kube-context any", "plan status --instance shop"),
        ("status --instance shop", "plan status shop"),
        ("history shop", "get revisions --instance shop"),
        ("plan history shop", "plan history --instance shop"),
        ("get params shop", "get params --instance shop"),
        ("get objects shop", "get objects --instance shop"),
    ] {
        assert_eq!(user.json(spelling), user.json(command), "{spelling}");
    }
    assert_eq!(user.ok("history shop -o table"), user.ok("get revisions shop"));
    assert_eq!(user.ok("list -q"), "shop\n");
    assert_eq!(user.json("list -q -A"), json!(["shop", "other"]));
}

#[test]
fn history_keeps_the_latest_revisions() {
    let user = with_shop();
    user.ok("update shop -p COLOUR=blue");
    user.ok("upgrade shop catalog/2");
    for (max, expected) in [(0, vec![]), (2, vec![2, 3]), (9, vec![1, 2, 3])] {
        let revisions = user.json(&format!("history shop --max {max}"));
        let numbers: Vec<_> = revisions.as_array().unwrap().iter().map(|it| it["revision"].clone()).collect();
        assert_eq!(numbers, expected);
    }
}

#[test]
fn diff_is_a_dry_run_however_it_is_spelled() {
    let user = with_shop();
    user.write("blue.yaml", "COLOUR: blue");
    let before = user.ok("export");
    let update = user.json("update --instance shop -p COLOUR=blue --dry-run");
    assert_eq!(update["changes"][0]["after"]["data"], json!({"colour": "blue", "version": "1.0.0"}));
    for line in ["diff shop -p COLOUR=blue", "diff --instance shop -P blue.yaml"] {
        assert_eq!(user.json(line), update, "{line}");
    }
    let upgrade = user.json("upgrade catalog/2 --instance shop --dry-run");
    assert_eq!(upgrade["changes"][0]["after"]["data"]["version"], "2.0.0");
    for line in [
        "diff shop catalog/2",
        "diff catalog/2 --instance shop",
        "diff upgrade shop catalog/2",
        "diff -n default upgrade shop catalog/2 --install",
        "diff upgrade catalog/2 --instance shop",
        "diff upgrade shop",
        "diff shop --version 2.0.0",
    ] {
        assert_eq!(user.json(line), upgrade, "{line}");
    }
    assert_eq!(user.ok("export"), before);
}

#[test]
fn diff_can_tell_by_its_exit_status() {
    let user = with_shop();
    for line in ["diff shop --exit-code", "diff shop catalog/1 --exit-code"] {
        assert!(user.ok(line).contains("No plan would run"));
    }
    assert!(user.exits(1, "diff shop -p COLOUR=blue --exit-code").out.contains("blue"));
    user.exits(2, "diff nobody --exit-code");
}

#[test]
fn diff_previews_an_install_only_if_asked() {
    let user = author();
    user.exits(2, "diff shop catalog/1");
    let install = user.json("install catalog/1 --instance shop -p COLOUR=blue --dry-run");
    for option in ["--install", "--allow-unreleased"] {
        let preview = user.json(&format!("diff upgrade shop catalog/1 -p COLOUR=blue {option}"));
        assert_eq!(preview["runs"], install["runs"]);
        assert_eq!(preview["changes"][0]["action"], "create");
        assert_eq!(preview["changes"][0]["after"]["data"]["colour"], "blue");
    }
    assert!(!user.path(".local").exists());
}

#[test]
fn uninstall_ignores_a_missing_instance_only_if_asked() {
    let user = author();
    assert_eq!(user.ok("uninstall shop --ignore-not-found"), "");
    for word in ["uninstall", "un", "del", "delete"] {
        user.ok("install catalog/1 --instance shop");
        assert_eq!(user.json(&format!("{word} shop --ignore-not-found"))["uninstalled"], true);
    }
    user.exits(2, "uninstall shop");
    user.exits(2, "uninstall shop --ignore-not-found --faults missing.yaml");
}

#[test]
fn the_spellings_work_through_the_process_that_holds_the_state() {
    let user = with_shop();
    let _serve = user.start("serve --check-interval 0s").until("Serving");
    assert!(user.exits(0, "uninstall nobody --ignore-not-found").err.contains("Nothing to uninstall"));
    assert!(user.exits(1, "diff new catalog/1 --install --exit-code").out.contains("create"));
    assert_eq!(user.json("upgrade catalog/2 --instance shop")["operatorVersion"], "2.0.0");
}

#[test]
fn a_line_that_is_unclear_is_refused() {
    let user = with_shop();
    for (line, cause) in [
        ("status", "<NAME>"),
        ("uninstall shop --instance other", "cannot be used with"),
        ("upgrade catalog/2", "--instance NAME"),
        ("diff catalog/2", "--instance NAME"),
        ("upgrade shop catalog/2 --instance shop", "at most one package"),
        ("diff shop catalog/1 catalog/2", "at most one package"),
        ("diff shop --install", "needs a package"),
        ("diff shop catalog/2 --regenerate", "cannot go with"),
    ] {
        let said = user.exits(2, line).err;
        assert!(said.contains(cause), "{line}: {said}");
    }
    assert_eq!(user.json("history shop").as_array().unwrap().len(), 1);
}
