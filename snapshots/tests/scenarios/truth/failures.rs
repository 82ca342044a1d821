//! A plan that has failed, or still hangs, is not hidden by anything that comes after it.

use std::time::Duration;

use phaseline::{Filter, Request, State, Status};
use phaseline_snapshots::Scenario;
use tokio::time::sleep;

use super::support::Ending::{Cancelled, Done, Failed, Held, Superseded};
use super::support::*;
use crate::draft::{Draft, config_map, draft};
use crate::stories::stories;

stories!([failed_update_is_not_hidden, failed_child_is_not_hidden]);
simulated!([
    repeated_update_waits,
    repeated_update_fails_with_the_first,
    repeated_install_is_held,
    cancelled_update_stands_failed,
    retry_takes_up_every_failure,
    later_changes_make_a_failure_good,
    failed_while_another_plan_runs,
    failed_backup_leaves_the_state,
    superseded_update_waits_for_its_successor,
    only_a_replaced_request_is_superseded,
]);

/// A change of `SIZE` runs `resize`, which must pass the gate `grow`. One of `NOTE` runs `update`.
fn app(version: &str) -> Draft {
    draft("app", version)
        .param("SIZE", "default: small, trigger: resize")
        .param("NOTE", "default: a")
        .apply("size", &[&config_map("size", "$SIZE")])
        .apply("note", &[&config_map("note", "$NOTE")])
        .gate("grow")
        .gate("annotate")
        .gate("dump")
        .gate("prepare")
        .plan("deploy", "prepare size note")
        .plan("resize", "grow size")
        .plan("update", "annotate note")
        .plan("upgrade", "nothing")
        .plan("backup", "dump")
}

async fn install(s: &mut Scenario) -> Gates {
    let gates = Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("app"), app("1.0.0"))).await;
    gates
}

fn resize(s: &Scenario, size: &str) -> Request {
    Request::update(s.id("app")).set("SIZE", size)
}

async fn listed(s: &Scenario, filter: Filter) -> usize {
    s.engine().list(&filter).await.unwrap().items.len()
}

async fn failed_update_is_not_hidden(s: &mut Scenario) {
    let gates = install(s).await;
    gates.fail("grow");
    expect(s, "an update fails", resize(s, "large"), Failed).await;
    expect(s, "the same update again", resize(s, "large"), Held).await;
    let ensure = Request::ensure(s.id("app"), app("1.0.0")).set("SIZE", "large");
    expect(s, "the same from a controller", ensure, Failed).await;
    let upgrade = Request::upgrade(s.id("app"), Some(app("1.0.0").into()));
    expect(s, "an upgrade to the version that it has", upgrade, Held).await;

    succeed(s, "a backup", Request::trigger(s.id("app"), "backup")).await;
    assert_state(s, "app", State::Failed).await;
    assert_eq!(listed(s, Filter::new().state(State::Failed)).await, 1);
    assert_eq!(listed(s, Filter::new().state(State::Converged)).await, 0);
    assert_eq!(listed(s, Filter::new().status(Status::Complete)).await, 1, "it goes by the latest run");

    expect(s, "an unrelated update", Request::update(s.id("app")).set("NOTE", "b"), Held).await;
    assert_value(s, "app-note", "b").await;
    assert_value(s, "app-size", "small").await;
    s.crash(Duration::ZERO).await;
    assert_state(s, "app", State::Failed).await;

    expect(s, "plan retry, while the cause remains", Request::retry(s.id("app")), Failed).await;
    gates.open("grow");
    succeed(s, "plan retry, once it is removed", Request::retry(s.id("app"))).await;
    assert_value(s, "app-size", "large").await;
    assert_value(s, "app-note", "b").await;
    assert_state(s, "app", State::Converged).await;
    succeed(s, "the same update again", resize(s, "large")).await;
}

async fn failed_child_is_not_hidden(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    s.offer(app("1.0.0").build());
    let shop = draft("shop", "1.0.0")
        .param("SIZE", "default: small")
        .child("app", "1.0.0", "SIZE: {{ .Params.SIZE }}")
        .task("save", "KudoOperator", "package: app, plan: backup")
        .plans("app")
        .plan("backup", "save");
    succeed(s, "install", Request::install(s.id("shop"), shop)).await;

    gates.fail("grow");
    let update = Request::update(s.id("shop")).set("SIZE", "large");
    expect(s, "an update fails in the child", update.clone(), Failed).await;
    succeed(s, "a backup of both", Request::trigger(s.id("shop"), "backup")).await;
    expect(s, "the same update again", update, Held).await;
    assert_state(s, "shop", State::Failed).await;
    assert_state(s, "shop-app", State::Failed).await;

    let deploy = Request::trigger(s.id("shop"), "deploy");
    expect(s, "the parent's deploy asks the child for the same values", deploy, Failed).await;
    gates.open("grow");
    succeed(s, "plan retry on the parent", Request::retry(s.id("shop"))).await;
    assert_value(s, "shop-app-size", "large").await;
    assert_state(s, "shop", State::Converged).await;
    assert_state(s, "shop-app", State::Converged).await;
}

