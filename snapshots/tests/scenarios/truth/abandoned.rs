//! An upgrade that `plan cancel --force` abandons has not completed, for anybody.

use std::time::Duration;

use phaseline::{Request, Source, State};
use phaseline_snapshots::Scenario;

use super::support::Ending::{Done, Failed, Held};
use super::support::*;
use crate::draft::{Draft, config_map, draft};
use crate::stories::stories;

stories!([abandoned_upgrade_stands_failed, abandoned_child_stops_the_parent]);
simulated!([
    abandoned_upgrade_can_be_retried,
    abandoned_plan_still_owes_its_value,
    abandoned_hop_drops_the_rest,
    abandoned_hanging_child_stops_the_parent,
    abandoned_leader_stops_the_follower,
    abandoned_hanging_leader_stops_the_follower,
]);

fn db(version: &str) -> Draft {
    draft("db", version)
        .param("SIZE", "default: small")
        .apply("size", &[&config_map("size", "$SIZE")])
        .gate("migrate")
        .plans("size")
        .plan("upgrade", "migrate")
        .plan("backup", "nothing")
}

fn abandon(s: &Scenario, instance: &str) -> Request {
    Request::cancel(s.id(instance)).force(true)
}

fn upgrade(s: &Scenario) -> Request {
    Request::upgrade(s.id("db"), Some(db("2.0.0").into()))
}

async fn abandoned_upgrade_stands_failed(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("db"), db("1.0.0"))).await;
    gates.fail("migrate");
    expect(s, "an upgrade with a new value fails", upgrade(s).set("SIZE", "large"), Failed).await;
    s.run("plan cancel --force releases the value's plan", abandon(s, "db")).await;
    assert_value(s, "db-size", "large").await;
    assert_state(s, "db", State::Failed).await;

    succeed(s, "a backup", Request::trigger(s.id("db"), "backup")).await;
    s.crash(Duration::ZERO).await;
    expect(s, "the same upgrade again", upgrade(s), Held).await;
    assert_state(s, "db", State::Failed).await;
    assert_eq!(status(s, "db").await.converged_revision, Some(1));

    succeed(s, "a later revision converges", Request::update(s.id("db")).set("SIZE", "huge")).await;
    assert_state(s, "db", State::Converged).await;
    assert_completed(s, "db", &["deploy 1.0.0", "update 2.0.0", "backup 2.0.0", "update 2.0.0"]).await;
}

async fn abandoned_upgrade_can_be_retried(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("db"), db("1.0.0"))).await;
    gates.fail("migrate");
    expect(s, "an upgrade fails", upgrade(s), Failed).await;
    succeed(s, "plan cancel --force", abandon(s, "db")).await;
    assert_state(s, "db", State::Failed).await;
    gates.open("migrate");
    succeed(s, "plan retry", Request::retry(s.id("db"))).await;
    assert_completed(s, "db", &["deploy 1.0.0", "upgrade 2.0.0"]).await;
    assert_state(s, "db", State::Converged).await;
}

async fn abandoned_hop_drops_the_rest(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    s.offer(db("1.0.0").build());
    succeed(s, "install", Request::install(s.id("db"), Source::Name("db".into()))).await;
    s.offer(db("2.0.0").with("replaces: 1.0.0").build());
    s.offer(db("3.0.0").with("replaces: 2.0.0").build());
    gates.hang("migrate");
    let upgrade = ask(s, "the first of two hops hangs", Request::upgrade(s.id("db"), None)).await;
    s.until(HANGS).await;
    succeed(s, "plan cancel --force", abandon(s, "db")).await;
    assert_ends(s, upgrade, Ending::Cancelled).await;
    assert_version(s, "db", "2.0.0").await;
    assert_state(s, "db", State::Failed).await;
    assert!(status(s, "db").await.pending_versions.is_empty());
}

/// Installs a parent whose plans apply its own ConfigMap after its child, and gives its upgrade.
async fn install_shop(s: &mut Scenario) -> Request {
    let shop = |version| {
        draft("shop", version).child("db", version, "").apply("web", &[&version_map("web")]).plans("db web")
    };
    s.offer(db("1.0.0").build());
    s.offer(db("2.0.0").build());
    succeed(s, "install", Request::install(s.id("shop"), shop("1.0.0"))).await;
    Request::upgrade(s.id("shop"), Some(shop("2.0.0").into()))
}

