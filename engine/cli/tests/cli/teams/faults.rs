//! The controller beside typos, deletions and downtime. Release 0.1 had most of these faults.

use std::process::Command;

use serde_json::{Value, json};

use super::plan_runs::{ask, comes_to};
use super::tenants::install_shard;
use super::{comes_to_say, data, instance, write_app};
use crate::controller::{administrator, apply_package, controller, field};
use crate::http::get;
use crate::user::{User, eventually};

/// An OperatorVersion of the operator `app`. `deploy` applies the template, and `cleanup` waits for the ConfigMap `go`.
fn version(name: &str, template: &str, has_cleanup: bool) -> String {
    let plan = |task| json!({"phases": [{"name": "main", "steps": [{"name": "only", "tasks": [task]}]}]});
    let go = json!({"object": {"apiVersion": "v1", "kind": "ConfigMap", "name": "go"}, "until": "has(self.metadata)"});
    let mut spec = json!({
        "apiVersion": "phaseline.dev/v1", "operator": {"name": "app"},
        "parameters": [{"name": "SIZE", "default": "1"}], "templates": {"a.yaml": template},
        "tasks": [{"name": "app", "kind": "Apply", "spec": {"resources": ["a.yaml"]}}, {"name": "wait", "kind": "Wait", "spec": go}],
        "plans": {"deploy": plan("app")},
    });
    if has_cleanup {
        spec["plans"]["cleanup"] = plan("wait");
    }
    json!({"apiVersion": "kudo.dev/v1beta1", "kind": "OperatorVersion", "metadata": {"name": name}, "spec": spec}).to_string()
}

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Name }}'}, data: {size: '{{ len (until (atoi .Params.SIZE)) }}'} }";

fn named(version: &str) -> Value {
    json!({"operatorVersion": {"name": version}})
}

fn own_store(user: &User) -> String {
    format!("--store cluster --shard {} --lease-duration 2s", user.namespace())
}

/// It is for a time at which no controller runs. Spaces part the `names`.
fn delete_without_an_uninstall(user: &User, names: &str) {
    let no_finalizers = json!({"metadata": {"finalizers": null}});
    user.kubectl(&format!("patch instance {names} --type=merge -p {no_finalizers}"));
    user.kubectl(&format!("delete instance {names}"));
}

#[test]
#[ignore = "needs the test bed"]
fn a_typo_a_costly_value_and_a_label_on_the_state_stop_nobody_else() {
    let user = administrator();
    user.apply(&version("v1", MAP, false));
    user.apply(&instance("it", named("v1")));
    assert_eq!(field(&user, "it", ".status.observedGeneration"), "-1");
    let _controller = controller(&user, &own_store(&user)).until("Serving");
    let sized = |size: &str| json!({"operatorVersion": {"name": "v1"}, "parameters": {"SIZE": size}});
    user.apply(&instance("typo", json!({"operatorVersion": {"name": "v1"}, "paramters": {"SIZE": "2"}})));
    user.apply(&instance("oversized", sized("100000000")));
    user.apply(&instance("large", sized("200000")));
    comes_to_say(&user, "typo", "Refused: spec.paramters means nothing; did you mean");
    comes_to_say(&user, "oversized", "too large: over 16 MiB");
    comes_to_say(&user, "large", "ResourcesReady");
    comes_to_say(&user, "it", "ResourcesReady");

    let of_the_store =
        format!("secrets -n phaseline-system -l phaseline.dev/store=phaseline-{}", user.namespace());
    user.kubectl(&format!("label {of_the_store} backup=yes"));
    user.apply(&instance("it", sized("3")));
    eventually(|| data(&user, "it", "size"), "3");
    assert_eq!(user.kubectl(&format!("get {of_the_store},backup!=yes -o name")), "");
}

