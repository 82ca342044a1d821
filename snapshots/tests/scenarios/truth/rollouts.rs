//! A rollout counts only if it is ours and has finished, and every reader of changed data restarts.

use std::time::Duration;

use phaseline::{Receipt, Request, State};
use phaseline_snapshots::Scenario;
use serde_json::json;
use tokio::time::sleep;

use super::support::Ending::{Done, Failed};
use super::support::*;
use crate::draft::{Draft, config_map, deployment, draft, object, workload};
use crate::stories::{pods, stories};

stories!([
    rollout_undo_fails_the_task,
    secret_that_the_server_rewrites_restarts_nothing,
    overwriting_an_edit_restarts_the_readers,
    parents_secret_restarts_the_child
]);
simulated!([
    rollout_undo_during_a_crash,
    scaling_during_a_rollout_is_no_undo,
    workload_that_breaks_while_another_starts_is_waited_for,
    workload_that_is_deleted_while_another_starts_is_made_again,
    rollout_undo_while_another_workload_starts_fails_the_task,
    workload_may_be_scaled_to_zero_while_another_starts,
    undone_restart_fails_the_task,
    missing_reader_gets_a_warning,
    taking_back_the_data_of_a_failed_run_restarts_the_readers,
    making_a_deleted_object_again_restarts_the_readers,
    deletion_between_attempts_restarts_the_readers,
    retry_waits_for_the_restart,
    new_run_waits_for_the_restart,
    resumed_task_waits_for_the_restart,
    childs_secret_restarts_the_family,
    crash_loses_no_restart_of_a_child,
    failed_restart_of_a_child_fails_the_parent,
]);

const STUCK: &str = "is not ready";

fn web() -> Draft {
    draft("app", "1.0.0")
        .param("IMAGE", "default: old")
        .apply("web", &[&deployment("web", "$IMAGE")])
        .plans("web")
}

fn set_image(s: &Scenario, image: &str) -> Request {
    Request::update(s.id("app")).set("IMAGE", image)
}

/// Puts the old image back, as `kubectl rollout undo` does.
async fn undo(s: &Scenario, deployment: &str) {
    let patch = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "old"}]}}}});
    somebody_patches(s, "Deployment", deployment, patch).await;
}

async fn assert_image(s: &Scenario, expected: &str) {
    let web = read(s, "Deployment", "app-web").await;
    let image = &web["spec"]["template"]["spec"]["containers"][0]["image"];
    assert_that(s, &format!("the Deployment has the image {expected}"), image == expected);
}

async fn rollout_undo_fails_the_task(s: &mut Scenario) {
    succeed(s, "install", Request::install(s.id("app"), web())).await;
    let update = ask(s, "a rollout hangs, and somebody undoes it", set_image(s, "never-ready")).await;
    s.until(STUCK).await;
    undo(s, "app-web").await;
    assert_ends(s, update, Failed).await;
    assert_image(s, "old").await;
    assert_state(s, "app", State::Failed).await;
    succeed(s, "an image that works", set_image(s, "new")).await;
    assert_state(s, "app", State::Converged).await;
}

async fn rollout_undo_during_a_crash(s: &mut Scenario) {
    succeed(s, "install", Request::install(s.id("app"), web())).await;
    ask(s, "a rollout hangs, and is undone while no process runs", set_image(s, "never-ready")).await;
    s.until(STUCK).await;
    s.engine().shutdown().await;
    undo(s, "app-web").await;
    s.crash(Duration::from_secs(10)).await;
    sleep(Duration::from_secs(60)).await;
    assert_image(s, "never-ready").await;
    assert_state(s, "app", State::InProgress).await;
}

async fn scaling_during_a_rollout_is_no_undo(s: &mut Scenario) {
    succeed(s, "install", Request::install(s.id("app"), web())).await;
    s.script("pods: [{delay: 10s}]");
    let update = ask(s, "an autoscaler sets replicas, which the package does not", set_image(s, "new")).await;
    sleep(Duration::from_secs(1)).await;
    somebody_patches(s, "Deployment", "app-web", json!({"spec": {"replicas": 2}})).await;
    assert_ends(s, update, Done).await;
    assert_image(s, "new").await;
}

/// A change of `LEVEL` runs `config`, which applies only the ConfigMap that the pods read.
async fn install_reader(s: &mut Scenario) {
    let container = "image: web, envFrom: [{configMapRef: {name: '{{ .Name }}-config'}}]";
    let package = draft("app", "1.0.0")
        .param("LEVEL", "default: info, trigger: config")
        .apply("config", &[&config_map("config", "$LEVEL")])
        .apply("web", &[&workload("Deployment", "web", container, "")])
        .plan("deploy", "config web")
        .plan_as("config", "phases: [{name: main, steps: [{name: config, timeout: 1m, tasks: [config]}]}]");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
}

