//! A stored value is applied, and a value for one run is not stored.

use std::time::Duration;

use phaseline::{Request, Source, State};
use phaseline_snapshots::Scenario;

use super::support::Ending::{Done, Failed, Held};
use super::support::*;
use crate::draft::{Draft, config_map, draft};
use crate::stories::stories;

stories!([
    value_changed_during_an_upgrade,
    one_run_values_settle_nothing,
    one_run_values_stay_out_of_a_child
]);
simulated!([
    value_changed_after_a_failed_upgrade,
    value_changed_before_an_upgrade_starts,
    value_changed_during_a_childs_upgrade,
    value_changed_during_the_first_deploy,
    one_run_values_reach_a_childs_named_plan,
    one_run_values_make_no_child,
    value_survives_a_hop_without_it,
    value_survives_a_failed_hop,
    value_changed_between_hops,
]);

/// Its `upgrade` plan only migrates, and applies no value.
fn app(version: &str) -> Draft {
    draft("app", version)
        .param("NOTE", "default: a")
        .apply("note", &[&config_map("note", "$NOTE")])
        .gate("migrate")
        .gate("prepare")
        .plan("deploy", "prepare note")
        .plan("upgrade", "migrate")
}

async fn install(s: &mut Scenario) -> Gates {
    let gates = Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("app"), app("1.0.0"))).await;
    gates
}

fn upgrade(s: &Scenario) -> Request {
    Request::upgrade(s.id("app"), Some(app("2.0.0").into()))
}

fn set_note(s: &Scenario, instance: &str, note: &str) -> Request {
    Request::update(s.id(instance)).set("NOTE", note)
}

fn shop(version: &str) -> Draft {
    draft("shop", version)
        .param("NOTE", "default: a")
        .child("app", version, "NOTE: {{ .Params.NOTE }}")
        .plans("app")
}

async fn value_changed_during_an_upgrade(s: &mut Scenario) {
    let gates = install(s).await;
    gates.hang("migrate");
    ask(s, "upgrade --no-wait, whose plan only migrates", upgrade(s)).await;
    s.until(HANGS).await;
    let update = ask(s, "update -p NOTE=b", set_note(s, "app", "b")).await;
    s.until(HANGS).await;
    gates.open("migrate");
    assert_ends(s, update, Done).await;
    assert_value(s, "app-note", "b").await;
    assert_state(s, "app", State::Converged).await;
}

async fn value_changed_after_a_failed_upgrade(s: &mut Scenario) {
    let gates = install(s).await;
    gates.fail("migrate");
    expect(s, "an upgrade fails", upgrade(s), Failed).await;
    expect(s, "update -p NOTE=b runs it again", set_note(s, "app", "b"), Failed).await;
    assert_value(s, "app-note", "a").await;
    s.crash(Duration::ZERO).await;
    gates.open("migrate");
    succeed(s, "plan retry goes on to the value's plan", Request::retry(s.id("app"))).await;
    assert_value(s, "app-note", "b").await;
    assert_state(s, "app", State::Converged).await;
}

async fn value_changed_before_an_upgrade_starts(s: &mut Scenario) {
    install(s).await;
    ask(s, "an upgrade is only recorded", upgrade(s).deferred(true)).await;
    ask(s, "so is update -p NOTE=b", set_note(s, "app", "b").deferred(true)).await;
    assert_state(s, "app", State::InProgress).await;
    s.crash(Duration::ZERO).await;
    s.settle().await;
    assert_value(s, "app-note", "b").await;
    assert_state(s, "app", State::Converged).await;
}

async fn value_changed_during_a_childs_upgrade(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    s.offer(app("1.0.0").build());
    s.offer(app("2.0.0").build());
    succeed(s, "install", Request::install(s.id("shop"), shop("1.0.0"))).await;
    gates.hang("migrate");
    ask(s, "the child's upgrade hangs", Request::upgrade(s.id("shop"), Some(shop("2.0.0").into()))).await;
    s.until(HANGS).await;
    let update = ask(s, "update -p NOTE=b on the parent", set_note(s, "shop", "b")).await;
    s.until(HANGS).await;
    gates.open("migrate");
    assert_ends(s, update, Done).await;
    assert_value(s, "shop-app-note", "b").await;
    assert_state(s, "shop-app", State::Converged).await;
}

async fn value_changed_during_the_first_deploy(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let package = app("1.0.0")
        .param("MODE", "default: slow, trigger: tune")
        .apply("mode", &[&config_map("mode", "$MODE")])
        .plan("tune", "mode")
        .plan("update", "note");
    gates.hang("prepare");
    ask(s, "an install hangs", Request::install(s.id("app"), package)).await;
    s.until(HANGS).await;
    let both = set_note(s, "app", "b").set("MODE", "fast");
    let update = ask(s, "two values change, of which one names its plan", both).await;
    s.until(HANGS).await;
    gates.open("prepare");
    assert_ends(s, update, Done).await;
    assert_value(s, "app-note", "b").await;
    assert_value(s, "app-mode", "fast").await;
    assert_completed(s, "app", &["deploy 1.0.0", "tune 1.0.0"]).await;
}