#[test]
#[ignore = "needs the test bed"]
fn foreground_deletion_leaves_the_objects_for_cleanup_and_prune_heeds_purge() {
    let user = administrator();
    let _controller = controller(&user, "").until("Serving");
    let kept = "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {phaseline.dev/keep: 'true'} }, data: {a: b} }";
    user.apply(
        &[
            version("v1", &format!("{MAP}\n---\n{kept}"), true),
            version("v2", MAP, true),
            instance("it", named("v1")),
        ]
        .join("\n---\n"),
    );
    comes_to_say(&user, "it", "ResourcesReady");
    user.kubectl("annotate instance it phaseline.dev/prune=true");
    user.kubectl(r#"patch instance it --type=merge -p {"spec":{"operatorVersion":{"name":"v2"}}}"#);
    eventually(|| field(&user, "it", ".status.convergedRevision"), "2");
    assert_eq!(data(&user, "kept", "a"), "b");
    user.kubectl("annotate instance it phaseline.dev/purge=true");
    eventually(|| data(&user, "kept", "a"), "");

    user.kubectl("delete instance it --cascade=foreground --wait=false");
    eventually(
        || user.kubectl("get configmap it -o jsonpath={.metadata.ownerReferences[*].kind}"),
        "Namespace",
    );
    eventually(|| field(&user, "it", ".status.planStatus.cleanup.status"), "IN_PROGRESS");
    user.kubectl("create configmap go");
    eventually(|| field(&user, "it", ".kind") + &data(&user, "it", "size"), "");
}

#[test]
#[ignore = "needs the test bed"]
fn what_has_gone_during_downtime_leaves_the_store_with_its_package() {
    let user = administrator();
    write_app(&user);
    let store = own_store(&user);
    let first = controller(&user, &store).until("Serving");
    apply_package(&user, "./app");
    comes_to_say(&user, "it", "ResourcesReady");
    first.signal("TERM").exits(0);
    delete_without_an_uninstall(&user, "it");
    let _second = controller(&user, &store).until("Serving");
    let secrets = format!(
        "get secrets -n phaseline-system -l phaseline.dev/store=phaseline-{} -o name",
        user.namespace()
    );
    eventually(|| user.kubectl(&secrets), "");
}

#[test]
#[ignore = "needs the test bed"]
fn an_instance_that_was_made_anew_during_downtime_is_ready_only_by_its_own_deploy() {
    let user = administrator();
    let store = own_store(&user);
    let first = controller(&user, &store).until("Serving");
    let kept = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Name }}-kept', annotations: {phaseline.dev/keep: 'true'} }, \
                data: {password: '{{ randAlphaNum 12 }}'} }";
    user.apply(&version("v1", &format!("{MAP}\n---\n{kept}"), false));
    let both = [instance("it", named("v1")), instance("blocked", named("v1"))].join("\n---\n");
    user.apply(&both);
    comes_to_say(&user, "it", "ResourcesReady");
    comes_to_say(&user, "blocked", "ResourcesReady");
    let password = data(&user, "it-kept", "password");
    first.signal("TERM").exits(0);
    delete_without_an_uninstall(&user, "it blocked");
    user.kubectl("delete configmap it blocked --ignore-not-found");
    user.kubectl("create configmap blocked --from-literal size=theirs");
    user.apply(&both);

    let _second = controller(&user, &store).until("Serving");
    comes_to_say(&user, "blocked", "PlanInFatalError");
    comes_to_say(&user, "it", "ResourcesReady");
    assert_eq!([data(&user, "it", "size"), data(&user, "blocked", "size")], ["1", "theirs"]);
    assert_eq!(data(&user, "it-kept", "password"), password);
}

#[test]
#[ignore = "needs the test bed"]
fn an_instance_that_was_made_anew_during_downtime_does_not_wait_for_the_earlier_ones_plan() {
    let user = administrator();
    write_app(&user);
    let store = own_store(&user);
    let first = controller(&user, &store).until("Serving");
    apply_package(&user, "./app");
    ask(&user, "gated", json!({"action": "trigger", "plan": "gated"}));
    eventually(|| field(&user, "it", ".status.approvals[0].message"), "Go on?");
    first.signal("TERM").exits(0);
    delete_without_an_uninstall(&user, "it");
    user.kubectl("delete configmap it --ignore-not-found");
    apply_package(&user, "./app");

    let _second = controller(&user, &store).until("Serving");
    comes_to_say(&user, "it", "ResourcesReady");
    assert_eq!(data(&user, "it", "size"), "1");
    comes_to(&user, "gated", "CANCELLED");
}

#[test]
#[ignore = "needs the test bed"]
fn an_instance_that_finds_an_unmanaged_record_is_ready_only_once_its_deploy_has_completed() {
    let user = administrator();
    write_app(&user);
    let store = own_store(&user);
    user.ok(&format!("install ./app --instance it {store}"));
    user.kubectl("delete configmap it");
    user.kubectl("create configmap it --from-literal size=theirs");
    let _controller = controller(&user, &store).until("Serving");
    apply_package(&user, "./app");
    comes_to_say(&user, "it", "PlanInFatalError");
    user.kubectl("delete configmap it");
    user.ok(&format!("plan trigger it --name deploy {store}"));
    comes_to_say(&user, "it", "ResourcesReady");
}