fn set_level(s: &Scenario) -> Request {
    Request::update(s.id("app")).set("LEVEL", "debug")
}

async fn assert_restarted(s: &Scenario, instance: &str, before: &[(String, String)]) {
    let now = pods(s, instance).await;
    let all_new = !now.is_empty() && now.iter().all(|pod| !before.contains(pod));
    assert_that(s, &format!("the pods of {instance} are all new"), all_new);
}

/// A pod that has started since the edit has the edited data, under the hash of the package's data.
async fn overwriting_an_edit_restarts_the_readers(s: &mut Scenario) {
    install_reader(s).await;
    for plan in ["deploy", "config"] {
        let before = pods(s, "app").await;
        somebody_patches(s, "ConfigMap", "app-config", json!({"data": {"value": "edited"}})).await;
        succeed(s, &format!("{plan} overwrites the edit"), Request::trigger(s.id("app"), plan)).await;
        assert_value(s, "app-config", "info").await;
        assert_restarted(s, "app", &before).await;
    }
    let before = pods(s, "app").await;
    succeed(s, "deploy finds nothing to overwrite", Request::trigger(s.id("app"), "deploy")).await;
    assert_that(s, "it restarts nothing", pods(s, "app").await == before);
    assert_drift(s, "app", &[]).await;
}

/// A pod that has started since the failure has the failed run's data, under the hash of the earlier data.
async fn taking_back_the_data_of_a_failed_run_restarts_the_readers(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let container = "image: web, envFrom: [{configMapRef: {name: '{{ .Name }}-config'}}]";
    let package = draft("app", "1.0.0")
        .param("LEVEL", "default: info")
        .apply("config", &[&config_map("config", "$LEVEL")])
        .gate("check")
        .apply("web", &[&workload("Deployment", "web", container, "")])
        .plan("deploy", "config check web");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    let before = pods(s, "app").await;
    gates.fail("check");
    expect(s, "the update does not reach the Deployment", set_level(s), Failed).await;
    gates.open("check");
    succeed(s, "back to the old value", Request::update(s.id("app")).set("LEVEL", "info")).await;
    assert_restarted(s, "app", &before).await;

    let before = pods(s, "app").await;
    succeed(s, "deploy again", Request::trigger(s.id("app"), "deploy")).await;
    assert_that(s, "it restarts nothing", pods(s, "app").await == before);
}

/// The server stores the base64 without its line break, so the Secret never equals its manifest.
async fn secret_that_the_server_rewrites_restarts_nothing(s: &mut Scenario) {
    let token = object("v1", "Secret", "token", "data: {value: \"b25l\\n\"}");
    let package = reader("app", "app-token").apply("token", &[&token]).plan("deploy", "token main");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    let before = pods(s, "app").await;
    succeed(s, "deploy again", Request::trigger(s.id("app"), "deploy")).await;
    assert_that(s, "it restarts nothing", pods(s, "app").await == before);
}

/// A pod for which the object is optional may have started without it.
async fn making_a_deleted_object_again_restarts_the_readers(s: &mut Scenario) {
    install_reader(s).await;
    for _ in 0..2 {
        let before = pods(s, "app").await;
        somebody_deletes(s, "ConfigMap", "app-config").await;
        succeed(s, "deploy makes the ConfigMap again", Request::trigger(s.id("app"), "deploy")).await;
        assert_restarted(s, "app", &before).await;
    }
}

async fn deletion_between_attempts_restarts_the_readers(s: &mut Scenario) {
    install_reader(s).await;
    s.script("pods: [{outcome: never-ready}]");
    ask(s, "the restart for a new ConfigMap hangs", set_level(s)).await;
    s.until(STUCK).await;
    for _ in 0..2 {
        let before = read(s, "Deployment", "app-web").await["spec"]["template"].take();
        somebody_deletes(s, "ConfigMap", "app-config").await;
        s.crash(Duration::from_secs(1)).await;
        sleep(Duration::from_secs(2)).await;
        let after = read(s, "Deployment", "app-web").await["spec"]["template"].take();
        assert_that(s, "the same run has restarted the pods again", after != before);
    }
}

