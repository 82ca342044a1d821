//! The kind `Approval`, and the keys that say what may happen while a plan waits.

use phaseline::Request;
use phaseline::request::Decide;

use super::*;
use crate::snapshot;

fn gated(keys: &str) -> Draft {
    runbook("1.0.0")
        .task("ask", "Approval", "message: 'Go to {{ .Params.V }}?'")
        .command("migrate", "'{{ .Params.V }}'")
        .command("dump", "'{{ .Params.V }}'")
        .steps("update", "{name: ask, tasks: [ask], timeout: 24h}, {name: migrate, tasks: [migrate]}", keys)
        .steps("backup", "{name: dump, tasks: [dump]}", "whileWaiting: true")
        .plan("vacuum", "nothing")
}

#[tokio::test(start_paused = true)]
async fn a_gate_opens_only_for_an_approval_of_its_own_run_and_step() {
    let mut s = installed(gated(""), "").await;
    let id = s.id("it");
    s.run("an approval before anything has asked", approve(&s)).await;
    s.submit("update", update(&s, 2)).await;
    crash_at(&mut s, "waiting for approval").await;
    s.note(json!(s.engine().status(&id).await.unwrap().approvals).to_string());
    s.run("another step", Decide::approve(id.clone()).step("migrate").into()).await;
    s.run("a later change asks anew", update(&s, 3)).await;
    s.run("an approval of the superseded run", Decide::approve(id.clone()).run(2).into()).await;
    s.run("reject", Decide::reject(id.clone()).by("bob").comment("not today").into()).await;
    s.run("a retry asks again", Request::retry(id.clone())).await;
    s.heading("the deadline passes while no process runs");
    s.crash(Duration::from_secs(25 * 3600)).await;
    s.run("an approval that comes too late", approve(&s)).await;
    s.run("retry", Request::retry(id.clone())).await;
    s.run("approve", approve(&s)).await;
    let history = s.engine().history(&id).await.unwrap();
    s.note(json!(history.last().unwrap().approvals).to_string());
    snapshot("runbook_approval", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn later_changes_queue_behind_a_plan_that_may_not_be_superseded() {
    let mut s = installed(gated("supersede: false"), "").await;
    s.run("update to 2", update(&s, 2)).await;
    s.run("update to 3", update(&s, 3)).await;
    s.crash(Duration::ZERO).await;
    s.run("approve", approve(&s)).await;
    note_state(&s).await;
    s.run("approve", approve(&s)).await;
    note_state(&s).await;
    snapshot("runbook_supersede", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn a_backup_runs_on_the_converged_revision_while_a_gate_waits() {
    let mut s = installed(gated(""), "commands: [{command: dump, delay: 10s}]").await;
    s.run("update", update(&s, 2)).await;
    s.run("an ordinary plan queues", Request::trigger(s.id("it"), "vacuum")).await;
    s.submit("backup", Request::trigger(s.id("it"), "backup")).await;
    s.until("dump 1").await;
    s.submit("an approval during the backup", approve(&s)).await;
    s.crash(Duration::from_secs(1)).await;
    s.settle().await;
    note_state(&s).await;
    snapshot("runbook_while_waiting", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn a_backup_does_not_take_back_what_the_waiting_run_has_applied() {
    let child = crate::draft::draft("kid", "1.0.0").param("V", "default: 1").plans("nothing");
    let package = gated("")
        .apply("scripts", &[&crate::draft::config_map("scripts", "$V")])
        .child("kid", "1.0.0", "V: {{ .Params.V }}")
        .plan("deploy", "db scripts kid")
        .plan("update", "scripts kid ask")
        .steps("backup", "{name: dump, tasks: [scripts, kid, dump]}", "whileWaiting: true");
    let mut s = Scenario::simulated().await;
    s.run("install", Request::install(s.id("it"), package).offer(child.build())).await;
    s.run("update", update(&s, 2)).await;
    s.run("backup", Request::trigger(s.id("it"), "backup")).await;
    s.run("approve", approve(&s)).await;
    snapshot("runbook_while_waiting_shares_a_task", &after_install(&s));
    assert_eq!(
        crate::stories::live(&s, "v1", "ConfigMap", "it-scripts").await.unwrap()["data"]["value"],
        "2"
    );
    assert_eq!(s.engine().params(&s.id("it-kid")).await.unwrap()["V"], "2");
}

#[tokio::test(start_paused = true)]
async fn a_gate_opens_after_a_retried_backup_that_is_older_than_its_run() {
    let script = "commands: [{command: dump, exitCode: 1, times: 1}, {command: migrate, delay: 10s}]";
    // With the gate in second place, the backup's one task does not take the place of the gate's attempt.
    let mut s = installed(gated("").plan("update", "nothing ask migrate"), script).await;
    s.run("update to 2", update(&s, 2)).await;
    s.run("a backup that fails", Request::trigger(s.id("it"), "backup")).await;
    s.submit("approve", approve(&s)).await;
    s.until("migrate 2").await;
    s.submit("retry the backup", Request::retry(s.id("it"))).await;
    s.run("update to 3", update(&s, 3)).await;
    s.settle().await;
    s.run("approve", approve(&s)).await;
    note_state(&s).await;
    snapshot("runbook_while_waiting_retried", &after_install(&s));
    assert_eq!(s.engine().status(&s.id("it")).await.unwrap().state, phaseline::State::Converged);
}
