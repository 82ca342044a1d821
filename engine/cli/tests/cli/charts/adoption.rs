//! Taking over releases that Helm itself has made, and handing them back.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::subject::{Subject, job, says};

const ADOPT: &str = "install examples/noticeboard --instance it --adopt --timeout 2m";

fn released_by_helm() -> Subject {
    let it = Subject::on_the_bed();
    it.helm("install it examples/noticeboard --set notice=first --set replicas=2 --wait");
    it
}

/// What would change if a pod restarted, a hook ran or the password were made anew.
fn marks(it: &Subject) -> Value {
    json!({
        "pods": it.kubectl("get pods -l app.kubernetes.io/name=noticeboard -o jsonpath={..uid}"),
        "template": it.field("deployment/it", "/spec/template"),
        "hook": it.field("job/it-migrate", "/metadata/uid"),
        "password": it.field("secret/it-admin", "/data/password"),
    })
}

#[test]
#[ignore = "needs the test bed and Helm"]
fn a_release_keeps_its_values_pods_and_password_and_can_go_back_to_helm() {
    let it = released_by_helm();
    let before = marks(&it);
    says(
        &it.exits(2, "install examples/noticeboard --instance it").err,
        &["Helm has a release it", "--adopt"],
    );
    says(&it.exits(2, &format!("{ADOPT} --set replicas=3")).err, &["has other values"]);

    it.ok(ADOPT);
    it.ok(ADOPT);
    assert_eq!(marks(&it), before);
    assert_eq!(it.json("get values it"), json!({"notice": "first", "replicas": 2}));
    assert_eq!(it.drift(), [""; 0]);
    assert_eq!(it.helm("list -q"), "");

    it.ok("update it --set replicas=1 --timeout 2m");
    let after = marks(&it);
    assert_eq!((&after["password"], &after["template"]), (&before["password"], &before["template"]));
    assert_ne!(after["hook"], before["hook"]);

    it.ok("uninstall it --keep-objects");
    it.helm("upgrade --install it examples/noticeboard --set notice=back --force-conflicts --wait");
    assert_eq!(it.field("configmap/it-page", "/data/index.html"), "back");
    it.helm("uninstall it --wait");
    assert!(!it.has("deployment/it"));
}

#[test]
#[ignore = "needs the test bed and Helm"]
fn an_adoption_warns_of_a_workload_that_is_not_ready_and_of_an_object_that_it_makes_again() {
    let it = released_by_helm();
    it.kubectl("set image deployment/it *=never-ready");
    it.kubectl("delete configmap it-page");
    let warnings = ["Deployment it is adopted, but it is not healthy", "ConfigMap it-page was not found"];
    says(&it.exits(0, ADOPT).err, &warnings);
    assert!(it.has("configmap/it-page"));
}

#[test]
#[ignore = "needs the test bed and Helm"]
fn a_release_that_is_stuck_in_pending_upgrade_is_taken_over_as_it_runs() {
    let it = released_by_helm();
    let helm =
        it.start_helm("upgrade it examples/noticeboard --set notice=second --set toolsImage=never-ready");
    let image = "get jobs -o jsonpath={..containers[0].image}";
    crate::user::eventually(|| it.kubectl(image), "never-ready");
    helm.killed();
    says(&it.start_helm("upgrade it examples/noticeboard").exits(1).err, &["another operation"]);
    let before = marks(&it);

    says(&it.exits(0, ADOPT).err, &["pending-upgrade"]);
    assert_eq!(marks(&it), before);
    assert_eq!(it.json("get values it"), json!({"notice": "first", "replicas": 2}));
    it.ok("update it --set notice=third --timeout 2m");
    assert_eq!(it.field("configmap/it-page", "/data/index.html"), "third");
    assert_eq!(marks(&it)["password"], before["password"]);
    it.ok("uninstall it --timeout 2m");
    assert!(!it.has("deployment/it"));
}

#[test]
#[ignore = "needs the test bed and Helm"]
fn a_release_of_another_chart_is_refused_and_stays_helms() {
    let it = released_by_helm();
    it.write_chart("other", "noticeboard", "2.0.0");
    says(&it.exits(2, "install ./other --instance it --adopt").err, &["has the chart noticeboard 1.0.0"]);
    assert_eq!(it.helm("list -q"), "it\n");
}

