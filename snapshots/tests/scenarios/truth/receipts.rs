//! A receipt never guesses, and a key stands for one request.

use std::time::Duration;

use phaseline::{RefusalKind, Request};
use phaseline_snapshots::Scenario;

use super::support::Ending::{Cancelled, Done, Failed};
use super::support::*;
use crate::draft::{Draft, draft};

simulated!([
    key_stands_for_one_content,
    key_of_a_request_that_changed_nothing,
    key_of_a_failed_request,
    ensure_is_not_met_by_another_version
]);

fn app(version: &str) -> Draft {
    draft("app", version)
        .param("SIZE", "default: 1")
        .gate("grow")
        .gate("dump")
        .plans("nothing")
        .plan("update", "grow")
        .plan("backup", "dump")
        .plan("check", "nothing")
}

async fn install(s: &mut Scenario) -> Gates {
    let gates = Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("app"), app("1.0.0"))).await;
    gates
}

fn resize(s: &Scenario, size: &str) -> Request {
    Request::update(s.id("app")).set("SIZE", size)
}

async fn key_stands_for_one_content(s: &mut Scenario) {
    install(s).await;
    succeed(s, "an update with a key", resize(s, "2").key("one")).await;
    s.crash(Duration::ZERO).await;
    succeed(s, "the same again runs nothing", resize(s, "2").key("one")).await;
    for (heading, request) in [
        ("the key with another value", resize(s, "3")),
        ("the key with another option", resize(s, "2").prune(true)),
        ("the key with another verb", Request::uninstall(s.id("app"))),
    ] {
        refuse(s, heading, request.key("one"), RefusalKind::KeyReused).await;
    }
    assert_param(s, "app", "SIZE", "2").await;

    let upgrade = |s: &Scenario, version| Request::upgrade(s.id("app"), Some(app(version).into())).key("two");
    succeed(s, "an upgrade with a key", upgrade(s, "2.0.0")).await;
    refuse(s, "the key with another package", upgrade(s, "3.0.0"), RefusalKind::KeyReused).await;
    assert_completed(s, "app", &["deploy 1.0.0", "update 1.0.0", "upgrade 2.0.0"]).await;
}

async fn key_of_a_request_that_changed_nothing(s: &mut Scenario) {
    install(s).await;
    let update = resize(s, "1").key("update");
    let ensure = Request::ensure(s.id("app"), app("1.0.0")).key("ensure");
    succeed(s, "an update with a key changes nothing", update.clone()).await;
    succeed(s, "nor does an ensure with a key", ensure.clone()).await;
    succeed(s, "somebody else changes the value", resize(s, "2")).await;
    s.crash(Duration::ZERO).await;
    succeed(s, "the update is delivered again", update).await;
    succeed(s, "so is the ensure", ensure).await;
    assert_param(s, "app", "SIZE", "2").await;
}

async fn key_of_a_failed_request(s: &mut Scenario) {
    let gates = install(s).await;
    gates.fail("dump");
    let backup = Request::trigger(s.id("app"), "backup");
    expect(s, "a backup with a key fails", backup.clone().key("monday"), Failed).await;
    gates.open("dump");
    succeed(s, "the next day's completes", backup.clone().key("tuesday")).await;
    expect(s, "the first is delivered again", backup.key("monday"), Failed).await;
}

async fn forty_requests(s: &Scenario, wait: bool) {
    s.heading("forty other requests follow");
    for number in 0..40 {
        let request = Request::trigger(s.id("app"), "check").key(format!("check-{number}"));
        let receipt = s.engine().submit(request).await.unwrap();
        if wait {
            receipt.wait().await.unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_receipt_is_not_complete() {
    let s = &mut Scenario::simulated().await;
    install(s).await.fail("dump");
    let backup = ask(s, "a backup fails, and nobody looks", Request::trigger(s.id("app"), "backup")).await;
    s.settle().await;
    forty_requests(s, true).await;
    assert_ends(s, backup, Failed).await;
    snapshot_notes("forgotten_receipt", s);
}

#[tokio::test(start_paused = true)]
async fn an_open_receipt_is_not_forgotten() {
    let s = &mut Scenario::simulated().await;
    let gates = install(s).await;
    gates.hang("grow");
    let update = ask(s, "an update hangs", resize(s, "2")).await;
    s.until(HANGS).await;
    forty_requests(s, false).await;
    assert_that(s, "the update still waits", update.outcome().is_none());
    gates.open("grow");
    assert_ends(s, update, Done).await;
    snapshot_notes("open_receipt", s);
}

async fn ensure_is_not_met_by_another_version(s: &mut Scenario) {
    let gates = install(s).await;
    let slow = || app("2.0.0").plan("upgrade", "grow");
    gates.hang("grow");
    ask(s, "an upgrade hangs", Request::upgrade(s.id("app"), Some(slow().into()))).await;
    s.until(HANGS).await;
    let ensure = ask(s, "an ensure of that version only waits", Request::ensure(s.id("app"), slow())).await;
    succeed(s, "an upgrade to another version", Request::upgrade(s.id("app"), Some(app("3.0.0").into())))
        .await;
    assert_ends(s, ensure, Cancelled).await;
}
