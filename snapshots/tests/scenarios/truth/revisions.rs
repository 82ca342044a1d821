//! Every accepted change is a numbered revision, of which the recent ones are kept.

use std::time::Duration;

use phaseline::status::RevisionState;
use phaseline::{Error, RefusalKind, Request, State};
use phaseline_snapshots::Scenario;

use super::support::Ending::{Done, Failed};
use super::support::*;
use crate::draft::{Draft, draft};

simulated!([revisions_record_each_change, revisions_of_hops_and_children]);

fn app(version: &str) -> Draft {
    draft("app", version)
        .param("SIZE", "default: small")
        .param("TOKEN", "default: none")
        .gate("roll")
        .plans("roll")
        .plan("backup", "nothing")
}

fn resize(s: &Scenario, size: &str) -> Request {
    Request::update(s.id("app")).set("SIZE", size)
}

/// Asserts the revisions, each as `NUMBER VERSION CAUSE [CHANGED] STATE`.
async fn assert_revisions(s: &Scenario, instance: &str, expected: &[&str]) {
    let revisions = s.engine().revisions(&s.id(instance)).await.unwrap();
    let lines: Vec<_> = revisions
        .iter()
        .map(|each| {
            let changed = each.changed.join(", ");
            format!("{} {} {} [{changed}] {}", each.revision, each.operator_version, each.cause, each.state)
        })
        .collect();
    assert_eq!(lines, expected, "\n{}", s.brief());
    for line in lines {
        s.note(format!("{instance} has revision {line}"));
    }
}

async fn assert_kept(s: &Scenario, expected: impl IntoIterator<Item = u64>) {
    let revisions = s.engine().revisions(&s.id("app")).await.unwrap();
    let numbers: Vec<_> = revisions.iter().map(|each| each.revision).collect();
    assert_eq!(numbers, Vec::from_iter(expected));
    s.note(format!("the revisions are {numbers:?}"));
}

async fn assert_size_at(s: &Scenario, revision: u64, expected: &str) {
    let params = s.engine().params_at(&s.id("app"), revision).await.unwrap();
    assert_that(s, &format!("revision {revision} has SIZE={expected}"), params["SIZE"] == expected);
}

async fn assert_no_revision(s: &Scenario, revision: u64) {
    let answer = s.engine().params_at(&s.id("app"), revision).await;
    let is_refused =
        matches!(answer, Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::NoRevision);
    assert_that(s, &format!("there is no revision {revision}"), is_refused);
}

async fn revisions_record_each_change(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    succeed(s, "Ann installs", Request::install(s.id("app"), app("1.0.0")).by("ann")).await;
    succeed(s, "Bob changes two values", resize(s, "large").set("TOKEN", "hunter2").by("bob")).await;
    succeed(s, "the same again is no change", resize(s, "large")).await;
    succeed(s, "nor is a backup", Request::trigger(s.id("app"), "backup").set("SIZE", "once")).await;
    refuse(s, "nor a refusal", resize(s, "huge").set("TYPO", "1"), RefusalKind::InvalidValues).await;

    gates.fail("roll");
    expect(s, "an upgrade fails", Request::upgrade(s.id("app"), Some(app("2.0.0").into())), Failed).await;
    gates.hang("roll");
    ask(s, "a change hangs", resize(s, "huge")).await;
    s.until(HANGS).await;
    let last = ask(s, "another takes its place", resize(s, "vast")).await;
    s.until(HANGS).await;
    assert_eq!(s.engine().revisions(&s.id("app")).await.unwrap()[4].state, RevisionState::InProgress);
    gates.open("roll");
    assert_ends(s, last, Done).await;

    s.heading("the revisions, after a crash");
    s.crash(Duration::ZERO).await;
    let expected = [
        "1 1.0.0 install [] CONVERGED",
        "2 1.0.0 update [SIZE, TOKEN] CONVERGED",
        "3 2.0.0 upgrade [] FAILED",
        "4 2.0.0 update [SIZE] SUPERSEDED",
        "5 2.0.0 update [SIZE] CONVERGED",
    ];
    assert_revisions(s, "app", &expected).await;
    let revisions = s.engine().revisions(&s.id("app")).await.unwrap();
    let by: Vec<_> = revisions.iter().map(|each| each.by.as_deref()).collect();
    assert_eq!(by, [Some("ann"), Some("bob"), None, None, None]);
    assert!(revisions[0].digest == revisions[1].digest && revisions[1].digest != revisions[2].digest);
    assert!(!serde_json::to_string(&revisions).unwrap().contains("hunter2"));
    assert_size_at(s, 1, "small").await;
    assert_size_at(s, 3, "large").await;
    assert_size_at(s, 5, "vast").await;
    assert_no_revision(s, 0).await;
    assert_no_revision(s, 6).await;
}

