//! What applying must leave as it is, and the little that it may replace.

use std::time::Duration;

use phaseline::{ObjectRef, Request};
use phaseline_snapshots::Scenario;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::draft::{Draft, config_map, draft, job, object, pipe_pod, workload};
use crate::stories::{pods, stories};
use crate::truth::support::Ending::{Done, Failed};
use crate::truth::support::*;

stories!([
    rotated_secret_of_another_restarts_nothing,
    older_hash_holds_until_own_data_changes,
    readers_restart_when_their_data_is_toggled_off,
    twins_have_their_own_outputs,
    twin_children_have_their_own_outputs,
    binding_is_replaced_for_another_role,
    held_job_of_another_keeps_its_outcome,
]);
simulated!([
    job_that_removes_itself_runs_once,
    good_pod_outlasts_a_bad_rollout,
    volume_stays_with_its_claim,
    failed_task_lets_its_other_job_go
]);

fn reader() -> Draft {
    let reads = "image: app, envFrom: [{secretRef: {name: theirs} }, {configMapRef: {name: app-settings} }]";
    draft("app", "1.0.0")
        .param("REPLICAS", "default: 1")
        .param("LEVEL", "default: info")
        .apply(
            "main",
            &[
                &config_map("settings", "$LEVEL"),
                &workload("Deployment", "web", reads, "replicas: $REPLICAS"),
            ],
        )
        .plans("main")
}

async fn pod_template(s: &Scenario) -> Value {
    read(s, "Deployment", "app-web").await["spec"]["template"].take()
}

async fn only_own_data_restarts(s: &mut Scenario) {
    let before = pod_template(s).await;
    somebody_patches(s, "Secret", "theirs", json!({"data": {"key": "bmV3"}})).await;
    succeed(s, "scale", Request::update(s.id("app")).set("REPLICAS", "2")).await;
    assert_that(s, "the pod template is as it was", pod_template(s).await == before);
    succeed(s, "change the instance's own data", Request::update(s.id("app")).set("LEVEL", "debug")).await;
    assert_that(s, "the pods have restarted", pod_template(s).await != before);
}

async fn rotated_secret_of_another_restarts_nothing(s: &mut Scenario) {
    somebody_creates(s, &named(s, "Secret", "theirs"), json!({"data": {"key": "b2xk"}})).await;
    succeed(s, "install", Request::install(s.id("app"), reader())).await;
    only_own_data_restarts(s).await;
}

/// The objects are put as release 0.1 left them, whose hash covered the other's Secret too.
async fn older_hash_holds_until_own_data_changes(s: &mut Scenario) {
    somebody_creates(s, &named(s, "Secret", "theirs"), json!({"data": {"key": "b2xk"}})).await;
    succeed(s, "install", Request::install(s.id("app"), reader())).await;
    let unmarked = json!({"metadata": {"annotations": {"phaseline.dev/data-changed": null}}});
    somebody_patches(s, "ConfigMap", "app-settings", unmarked).await;
    let template = json!({"metadata": {"annotations": {"kudo.dev/dependencies-hash": "older"}}});
    somebody_patches(s, "Deployment", "app-web", json!({"spec": {"template": template}})).await;
    only_own_data_restarts(s).await;
}

async fn readers_restart_when_their_data_is_toggled_off(s: &mut Scenario) {
    somebody_creates(s, &named(s, "Secret", "theirs"), json!({"data": {"key": "b2xk"}})).await;
    let debug = "{configMapRef: {name: app-debug, optional: true} }";
    let reader = |name, more: &str| {
        workload("Deployment", name, &format!("image: app, envFrom: [{debug}, {more}]"), "replicas: 1")
    };
    let package = draft("app", "1.0.0")
        .param("DEBUG", "default: 'true'")
        .apply("early", &[&reader("early", "")])
        .file("debug", &config_map("debug", "verbose"))
        .task("debug", "Toggle", "parameter: DEBUG, resources: [debug]")
        .apply("main", &[&reader("web", "{secretRef: {name: theirs} }")])
        .plans("early debug main");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    let before = pod_template(s).await;
    succeed(s, "toggle it off", Request::update(s.id("app")).set("DEBUG", "false")).await;
    assert_that(s, "the pods that are applied later have restarted", pod_template(s).await != before);
}

fn piping() -> Draft {
    let pipe = "pod: pod, pipe: [{file: /tmp/tls.key, kind: Secret, key: key}]";
    draft("db", "1.0.0").file("pod", &pipe_pod("tool")).task("keys", "Pipe", pipe).plans("keys")
}

async fn twins_have_their_own_outputs(s: &mut Scenario) {
    const KUDOS_NAME: &str = "db1.deploy.main.keys.keys.key";
    succeed(s, "the first has KUDO's name", Request::install(s.id("db-1"), piping())).await;
    let first = uid(s, "Secret", KUDOS_NAME).await;
    succeed(s, "its twin has another", Request::install(s.id("db1"), piping())).await;
    assert_there(s, "Secret", "db1-deploy.main.keys.keys.key").await;
    succeed(s, "the twin goes", Request::uninstall(s.id("db1"))).await;
    assert_that(s, "the first still has its output", uid(s, "Secret", KUDOS_NAME).await == first);
}

async fn twin_children_have_their_own_outputs(s: &mut Scenario) {
    s.offer(piping().build());
    let child = |name| format!("package: db, instanceName: {name}");
    let parent = draft("app", "1.0.0").task("a", "KudoOperator", &child("db-1")).task(
        "b",
        "KudoOperator",
        &child("db1"),
    );
    succeed(s, "install", Request::install(s.id("app"), parent.plans("a b"))).await;
    for name in ["db-1", "db1"] {
        assert_there(s, "Secret", &format!("{name}-deploy.main.keys.keys.key")).await;
    }
}