async fn repeated_update_waits(s: &mut Scenario) {
    let gates = install(s).await;
    gates.hang("grow");
    ask(s, "an update hangs", resize(s, "large")).await;
    s.until(HANGS).await;
    let second = ask(s, "the same update again", resize(s, "large")).await;
    sleep(Duration::from_secs(60)).await;
    assert_that(s, "a minute later it still waits", second.outcome().is_none());
    assert_state(s, "app", State::InProgress).await;

    s.crash(Duration::ZERO).await;
    let third = ask(s, "and again, after a crash", resize(s, "large")).await;
    sleep(Duration::from_secs(60)).await;
    assert_that(s, "a minute later it still waits", third.outcome().is_none());
    gates.open("grow");
    assert_ends(s, third, Done).await;
    assert_value(s, "app-size", "large").await;
    assert_completed(s, "app", &["deploy 1.0.0", "resize 1.0.0"]).await;
}

async fn repeated_update_fails_with_the_first(s: &mut Scenario) {
    let gates = install(s).await;
    gates.hang("grow");
    let first = ask(s, "an update hangs", resize(s, "large")).await;
    s.until(HANGS).await;
    let unrelated = ask(s, "an unrelated one queues", Request::update(s.id("app")).set("NOTE", "b")).await;
    let second = ask(s, "the first is repeated, and then its plan fails", resize(s, "large")).await;
    gates.fail("grow");
    assert_ends(s, first, Failed).await;
    assert_ends(s, second, Failed).await;
    assert_ends(s, unrelated, Failed).await;
    s.settle().await;
    assert_value(s, "app-note", "b").await;
    assert_state(s, "app", State::Failed).await;
}

async fn repeated_install_is_held(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    gates.fail("prepare");
    let install = Request::install(s.id("app"), app("1.0.0"));
    expect(s, "an install fails", install.clone(), Failed).await;
    succeed(s, "a backup", Request::trigger(s.id("app"), "backup")).await;
    expect(s, "the same install again", install.clone(), Held).await;
    expect(s, "an update that changes nothing", Request::update(s.id("app")), Held).await;
    assert_state(s, "app", State::Failed).await;
    assert_eq!(status(s, "app").await.converged_revision, None);

    gates.open("prepare");
    succeed(s, "plan retry", Request::retry(s.id("app"))).await;
    succeed(s, "the same install again", install).await;
    assert_state(s, "app", State::Converged).await;
}

async fn cancelled_update_stands_failed(s: &mut Scenario) {
    let gates = install(s).await;
    gates.hang("grow");
    let update = ask(s, "an update hangs", resize(s, "large")).await;
    s.until(HANGS).await;
    succeed(s, "plan cancel", Request::cancel(s.id("app"))).await;
    assert_ends(s, update, Cancelled).await;
    expect(s, "the same update again", resize(s, "large"), Held).await;
    assert_state(s, "app", State::Failed).await;

    let retry = ask(s, "plan retry hangs too", Request::retry(s.id("app"))).await;
    s.until(HANGS).await;
    succeed(s, "a backup is forced past it", Request::trigger(s.id("app"), "backup").force(true)).await;
    assert_ends(s, retry, Cancelled).await;
    assert_state(s, "app", State::Failed).await;

    gates.open("grow");
    succeed(s, "plan retry", Request::retry(s.id("app"))).await;
    assert_value(s, "app-size", "large").await;
    assert_state(s, "app", State::Converged).await;
}

async fn retry_takes_up_every_failure(s: &mut Scenario) {
    let gates = install(s).await;
    gates.fail("grow");
    gates.fail("annotate");
    expect(s, "one update fails", resize(s, "large"), Failed).await;
    expect(s, "another fails too", Request::update(s.id("app")).set("NOTE", "b"), Failed).await;
    assert_state(s, "app", State::Failed).await;
    assert_eq!(status(s, "app").await.failures.len(), 2);

    gates.open("annotate");
    expect(s, "plan retry, with one cause removed", Request::retry(s.id("app")), Failed).await;
    assert_value(s, "app-note", "b").await;
    assert_state(s, "app", State::Failed).await;

    gates.open("grow");
    succeed(s, "plan retry, with both removed", Request::retry(s.id("app"))).await;
    assert_value(s, "app-size", "large").await;
    assert_state(s, "app", State::Converged).await;
}

async fn later_changes_make_a_failure_good(s: &mut Scenario) {
    let gates = install(s).await;
    gates.fail("grow");
    expect(s, "an update fails", resize(s, "huge"), Failed).await;
    gates.open("grow");
    succeed(s, "the old value runs the plan again", resize(s, "small")).await;
    assert_state(s, "app", State::Converged).await;

    gates.fail("grow");
    expect(s, "another update fails", resize(s, "large"), Failed).await;
    gates.open("grow");
    let upgrade = Request::upgrade(s.id("app"), Some(app("2.0.0").into()));
    succeed(s, "a new version runs the failed plan after its own", upgrade).await;
    assert_value(s, "app-size", "large").await;
    assert_state(s, "app", State::Converged).await;
}