#[test]
#[ignore = "needs the test bed"]
fn an_account_can_be_corrected_while_its_instance_is_being_deleted() {
    let user = administrator();
    let own = user.namespace();
    user.kubectl(&format!("create rolebinding deployer --clusterrole admin --serviceaccount {own}:deployer"));
    let _controller = controller(&user, "").until("Serving");
    let acting_as =
        |account| instance("it", json!({"operatorVersion": {"name": "v1"}, "serviceAccountName": account}));
    user.apply(&[version("v1", MAP, false), acting_as("deployer")].join("\n---\n"));
    comes_to_say(&user, "it", "ResourcesReady");
    user.apply(&acting_as("deploeyr"));
    comes_to_say(&user, "it", "ResourcesReady");
    user.kubectl("delete instance it --wait=false");
    eventually(|| field(&user, "it", ".status.plan"), "uninstall");
    assert_eq!(data(&user, "it", "size"), "1");
    user.apply(&acting_as("deployer"));
    eventually(|| field(&user, "it", ".kind") + &data(&user, "it", "size"), "");
}

#[test]
#[ignore = "needs the test bed"]
fn ready_follows_a_custom_resource() {
    let user = administrator();
    let group = format!("{}.example.org", user.namespace());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let metadata = json!({"name": format!("widgets.{group}")});
    user.apply(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec}).to_string());
    let _controller = controller(&user, "").until("Serving");
    user.apply(&version(
        "v1",
        &format!("{{apiVersion: {group}/v1, kind: Widget, metadata: {{name: w}} }}"),
        false,
    ));
    user.apply(&instance("it", named("v1")));
    comes_to_say(&user, "it", "ResourcesReady");
    let status =
        json!({"status": {"conditions": [{"type": "Ready", "status": "False", "message": "jammed"}]}});
    user.kubectl(&format!("patch widgets.{group} w --type=merge -p {status}"));
    comes_to_say(&user, "it", "ResourceNotReady: Widget w");
}

#[test]
#[ignore = "needs the test bed"]
fn a_shard_outlives_one_of_its_namespaces_and_its_removal_harms_no_other() {
    let leaving = administrator();
    let user = administrator();
    let both = format!("--watch-namespace {}", leaving.namespace());
    let manifests = install_shard(&user, &both);
    let options = format!("{both} {} --listen-probes 0", own_store(&user));
    let first = controller(&user, &options).until("Probes");
    let probes = first.last_word();
    let first = first.until("Serving");
    assert_eq!(["/readyz", "/metrics", "/v1/instances"].map(|path| get(&probes, path).0), [200, 200, 404]);
    leaving.apply(&[version("v1", MAP, true), instance("it", named("v1"))].join("\n---\n"));
    comes_to_say(&leaving, "it", "ResourcesReady");
    first.signal("TERM").exits(0);
    leaving.kubectl(&format!("delete namespace {} --wait=false", leaving.namespace()));
    eventually(|| leaving.kubectl("get rolebindings -o name"), "");

    let _second = controller(&user, &options).until("Serving");
    eventually(|| field(&leaving, "it", ".kind"), "");
    user.apply(&[version("v1", MAP, false), instance("it", named("v1"))].join("\n---\n"));
    comes_to_say(&user, "it", "ResourcesReady");
    // The same Instances under another shard's name would have two controllers.
    controller(&user, "--store cluster").until("another controller looks after these Instances");

    user.write("shard.yaml", manifests);
    let mut delete = Command::new("kubectl");
    delete.args(&user.options[..2]).arg("--cache-dir").arg(user.path("kube")).args([
        "delete",
        "--ignore-not-found",
        "-f",
    ]);
    let refusals = String::from_utf8(delete.arg(user.path("shard.yaml")).output().unwrap().stderr).unwrap();
    assert_eq!(refusals.matches("every Phaseline controller needs it").count(), 5, "{refusals}");
    assert_eq!(
        user.kubectl(&format!(
            "get deployment phaseline-{} -n phaseline-system --ignore-not-found",
            user.namespace()
        )),
        ""
    );
    assert_eq!(field(&user, "it", ".metadata.deletionTimestamp") + &data(&user, "it", "size"), "1");
}
