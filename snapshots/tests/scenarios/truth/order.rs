//! Earlier work never lands on top of later work: neither an older version's, nor an earlier task's.

use std::time::Duration;

use phaseline::{Request, State};
use phaseline_snapshots::Scenario;
use tokio::time::sleep;

use super::support::Ending::{Done, Failed};
use super::support::*;
use crate::draft::{Draft, config_map, deployment, draft};
use crate::stories::stories;

stories!([plan_queued_before_an_upgrade, later_task_changes_the_same_workload]);
simulated!([
    plan_overtaken_by_an_upgrade,
    plan_queued_before_a_failing_upgrade,
    update_queued_before_an_upgrade,
    old_run_is_not_resumed_after_an_upgrade,
    resumed_step_keeps_its_order,
    retried_step_keeps_its_order,
    repeated_attempt_keeps_the_order,
    resumed_step_brings_nothing_back,
]);

fn app(version: &str) -> Draft {
    draft("app", version)
        .param("NOTE", "default: a")
        .apply("version", &[&version_map("version")])
        .apply("note", &[&config_map("note", "$NOTE")])
        .gate("dump")
        .gate("prepare")
        .gate("migrate")
        .plan("deploy", "prepare version note")
        .plan("upgrade", "version migrate")
        .plan("backup", "dump")
}

fn upgrade(s: &Scenario) -> Request {
    Request::upgrade(s.id("app"), Some(app("2.0.0").into()))
}

async fn install_and_hang(s: &mut Scenario) -> Gates {
    let gates = Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("app"), app("1.0.0"))).await;
    gates.hang("dump");
    ask(s, "a backup hangs", Request::trigger(s.id("app"), "backup")).await;
    s.until(HANGS).await;
    gates
}

async fn plan_queued_before_an_upgrade(s: &mut Scenario) {
    let gates = install_and_hang(s).await;
    ask(s, "deploy queues behind it", Request::trigger(s.id("app"), "deploy")).await;
    ask(s, "then an upgrade does, and the backup ends", upgrade(s)).await;
    s.crash(Duration::ZERO).await;
    gates.open("dump");
    s.settle().await;
    assert_completed(s, "app", &["deploy 1.0.0", "backup 1.0.0", "deploy 1.0.0", "upgrade 2.0.0"]).await;
    assert_value(s, "app-version", "2.0.0").await;
    assert_state(s, "app", State::Converged).await;
}

async fn plan_overtaken_by_an_upgrade(s: &mut Scenario) {
    install_and_hang(s).await;
    let deploy = ask(s, "deploy queues behind it", Request::trigger(s.id("app"), "deploy")).await;
    succeed(s, "upgrade --force goes first", upgrade(s).force(true)).await;
    assert_ends(s, deploy, Done).await;
    assert_completed(s, "app", &["deploy 1.0.0", "upgrade 2.0.0", "deploy 2.0.0"]).await;
    assert_value(s, "app-version", "2.0.0").await;
}

async fn plan_queued_before_a_failing_upgrade(s: &mut Scenario) {
    let gates = install_and_hang(s).await;
    ask(s, "deploy queues behind it", Request::trigger(s.id("app"), "deploy")).await;
    gates.fail("migrate");
    expect(s, "upgrade --force goes first, and fails halfway", upgrade(s).force(true), Failed).await;
    assert_value(s, "app-version", "2.0.0").await;
    assert_state(s, "app", State::Failed).await;
}

async fn update_queued_before_an_upgrade(s: &mut Scenario) {
    let gates = install_and_hang(s).await;
    ask(s, "a change queues deploy behind it", Request::update(s.id("app")).set("NOTE", "b")).await;
    let upgrade = ask(s, "then an upgrade queues, and the backup ends", upgrade(s)).await;
    gates.open("dump");
    assert_ends(s, upgrade, Done).await;
    s.settle().await;
    assert_value(s, "app-version", "2.0.0").await;
    assert_value(s, "app-note", "b").await;
    assert_state(s, "app", State::Converged).await;
}

async fn old_run_is_not_resumed_after_an_upgrade(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("app"), app("1.0.0"))).await;
    gates.fail("prepare");
    expect(s, "deploy is asked for by name, and fails", Request::trigger(s.id("app"), "deploy"), Failed)
        .await;
    gates.open("prepare");
    succeed(s, "upgrade", upgrade(s)).await;
    s.run("plan retry does not bring the old version back", Request::retry(s.id("app"))).await;
    assert_value(s, "app-version", "2.0.0").await;
}

/// In its one step, `first` writes a ConfigMap and waits for a Deployment, and `second` writes it anew.
fn two_writers() -> Draft {
    draft("app", "1.0.0")
        .apply("first", &[&config_map("shared", "first"), &deployment("web", "web")])
        .apply("second", &[&config_map("shared", "second")])
        .plan("deploy", "first+second")
}

const SLOW_PODS: &str = "pods: [{delay: 30s}]";

async fn resumed_step_keeps_its_order(s: &mut Scenario) {
    s.script(SLOW_PODS);
    let install = Request::install(s.id("app"), two_writers());
    ask(s, "the second task is done while the first still waits", install).await;
    sleep(Duration::from_secs(1)).await;
    s.crash(Duration::ZERO).await;
    s.settle().await;
    assert_value(s, "app-shared", "second").await;
    assert_state(s, "app", State::Converged).await;
}

async fn retried_step_keeps_its_order(s: &mut Scenario) {
    s.script(SLOW_PODS);
    let install = Request::install(s.id("app"), two_writers());
    ask(s, "the second task is done while the first still waits", install).await;
    sleep(Duration::from_secs(1)).await;
    succeed(s, "plan cancel", Request::cancel(s.id("app"))).await;
    succeed(s, "plan retry runs the first again", Request::retry(s.id("app"))).await;
    assert_value(s, "app-shared", "second").await;
}

async fn repeated_attempt_keeps_the_order(s: &mut Scenario) {
    s.script(SLOW_PODS);
    let package =
        two_writers().apply("second", &[&config_map("shared", "second"), &deployment("worker", "worker")]);
    ask(s, "both tasks have written, and wait", Request::install(s.id("app"), package)).await;
    sleep(Duration::from_secs(1)).await;

    s.heading("after a crash, the first task meets an outage and so comes last");
    s.script(
        "requests: [{kind: ConfigMap, error: outage, times: 1}, {name: app-web, error: outage, times: 1}]",
    );
    s.crash(Duration::ZERO).await;
    s.settle().await;
    assert_value(s, "app-shared", "second").await;
    assert_state(s, "app", State::Converged).await;
}

async fn resumed_step_brings_nothing_back(s: &mut Scenario) {
    s.script(SLOW_PODS);
    let package = two_writers().task("second", "Delete", "resources: [second]");
    ask(s, "the second task deletes what the first has made", Request::install(s.id("app"), package)).await;
    sleep(Duration::from_secs(1)).await;
    s.crash(Duration::ZERO).await;
    s.settle().await;
    assert_gone(s, "ConfigMap", "app-shared").await;
    assert_state(s, "app", State::Converged).await;
}

async fn later_task_changes_the_same_workload(s: &mut Scenario) {
    let package = draft("app", "1.0.0")
        .apply("first", &[&deployment("web", "never-ready")])
        .apply("second", &[&deployment("web", "web")])
        .plan("deploy", "first+second");
    let install = Request::install(s.id("app"), package);
    succeed(s, "a later task's change is not somebody else's edit", install).await;
    let web = read(s, "Deployment", "app-web").await;
    assert_eq!(web["spec"]["template"]["spec"]["containers"][0]["image"], "web");
}