async fn binding_is_replaced_for_another_role(s: &mut Scenario) {
    let role = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $ROLE }";
    let binding = object("rbac.authorization.k8s.io/v1", "RoleBinding", "access", role);
    let package =
        draft("app", "1.0.0").param("ROLE", "default: edit").apply("main", &[&binding]).plans("main");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    succeed(s, "another role", Request::update(s.id("app")).set("ROLE", "view")).await;
    let binding = ObjectRef::new(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        Some(&s.id("").namespace),
        "app-access",
    );
    let live = s.cluster().get(&binding).await.unwrap().unwrap();
    assert_that(s, "the binding has the new role", live["roleRef"]["name"] == "view");
}

async fn job_that_removes_itself_runs_once(s: &mut Scenario) {
    s.script("requests: [{verb: patch, kind: Job, error: outage, lost: true, times: 1}]");
    let brief = job("migrate", "tool").replace("backoffLimit: 0", "ttlSecondsAfterFinished: 0");
    let package = draft("app", "1.0.0").apply("main", &[&brief]).plans("main");
    s.submit("it finishes while no engine runs", Request::install(s.id("app"), package)).await;
    s.until("it has not finished").await;
    s.crash(Duration::from_secs(60)).await;
    s.settle().await;
    assert_state(s, "app", phaseline::State::Converged).await;
    assert_that(s, "it was made once", s.transcript().matches("create Job").count() == 1);
    assert_that(s, "it has gone", s.cluster().get(&named(s, "Job", "app-migrate")).await.unwrap().is_none());
}

async fn failed_task_lets_its_other_job_go(s: &mut Scenario) {
    s.script("requests: [{verb: apply, kind: Job, name: app-typo, error: fatal}]");
    let brief = |name| job(name, "tool").replace("backoffLimit: 0", "ttlSecondsAfterFinished: 0");
    let package = draft("app", "1.0.0").apply("main", &[&brief("good"), &brief("typo")]).plans("main");
    expect(s, "one Job is refused", Request::install(s.id("app"), package), Failed).await;
    sleep(Duration::from_secs(60)).await;
    assert_that(s, "the other has gone", !is_there(s, &named(s, "Job", "app-good")).await);
}

async fn held_job_of_another_keeps_its_outcome(s: &mut Scenario) {
    let theirs = named(s, "Job", "app-migrate");
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "tool"}]});
    let metadata = json!({"name": theirs.name, "namespace": theirs.namespace, "finalizers": ["phaseline.dev/await-outcome"]});
    let spec = json!({"ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
    let held = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec});
    s.cluster().apply(&held, "somebody", None).await.unwrap();
    let before = uid(s, "Job", "app-migrate").await;
    s.cluster().delete(&theirs, before.as_str().unwrap(), None).await.unwrap();

    let install = Request::install(
        s.id("app"),
        draft("app", "1.0.0").apply("main", &[&job("migrate", "tool")]).plans("main"),
    );
    expect(s, "install", install, Failed).await;
    assert_that(s, "their Job is still there", uid(s, "Job", "app-migrate").await == before);
    succeed(s, "take it over", Request::retry(s.id("app")).take_ownership(true)).await;
    assert_that(s, "the Job is a new one", uid(s, "Job", "app-migrate").await != before);
}

async fn good_pod_outlasts_a_bad_rollout(s: &mut Scenario) {
    let set = workload("StatefulSet", "db", "image: $IMAGE", "replicas: 2");
    let package = draft("app", "1.0.0").param("IMAGE", "default: good").apply("main", &[&set]).plans("main");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    let good = pods(s, "app").await.remove(0);
    ask(s, "a bad image", Request::update(s.id("app")).set("IMAGE", "never-ready")).await;
    for ready in ["False", "True"] {
        sleep(Duration::from_secs(300)).await;
        let status = json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}});
        somebody_patches(s, "Pod", "app-db-0", status).await;
    }
    expect(s, "the good image again", Request::update(s.id("app")).set("IMAGE", "good"), Done).await;
    assert_that(s, "the good pod was never deleted", pods(s, "app").await.contains(&good));
}

async fn volume_stays_with_its_claim(s: &mut Scenario) {
    let volume = object("v1", "PersistentVolume", "disk", "spec: {}");
    let package = || draft("app", "1.0.0").apply("main", &[&volume]).plans("main");
    succeed(s, "install", Request::install(s.id("app"), package())).await;
    somebody_creates(s, &named(s, "PersistentVolumeClaim", "theirs"), json!({})).await;
    let claim = json!({"namespace": s.id("").namespace, "name": "theirs", "uid": uid(s, "PersistentVolumeClaim", "theirs").await});
    let volume = ObjectRef::new("v1", "PersistentVolume", None, "app-disk");
    s.cluster().patch(&volume, &json!({"spec": {"claimRef": claim}})).await.unwrap();
    succeed(s, "a purge, while that claim is bound", Request::uninstall(s.id("app")).purge(true)).await;
    assert_that(s, "the volume is there", is_there(s, &volume).await);

    somebody_deletes(s, "PersistentVolumeClaim", "theirs").await;
    succeed(s, "install again", Request::install(s.id("app"), package())).await;
    succeed(s, "a purge, with no claim", Request::uninstall(s.id("app")).purge(true)).await;
    assert_that(s, "the volume has gone", !is_there(s, &volume).await);
}
