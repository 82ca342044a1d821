//! A prune removes only what has been replaced, and one that fails is a failed plan.

use std::time::Duration;

use phaseline::{Request, State};
use phaseline_snapshots::Scenario;
use tokio::time::sleep;

use super::support::Ending::{Done, Failed, Held};
use super::support::*;
use crate::draft::{Draft, config_map, deployment, draft};
use crate::stories::stories;

stories!([prune_waits_for_a_failed_update]);
simulated!([
    backup_warns_of_a_disabled_child_until_it_is_pruned,
    prune_waits_for_a_hanging_update,
    prune_waits_for_an_abandoned_upgrade,
    prune_waits_for_a_failed_child,
    prune_keeps_a_name_that_uses_now,
    prune_spares_what_has_no_replacement_yet,
    prune_spares_what_a_workload_still_reads,
    prune_keeps_a_dated_name_after_a_cancelled_run,
    failed_prune_stands_failed,
    failed_removal_stands_failed,
]);

/// `NAME` names its Deployment. A change of `NOTE` runs a plan that does not apply that.
fn app(version: &str) -> Draft {
    draft("app", version)
        .param("NAME", "default: blue")
        .param("NOTE", "default: a, trigger: annotate")
        .gate("prepare")
        .apply("web", &[&deployment("{{ .Params.NAME }}", "web")])
        .plans("prepare web")
        .plan("annotate", "nothing")
}

async fn install(s: &mut Scenario) -> Gates {
    let gates = Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("app"), app("1.0.0"))).await;
    gates
}

fn rename(s: &Scenario, instance: &str) -> Request {
    Request::update(s.id(instance)).set("NAME", "green")
}

fn prune(s: &Scenario, instance: &str) -> Request {
    Request::update(s.id(instance)).prune(true)
}

async fn prune_waits_for_a_failed_update(s: &mut Scenario) {
    let gates = install(s).await;
    gates.fail("prepare");
    expect(s, "an update to another Deployment fails before it makes it", rename(s, "app"), Failed).await;
    expect(s, "update --prune", prune(s, "app"), Held).await;
    expect(s, "an unrelated update with --prune", prune(s, "app").set("NOTE", "b"), Held).await;
    assert_there(s, "Deployment", "app-blue").await;

    gates.open("prepare");
    succeed(s, "plan retry makes the new one, and then prunes", Request::retry(s.id("app"))).await;
    assert_there(s, "Deployment", "app-green").await;
    assert_gone(s, "Deployment", "app-blue").await;
}

async fn prune_waits_for_a_hanging_update(s: &mut Scenario) {
    install(s).await;
    s.script("pods: [{delay: 60s}]");
    ask(s, "the new Deployment is slow to start", rename(s, "app")).await;
    sleep(Duration::from_secs(1)).await;
    let prune = ask(s, "update --prune", prune(s, "app")).await;
    sleep(Duration::from_secs(30)).await;
    assert_there(s, "Deployment", "app-blue").await;
    assert_ends(s, prune, Done).await;
    assert_gone(s, "Deployment", "app-blue").await;
}

async fn prune_waits_for_an_abandoned_upgrade(s: &mut Scenario) {
    let gates = install(s).await;
    gates.fail("prepare");
    let next = app("2.0.0").apply("web", &[&deployment("green", "web")]);
    let upgrade = Request::upgrade(s.id("app"), Some(next.into())).prune(true);
    expect(s, "upgrade --prune to another Deployment fails before it makes it", upgrade, Failed).await;
    succeed(s, "plan cancel --force", Request::cancel(s.id("app")).force(true)).await;
    expect(s, "update --prune", prune(s, "app"), Held).await;
    assert_there(s, "Deployment", "app-blue").await;
}

async fn prune_waits_for_a_failed_child(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    s.offer(app("1.0.0").build());
    let shop = draft("shop", "1.0.0")
        .param("NAME", "default: blue")
        .child("app", "1.0.0", "NAME: {{ .Params.NAME }}")
        .plans("app");
    succeed(s, "install", Request::install(s.id("shop"), shop)).await;
    gates.fail("prepare");
    expect(s, "an update to another Deployment fails in the child", rename(s, "shop"), Failed).await;
    expect(s, "update --prune on the parent", prune(s, "shop"), Held).await;
    assert_there(s, "Deployment", "shop-app-blue").await;

    gates.open("prepare");
    succeed(s, "plan retry", Request::retry(s.id("shop"))).await;
    assert_gone(s, "Deployment", "shop-app-blue").await;
}

async fn prune_keeps_a_name_that_uses_now(s: &mut Scenario) {
    let package = draft("app", "1.0.0")
        .param("NOTE", "default: a")
        .apply("stamp", &[&config_map("at-{{ now | unixEpoch }}", "$NOTE")])
        .apply("web", &[&deployment("web", "web:$NOTE")])
        .plans("stamp web");
    s.script("pods: [{delay: 10s}]");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    succeed(s, "update --prune, whose plan takes ten seconds", prune(s, "app").set("NOTE", "b")).await;
    assert_gone(s, "ConfigMap", "app-at-0").await;
    assert_value(s, "app-at-10", "b").await;
    assert!(status(s, "app").await.leftover_objects.is_empty());

    s.crash(Duration::from_secs(3600)).await;
    succeed(s, "update --prune, an hour later", prune(s, "app")).await;
    assert_value(s, "app-at-10", "b").await;
}