async fn missing_reader_gets_a_warning(s: &mut Scenario) {
    install_reader(s).await;
    somebody_deletes(s, "Deployment", "app-web").await;
    succeed(s, "a plan changes the ConfigMap alone", set_level(s)).await;
    assert_that(s, "the run has warned", s.brief().contains("app-web is missing"));
}

async fn undone_restart_fails_the_task(s: &mut Scenario) {
    install_reader(s).await;
    let template = read(s, "Deployment", "app-web").await["spec"]["template"].take();
    let hash = &template["metadata"]["annotations"]["kudo.dev/dependencies-hash"];
    s.script("pods: [{outcome: never-ready}]");
    let update = ask(s, "the restart for a new ConfigMap hangs, and somebody undoes it", set_level(s)).await;
    s.until(STUCK).await;
    let metadata = json!({"annotations": {"kudo.dev/dependencies-hash": hash}});
    somebody_patches(s, "Deployment", "app-web", json!({"spec": {"template": {"metadata": metadata}}})).await;
    assert_ends(s, update, Failed).await;
    assert_state(s, "app", State::Failed).await;
}

async fn retry_waits_for_the_restart(s: &mut Scenario) {
    install_reader(s).await;
    let before = pods(s, "app").await;
    s.script("pods: [{delay: 150s}]");
    expect(s, "the restart for a new ConfigMap takes too long", set_level(s), Failed).await;
    expect(s, "plan retry waits for it again", Request::retry(s.id("app")), Failed).await;
    succeed(s, "the next retry sees it finish", Request::retry(s.id("app"))).await;
    assert_restarted(s, "app", &before).await;
}

async fn new_run_waits_for_the_restart(s: &mut Scenario) {
    install_reader(s).await;
    s.script("pods: [{outcome: never-ready}]");
    expect(s, "the restart for a new ConfigMap hangs", set_level(s), Failed).await;
    let trigger = Request::trigger(s.id("app"), "config");
    expect(s, "the plan is asked for by name, and finds the ConfigMap as it should be", trigger, Failed)
        .await;
    assert_state(s, "app", State::Failed).await;
}

async fn resumed_task_waits_for_the_restart(s: &mut Scenario) {
    install_reader(s).await;
    let before = pods(s, "app").await;
    s.script("pods: [{delay: 30s}]");
    ask(s, "the process is killed during the restart for a new ConfigMap", set_level(s)).await;
    sleep(Duration::from_secs(1)).await;
    s.crash(Duration::ZERO).await;
    s.settle().await;
    assert_restarted(s, "app", &before).await;
    assert_state(s, "app", State::Converged).await;
}

/// A package whose pods read the Secret of that name.
fn reader(name: &str, secret: &str) -> Draft {
    let container = format!("image: {name}, envFrom: [{{secretRef: {{name: {secret}}}}}]");
    draft(name, "1.0.0").apply("main", &[&workload("Deployment", "main", &container, "")]).plans("main")
}

/// The child `shop-api` reads the parent's Secret, which a change of `TOKEN` alone applies.
async fn install_family(s: &mut Scenario) {
    s.offer(reader("api", "shop-token").build());
    let shop = draft("shop", "1.0.0")
        .param("TOKEN", "default: one")
        .apply("token", &[&secret("token", ".Params.TOKEN")])
        .child("api", "1.0.0", "")
        .plan("deploy", "token api")
        .plan_as("update", "phases: [{name: main, steps: [{name: token, timeout: 1m, tasks: [token]}]}]");
    succeed(s, "install", Request::install(s.id("shop"), shop)).await;
}

fn set_token(s: &Scenario) -> Request {
    Request::update(s.id("shop")).set("TOKEN", "two")
}

async fn parents_secret_restarts_the_child(s: &mut Scenario) {
    install_family(s).await;
    let before = pods(s, "shop-api").await;
    succeed(s, "the parent changes a Secret that the child reads", set_token(s)).await;
    assert_restarted(s, "shop-api", &before).await;

    let before = pods(s, "shop-api").await;
    succeed(s, "the child's own deploy", Request::trigger(s.id("shop-api"), "deploy")).await;
    assert_that(s, "it restarts nothing again", pods(s, "shop-api").await == before);
    assert!(s.engine().drift(&s.id("shop")).await.unwrap().is_empty());
}

