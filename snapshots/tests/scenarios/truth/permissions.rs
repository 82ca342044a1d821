//! `--purge` and `--take-ownership` hold for the request that has them, and for no other.

use std::time::Duration;

use phaseline::{Request, State};
use phaseline_snapshots::Scenario;

use super::support::Ending::{Done, Failed};
use super::support::*;
use crate::draft::{Draft, config_map, draft};
use crate::stories::stories;

stories!([purge_ends_with_its_failed_request, take_ownership_ends_with_its_failed_request]);
simulated!([
    purge_ends_with_its_queued_request,
    purge_is_not_lent_to_a_later_prune,
    purge_holds_for_a_retry,
    purge_is_not_repeated_on_a_later_revision,
    purge_ends_with_a_failed_uninstall,
    take_ownership_ends_with_its_queued_request,
    take_ownership_ends_with_its_completed_request,
    take_ownership_holds_for_a_retry,
    take_ownership_does_not_linger_in_a_child,
]);

const CLAIM: &str = "PersistentVolumeClaim";

/// `DISK` names its claim, and `TARGET` one of its ConfigMaps.
fn app() -> Draft {
    let target = config_map("note", "app").replace("{{ .Name }}", "{{ .Params.TARGET }}");
    draft("app", "1.0.0")
        .param("DISK", "default: old")
        .param("TARGET", "default: own")
        .param("NOTE", "default: a")
        .gate("prepare")
        .gate("dump")
        .apply("main", &[&claim("{{ .Params.DISK }}"), &target])
        .plans("prepare main")
        .plan("backup", "dump")
}

async fn install(s: &mut Scenario) -> Gates {
    let gates = Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("app"), app())).await;
    gates
}

async fn install_rival(s: &mut Scenario) {
    let rival = draft("rival", "1.0.0").apply("note", &[&config_map("note", "rival")]).plans("note");
    succeed(s, "another instance has a ConfigMap", Request::install(s.id("rival"), rival)).await;
}

async fn hang_a_backup(s: &Scenario, gates: &Gates) {
    gates.hang("dump");
    ask(s, "a backup hangs", Request::trigger(s.id("app"), "backup")).await;
    s.until(HANGS).await;
}

fn purging(s: &Scenario) -> Request {
    Request::update(s.id("app")).set("DISK", "new").prune(true).purge(true)
}

fn taking(s: &Scenario) -> Request {
    Request::update(s.id("app")).set("TARGET", "rival").take_ownership(true)
}

fn plain(s: &Scenario) -> Request {
    Request::update(s.id("app")).set("NOTE", "b")
}

async fn purge_is_not_repeated_on_a_later_revision(s: &mut Scenario) {
    install(s).await;
    s.script("requests: [{verb: delete, delay: 10s}]");
    ask(s, "update --prune --purge to another claim is slow to prune", purging(s)).await;
    s.until("app prune IN_PROGRESS").await;
    let third = Request::update(s.id("app")).set("DISK", "third");
    ask(s, "a plain update to a third claim waits", third.clone()).await;
    ask(s, "the same with --force stops the prune", third.force(true)).await;
    s.settle().await;
    assert_state(s, "app", State::Converged).await;
    assert_there(s, CLAIM, "app-new").await;
}

async fn purge_ends_with_its_failed_request(s: &mut Scenario) {
    let gates = install(s).await;
    gates.fail("prepare");
    expect(s, "update --prune --purge to another claim fails", purging(s), Failed).await;
    gates.open("prepare");
    succeed(s, "a plain update", plain(s)).await;
    assert_there(s, CLAIM, "app-old").await;
    assert_state(s, "app", State::Converged).await;
    succeed(s, "update --prune", Request::update(s.id("app")).prune(true)).await;
    assert_there(s, CLAIM, "app-old").await;
}

async fn purge_ends_with_its_queued_request(s: &mut Scenario) {
    let gates = install(s).await;
    hang_a_backup(s, &gates).await;
    let purge = Request::update(s.id("app")).prune(true).purge(true);
    let purge = ask(s, "update --prune --purge queues, with nothing left over", purge).await;
    let update = ask(s, "a plain update moves to another claim", plain(s).set("DISK", "new")).await;
    gates.open("dump");
    assert_ends(s, update, Done).await;
    assert_ne!(ending(s, purge).await, Done, "its prune has not run");
    s.settle().await;
    assert_there(s, CLAIM, "app-old").await;
}