async fn one_run_values_settle_nothing(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    gates.fail("prepare");
    let install = Request::install(s.id("app"), app("1.0.0"));
    expect(s, "an install fails", install.clone(), Failed).await;
    gates.open("prepare");
    let deploy = Request::trigger(s.id("app"), "deploy");
    succeed(s, "plan trigger --name deploy -p NOTE=once", deploy.clone().set("NOTE", "once")).await;
    assert_value(s, "app-note", "once").await;
    assert_param(s, "app", "NOTE", "a").await;
    assert_state(s, "app", State::Failed).await;
    expect(s, "the same install again", install, Held).await;

    succeed(s, "plan trigger --name deploy, with the stored values", deploy).await;
    assert_value(s, "app-note", "a").await;
    assert_state(s, "app", State::Converged).await;
}

async fn one_run_values_stay_out_of_a_child(s: &mut Scenario) {
    Gates::of(s).await;
    s.offer(app("1.0.0").build());
    succeed(s, "install", Request::install(s.id("shop"), shop("1.0.0"))).await;
    let deploy = Request::trigger(s.id("shop"), "deploy").set("NOTE", "once");
    succeed(s, "plan trigger --name deploy -p NOTE=once on the parent", deploy).await;
    assert_param(s, "shop-app", "NOTE", "a").await;
    assert_eq!(status(s, "shop-app").await.revision, 1);
    let warnings = status(s, "shop").await.run.unwrap().warnings;
    assert_that(s, "the run warns that the child did not get the value", warnings.len() == 1);
}

async fn one_run_values_reach_a_childs_named_plan(s: &mut Scenario) {
    Gates::of(s).await;
    s.offer(app("1.0.0").apply("dump", &[&config_map("dump", "$NOTE")]).plan("backup", "dump").build());
    let package = shop("1.0.0")
        .task("save", "KudoOperator", "package: app, parameterFile: app, plan: backup")
        .plan("backup", "save");
    succeed(s, "install", Request::install(s.id("shop"), package)).await;
    succeed(s, "backup -p NOTE=once", Request::trigger(s.id("shop"), "backup").set("NOTE", "once")).await;
    assert_value(s, "shop-app-dump", "once").await;
    assert_value(s, "shop-app-note", "a").await;
    assert_param(s, "shop-app", "NOTE", "a").await;
}

async fn one_run_values_make_no_child(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    s.offer(app("1.0.0").build());
    gates.fail("begin");
    let package = shop("1.0.0").gate("begin").plan("deploy", "begin app");
    expect(s, "an install fails before it has a child", Request::install(s.id("shop"), package), Failed)
        .await;
    gates.open("begin");
    let deploy = Request::trigger(s.id("shop"), "deploy").set("NOTE", "once");
    succeed(s, "plan trigger --name deploy -p NOTE=once", deploy).await;
    assert_param(s, "shop-app", "NOTE", "a").await;
    assert_state(s, "shop", State::Failed).await;
    succeed(s, "plan retry", Request::retry(s.id("shop"))).await;
    assert_state(s, "shop", State::Converged).await;
}

/// Installs 1.0.0 with `SIZE=large`. The way to 3.0.0 leads through 2.0.0, which has no `SIZE`.
async fn install_before_hops(s: &mut Scenario) -> Gates {
    let gates = Gates::of(s).await;
    let sized = |version| {
        app(version)
            .param("SIZE", "default: small")
            .apply("note", &[&config_map("note", "$NOTE $SIZE")])
            .plans("note")
    };
    s.offer(sized("1.0.0").build());
    s.offer(app("2.0.0").with("replaces: 1.0.0").build());
    s.offer(sized("3.0.0").with("replaces: 2.0.0").build());
    let install = Request::install(s.id("app"), Source::Name("app".into())).starting_version("1.0.0");
    succeed(s, "install 1.0.0 with SIZE=large", install.set("SIZE", "large")).await;
    gates
}

async fn value_survives_a_hop_without_it(s: &mut Scenario) {
    install_before_hops(s).await;
    succeed(s, "upgrade through 2.0.0, which has no SIZE", Request::upgrade(s.id("app"), None)).await;
    assert_completed(s, "app", &["deploy 1.0.0", "upgrade 2.0.0", "upgrade 3.0.0"]).await;
    assert_param(s, "app", "SIZE", "large").await;
    assert_value(s, "app-note", "a large").await;
}

async fn value_survives_a_failed_hop(s: &mut Scenario) {
    let gates = install_before_hops(s).await;
    gates.fail("migrate");
    let upgrade = Request::upgrade(s.id("app"), None);
    expect(s, "the hop to 2.0.0, which has no SIZE, fails", upgrade.clone(), Failed).await;
    s.crash(Duration::ZERO).await;
    expect(s, "the same upgrade again", upgrade, Held).await;
    gates.open("migrate");
    succeed(s, "plan retry", Request::retry(s.id("app"))).await;
    assert_version(s, "app", "3.0.0").await;
    assert_value(s, "app-note", "a large").await;
}

async fn value_changed_between_hops(s: &mut Scenario) {
    let gates = install_before_hops(s).await;
    gates.fail("migrate");
    expect(s, "the hop to 2.0.0, which has no SIZE, fails", Request::upgrade(s.id("app"), None), Failed)
        .await;
    gates.open("migrate");
    succeed(s, "update -p NOTE=b runs it again", set_note(s, "app", "b")).await;
    assert_version(s, "app", "3.0.0").await;
    assert_value(s, "app-note", "b large").await;
    assert_state(s, "app", State::Converged).await;
}
