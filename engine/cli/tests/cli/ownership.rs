//! Whose instance it is, and how long its generated values last.

use serde_json::json;

use crate::user::User;

/// The instance `a` of the scaffold, which has a random password, in the folder `first`.
fn installed_on_the_bed() -> User {
    let user = User::on_the_bed();
    user.ok("package new app");
    user.ok("install ./app --instance a --create-namespace --state first");
    user
}

fn password(user: &User) -> String {
    user.kubectl("get secret a -o jsonpath={.data.PASSWORD}")
}

#[test]
#[ignore = "needs the test bed"]
fn a_second_folder_changes_nothing_until_it_adopts() {
    let user = installed_on_the_bed();
    let generated = password(&user);
    let pods = || user.kubectl("get pods -o jsonpath={.items[*].metadata.uid}");
    let running = pods();

    let told = user.exits(2, "install ./app --instance a -p GREETING=Mine --state second").err;
    assert!(told.contains("--state first on host "), "{told}");
    assert!(told.contains("install --adopt"), "{told}");
    assert_eq!(user.kubectl(r"get configmap a -o jsonpath={.data.index\.html}"), "Hello");
    user.exits(2, "export --state second");

    let adopted = user.json("install ./app --instance a --adopt --state second");
    assert_eq!(adopted["state"], "CONVERGED");
    assert_eq!(password(&user), generated);
    assert_eq!(pods(), running);

    user.exits(1, "update --instance a -p GREETING=Stale --state first");
    assert_eq!(user.kubectl(r"get configmap a -o jsonpath={.data.index\.html}"), "Hello");
}

#[test]
#[ignore = "needs the test bed"]
fn objects_that_were_kept_are_adopted_with_their_password_until_it_is_regenerated() {
    let user = installed_on_the_bed();
    let generated = password(&user);
    user.ok("uninstall --instance a --keep-objects --state first");
    assert_eq!(user.json("get instances --state first"), json!([]));
    assert_eq!(user.kubectl("get deployment a -o name"), "deployment.apps/a\n");

    user.ok("install ./app --instance a --adopt --state second");
    assert_eq!(password(&user), generated);
    user.ok("update --instance a --regenerate --state second");
    assert_ne!(password(&user), generated);
}

#[test]
fn regenerating_makes_a_revision_and_runs_deploy() {
    let user = User::simulating();
    user.ok("package new app");
    user.ok("install ./app --instance a");
    let preview = user.ok("update --instance a --regenerate --dry-run");
    assert!(preview.contains("a: change Secret a\n"), "{preview}");
    assert_eq!(user.json("update --instance a --regenerate")["revision"], 2);
    assert_eq!(user.history("a"), ["deploy COMPLETE", "deploy COMPLETE"]);
}

#[test]
fn an_uninstall_that_keeps_objects_deletes_none() {
    let user = User::simulating();
    user.ok("package new app");
    user.ok("install ./app --instance a");
    user.write("faults.yaml", "requests: [{verb: delete, error: fatal}]");
    user.ok("uninstall --instance a --keep-objects --faults faults.yaml");
    let preview = user.json("install ./app --instance a --adopt --dry-run");
    assert!(
        preview["changes"].as_array().unwrap().iter().all(|change| change["action"] != "create"),
        "{preview}"
    );
    assert_eq!(user.json("install ./app --instance a --adopt")["state"], "CONVERGED");
}

#[test]
fn options_that_contradict_or_lack_another_are_refused() {
    let user = User::simulating();
    for (line, named) in [
        ("uninstall --instance a --keep-objects --purge", "--purge"),
        ("install examples/ledger --regenerate", "--adopt"),
        ("get objects --instance a --exit-code", "--drift"),
    ] {
        assert!(user.exits(2, line).err.contains(named), "{line}");
    }
}

/// The server gives a `User` an `apiGroup`. So the second install sends another list than is stored, and
/// becomes the only manager of that list.
#[test]
#[ignore = "needs the test bed"]
fn an_instance_cannot_drop_the_subjects_of_a_binding_that_it_shares() {
    let user = User::on_the_bed();
    let name = user.namespace();
    let binding = format!(
        "apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{name: {name}}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}
{{{{ if not .Values.nobody }}}}subjects: [{{kind: User, name: ann}}]{{{{ end }}}}"
    );
    user.write("chart/Chart.yaml", "{apiVersion: v2, name: readers, version: 1.0.0}");
    user.write("chart/templates/binding.yaml", binding);
    let write_fleet = |values: &str| {
        let file = "
apiVersion: phaseline.dev/v1
kind: Fleet
name: readers
instances:
  - {name: first, package: ./chart}
  - {name: second, package: ./chart, needs: [first], values: VALUES}";
        user.write("fleet.yaml", file.replace("VALUES", values));
    };
    write_fleet("{}");
    user.ok("apply -f fleet.yaml --dry-run");
    user.ok("apply -f fleet.yaml");

    write_fleet("{nobody: true}");
    let refusal = user.exits(1, "apply -f fleet.yaml").err;
    assert!(refusal.contains("has another value for subjects"), "{refusal}");
    assert_eq!(
        user.kubectl(&format!("get clusterrolebinding {name} -o jsonpath={{.subjects[0].name}}")),
        "ann"
    );
}