const DELETION_IS_DENIED: &str = "requests: [{verb: delete, error: fatal}]";

async fn failed_prune_stands_failed(s: &mut Scenario) {
    install(s).await;
    s.script(DELETION_IS_DENIED);
    expect(s, "update --prune may not delete", rename(s, "app").prune(true), Failed).await;
    assert_state(s, "app", State::Failed).await;
    succeed(s, "a plan is asked for by name", Request::trigger(s.id("app"), "annotate")).await;
    s.crash(Duration::ZERO).await;
    assert_state(s, "app", State::Failed).await;

    s.script("");
    succeed(s, "plan retry", Request::retry(s.id("app"))).await;
    assert_gone(s, "Deployment", "app-blue").await;
    assert_state(s, "app", State::Converged).await;
}

async fn failed_removal_stands_failed(s: &mut Scenario) {
    install(s).await;
    s.script(DELETION_IS_DENIED);
    expect(s, "uninstall may not delete", Request::uninstall(s.id("app")), Failed).await;
    assert_state(s, "app", State::Failed).await;
    s.script("");
    succeed(s, "plan retry", Request::retry(s.id("app"))).await;
    assert_gone(s, "Deployment", "app-blue").await;
    assert!(s.engine().instances(None).await.unwrap().is_empty());
}

async fn prune_spares_what_has_no_replacement_yet(s: &mut Scenario) {
    install(s).await;
    let next = draft("app", "2.0.0")
        .apply("serve", &[&deployment("green", "web")])
        .plan("deploy", "serve")
        .plan("upgrade", "nothing");
    let upgrade = Request::upgrade(s.id("app"), Some(next.into())).prune(true);
    succeed(s, "upgrade --prune renames the Deployment, and its plan only migrates", upgrade).await;
    assert_there(s, "Deployment", "app-blue").await;

    succeed(s, "deploy makes the new one", Request::trigger(s.id("app"), "deploy")).await;
    succeed(s, "update --prune", prune(s, "app")).await;
    assert_there(s, "Deployment", "app-green").await;
    assert_gone(s, "Deployment", "app-blue").await;
}

async fn prune_spares_what_a_workload_still_reads(s: &mut Scenario) {
    let source = "envFrom: [{configMapRef: {name: '{{ .Name }}-{{ .Params.NAME }}'} }], image:";
    let package = draft("app", "1.0.0")
        .param("NAME", "default: blue, trigger: configure")
        .apply("config", &[&config_map("{{ .Params.NAME }}", "a")])
        .apply("web", &[&deployment("web", "web").replace("image:", source)])
        .plan("deploy", "config web")
        .plan("configure", "config");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    succeed(
        s,
        "update --prune renames the ConfigMap, and leaves the Deployment",
        rename(s, "app").prune(true),
    )
    .await;
    assert_there(s, "ConfigMap", "app-blue").await;
}

async fn prune_keeps_a_dated_name_after_a_cancelled_run(s: &mut Scenario) {
    let dated = config_map(r#"at-{{ now | date "5" }}"#, "a");
    let package = draft("app", "1.0.0").apply("dated", &[&dated]).plans("dated");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    sleep(Duration::from_secs(10)).await;
    s.script("requests: [{verb: apply, error: outage}]");
    ask(s, "deploy records the next name, and cannot apply it", Request::trigger(s.id("app"), "deploy"))
        .await;
    sleep(Duration::from_millis(100)).await;
    succeed(s, "plan cancel", Request::cancel(s.id("app"))).await;
    s.script("");
    succeed(s, "update --prune", prune(s, "app")).await;
    assert_there(s, "ConfigMap", "app-at-0").await;
}

async fn backup_warns_of_a_disabled_child_until_it_is_pruned(s: &mut Scenario) {
    s.offer(draft("db", "1.0.0").plan("deploy", "nothing").plan("backup", "nothing").build());
    let shop = draft("shop", "1.0.0")
        .param("DB", "default: 'true'")
        .task("db", "KudoOperator", "package: db, enablingParameter: DB")
        .task("dump", "KudoOperator", "package: db, plan: backup")
        .plan("deploy", "db")
        .plan("backup", "dump");
    succeed(s, "install", Request::install(s.id("shop"), shop)).await;
    succeed(s, "disable the child", Request::update(s.id("shop")).set("DB", "false")).await;
    succeed(s, "back up", Request::trigger(s.id("shop"), "backup")).await;
    succeed(s, "prune", Request::update(s.id("shop")).prune(true)).await;
    succeed(s, "back up again", Request::trigger(s.id("shop"), "backup")).await;
    assert_eq!(s.brief().matches("its plan backup is not triggered").count(), 1, "{}", s.brief());
}