async fn revisions_of_hops_and_children(s: &mut Scenario) {
    Gates::of(s).await;
    s.offer(app("1.0.0").build());
    let shop = |version| {
        draft("shop", version)
            .param("SIZE", "default: small")
            .child("app", "1.0.0", "SIZE: {{ .Params.SIZE }}")
            .plans("app")
    };
    succeed(s, "install", Request::install(s.id("shop"), shop("1.0.0"))).await;
    succeed(s, "a value for the child", Request::update(s.id("shop")).set("SIZE", "large").by("ann")).await;
    s.offer(shop("2.0.0").with("replaces: 1.0.0").build());
    s.offer(shop("3.0.0").with("replaces: 2.0.0").build());
    succeed(s, "two hops leave the child as it is", Request::upgrade(s.id("shop"), None)).await;
    let expected = [
        "1 1.0.0 install [] CONVERGED",
        "2 1.0.0 update [SIZE] CONVERGED",
        "3 2.0.0 upgrade [] CONVERGED",
        "4 3.0.0 upgrade [] CONVERGED",
    ];
    assert_revisions(s, "shop", &expected).await;
    assert_revisions(s, "shop-app", &["1 1.0.0 install [SIZE] CONVERGED", expected[1]]).await;
}

#[tokio::test(start_paused = true)]
async fn the_last_ten_and_the_last_converged_are_kept() {
    let s = &mut Scenario::simulated().await;
    let gates = Gates::of(s).await;
    succeed(s, "install 1.0.0", Request::install(s.id("app"), app("1.0.0"))).await;
    let upgrade = Request::upgrade(s.id("app"), Some(app("1.1.0").into())).set("SIZE", "good");
    succeed(s, "upgrade to 1.1.0", upgrade).await;
    assert_that(s, "gc removes nothing", s.engine().gc().await.unwrap().is_empty());

    s.heading("twelve upgrades fail, up to 1.13.0");
    gates.fail("roll");
    for minor in 2..=13 {
        let upgrade = Request::upgrade(s.id("app"), Some(app(&format!("1.{minor}.0")).into()));
        let receipt = s.engine().submit(upgrade.set("SIZE", minor.to_string())).await.unwrap();
        receipt.wait().await.unwrap_err();
    }
    assert_state(s, "app", State::Failed).await;
    assert_kept(s, [2].into_iter().chain(5..=14)).await;
    let removed = s.engine().gc().await.unwrap();
    s.note(format!("gc removes {removed:?}"));
    assert_eq!(removed.len(), 3, "those of the revisions 1, 3 and 4: {removed:?}");
    s.crash(Duration::ZERO).await;
    assert_size_at(s, 2, "good").await;
    assert_size_at(s, 5, "4").await;
    assert_no_revision(s, 4).await;

    gates.open("roll");
    succeed(s, "a later revision converges", resize(s, "better")).await;
    assert_kept(s, 6..=15).await;
    assert_eq!(s.engine().gc().await.unwrap().len(), 2, "those of the revisions 2 and 5");

    succeed(s, "uninstall", Request::uninstall(s.id("app"))).await;
    assert_eq!(s.engine().gc().await.unwrap().len(), 9);
    succeed(s, "a new instance of the name starts afresh", Request::install(s.id("app"), app("1.0.0"))).await;
    assert_kept(s, [1]).await;
    snapshot_notes("kept_revisions", s);
}
