//! Changes that the server refuses in place, and objects that it will never take.

use super::pod;
use crate::subject::{Subject, job, says, workload};

fn binding(kind: &str, role: &str) -> String {
    format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: {kind}, metadata: {{name: $NS}},
          roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: '{role}'}},
          subjects: [{{kind: ServiceAccount, name: default, namespace: $NS}}]}}"
    )
}

/// helm/helm 6468
#[test]
#[ignore = "needs the test bed"]
fn a_binding_is_replaced_to_change_its_role_but_not_by_one_that_would_be_refused() {
    for kind in ["RoleBinding", "ClusterRoleBinding"] {
        let it = Subject::on_the_bed();
        let role = || it.field(&format!("{kind}/{}", it.namespace()), "/roleRef/name");
        it.deploys(&[&binding(kind, "edit")]);
        says(&it.start_deploying(&[&binding(kind, "view")], "--dry-run").exits(0).out, &["replace"]);
        assert_eq!(role(), "edit");
        says(
            &it.deploys(&[&binding(kind, "view")]).err,
            &["is replaced, since it cannot be changed in place"],
        );
        assert_eq!(role(), "view");
        it.fails_to_deploy(&[&binding(kind, "..")]);
        assert_eq!(role(), "view");
    }
}

#[test]
#[ignore = "needs the test bed"]
fn an_immutable_config_map_is_replaced_unless_it_is_to_be_kept() {
    let it = Subject::on_the_bed();
    let frozen = |value: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, immutable: true, data: {{a: {value} }} }}"
        )
    };
    it.deploys(&[&frozen("one")]);
    it.deploys(&[&frozen("two")]);
    it.kubectl("annotate configmap/c phaseline.dev/keep=true");
    says(&it.fails_to_deploy(&[&frozen("three")]), &["immutable", "kubectl delete configmap c"]);
    assert_eq!(it.field("configmap/c", "/data/a"), "two");
}

#[test]
#[ignore = "needs the test bed"]
fn a_stateful_sets_fixed_field_is_named_and_the_way_out_works() {
    let it = Subject::on_the_bed();
    let set = |policy: &str| workload("StatefulSet", &format!("podManagementPolicy: {policy}"), &pod(""));
    it.deploys(&[&set("OrderedReady")]);
    let pod_uid = it.field("pod/web-0", "/metadata/uid");
    let said = it.fails_to_deploy(&[&set("Parallel")]);
    says(&said, &["the package changes spec.podManagementPolicy"]);
    it.kubectl(said.split("`kubectl ").nth(1).unwrap().split('`').next().unwrap());
    it.ok("plan retry it --timeout 3m");
    assert_eq!(it.field("pod/web-0", "/metadata/uid"), pod_uid);
}

#[test]
#[ignore = "needs the test bed"]
fn the_refusal_of_a_pod_names_the_field_and_quotes_no_value() {
    let it = Subject::on_the_bed();
    let bare = |value: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{ {} }} }}",
            pod(&format!("env: [{{name: A, value: {value} }}]"))
        )
    };
    it.deploys(&[&bare("m4rker-old")]);
    let said = it.fails_to_deploy(&[&bare("m4rker-new")]) + &it.ok("status it -o json");
    says(&said, &["the package changes spec.containers[0].env[0].value", "kubectl delete pod p"]);
    assert!(!said.contains("m4rker"), "{said}");
}

#[test]
#[ignore = "needs the test bed"]
fn a_limit_range_fails_every_kind_of_workload_at_once() {
    let greedy = pod("resources: {limits: {cpu: 2} }");
    let bare = format!("{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{ {greedy} }} }}");
    for manifest in
        [bare, job("", &greedy), workload("Deployment", "", &greedy), workload("StatefulSet", "", &greedy)]
    {
        let it = Subject::on_the_bed();
        it.apply("{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, max: {cpu: 1}}]}}");
        says(&it.fails_to_deploy(&[&manifest]), &["maximum cpu usage per Container is 1"]);
        // A Pod or a Job is made anew; a workload has the Event of its earlier template to get past.
        it.deploys(&[&manifest.replace("cpu: 2", "cpu: 1")]);
    }
}

#[test]
#[ignore = "needs the test bed"]
fn a_quota_is_named_and_waited_for() {
    let it = Subject::on_the_bed();
    it.kubectl("create quota q --hard=pods=0");
    let full = serde_json::json!({"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}});
    it.kubectl(&format!("patch quota/q --subresource=status --type=merge -p {full}"));
    let running =
        it.start_deploying(&[&workload("StatefulSet", "", &pod(""))], "--timeout 3m").until("exceeded quota");
    it.kubectl("delete quota/q");
    running.exits(0);
}

#[test]
#[ignore = "needs the test bed"]
fn an_object_that_is_too_large_or_of_a_removed_kind_fails_at_once() {
    let it = Subject::on_the_bed();
    let large = workload("Deployment", "", &pod("args: ['{{ repeat 2400000 \"a\" }}']"));
    says(&it.fails_to_deploy(&[&large]), &["too large for the cluster to store"]);
    let policy = "{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: p} }";
    says(&it.fails_to_deploy(&[policy]), &["Kubernetes 1.25 removed PodSecurityPolicy"]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_replacement_leaves_dependents_and_is_not_made_over_the_fields_of_others() {
    let it = Subject::on_the_bed();
    let object = format!("rolebinding/{}", it.namespace());
    it.deploys(&[&binding("RoleBinding", "edit")]);
    let uid = it.field(&object, "/metadata/uid");
    let owner = format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, name: {}, uid: {uid} }}",
        it.namespace()
    );
    it.apply(&format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: theirs, ownerReferences: [{owner}]}} }}"
    ));
    it.deploys(&[&binding("RoleBinding", "view")]);
    assert!(it.field("configmap/theirs", "/metadata/ownerReferences").is_null());

    it.kubectl(&format!("annotate {object} team=theirs"));
    says(
        &it.fails_to_deploy(&[&binding("RoleBinding", "edit")]),
        &["cannot change roleRef", "kubectl delete"],
    );
    assert_eq!(it.field(&object, "/metadata/annotations/team"), "theirs");
}

#[test]
#[ignore = "needs the test bed"]
fn a_headless_service_is_not_said_to_have_got_an_address() {
    let it = Subject::on_the_bed();
    let service = |more: &str| {
        format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{ports: [{{port: 80}}], {more} }} }}"
        )
    };
    it.deploys(&[&service("clusterIP: None")]);
    says(&it.fails_to_deploy(&[&service("")]), &["spec.clusterIP", "kubectl delete service web"]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_replacement_with_the_same_data_restarts_nothing_and_anothers_owner_prevents_one() {
    let it = Subject::on_the_bed();
    let secret = |kind: &str| {
        format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, type: a.test/{kind}, stringData: {{a: b}} }}"
        )
    };
    let reader = workload("Deployment", "", &pod("envFrom: [{secretRef: {name: s} }]"));
    it.deploys(&[&secret("one"), &reader]);
    let template = it.field("deployment/web", "/spec/template");
    it.deploys(&[&secret("two"), &reader]);
    assert_eq!(it.field("secret/s", "/type"), "a.test/two");
    assert_eq!(it.field("deployment/web", "/spec/template"), template);

    let uid = it.field("deployment/web", "/metadata/uid");
    let owner = serde_json::json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": uid});
    it.patch("secret/s", serde_json::json!({"metadata": {"ownerReferences": [owner]}}));
    says(&it.fails_to_deploy(&[&secret("three"), &reader]), &["kubectl delete secret s"]);
}