#[test]
#[ignore = "needs the test bed and Helm"]
fn an_install_that_has_failed_at_a_hook_is_not_done_by_being_adopted() {
    let it = Subject::on_the_bed();
    it.start_helm("install it examples/noticeboard --set toolsImage=fail").exits(1);
    it.exits(1, ADOPT);
    assert!(!it.has("deployment/it"));
    says(&it.ok("update it --set toolsImage=tools --timeout 2m"), &["deploy COMPLETE"]);

    let it = Subject::on_the_bed();
    it.write_chart("app", "app", "1.0.0");
    let job = job("", "containers: [{name: c, image: fail}]");
    it.write(
        "app/templates/hook.yaml",
        job.replace("{name: work}", "{name: work, annotations: {helm.sh/hook: post-install} }"),
    );
    it.exits(1, "install ./app --instance it");
    it.ok("uninstall it --keep-objects");
    it.exits(1, "install ./app --instance it --adopt");
}

#[test]
#[ignore = "needs the test bed and Helm"]
fn an_object_belongs_to_whoever_has_taken_it_over_last() {
    let it = Subject::on_the_bed();
    it.write_chart("app", "app", "1.0.0");
    it.ok("install ./app --instance it");
    it.helm("install other app --take-ownership");
    says(&it.exits(1, "plan trigger it --name upgrade").err, &["Helm", "other"]);
    it.ok("uninstall it");
    assert!(it.has("configmap/app-1.0.0"));

    it.ok("install ./app --instance it --take-ownership");
    it.ok("uninstall it");
    assert!(!it.has("configmap/app-1.0.0"));
}

#[test]
#[ignore = "needs the test bed and Helm"]
fn a_release_whose_records_are_out_of_reach_is_refused_but_one_that_was_handed_back_is_not() {
    let it = Subject::on_the_bed();
    it.write_chart("app", "app", "1.0.0");
    it.helm("install it app");
    it.kubectl("delete secrets -l owner=helm");
    says(&it.exits(2, "install ./app --instance it --adopt").err, &["app-1.0.0", "no record in a Secret"]);

    it.ok("install ./app --instance it --take-ownership");
    it.ok("uninstall it --keep-objects");
    it.ok("install ./app --instance it --adopt");
}

const WITH_AN_EXTRA: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {user: app, {{ if not .Values.drop }} token: old {{ end }} }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: web, {{ if not .Values.drop }} workingDir: /extra {{ end }} }]
"#;

#[test]
#[ignore = "needs the test bed and Helm"]
fn a_field_that_helm_wrote_goes_when_the_chart_drops_it_and_the_diff_says_so() {
    // Helm 3 writes from the client's side.
    for is_server_side in [true, false] {
        let it = Subject::on_the_bed();
        it.write_chart("app", "app", "1.0.0");
        it.write("app/templates/objects.yaml", WITH_AN_EXTRA);
        it.helm(&format!("install it ./app --server-side={is_server_side} --wait"));
        it.ok("install ./app --instance it --adopt");
        let diff = it.start("diff it --set drop=true").ends().out;
        let lines = diff.lines().filter(|line| line.starts_with('-') && !line.starts_with("---"));
        let removed: BTreeSet<_> = lines.filter_map(|line| line[1..].trim().split(':').next()).collect();
        let helms_marks = [
            "annotations",
            "app.kubernetes.io/managed-by",
            "meta.helm.sh/release-name",
            "meta.helm.sh/release-namespace",
        ];
        let expected = ["workingDir", "token"].into_iter().chain(helms_marks).collect();
        assert_eq!(removed, expected, "{diff}");

        it.ok("update it --set drop=true");
        assert_eq!(it.field("secret/login", "/data"), json!({"user": "YXBw"}));
        assert_eq!(it.field("deployment/web", "/spec/template/spec/containers/0/workingDir"), Value::Null);
        assert!(!it.object("secret/login").to_string().contains("meta.helm.sh"));
    }
}
