//! Fields that others own, or that the server gives a default.

use serde_json::{Value, json};

use super::pod;
use crate::subject::{Subject, says, workload};
use crate::user::eventually;

const AUTOSCALER: &str =
    "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: scaler},
    spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 9} }";
const CONTAINER: &str = "/spec/template/spec/containers/0";

/// helm/helm 7090
#[test]
#[ignore = "needs the test bed"]
fn what_an_autoscaler_has_done_stays_until_the_package_asks_for_another_count() {
    let it = Subject::on_the_bed();
    let replicas = || it.field("deployment/web", "/spec/replicas");
    it.deploys(&[&workload("Deployment", "replicas: 3", &pod("")), AUTOSCALER]);
    it.kubectl("scale deployment/web --replicas=6");
    assert_eq!(it.drift(), [""; 0]);
    it.deploys(&[&workload("Deployment", "replicas: 3", &pod("args: [new]")), AUTOSCALER]);
    assert_eq!(replicas(), 6);
    it.deploys(&[&workload("Deployment", "replicas: 4", &pod("args: [new]")), AUTOSCALER]);
    assert_eq!(replicas(), 4);

    it.kubectl("delete hpa/scaler");
    it.kubectl("scale deployment/web --replicas=2");
    it.deploys(&[&workload("Deployment", "replicas: 4", &pod("args: [new]"))]);
    assert_eq!(replicas(), 4);
}

#[test]
#[ignore = "needs the test bed"]
fn handing_the_count_to_an_autoscaler_does_not_scale_to_one() {
    // With a repeated variable the object is patched, and not applied.
    for pod in [pod(""), pod("env: [{name: A, value: a}, {name: A, value: b}]")] {
        let it = Subject::on_the_bed();
        it.deploys(&[&workload("Deployment", "replicas: 3", &pod)]);
        it.deploys(&[&format!("{}\n---\n{AUTOSCALER}", workload("Deployment", "", &pod))]);
        assert_eq!(it.field("deployment/web", "/spec/replicas"), 3);
    }
}

/// fluxcd/flux2 2472
#[test]
#[ignore = "needs the test bed"]
fn an_aggregated_role_keeps_its_rules_and_has_not_drifted() {
    let it = Subject::on_the_bed();
    let head = "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole";
    let all = format!(
        "{{ {head}, metadata: {{name: $NS-all}}, rules: [], aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{joins: $NS}} }}]}} }}"
    );
    let part = format!(
        "{{ {head}, metadata: {{name: $NS-part, labels: {{joins: $NS}} }}, rules: [{{apiGroups: [''], resources: [pods], verbs: [get]}}]}}"
    );
    it.deploys(&[&all, &part]);
    let role = format!("clusterrole/{}-all", it.namespace());
    eventually(|| it.field(&role, "/rules/0/verbs/0"), "get");
    let before = it.object(&role);
    assert_eq!(it.drift(), [""; 0]);
    it.ok("plan trigger it --name deploy");
    assert_eq!(it.object(&role), before);
}

/// argoproj/argo-cd 25474
#[test]
#[ignore = "needs the test bed"]
fn deploy_puts_back_a_port_that_was_edited_by_hand() {
    let it = Subject::on_the_bed();
    it.deploys(&[
        "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: http, port: 80}]} }",
    ]);
    it.patch(
        "service/web",
        json!({"spec": {"ports": [{"name": "http", "port": 81}], "selector": {"a": "b"}}}),
    );
    assert_eq!(it.drift(), ["web edited"]);
    it.ok("plan trigger it --name deploy");
    assert_eq!(it.kubectl("get service/web -o jsonpath={.spec.ports[*].port}"), "80");
    assert_eq!(it.field("service/web", "/spec/selector/a"), "b");
    assert_eq!(it.drift(), [""; 0]);
}

