//! Drift is measured against what was really applied, in the whole tree.

use std::time::Duration;

use phaseline::Request;
use phaseline_snapshots::Scenario;
use serde_json::json;
use tokio::time::sleep;

use super::support::Ending::Failed;
use super::support::*;
use crate::draft::{config_map, draft};
use crate::stories::stories;

stories!([drift_covers_descendants, drift_after_one_run_values]);
simulated!([
    drift_of_an_object_that_uses_now,
    drift_of_an_object_that_is_being_deleted,
    drift_after_a_failed_repair,
    drift_after_a_failed_upgrade,
    drift_outlasts_old_revisions,
]);

async fn edit(s: &Scenario, name: &str) {
    somebody_patches(s, "ConfigMap", name, json!({"data": {"value": "edited"}})).await;
}

async fn drift_of_an_object_that_uses_now(s: &mut Scenario) {
    let package = draft("app", "1.0.0")
        .param("NOTE", "default: a")
        .apply("stamp", &[&config_map("stamp", "{{ now | unixEpoch }}")])
        .apply("note", &[&config_map("note", "$NOTE")])
        .plan("deploy", "stamp note")
        .plan("update", "note");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    sleep(Duration::from_secs(3600)).await;
    succeed(s, "an hour later, a run leaves the stamp alone", Request::update(s.id("app")).set("NOTE", "b"))
        .await;
    s.crash(Duration::ZERO).await;
    assert_drift(s, "app", &[]).await;
    edit(s, "app-stamp").await;
    assert_drift(s, "app", &["app: ConfigMap app-stamp is edited"]).await;
}

async fn drift_of_an_object_that_is_being_deleted(s: &mut Scenario) {
    let package = draft("app", "1.0.0").apply("note", &[&config_map("note", "a")]).plans("note");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    s.heading("a finalizer holds up the object's deletion");
    somebody_patches(s, "ConfigMap", "app-note", json!({"metadata": {"finalizers": ["example.com/hold"]}}))
        .await;
    somebody_deletes(s, "ConfigMap", "app-note").await;
    assert_value(s, "app-note", "a").await;
    assert_drift(s, "app", &["app: ConfigMap app-note is deleted"]).await;
}

async fn drift_after_a_failed_repair(s: &mut Scenario) {
    let package = draft("app", "1.0.0").apply("note", &[&config_map("note", "a")]).plans("note");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    s.heading("the object is replaced");
    somebody_deletes(s, "ConfigMap", "app-note").await;
    somebody_creates(s, &named(s, "ConfigMap", "app-note"), json!({"data": {"value": "wrong"}})).await;
    expect(s, "deploy cannot put it back", Request::trigger(s.id("app"), "deploy"), Failed).await;
    assert_drift(s, "app", &["app: ConfigMap app-note is unmarked"]).await;
}

async fn drift_covers_descendants(s: &mut Scenario) {
    let level = |name| draft(name, "1.0.0").apply("config", &[&config_map("config", "a")]);
    s.offer(level("disk").plans("config").build());
    s.offer(level("db").child("disk", "1.0.0", "").plans("disk config").build());
    let shop = level("shop").child("db", "1.0.0", "").plans("db config");
    succeed(s, "install three levels", Request::install(s.id("shop"), shop)).await;
    assert_drift(s, "shop", &[]).await;

    s.heading("the child's and the grandchild's objects are changed");
    edit(s, "shop-db-config").await;
    somebody_deletes(s, "ConfigMap", "shop-db-disk-config").await;
    let expected = [
        "shop-db: ConfigMap shop-db-config is edited",
        "shop-db-disk: ConfigMap shop-db-disk-config is deleted",
    ];
    assert_drift(s, "shop", &expected).await;
}

async fn drift_after_one_run_values(s: &mut Scenario) {
    let package = draft("app", "1.0.0")
        .param("TARGET", "default: nightly")
        .apply("target", &[&config_map("target", "$TARGET")])
        .plan("deploy", "nothing")
        .plan("backup", "target");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    succeed(s, "backup -p TARGET=manual", Request::trigger(s.id("app"), "backup").set("TARGET", "manual"))
        .await;
    assert_drift(s, "app", &[]).await;
    edit(s, "app-target").await;
    assert_drift(s, "app", &["app: ConfigMap app-target is edited"]).await;
}

async fn drift_after_a_failed_upgrade(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let app = |version| {
        draft("app", version)
            .apply("early", &[&version_map("early")])
            .gate("migrate")
            .apply("late", &[&version_map("late")])
            .plans("early migrate late")
    };
    succeed(s, "install", Request::install(s.id("app"), app("1.0.0"))).await;
    gates.fail("migrate");
    let upgrade = Request::upgrade(s.id("app"), Some(app("2.0.0").into()));
    expect(s, "an upgrade fails between two objects", upgrade, Failed).await;
    assert_drift(s, "app", &[]).await;
    edit(s, "app-late").await;
    assert_drift(s, "app", &["app: ConfigMap app-late is edited"]).await;
}

async fn drift_outlasts_old_revisions(s: &mut Scenario) {
    s.configure(|builder| builder.history_limit(2)).await;
    let app = |version: &str| {
        draft("app", version)
            .apply("first", &[&config_map("first", "{{ .OperatorVersion }} at {{ now | unixEpoch }}")])
            .plan("deploy", "first")
            .plan("upgrade", "nothing")
    };
    succeed(s, "install", Request::install(s.id("app"), app("1.0.0"))).await;
    s.heading("eleven upgrades leave the object alone, and gc runs");
    for minor in 1..=11 {
        sleep(Duration::from_secs(1)).await;
        let upgrade = Request::upgrade(s.id("app"), Some(app(&format!("1.{minor}.0")).into()));
        s.engine().submit(upgrade).await.unwrap().wait().await.unwrap();
    }
    s.engine().gc().await.unwrap();
    s.crash(Duration::ZERO).await;
    assert_drift(s, "app", &[]).await;
    edit(s, "app-first").await;
    assert_drift(s, "app", &["app: ConfigMap app-first is edited"]).await;
}
