//! `undo`, `irreversible`, and rolling back by request and by policy.

use phaseline::request::Rollback;
use phaseline::{OnFailure, Request};

use super::*;
use crate::draft::{config_map, deployment};
use crate::snapshot;
use crate::stories::{live, note_history, stories};

fn second_version() -> Draft {
    let names = ["expand", "shrink", "index", "unindex", "migrate", "unmigrate", "check"];
    let package =
        names.iter().fold(runbook("2.0.0"), |it, name| it.command(name, "'{{ .OperatorVersion }}'"));
    let steps = "{name: expand, tasks: [expand], undo: [shrink]}, {name: index, tasks: [index], undo: [unindex]},
                 {name: migrate, tasks: [migrate], undo: [unmigrate], irreversible: true}, {name: check, tasks: [check]}";
    package.steps("upgrade", steps, "")
}

fn upgrade(s: &Scenario) -> Request {
    Request::upgrade(s.id("it"), Some(second_version().into()))
}

fn rollback(s: &Scenario) -> Rollback {
    Rollback::new(s.id("it"))
}

#[tokio::test(start_paused = true)]
async fn a_rollback_undoes_what_has_started_in_reverse_and_then_runs_the_targets_plan() {
    let first = runbook("1.0.0").command("settle", "'{{ .OperatorVersion }}'").plan("rollback", "db settle");
    let script = "commands: [{command: unindex, delay: 5s}, {command: index, exitCode: 1}, {command: shrink, exitCode: 1, times: 1}]";
    let mut s = installed(first, script).await;
    s.run("there is nothing to go back to", rollback(&s).into()).await;
    s.run("upgrade", upgrade(&s)).await;
    s.submit("rollback", rollback(&s).into()).await;
    crash_at(&mut s, "it-db-0: unindex").await;
    note_state(&s).await;
    s.run("the same rollback goes on", rollback(&s).into()).await;
    note_state(&s).await;
    s.run("a retry finds nothing of the upgrade", Request::retry(s.id("it"))).await;
    s.run("a second upgrade repeats the steps that were undone", upgrade(&s)).await;
    s.run("rollback without undo", rollback(&s).skip_undo(true).into()).await;
    snapshot("runbook_undo", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_to_the_oldest_revision_that_is_kept_undoes_all_since() {
    let package =
        runbook("1.0.0").command("expand", "'{{ .Params.V }}'").command("shrink", "'{{ .Params.V }}'");
    let package = package.steps("update", "{name: expand, tasks: [expand], undo: [shrink]}", "");
    let mut s = installed(package, "commands: [{command: shrink}]").await;
    for value in 2..=10 {
        s.run("update", update(&s, value)).await;
    }
    s.run("rollback", rollback(&s).to(1).into()).await;
    let transcript = s.transcript();
    for value in 2..=10 {
        assert!(transcript.contains(&format!("it-db-0: shrink {value}")), "{value}\n{transcript}");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_goes_back_past_an_irreversible_step_unless_it_is_forced() {
    let mut s = installed(
        runbook("1.0.0"),
        "commands: [{command: unmigrate}, {command: migrate, delay: 5s, exitCode: 1}]",
    )
    .await;
    s.submit("upgrade, with the policy rollback", upgrade(&s).on_failure(OnFailure::Rollback)).await;
    crash_at(&mut s, "it-db-0: migrate").await;
    note_state(&s).await;
    s.run("rollback", rollback(&s).into()).await;
    s.run("rollback by force", rollback(&s).force(true).into()).await;
    note_state(&s).await;
    snapshot("runbook_irreversible", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn the_policy_rolls_back_once_and_a_repeated_declaration_does_not_start_again() {
    let script = "commands: [{command: unindex, delay: 5s}, {command: index, exitCode: 1}]";
    let mut s = installed(runbook("1.0.0"), script).await;
    let wanted = Request::ensure(s.id("it"), second_version()).on_failure(OnFailure::Rollback);
    s.submit("declare 2.0.0", wanted.clone()).await;
    crash_at(&mut s, "it-db-0: unindex").await;
    note_state(&s).await;
    s.run("declare it again", wanted.clone()).await;
    s.run(
        "declare it with another value: the request fails, though the instance converges",
        wanted.clone().set("V", "2"),
    )
    .await;
    s.script("commands: [{command: index, exitCode: 1}]");
    s.run("a rollback that fails is not rolled back", wanted.set("V", "3")).await;
    note_state(&s).await;
    snapshot("runbook_on_failure_rollback", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_warns_of_what_its_plan_does_not_put_back() {
    let steps = "{name: db, tasks: [db]}, {name: tune, tasks: [tune], when: 'previous == null || previous.params.V != params.V'},
                 {name: check, tasks: [check]}";
    let package = runbook("1.0.0")
        .apply("tune", &[&config_map("tune", "$V")])
        .command("check", "")
        .steps("deploy", steps, "");
    let mut s = installed(package, "commands: [{exitCode: 1, times: 1}]").await;
    s.run("update", update(&s, 2)).await;
    s.run("rollback", rollback(&s).into()).await;
    snapshot("runbook_rollback_warnings", &after_install(&s));
}

stories!([a_kudo_package_is_rolled_back_with_its_child]);

async fn a_kudo_package_is_rolled_back_with_its_child(s: &mut Scenario) {
    let child = |version| {
        draft("part", version).apply("web", &[&deployment("web", &format!("web:{version}"))]).plans("web")
    };
    let parent = |version| {
        draft("app", version)
            .param("V", "default: 1")
            .apply("settings", &[&config_map("settings", "$V")])
            .child("part", version, "")
            .plans("settings part")
    };
    s.run("install", Request::install(s.id("it"), parent("1.0.0")).offer(child("1.0.0").build())).await;
    s.run("update", update(s, 2)).await;
    s.run(
        "upgrade",
        Request::upgrade(s.id("it"), Some(parent("2.0.0").into())).offer(child("2.0.0").build()),
    )
    .await;
    s.run("a revision that there is not", rollback(s).to(9).into()).await;
    s.run("a child alone", Rollback::new(s.id("it-part")).into()).await;
    s.run("back to the first, with no catalog", rollback(s).to(1).into()).await;
    note_state(s).await;
    s.note(live(s, "v1", "ConfigMap", "it-settings").await.unwrap()["data"].to_string());
    let web = live(s, "apps/v1", "Deployment", "it-part-web").await.unwrap();
    s.note(web["spec"]["template"]["spec"]["containers"][0]["image"].to_string());
    note_history(s, "it-part").await;
}