#[test]
#[ignore = "needs the test bed"]
fn deploy_puts_back_a_variable_whose_source_was_edited_by_hand_and_a_later_version_can_drop_it() {
    let it = Subject::on_the_bed();
    let web = |more| workload("Deployment", "", &pod(more));
    it.deploys(&[&web("env: [{name: A, value: ours}]")]);
    let theirs = json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let edit = json!([{"op": "replace", "path": format!("{CONTAINER}/env/0"), "value": theirs}]);
    it.kubectl(&format!("patch deployment/web --type=json -p {edit}"));
    it.ok("plan trigger it --name deploy");
    let variables = || it.field("deployment/web", &format!("{CONTAINER}/env"));
    assert_eq!(variables(), json!([{"name": "A", "value": "ours"}]));
    it.deploys(&[&web("")]);
    assert_eq!(variables(), Value::Null);
}

/// linuxfoundation/lfx-self-serve 1523
#[test]
#[ignore = "needs the test bed"]
fn a_default_strategy_gives_way_to_another_and_others_keep_their_variables() {
    for (kind, field, strategy) in
        [("Deployment", "strategy", "Recreate"), ("DaemonSet", "updateStrategy", "OnDelete")]
    {
        let it = Subject::on_the_bed();
        let object = format!("{kind}/web");
        it.deploys(&[&workload(kind, "", &pod(""))]);
        it.kubectl(&format!("set env {object} THEIRS=1"));
        let changed = workload(kind, &format!("{field}: {{type: {strategy} }}"), &pod(""));
        it.start_deploying(&[&changed], "--dry-run").exits(0);
        assert_eq!(it.field(&object, &format!("/spec/{field}/type")), "RollingUpdate");
        it.deploys(&[&changed]);
        assert_eq!(it.field(&object, &format!("/spec/{field}/type")), strategy);
        assert_eq!(it.field(&object, &format!("{CONTAINER}/env/0/name")), "THEIRS");
    }
}

#[test]
#[ignore = "needs the test bed"]
fn a_takeover_drops_what_only_the_earlier_manager_had() {
    let it = Subject::on_the_bed();
    let two = "containers: [{name: main, image: app, env: [{name: A, value: a}]}, {name: old, image: app}]";
    it.apply(&workload("Deployment", "replicas: 2", two));
    let ours = workload("Deployment", "", &pod("env: [{name: A, value: a}]"));
    let ran = it.start_deploying(&[&ours], "--take-ownership --timeout 3m").exits(0);
    says(&ran.err, &["loses any field that kubectl-client-side-apply set"]);
    assert_eq!(it.kubectl("get deployment/web -o jsonpath={.spec.template.spec.containers[*].name}"), "main");
    assert_eq!(it.field("deployment/web", "/spec/replicas"), 2);

    it.deploys(&[&workload("Deployment", "", &pod(""))]);
    assert_eq!(it.field("deployment/web", &format!("{CONTAINER}/env")), Value::Null);
}

#[test]
#[ignore = "needs the test bed"]
fn a_null_leaves_a_field_to_others_and_is_the_empty_string_in_data() {
    let it = Subject::on_the_bed();
    let steps = |note: &str| {
        let data = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{a: null, note: {note} }} }}"
        );
        [workload("Deployment", "replicas: null", &pod(&format!("args: [{note}]"))), data]
    };
    it.deploys(&steps("one").each_ref().map(String::as_str));
    it.kubectl("scale deployment/web --replicas=3");
    it.deploys(&steps("two").each_ref().map(String::as_str));
    assert_eq!(it.field("deployment/web", "/spec/replicas"), 3);
    assert_eq!(it.field("configmap/c", "/data"), json!({"a": "", "note": "two"}));
}

#[test]
#[ignore = "needs the test bed"]
fn an_injected_authority_is_not_wiped_by_its_placeholder() {
    let it = Subject::on_the_bed();
    let webhook = |seconds: u32| {
        format!(
            "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: $NS}},
              webhooks: [{{name: a.b.test, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: {seconds},
                           clientConfig: {{caBundle: Cg==, service: {{namespace: $NS, name: hook}} }} }}]}}"
        )
    };
    it.deploys(&[&webhook(5)]);
    let object = format!("validatingwebhookconfiguration/{}", it.namespace());
    let authority = "/webhooks/0/clientConfig/caBundle";
    it.kubectl(&format!(
        "patch {object} --type=json -p {}",
        json!([{"op": "add", "path": authority, "value": "Y2E="}])
    ));
    it.deploys(&[&webhook(6)]);
    assert_eq!(it.field(&object, authority), "Y2E=");
}