async fn childs_secret_restarts_the_family(s: &mut Scenario) {
    let vault = draft("vault", "1.0.0")
        .param("TOKEN", "required: true")
        .apply("token", &[&secret("token", ".Params.TOKEN")])
        .plans("token");
    s.offer(vault.build());
    s.offer(reader("api", "shop-vault-token").build());
    let shop = reader("shop", "shop-vault-token")
        .param("TOKEN", "default: one")
        .child("vault", "1.0.0", "TOKEN: {{ .Params.TOKEN }}")
        .child("api", "1.0.0", "")
        .plan("deploy", "vault api main")
        .plan("update", "vault");
    succeed(s, "install", Request::install(s.id("shop"), shop)).await;
    let stranger = Request::install(s.id("stranger"), reader("stranger", "shop-vault-token"));
    succeed(s, "an instance outside the family reads the same Secret", stranger).await;

    let parents = pods(s, "shop").await;
    let siblings = pods(s, "shop-api").await;
    let strangers = pods(s, "stranger").await;
    succeed(s, "a child changes the Secret", set_token(s)).await;
    assert_restarted(s, "shop", &parents).await;
    assert_restarted(s, "shop-api", &siblings).await;
    assert_that(s, "the stranger is left alone", pods(s, "stranger").await == strangers);

    let parents = pods(s, "shop").await;
    let siblings = pods(s, "shop-api").await;
    let trigger = Request::trigger(s.id("shop-vault"), "deploy").set("TOKEN", "once");
    succeed(s, "the child's own plan is asked for, and changes the Secret", trigger).await;
    assert_restarted(s, "shop", &parents).await;
    assert_restarted(s, "shop-api", &siblings).await;
}

async fn crash_loses_no_restart_of_a_child(s: &mut Scenario) {
    install_family(s).await;
    let before = pods(s, "shop-api").await;
    s.script("requests: [{kind: Deployment, delay: 5s}]");
    ask(s, "the process is killed between the Secret and the restart", set_token(s)).await;
    s.until("change Secret shop-token").await;
    s.script("");
    s.crash(Duration::ZERO).await;
    s.settle().await;
    assert_restarted(s, "shop-api", &before).await;
    assert_state(s, "shop", State::Converged).await;
}

async fn failed_restart_of_a_child_fails_the_parent(s: &mut Scenario) {
    install_family(s).await;
    s.script("pods: [{outcome: never-ready}]");
    expect(s, "the child's pods do not come up with the new Secret", set_token(s), Failed).await;
    expect(s, "plan retry waits for them again", Request::retry(s.id("shop")), Failed).await;
    assert_state(s, "shop", State::Failed).await;
}

/// Starts an install of two Deployments, and returns when only `quick` is ready.
async fn install_a_quick_and_a_slow_workload(s: &Scenario) -> Receipt {
    s.script("pods: [{name: app-slow, delay: 30s}]");
    let workloads = [deployment("quick", "web"), deployment("slow", "web")];
    let package = draft("app", "1.0.0").apply("both", &[&workloads[0], &workloads[1]]).plans("both");
    let install = ask(s, "install", Request::install(s.id("app"), package)).await;
    sleep(Duration::from_secs(10)).await;
    install
}

async fn assert_quick_is_ready(s: &Scenario) {
    let quick = read(s, "Deployment", "app-quick").await;
    assert_that(s, "the quick one is ready", quick["status"]["readyReplicas"] == 1);
}

async fn workload_that_breaks_while_another_starts_is_waited_for(s: &mut Scenario) {
    let install = install_a_quick_and_a_slow_workload(s).await;
    s.script("pods: [{name: app-quick, delay: 60s}]");
    let (pod, _) = pods(s, "app").await.into_iter().find(|(name, _)| name.starts_with("app-quick")).unwrap();
    somebody_deletes(s, "Pod", &pod).await;
    assert_ends(s, install, Done).await;
    assert_quick_is_ready(s).await;
}

async fn workload_that_is_deleted_while_another_starts_is_made_again(s: &mut Scenario) {
    let install = install_a_quick_and_a_slow_workload(s).await;
    somebody_deletes(s, "Deployment", "app-quick").await;
    assert_ends(s, install, Done).await;
    assert_quick_is_ready(s).await;
}

async fn rollout_undo_while_another_workload_starts_fails_the_task(s: &mut Scenario) {
    let install = install_a_quick_and_a_slow_workload(s).await;
    undo(s, "app-quick").await;
    assert_ends(s, install, Failed).await;
}

/// An autoscaler may do that to a workload that is idle.
async fn workload_may_be_scaled_to_zero_while_another_starts(s: &mut Scenario) {
    let install = install_a_quick_and_a_slow_workload(s).await;
    somebody_patches(s, "Deployment", "app-quick", json!({"spec": {"replicas": 0}})).await;
    assert_ends(s, install, Done).await;
}
