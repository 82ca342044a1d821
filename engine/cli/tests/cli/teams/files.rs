//! `apply` on the simulated cluster: what a file may say, and what is printed.

use serde_json::{Value, json};

use super::{app_files, results, write_app, write_fleet};
use crate::user::User;

fn user() -> User {
    let user = User::simulating();
    write_app(&user);
    user
}

fn size_of(user: &User, name: &str) -> Value {
    user.json(&format!("get params {name}"))["SIZE"].clone()
}

#[test]
fn the_example_is_previewed_applied_and_changed_by_its_environment() {
    let user = User::simulating();
    let apply = "apply -f examples/fleet/fleet.yaml";
    let first = user.exits(1, &format!("{apply} --dry-run --exit-code")).out;
    assert!(first.contains("2 of 2 instances would change"), "{first}");
    assert_eq!(user.json("get instances -A"), json!([]));
    insta::assert_snapshot!("apply", user.ok(apply));
    user.ok(&format!("{apply} --dry-run --exit-code"));
    insta::assert_snapshot!("apply_markdown", user.ok(&format!("{apply} --env prod --dry-run --markdown")));
    assert_eq!(results(&user.ok(&format!("{apply} --env prod -o json"))), "books converged, board unchanged");
    assert_eq!(user.json("get instances -A")[0]["managedBy"], "fleet shop");
}

#[test]
fn an_edit_of_a_child_that_is_named_by_its_path_is_applied() {
    let user = user();
    let parent = "
apiVersion: phaseline.dev/v1
name: parent
operatorVersion: 1.0.0
tasks: [{name: app, kind: Child, spec: {package: ../app}}]
plans: {deploy: {phases: [{name: main, steps: [{name: app, tasks: [app]}]}]}}";
    user.write("parent/operator.yaml", parent);
    write_fleet(&user, "f", " [{name: a, package: ./parent}]");
    let apply = || results(&user.ok("apply -f fleet.yaml -o json"));
    assert_eq!([apply(), apply()], ["a converged", "a unchanged"]);

    let [_, (path, parameters), _] = app_files();
    user.write(&format!("app/{path}"), parameters.replace("default: 1", "default: edited"));
    user.exits(1, "apply -f fleet.yaml --dry-run --exit-code");
    assert_eq!([apply(), apply()], ["a converged", "a unchanged"]);
    assert_eq!(size_of(&user, "a-app"), "edited");
}

#[test]
fn the_comment_for_a_large_fleet_is_not_too_long_for_github() {
    let user = user();
    let entry = |number| format!("\n  - {{name: {}-{number}, package: ./app}}", "a".repeat(40));
    write_fleet(&user, "f", &(0..320).map(entry).collect::<String>());
    let comment = user.ok("apply -f fleet.yaml --dry-run --markdown");
    assert!(comment.starts_with("### Fleet f: 320 of 320 instances would change.\n"));
    assert!(comment.ends_with("The dry run without --markdown has it all.\n"));
    assert!((60_000..=65_536).contains(&comment.len()), "{}", comment.len());
}

#[test]
fn every_fault_of_a_file_is_named_with_its_line_and_nothing_changes() {
    let user = user();
    user.write("list.yaml", "- a\n");
    let instances = "
  - {name: a, package: ./app, needs: [b]}
  - {name: b, package: ./app, needs: [default/a], vaules: {}}
  - {name: a, package: ./app}
  - {name: C, package: ./app, needs: [dbb], onFailure: undo}
  - {name: db, valueFiles: [gone.yaml, list.yaml], values: {A: 1, A: 2}}
  - {name: e, package: ./app, values: {A: 1}, valuesFrom: {A: {secret: s, key: k}, B: {secret: other/s, key: k}}}
environments:
  prod: {contxt: x, instances: {default/z: {}}}";
    write_fleet(&user, "f", instances);
    insta::assert_snapshot!("fleet_faults", user.exits(2, "apply -f fleet.yaml").err);

    write_fleet(
        &user,
        "f",
        "\n  - {name: a, package: ./app}\n  - {name: b, package: ./app, needs: [a], values: {SIZ: 1}}",
    );
    let refused = user.exits(2, "apply -f fleet.yaml").err;
    assert!(refused.contains("fleet.yaml:6: default/b: there is no parameter \"SIZ\""), "{refused}");
    assert!(user.exits(2, "apply -f fleet.yaml --env prod").err.contains("there is no environment \"prod\""));
    assert_eq!(user.json("get instances -A"), json!([]));
}

#[test]
fn values_are_exact_and_come_in_order_however_the_file_was_saved() {
    let user = user();
    user.write("ci/one.yaml", "\u{feff}SIZE: 1.10\r\n");
    let text = "\u{feff}apiVersion: phaseline.dev/v1 # ours\nkind: Fleet\nname: f\nx-app: &app {package: ../app}\ninstances:\n\
                - {<<: *app, name: a, valueFiles: [one.yaml]}\n- {<<: *app, name: b, valueFiles: [one.yaml], values: {SIZE: 2}}\n\
                environments:\n  prod:\n    instances:\n      a: {values: {SIZE: 3}}\n      b: {enabled: false}\n";
    user.write("ci/fleet.yaml", text.replace('\n', "\r\n"));
    user.ok("apply -f ci/fleet.yaml");
    assert_eq!([size_of(&user, "a"), size_of(&user, "b")], ["1.10", "2"]);
    assert_eq!(
        results(&user.ok("apply -f ci/fleet.yaml --env prod --prune -o json")),
        "a converged, b uninstalled"
    );
    assert_eq!(size_of(&user, "a"), "3");
    user.ok("update a -p PASSWORD=by-hand");
    write_fleet(&user, "f", " [{name: a, package: app}]");
    user.ok("apply -f fleet.yaml");
    assert_eq!(user.json("get params a"), json!({"SIZE": "1", "PASSWORD": "none", "WAIT": "false"}));
}