#[test]
#[ignore = "needs the test bed"]
fn of_somebodys_edits_only_the_one_that_conflicts_is_removed() {
    let it = Subject::on_the_bed();
    it.deploys(&[&workload("Deployment", "", &pod("readinessProbe: {httpGet: {port: 80} }"))]);
    let main = json!({"name": "main", "readinessProbe": {"httpGet": null, "tcpSocket": {"port": 80}}});
    let edit =
        json!({"spec": {"template": {"spec": {"containers": [main, {"name": "side", "image": "app"}]}}}});
    it.kubectl(&format!("patch deployment/web -p {edit}"));
    it.kubectl("set resources deployment/web --limits=memory=1Gi");

    let said = it.exits(0, "plan trigger it --name deploy").err;
    says(&said, &["somebody else's", "readinessProbe.tcpSocket was removed"]);
    let container = it.field("deployment/web", CONTAINER);
    assert_eq!(container["readinessProbe"]["httpGet"]["port"], 80);
    assert_eq!(container["resources"]["limits"]["memory"], "1Gi");
    assert_eq!(it.field("deployment/web", "/spec/template/spec/containers/1/name"), "side");
}

#[test]
#[ignore = "needs the test bed"]
fn a_field_that_excludes_the_packages_gives_way() {
    let it = Subject::on_the_bed();
    it.deploys(&[
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: p}, spec: {minAvailable: 1} }",
    ]);
    it.patch("pdb/p", json!({"spec": {"minAvailable": null, "maxUnavailable": 1}}));
    it.ok("plan trigger it --name deploy");
    assert_eq!(it.field("pdb/p", "/spec"), json!({"minAvailable": 1}));
}

#[test]
#[ignore = "needs the test bed"]
fn a_service_account_that_the_package_drops_is_no_longer_used() {
    let it = Subject::on_the_bed();
    it.kubectl("create serviceaccount admin");
    it.deploys(&[&workload("Deployment", "", &format!("serviceAccountName: admin, {}", pod("")))]);
    it.deploys(&[&workload("Deployment", "", &pod(""))]);
    assert_eq!(it.field("deployment/web", "/spec/template/spec/serviceAccountName"), Value::Null);
    assert_eq!(it.drift(), [""; 0]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_partition_that_somebody_has_set_is_named() {
    let it = Subject::on_the_bed();
    it.deploys(&[&workload("StatefulSet", "", &pod(""))]);
    it.patch("statefulset/web", json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}));
    let ran = it.deploys(&[&workload("StatefulSet", "", &pod("args: [new]"))]);
    says(&ran.err, &["somebody has set its partition to 1"]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_replica_set_is_said_to_keep_its_old_pods() {
    let it = Subject::on_the_bed();
    it.deploys(&[&workload("ReplicaSet", "", &pod(""))]);
    says(
        &it.deploys(&[&workload("ReplicaSet", "", &pod("args: [new]"))]).err,
        &["its pods stay as they are"],
    );
}

#[test]
#[ignore = "needs the test bed"]
fn a_port_with_no_protocol_is_not_taken_for_one_with_another() {
    let it = Subject::on_the_bed();
    let service =
        "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: dns, port: 53}]} }";
    let web = |last: &str| {
        let variables = format!("env: [{{name: A, value: a}}, {{name: A, value: {last} }}]");
        workload("Deployment", "", &pod(&format!("ports: [{{containerPort: 53}}], {variables}")))
    };
    it.deploys(&[service, &web("b")]);
    it.patch("service/web", json!({"spec": {"ports": [{"name": "dns", "port": 53, "protocol": "UDP"}]}}));
    let theirs = json!({"containerPort": 53, "protocol": "UDP"});
    let edit = json!([{"op": "add", "path": format!("{CONTAINER}/ports/-"), "value": theirs}]);
    it.kubectl(&format!("patch deployment/web --type=json -p {edit}"));
    assert_eq!(it.drift(), ["web edited"]);

    it.deploys(&[service, &web("c")]);
    assert_eq!(it.kubectl("get service/web -o jsonpath={.spec.ports[*].protocol}"), "TCP");
    assert_eq!(it.field("deployment/web", &format!("{CONTAINER}/ports/1")), theirs);
}
