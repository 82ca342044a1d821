//! The order of hooks, their deletion policies, and what a crash or a failure does to them.

use phaseline::request::Rollback;

use super::*;
use crate::snapshot;
use crate::stories::{live, stories};

stories!([chart_events, chart_failed_hook]);

async fn chart_events(s: &mut Scenario) {
    let before = job_hook("before", "pre-install,pre-upgrade,pre-rollback,pre-delete", "");
    let after = job_hook("after", "post-install,post-upgrade,post-rollback,post-delete", ON_SUCCESS);
    let test = job_hook("test", "test", "");
    s.run("install", install(s, chart("1.0.0", &[SETTINGS, &before, &after, &test]))).await;
    s.run("a change of values is an upgrade", update(s, "v", "2")).await;
    s.run("the same values again", update(s, "v", "2")).await;
    s.run("test", Request::trigger(s.id("it"), "test")).await;
    s.run("rollback", Rollback::new(s.id("it")).into()).await;
    note_state(s).await;
    s.run("uninstall", Request::uninstall(s.id("it"))).await;
}

async fn chart_failed_hook(s: &mut Scenario) {
    let account = account_hook("account", "pre-upgrade", ON_SUCCESS);
    let job = job_hook("migrate", "pre-upgrade", "helm.sh/hook-delete-policy: hook-failed");
    s.run("install", install(s, chart("1.0.0", &[SETTINGS, &account, &job]))).await;
    s.run("the hook fails, and no object changes", update(s, "image", "fail").set("v", "2")).await;
    s.note(format!("v is {}", live(s, "v1", "ConfigMap", "settings").await.unwrap()["data"]["v"]));
    s.run("a retry brings the account back, and runs the Job again", Request::retry(s.id("it"))).await;
    s.run("a corrected change goes through", update(s, "image", "tool")).await;
    note_state(s).await;
}

#[tokio::test(start_paused = true)]
async fn hooks_run_by_weight_and_then_by_name_and_a_crash_resumes_at_its_hook() {
    let weighed = |name, weight| {
        job_hook(name, "pre-install", &format!("helm.sh/hook-weight: '{weight}', {ON_SUCCESS}"))
    };
    let hooks =
        [weighed("a-last", 10), weighed("c-third", 9), weighed("b-second", 9), weighed("z-first", -1)];
    let templates: Vec<_> = hooks.iter().map(String::as_str).chain([SETTINGS]).collect();
    let mut s = Scenario::simulated().await;
    s.script("{pods: [{delay: 10s}], requests: [{verb: delete, name: c-third, delay: 2s}]}");
    s.submit("install", install(&s, chart("1.0.0", &templates))).await;
    s.until("create Job b-second").await;
    s.crash(Duration::from_secs(1)).await;
    crash_at(&mut s, "delete Job a-last").await;
    note_state(&s).await;
    snapshot("chart_hook_order", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_a_failed_hook_was_deleted_neither_runs_it_again_nor_hides_the_failure() {
    let account = account_hook("account", "pre-install", ON_SUCCESS);
    let job = job_hook("migrate", "pre-install", "helm.sh/hook-delete-policy: hook-failed");
    let mut s = Scenario::simulated().await;
    s.script("{pods: [{outcome: fail, message: no such table}], requests: [{verb: delete, name: account, delay: 2s}]}");
    s.submit("install", install(&s, chart("1.0.0", &[SETTINGS, &account, &job]))).await;
    crash_at(&mut s, "delete Job migrate").await;
    note_state(&s).await;
    snapshot("chart_crash_after_a_failed_hook", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_change_during_a_rollback_reaches_no_object_before_the_hooks_of_its_upgrade() {
    let hooks = [job_hook("migrate", "pre-upgrade", ""), job_hook("unmigrate", "pre-rollback", "")];
    let mut s = Scenario::simulated().await;
    s.run("install", install(&s, chart("1.0.0", &[SETTINGS, &hooks[0], &hooks[1]]))).await;
    s.run("update", update(&s, "v", "2")).await;
    s.submit("rollback", Rollback::new(s.id("it")).into()).await;
    s.until("create Job unmigrate").await;
    s.run("another update", update(&s, "v", "3")).await;
    note_state(&s).await;
    snapshot("chart_change_during_a_rollback", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_hook_with_a_generated_name_is_started_once_and_a_cancel_stops_it() {
    let job = job_hook("work-", "post-install", "").replacen("{name:", "{generateName:", 1);
    let mut s = Scenario::simulated().await;
    s.script("pods: [{delay: 1m}]");
    s.submit("install", install(&s, chart("1.0.0", &[SETTINGS, &job]))).await;
    s.until("create Job work-").await;
    s.crash(Duration::from_secs(5)).await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    s.run("cancel", Request::cancel(s.id("it"))).await;
    note_state(&s).await;
    snapshot("chart_generated_name", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_warn_of_what_the_hooks_of_an_upgrade_have_left() {
    let mut s = Scenario::simulated().await;
    s.run("install", install(&s, chart("1.0.0", &[SETTINGS, &account_hook("account", "pre-upgrade", "")])))
        .await;
    s.run("update", update(&s, "v", "2")).await;
    s.run("rollback", Rollback::new(s.id("it")).into()).await;
    let status = s.engine().status(&s.id("it")).await.unwrap();
    assert_eq!(status.state, phaseline::State::Converged);
    assert_eq!(status.run.unwrap().warnings, [""; 0]);
}
