//! Manifests that kubectl or KUDO accepts.

use serde_json::{Value, json};

use super::pod;
use crate::subject::{Subject, says, workload};
use crate::user::User;

/// fluxcd/flux 1860
#[test]
#[ignore = "needs the test bed"]
fn the_items_of_any_list_are_applied() {
    let it = Subject::on_the_bed();
    it.deploys(&[
        "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: one} }]}]}",
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleList,
          items: [{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: two} }]}",
        "apiVersion: v1\nkind: List\nitems:\n",
    ]);
    assert!(it.has("configmap/one") && it.has("role/two"));
}

/// helm/helm 31529
#[test]
#[ignore = "needs the test bed"]
fn a_repeated_variable_or_port_is_kept_as_written_and_can_be_changed_and_dropped() {
    let it = Subject::on_the_bed();
    let container =
        |field: &str| it.field("deployment/web", &format!("/spec/template/spec/containers/0/{field}"));
    let twice = |last: &str| json!([{"name": "A", "value": "a"}, {"name": "A", "value": last}]);
    let ports = "ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 80}]";

    it.deploys(&[&workload(
        "Deployment",
        "minReadySeconds: 1",
        &pod(&format!("env: {}, {ports}", twice("$(A):b"))),
    )]);
    assert_eq!(container("env"), twice("$(A):b"));
    assert_eq!(container("ports/1/name"), "metrics");
    assert_eq!(it.drift(), [""; 0]);

    it.deploys(&[&workload(
        "Deployment",
        "strategy: {type: Recreate}",
        &pod(&format!("env: {}", twice("c"))),
    )]);
    assert_eq!(container("env"), twice("c"));
    assert_eq!(container("ports"), Value::Null);
    assert_eq!(it.field("deployment/web", "/spec/minReadySeconds"), Value::Null);

    it.deploys(&[&workload("Deployment", "", &pod("env: [{name: B, value: b}]"))]);
    assert_eq!(container("env"), json!([{"name": "B", "value": "b"}]));
}

#[test]
#[ignore = "needs the test bed"]
fn pods_get_the_label_that_their_selector_names() {
    let it = Subject::on_the_bed();
    it.deploys(&["{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {
        selector: {matchLabels: {kudo.dev/instance: it} }, template: {spec: {containers: [{name: main, image: app}]} } } }"]);
    assert_eq!(it.field("deployment/web", "/status/readyReplicas"), 1);
}

#[test]
#[ignore = "needs the test bed"]
fn characters_that_yaml_treats_specially_arrive_as_they_are() {
    let it = Subject::on_the_bed();
    it.deploys(&[r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: "a\x7f\x85\x9f\u2028 \u2029\uffffb"} }"#]);
    assert_eq!(it.field("configmap/c", "/data/a"), "a\u{7f}\u{85}\u{9f}\u{2028} \u{2029}\u{ffff}b");
}

fn write_package(user: &User, parameters: &str, template: &str) {
    user.write("p/params.yaml", format!("parameters: [{parameters}]"));
    user.write("p/templates/a.yaml", template);
    user.write(
        "p/operator.yaml",
        "{name: p, operatorVersion: 1.0.0, tasks: [{name: t, kind: Apply, spec: {resources: [a.yaml]}}],
          plans: {deploy: {phases: [{name: p, steps: [{name: s, tasks: [t]}]}]}}}",
    );
}

#[test]
fn a_parameter_may_trigger_not_allowed_where_there_is_no_such_plan() {
    let user = User::simulating();
    write_package(&user, "{name: DISK, default: 1Gi, trigger: not-allowed}", crate::subject::AFTER);
    user.ok("install ./p --instance it");
    says(&user.exits(2, "update it -p DISK=2Gi").err, &["DISK"]);
}

#[test]
fn two_manifests_that_land_on_one_object_are_refused_with_both_lines() {
    let user = User::simulating();
    let config_map = |namespace| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c, namespace: {namespace} }} }}")
    };
    write_package(&user, "", &format!("{}\n---\n{}", config_map("a"), config_map("b")));
    for command in ["install ./p", "package verify ./p"] {
        let ran = user.exits(2, command);
        says(
            &(ran.out + &ran.err),
            &["a.yaml:3", "has ConfigMap c twice; the first is in templates/a.yaml, line 1"],
        );
    }
}

#[test]
#[ignore = "needs the test bed"]
fn a_pod_with_a_repeated_variable_can_be_relabelled() {
    let it = Subject::on_the_bed();
    let spec = pod("env: [{name: A, value: a}, {name: A, value: b}]");
    for tier in ["one", "two"] {
        let metadata = format!("{{name: p, labels: {{tier: {tier} }} }}");
        it.deploys(&[&format!("{{apiVersion: v1, kind: Pod, metadata: {metadata}, spec: {{ {spec} }} }}")]);
        assert_eq!(it.field("pod/p", "/metadata/labels/tier"), tier);
    }
}

#[test]
#[ignore = "needs the test bed"]
fn a_port_with_an_empty_protocol_is_applied_once() {
    let it = Subject::on_the_bed();
    it.deploys(&[&workload("Deployment", "", &pod("ports: [{containerPort: 80, protocol: ''}]"))]);
    it.ok("plan trigger it --name deploy");
    assert_eq!(it.field("deployment/web", "/metadata/generation"), 1);
    assert_eq!(it.drift(), [""; 0]);
}
