//! What the keys of a child's runbook mean for its parent.

use phaseline::Request;
use phaseline::request::Rollback;

use super::*;
use crate::snapshot;
use crate::stories::note_instances;

fn kid(version: &str, keys: &str) -> Draft {
    let package = draft("kid", version).with("apiVersion: phaseline.dev/v1").plan("deploy", "nothing");
    let package = ["work", "unwork"].iter().fold(package, |it, name| it.command(name, ""));
    package.steps("upgrade", "{name: work, tasks: [work], undo: [unwork]}", keys).steps(
        "migrate",
        "{name: work, tasks: [work], undo: [unwork], irreversible: true}",
        "",
    )
}

fn parent(version: &str, kid_version: &str) -> Draft {
    runbook(version).child("kid", kid_version, "").plan("deploy", "db kid")
}

async fn family(first: Draft, keys: &str, script: &str) -> Scenario {
    let mut s = Scenario::simulated().await;
    for version in ["1.0.0", "2.0.0"] {
        s.offer(kid(version, keys).build());
    }
    s.run("install", Request::install(s.id("it"), first)).await;
    s.script(script);
    s
}

fn upgrade(s: &Scenario, package: Draft) -> Request {
    Request::upgrade(s.id("it"), Some(package.into()))
}

#[tokio::test(start_paused = true)]
async fn a_rollback_knows_of_a_plan_that_was_triggered_in_a_child_even_an_added_one() {
    let second = parent("2.0.0", "1.0.0")
        .task("migrate", "Child", "package: kid, operatorVersion: 1.0.0, plan: migrate")
        .plan("upgrade", "kid migrate");
    let mut text = String::new();
    for first in [parent("1.0.0", "1.0.0"), runbook("1.0.0")] {
        let mut s = family(first, "", "").await;
        s.run("upgrade", upgrade(&s, second.clone())).await;
        s.run("rollback", Rollback::new(s.id("it")).prune(true).into()).await;
        s.run("rollback by force", Rollback::new(s.id("it")).force(true).into()).await;
        note_instances(&s).await;
        text += &(after_install(&s) + "\n");
    }
    snapshot("runbook_triggered_child", &text);
}

#[tokio::test(start_paused = true)]
async fn a_childs_protected_run_is_not_stopped_and_its_undo_can_be_skipped() {
    let script = "commands: [{command: unwork, exitCode: 1}, {delay: 10s}]";
    let mut s = family(parent("1.0.0", "1.0.0"), "supersede: false", script).await;
    s.submit("upgrade", upgrade(&s, parent("2.0.0", "2.0.0"))).await;
    s.until("it-db-0: work").await;
    s.submit("a rollback is refused", Rollback::new(s.id("it")).into()).await;
    s.run("an update waits", update(&s, 2)).await;
    s.run("rollback", Rollback::new(s.id("it")).to(1).into()).await;
    s.run("rollback without undo", Rollback::new(s.id("it")).skip_undo(true).into()).await;
    note_instances(&s).await;
    s.run("forwards to what was to be undone", Rollback::new(s.id("it")).to(3).into()).await;
    snapshot("runbook_protected_child", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn a_child_whose_step_is_skipped_is_moved_after_the_plan() {
    let at_install = |version| {
        parent(version, version).steps(
            "deploy",
            "{name: db, tasks: [db]}, {name: kid, tasks: [kid], when: previous == null}",
            "",
        )
    };
    let mut s = family(at_install("1.0.0"), "", "").await;
    s.run("upgrade", upgrade(&s, at_install("2.0.0"))).await;
    note_instances(&s).await;
    snapshot("runbook_skipped_child", &after_install(&s));
}