#[test]
fn a_prune_keeps_to_its_own_fleet_and_never_takes_all_unless_told() {
    let user = user();
    user.ok("install ./app --instance by-hand");
    write_fleet(&user, "other", " [{name: theirs, package: ./app}]");
    user.ok("apply -f fleet.yaml");
    write_fleet(&user, "f", " [{name: theirs, package: ./app}]");
    assert!(user.exits(2, "apply -f fleet.yaml").err.contains("is managed by the fleet other"));
    write_fleet(&user, "f", " [{name: a, package: ./app}]");
    user.ok("apply -f fleet.yaml --prune");
    user.ok("apply -f fleet.yaml --prune -n second");

    for instances in [" []", " [{name: a, namespace: defualt, package: ./app}]"] {
        write_fleet(&user, "f", instances);
        assert!(user.exits(2, "apply -f fleet.yaml --prune").err.contains("--prune-all"));
    }
    for text in ["", "# nothing\n", "apiVersion: phaseline.dev/v1\nkind: Fleet\nname: f\ninstances:\n"] {
        user.write("fleet.yaml", text);
        user.exits(2, "apply -f fleet.yaml --prune --prune-all");
    }
    write_fleet(&user, "f", " []");
    assert_eq!(results(&user.ok("apply -f fleet.yaml --prune --prune-all -o json")), "a uninstalled");
    let left = user.json("get instances -A");
    let left: Vec<_> = left
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{}/{}", it["namespace"], it["instance"]).replace('"', ""))
        .collect();
    assert_eq!(left, ["default/by-hand", "default/theirs", "second/a"]);
}

#[test]
fn a_timeout_says_how_far_each_has_got_and_prunes_nothing() {
    let user = user();
    write_fleet(&user, "f", " [{name: a, package: ./app}, {name: old, package: ./app}]");
    user.ok("apply -f fleet.yaml");
    let instances = " [{name: a, package: ./app, values: {WAIT: true}}, {name: b, package: ./app, needs: [a]}, {name: c, package: ./app}]";
    write_fleet(&user, "f", instances);
    let report = user.exits(3, "apply -f fleet.yaml --prune --timeout 5s -o json").out;
    assert_eq!(results(&report), "a unfinished, b not-started, c converged, old not-started");
}

#[test]
fn a_prune_leaves_another_environments_instances_and_one_from_a_hand_is_named() {
    let user = user();
    user.ok("install ./app --instance shared");
    let instances = "
  - {name: shared, package: ./app}
  - {name: live, package: ./app, enabled: false}
environments:
  prod: {instances: {default/live: {enabled: true}}}
  trial: {}";
    write_fleet(&user, "f", instances);
    let first = user.exits(0, "apply -f fleet.yaml --env prod").err;
    assert!(first.contains("default/shared: it was installed by hand"), "{first}");
    for environment in [" --env trial", ""] {
        let warned = user.exits(0, &format!("apply -f fleet.yaml --prune{environment}")).err;
        assert!(
            warned.contains("default/live is not pruned, because it was applied with --env prod"),
            "{warned}"
        );
    }
    write_fleet(&user, "f", &instances.replace("enabled: true", "enabled: false"));
    let pruned = user.ok("apply -f fleet.yaml --prune --env prod -o json");
    assert!(results(&pruned).ends_with(", live uninstalled"), "{pruned}");
    assert_eq!(user.ok("list -q"), "shared\n");
}

#[test]
fn an_uninstall_that_has_failed_is_completed_only_by_a_prune() {
    let user = user();
    let both = " [{name: a, package: ./app}, {name: b, package: ./app}]";
    write_fleet(&user, "f", both);
    user.ok("apply -f fleet.yaml");
    write_fleet(&user, "f", " [{name: a, package: ./app}]");
    user.write("faults.yaml", "requests: [{verb: delete, name: b, error: fatal}]");
    user.exits(1, "apply -f fleet.yaml --prune --faults faults.yaml");
    write_fleet(&user, "f", both);
    let failed = user.exits(1, "apply -f fleet.yaml").out;
    assert!(failed.contains("a prune has begun to uninstall it"), "{failed}");
    let warned = user.exits(0, "apply -f fleet.yaml --prune").err;
    assert!(warned.contains("it has been uninstalled, and is installed anew"), "{warned}");
}

#[test]
fn a_charts_notes_hide_a_value_from_a_secret() {
    let user = user();
    user.write("login/Chart.yaml", "{apiVersion: v2, name: login, version: 1.0.0}");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {key: aHVudGVy}}";
    user.write("login/templates/secret.yaml", secret);
    user.write("site/Chart.yaml", "{apiVersion: v2, name: site, version: 1.0.0}");
    user.write("site/templates/NOTES.txt", "Log in with {{ .Values.password }}.");
    let instances = "
  - {name: login, package: ./login}
  - {name: site, package: ./site, needs: [login], valuesFrom: {password: {secret: login, key: key}}}";
    write_fleet(&user, "f", instances);
    user.ok("apply -f fleet.yaml");
    assert_eq!(user.ok("get notes site").trim(), "Log in with (hidden).");
}
