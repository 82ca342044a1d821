//! An upgrade moves every child that it says it will, whether or not the package's plan reaches it.

use std::time::Duration;

use phaseline::{Request, Source, State};
use phaseline_snapshots::Scenario;

use super::support::Ending::{Failed, Held};
use super::support::*;
use crate::draft::{Draft, config_map, draft};
use crate::stories::stories;

stories!([unreached_child_moves_as_proposed]);
simulated!([unreached_child_is_added, unreached_child_fails_the_upgrade, unreached_grandchild_moves]);

fn db(version: &str) -> Draft {
    draft("db", version)
        .apply("version", &[&version_map("version")])
        .gate("migrate")
        .plans("version")
        .plan("upgrade", "migrate version")
}

/// Its `upgrade` plan does not reach its child.
fn shop(version: &str) -> Draft {
    draft("shop", version)
        .param("NOTE", "default: a")
        .apply("note", &[&config_map("note", "$NOTE")])
        .child("db", version, "")
        .plans("db note")
        .plan("upgrade", "note")
}

async fn install(s: &mut Scenario) -> Gates {
    let gates = Gates::of(s).await;
    s.offer(db("1.0.0").build());
    s.offer(shop("1.0.0").build());
    succeed(s, "install", Request::install(s.id("shop"), Source::Name("shop".into()))).await;
    s.offer(db("2.0.0").build());
    gates
}

async fn unreached_child_moves_as_proposed(s: &mut Scenario) {
    install(s).await;
    s.offer(shop("2.0.0").build());
    let proposal = s.check("the parent's upgrade plan does not reach the child").await.remove(0);
    let change = &proposal.changes[0];
    assert_eq!(change.children[0].to.as_deref(), Some("2.0.0"));
    assert!(change.plans.iter().any(|run| run.instance == "shop-db" && run.plan == "upgrade"), "{change:?}");

    succeed(s, "approve", Request::approve(&proposal.id)).await;
    assert_value(s, "shop-db-version", "2.0.0").await;
    assert_state(s, "shop", State::Converged).await;
    let runs = s.engine().history(&s.id("shop-db")).await.unwrap();
    succeed(s, "a later update", Request::update(s.id("shop")).set("NOTE", "b")).await;
    assert_that(
        s,
        "it runs nothing in the child",
        s.engine().history(&s.id("shop-db")).await.unwrap() == runs,
    );
}

async fn unreached_child_is_added(s: &mut Scenario) {
    install(s).await;
    s.offer(draft("cache", "1.0.0").apply("version", &[&version_map("version")]).plans("version").build());
    let next =
        shop("1.1.0").child("db", "1.0.0", "").child("cache", "1.0.0", "").plan("deploy", "db cache note");
    let upgrade = Request::upgrade(s.id("shop"), Some(next.into()));
    succeed(s, "the new version has a child that only deploy reaches", upgrade).await;
    assert_value(s, "shop-cache-version", "1.0.0").await;
    assert_completed(s, "shop-db", &["deploy 1.0.0"]).await;
}

async fn unreached_child_fails_the_upgrade(s: &mut Scenario) {
    let gates = install(s).await;
    gates.fail("migrate");
    let upgrade = Request::upgrade(s.id("shop"), Some(shop("2.0.0").into()));
    expect(s, "the parent's plan completes, and the child's fails", upgrade.clone(), Failed).await;
    expect(s, "the same upgrade again", upgrade, Held).await;
    assert_state(s, "shop", State::Failed).await;

    gates.hang("migrate");
    ask(s, "plan retry, killed on the way", Request::retry(s.id("shop"))).await;
    s.until(HANGS).await;
    s.crash(Duration::ZERO).await;
    gates.open("migrate");
    s.settle().await;
    assert_value(s, "shop-db-version", "2.0.0").await;
    assert_state(s, "shop", State::Converged).await;
}

async fn unreached_grandchild_moves(s: &mut Scenario) {
    Gates::of(s).await;
    let mall =
        |version| draft("mall", version).child("shop", version, "").plans("shop").plan("upgrade", "nothing");
    for version in ["1.0.0", "2.0.0"] {
        s.offer(db(version).build());
        s.offer(shop(version).build());
    }
    succeed(s, "install", Request::install(s.id("mall"), mall("1.0.0"))).await;
    let upgrade = Request::upgrade(s.id("mall"), Some(mall("2.0.0").into()));
    succeed(s, "no upgrade plan reaches the next level", upgrade).await;
    assert_version(s, "mall-shop", "2.0.0").await;
    assert_value(s, "mall-shop-db-version", "2.0.0").await;
}
