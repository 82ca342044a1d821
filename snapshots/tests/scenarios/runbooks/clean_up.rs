//! `onFailure` and `finally`.

use phaseline::Request;

use super::*;
use crate::snapshot;

fn balanced(finally: &str) -> Draft {
    let package = ["stop", "copy", "migrate", "page", "start"]
        .iter()
        .fold(runbook("1.0.0"), |it, name| it.command(name, ""));
    let steps = "{name: stop, tasks: [stop]}, {name: copy, tasks: [copy]}, {name: migrate, tasks: [migrate], timeout: 1m}";
    let keys = format!(
        "onFailure: [{{name: page, tasks: [page]}}], finally: [{{name: start, tasks: [start], timeout: 30s, {finally} }}]"
    );
    package.steps("update", steps, &keys)
}

#[tokio::test(start_paused = true)]
async fn clean_up_follows_a_failure_through_a_crash_and_hides_no_error() {
    let script = "commands: [{command: migrate, delay: 1h, times: 1}, {command: page, exitCode: 7}, {command: start, delay: 10s}]";
    let mut s = installed(balanced(""), script).await;
    s.submit("the step times out, and so does the pager fail", update(&s, 2)).await;
    s.until("it-db-0: start").await;
    s.crash(Duration::from_secs(3600)).await;
    s.settle().await;
    note_steps(&s).await;
    s.run("a retry repeats all that finally may have reversed", Request::retry(s.id("it"))).await;
    note_steps(&s).await;
    snapshot("runbook_on_failure", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn finally_follows_a_cancel_a_supersede_and_an_uninstall() {
    let script = "commands: [{command: migrate, delay: 20s}, {command: start, delay: 10s}]";
    let mut s = installed(
        balanced("reverses: [stop]").task("stop", "Exec", "pod: it-db-0, command: [stop], atMostOnce: true"),
        script,
    )
    .await;
    s.submit("update", update(&s, 2)).await;
    s.until("it-db-0: migrate").await;
    s.submit("cancel", Request::cancel(s.id("it"))).await;
    crash_at(&mut s, "it-db-0: start").await;
    s.submit("a retry repeats only what finally says that it reverses", Request::retry(s.id("it"))).await;
    s.until("it-db-0: migrate").await;
    s.submit("supersede", update(&s, 3)).await;
    s.until("it-db-0: migrate").await;
    s.run("uninstall", Request::uninstall(s.id("it"))).await;
    snapshot("runbook_finally", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn a_failed_finally_fails_the_run_and_is_retried_alone() {
    let mut s = installed(balanced(""), "commands: [{command: start, delay: 1h, times: 1}]").await;
    s.run("update", update(&s, 2)).await;
    s.crash(Duration::ZERO).await;
    note_state(&s).await;
    s.run("retry", Request::retry(s.id("it"))).await;
    snapshot("runbook_failed_finally", &after_install(&s));
}