async fn failed_while_another_plan_runs(s: &mut Scenario) {
    let gates = install(s).await;
    gates.fail("grow");
    expect(s, "an update fails", resize(s, "large"), Failed).await;
    gates.hang("dump");
    let backup = ask(s, "a backup is under way", Request::trigger(s.id("app"), "backup")).await;
    s.until(HANGS).await;
    assert_state(s, "app", State::Failed).await;

    gates.open("grow");
    let retry = ask(s, "plan retry waits for its turn", Request::retry(s.id("app"))).await;
    gates.open("dump");
    assert_ends(s, backup, Done).await;
    assert_ends(s, retry, Done).await;
    assert_state(s, "app", State::Converged).await;
}

async fn failed_backup_leaves_the_state(s: &mut Scenario) {
    let gates = install(s).await;
    gates.hang("dump");
    let backup = ask(s, "a backup hangs, and then fails", Request::trigger(s.id("app"), "backup")).await;
    s.until(HANGS).await;
    assert_state(s, "app", State::Converged).await;
    gates.fail("dump");
    assert_ends(s, backup, Failed).await;
    assert_state(s, "app", State::Converged).await;
    succeed(s, "an update that changes nothing", Request::update(s.id("app"))).await;

    gates.open("dump");
    succeed(s, "plan retry resumes the backup", Request::retry(s.id("app"))).await;
    assert_completed(s, "app", &["deploy 1.0.0", "backup 1.0.0"]).await;
}

async fn superseded_update_waits_for_its_successor(s: &mut Scenario) {
    let gates = install(s).await;
    gates.hang("grow");
    let first = ask(s, "an update hangs", resize(s, "large")).await;
    s.until(HANGS).await;
    let second = ask(s, "another value takes its place", resize(s, "huge")).await;
    s.until(HANGS).await;
    assert_that(s, "the first request still waits", first.outcome().is_none());
    gates.open("grow");
    assert_ends(s, first, Superseded).await;
    assert_ends(s, second, Done).await;
    assert_value(s, "app-size", "huge").await;
}

async fn only_a_replaced_request_is_superseded(s: &mut Scenario) {
    let gates = install(s).await;
    gates.hang("dump");
    let backup = ask(s, "a backup hangs", Request::trigger(s.id("app"), "backup")).await;
    s.until(HANGS).await;
    let large = ask(s, "an update is queued", resize(s, "large")).await;
    let huge = ask(s, "another value joins its plan", resize(s, "huge")).await;
    let note = ask(s, "another parameter changes", Request::update(s.id("app")).set("NOTE", "b")).await;
    gates.open("dump");
    assert_ends(s, backup, Done).await;
    assert_ends(s, large, Superseded).await;
    assert_ends(s, huge, Done).await;
    assert_ends(s, note, Done).await;

    gates.hang("grow");
    let first = ask(s, "an update hangs", resize(s, "large")).await;
    s.until(HANGS).await;
    let second = ask(s, "another value takes its place", resize(s, "tiny")).await;
    let third = ask(s, "the first value comes back", resize(s, "large")).await;
    gates.open("grow");
    assert_ends(s, first, Done).await;
    assert_ends(s, second, Superseded).await;
    assert_ends(s, third, Done).await;
    assert_value(s, "app-size", "large").await;

    gates.hang("dump");
    let backup = ask(s, "a backup hangs again", Request::trigger(s.id("app"), "backup")).await;
    s.until(HANGS).await;
    let to = |version| Request::upgrade(s.id("app"), Some(app(version).into()));
    let older = ask(s, "an upgrade is queued", to("2.0.0")).await;
    let newer = ask(s, "another version takes its place", to("3.0.0")).await;
    gates.open("dump");
    assert_ends(s, backup, Done).await;
    assert_ends(s, older, Superseded).await;
    assert_ends(s, newer, Done).await;
}

#[tokio::test(start_paused = true)]
async fn a_failure_outlasts_the_history() {
    let s = &mut Scenario::simulated().await;
    let gates = Gates::default();
    let kind = gates.clone();
    s.configure(move |builder| builder.task_kind("Gate", kind.clone()).history_limit(3)).await;
    succeed(s, "install, with a history of 3 runs", Request::install(s.id("app"), app("1.0.0"))).await;
    gates.fail("grow");
    expect(s, "an update fails", resize(s, "large"), Failed).await;

    s.heading("50 backups follow, every other one of which fails");
    for round in 0..50 {
        if round % 2 == 0 {
            gates.fail("dump");
        } else {
            gates.open("dump");
        }
        let receipt = s.engine().submit(Request::trigger(s.id("app"), "backup")).await.unwrap();
        assert_eq!(receipt.wait().await.is_err(), round % 2 == 0);
    }
    s.crash(Duration::ZERO).await;
    assert_state(s, "app", State::Failed).await;

    gates.open("grow");
    succeed(s, "plan retry", Request::retry(s.id("app"))).await;
    assert_value(s, "app-size", "large").await;
    assert_state(s, "app", State::Converged).await;
    snapshot_notes("failure_outlasts_the_history", s);
}