async fn abandoned_child_stops_the_parent(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let upgrade = install_shop(s).await;
    gates.fail("migrate");
    expect(s, "the child's upgrade fails", upgrade, Failed).await;
    succeed(s, "plan cancel --force on the child", abandon(s, "shop-db")).await;
    expect(s, "plan retry on the parent tries the child again", Request::retry(s.id("shop")), Failed).await;
    assert_value(s, "shop-web", "1.0.0").await;
    assert_state(s, "shop", State::Failed).await;

    gates.open("migrate");
    succeed(s, "plan retry, once the cause is removed", Request::retry(s.id("shop"))).await;
    assert_completed(s, "shop-db", &["deploy 1.0.0", "upgrade 2.0.0"]).await;
    assert_value(s, "shop-web", "2.0.0").await;
}

async fn abandoned_hanging_child_stops_the_parent(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let upgrade = install_shop(s).await;
    gates.hang("migrate");
    ask(s, "the child's upgrade hangs", upgrade).await;
    s.until(HANGS).await;
    s.crash(Duration::ZERO).await;
    succeed(s, "plan cancel --force on the child", abandon(s, "shop-db")).await;
    assert_value(s, "shop-web", "1.0.0").await;
    assert_state(s, "shop", State::Failed).await;
    assert_state(s, "shop-db", State::Failed).await;
}

/// Installs `db` and `app`, which can only move together, and gives the approval of that.
async fn propose_both(s: &mut Scenario) -> Request {
    let app = |version, range| {
        draft("app", version)
            .with(&format!("requires: [{{package: db, version: {range}}}]"))
            .apply("web", &[&version_map("web")])
            .plans("web")
    };
    s.offer(db("1.0.0").build());
    s.offer(app("1.0.0", "^1").build());
    succeed(s, "install db", Request::install(s.id("db"), Source::Name("db".into()))).await;
    succeed(s, "install app", Request::install(s.id("app"), Source::Name("app".into()))).await;
    s.offer(db("2.0.0").build());
    s.offer(app("2.0.0", "^2").build());
    let proposals = s.check("both have a new version").await;
    Request::approve(&proposals.iter().find(|proposal| proposal.changes.len() == 2).unwrap().id)
}

async fn abandoned_leader_stops_the_follower(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let approve = propose_both(s).await;
    gates.fail("migrate");
    expect(s, "approve, and the leader's upgrade fails", approve, Failed).await;
    succeed(s, "plan cancel --force on the leader", abandon(s, "db")).await;
    expect(s, "plan retry on the follower", Request::retry(s.id("app")), Failed).await;
    assert_value(s, "app-web", "1.0.0").await;
    assert_state(s, "app", State::Failed).await;

    gates.open("migrate");
    succeed(s, "plan retry on the leader", Request::retry(s.id("db"))).await;
    succeed(s, "plan retry on the follower", Request::retry(s.id("app"))).await;
    assert_value(s, "app-web", "2.0.0").await;
    assert_state(s, "app", State::Converged).await;
}

async fn abandoned_hanging_leader_stops_the_follower(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let approve = propose_both(s).await;
    gates.hang("migrate");
    let approval = ask(s, "approve, and the leader's upgrade hangs", approve).await;
    s.until(HANGS).await;
    expect(s, "plan cancel --force on the leader", abandon(s, "db"), Done).await;
    assert_ends(s, approval, Failed).await;
    assert_value(s, "app-web", "1.0.0").await;
    assert_state(s, "app", State::Failed).await;
}

async fn abandoned_plan_still_owes_its_value(s: &mut Scenario) {
    let package = |version| {
        draft("db", version)
            .param("SIZE", "default: small")
            .param("NOTE", "default: a, trigger: annotate")
            .apply("size", &[&config_map("size", "$SIZE")])
            .gate("prepare")
            .plan("deploy", "prepare size")
            .plan("annotate", "nothing")
    };
    let gates = Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("db"), package("1.0.0"))).await;
    gates.fail("prepare");
    let upgrade = Request::upgrade(s.id("db"), Some(package("2.0.0").into())).set("SIZE", "large");
    expect(s, "deploy stands for both an upgrade and a value, and fails", upgrade, Failed).await;
    succeed(s, "plan cancel --force", abandon(s, "db")).await;
    expect(s, "an unrelated update", Request::update(s.id("db")).set("NOTE", "b"), Held).await;
    assert_state(s, "db", State::Failed).await;

    gates.open("prepare");
    succeed(s, "plan retry", Request::retry(s.id("db"))).await;
    assert_value(s, "db-size", "large").await;
    assert_state(s, "db", State::Converged).await;
}