async fn purge_is_not_lent_to_a_later_prune(s: &mut Scenario) {
    let gates = install(s).await;
    gates.fail("prepare");
    expect(s, "update --prune --purge to another claim fails", purging(s), Failed).await;
    s.crash(Duration::ZERO).await;
    gates.open("prepare");
    succeed(s, "another update, with --prune alone", plain(s).prune(true)).await;
    assert_there(s, CLAIM, "app-old").await;
}

async fn purge_holds_for_a_retry(s: &mut Scenario) {
    let gates = install(s).await;
    gates.fail("prepare");
    expect(s, "update --prune --purge to another claim fails", purging(s), Failed).await;
    s.crash(Duration::ZERO).await;
    gates.open("prepare");
    succeed(s, "plan retry finishes that very request", Request::retry(s.id("app"))).await;
    assert_gone(s, CLAIM, "app-old").await;
}

async fn purge_ends_with_a_failed_uninstall(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("app"), app().plan("cleanup", "dump"))).await;
    gates.fail("dump");
    expect(s, "uninstall --purge fails in its cleanup", Request::uninstall(s.id("app")).purge(true), Failed)
        .await;
    assert_state(s, "app", State::Failed).await;
    gates.open("dump");
    succeed(s, "a plain uninstall", Request::uninstall(s.id("app"))).await;
    assert_there(s, CLAIM, "app-old").await;
}

async fn take_ownership_ends_with_its_failed_request(s: &mut Scenario) {
    let gates = install(s).await;
    install_rival(s).await;
    gates.fail("prepare");
    expect(s, "update --take-ownership fails before it takes anything", taking(s), Failed).await;
    gates.open("prepare");
    expect(s, "a plain update", plain(s), Failed).await;
    expect(s, "plan retry of that one", Request::retry(s.id("app")), Failed).await;
    expect(s, "deploy, asked for by name", Request::trigger(s.id("app"), "deploy"), Failed).await;
    assert_value(s, "rival-note", "rival").await;

    succeed(s, "update --take-ownership again", taking(s)).await;
    assert_value(s, "rival-note", "app").await;
}

async fn take_ownership_ends_with_its_queued_request(s: &mut Scenario) {
    let gates = install(s).await;
    install_rival(s).await;
    hang_a_backup(s, &gates).await;
    ask(s, "update --take-ownership queues, and wants nothing of others", plain(s).take_ownership(true))
        .await;
    let update = Request::update(s.id("app")).set("TARGET", "rival");
    let update = ask(s, "a plain update wants the other's ConfigMap", update).await;
    gates.open("dump");
    assert_ends(s, update, Failed).await;
    assert_value(s, "rival-note", "rival").await;
}

async fn take_ownership_ends_with_its_completed_request(s: &mut Scenario) {
    Gates::of(s).await;
    install_rival(s).await;
    succeed(s, "install --take-ownership", Request::install(s.id("app"), app()).take_ownership(true)).await;
    let update = Request::update(s.id("app")).set("TARGET", "rival");
    expect(s, "a plain update wants the other's ConfigMap", update, Failed).await;
    assert_value(s, "rival-note", "rival").await;
}

async fn take_ownership_holds_for_a_retry(s: &mut Scenario) {
    let gates = install(s).await;
    install_rival(s).await;
    gates.fail("prepare");
    expect(s, "update --take-ownership fails before it takes anything", taking(s), Failed).await;
    s.crash(Duration::ZERO).await;
    gates.open("prepare");
    succeed(s, "plan retry finishes that very request", Request::retry(s.id("app"))).await;
    assert_value(s, "rival-note", "app").await;
}

async fn take_ownership_does_not_linger_in_a_child(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    install_rival(s).await;
    s.offer(app().build());
    let shop = draft("shop", "1.0.0")
        .param("TARGET", "default: own")
        .param("NOTE", "default: a")
        .child("app", "1.0.0", "TARGET: {{ .Params.TARGET }}")
        .plans("app");
    succeed(s, "install a parent", Request::install(s.id("shop"), shop)).await;
    gates.fail("prepare");
    let taking = Request::update(s.id("shop")).set("TARGET", "rival").take_ownership(true);
    expect(s, "update --take-ownership fails in the child", taking.clone(), Failed).await;
    gates.open("prepare");
    let update = Request::update(s.id("shop")).set("NOTE", "b");
    expect(s, "a plain update of the parent asks the child again", update, Failed).await;
    assert_value(s, "rival-note", "rival").await;

    succeed(s, "update --take-ownership again", taking).await;
    assert_value(s, "rival-note", "app").await;
}
