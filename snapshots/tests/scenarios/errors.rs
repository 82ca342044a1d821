//! The three classes of error, a step's limits, and crashes.

use std::time::Duration;

use phaseline::Request;
use phaseline_snapshots::Scenario;

use crate::draft::{Draft, config_map, deployment, draft, job};
use crate::snapshot;

fn one_step(manifest: &str, limits: &str) -> Draft {
    let plan = format!("phases: [{{name: main, steps: [{{name: app, tasks: [app], {limits}}}]}}]");
    draft("app", "1.0.0").apply("app", &[manifest]).plan_as("deploy", &plan)
}

async fn install(heading: &str, script: &str, package: Draft) -> Scenario {
    let mut s = Scenario::simulated().await;
    s.script(script);
    s.submit(heading, Request::install(s.id("app"), package)).await;
    s
}

#[tokio::test(start_paused = true)]
async fn transient_then_success() {
    let script = "requests: [{verb: apply, error: outage, times: 2}, {verb: apply, error: outage, retryAfter: 7s, times: 1}]";
    let mut s =
        install("three outages, the last with Retry-After: 7", script, one_step(&config_map("a", ""), ""))
            .await;
    s.settle().await;
    snapshot("transient_then_success", &s.transcript());
}

#[tokio::test(start_paused = true)]
async fn retries_exhausted() {
    let package = one_step(&config_map("a", ""), "retry: {maxAttempts: 3, backoff: 1s}");
    let mut s =
        install("maxAttempts is 3, and the outage goes on", "requests: [{error: outage}]", package).await;
    s.settle().await;
    s.script("");
    s.run("plan retry, once the cluster is back", Request::retry(s.id("app"))).await;
    snapshot("retries_exhausted", &s.transcript());
}

#[tokio::test(start_paused = true)]
async fn an_error_that_may_clear_gets_ten_minutes() {
    let package = one_step(&config_map("a", ""), "retry: {backoff: 3m, maxBackoff: 4m}");
    let mut s = install("the quota is never raised", "requests: [{error: may-clear}]", package).await;
    s.settle().await;
    snapshot("may_clear", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_timeout_outlasts_a_crash() {
    let package = one_step(&deployment("web", "web"), "timeout: 5m");
    let mut s =
        install("the step has 5 minutes, and its pod never starts", "pods: [{outcome: fail}]", package).await;
    tokio::time::sleep(Duration::from_secs(100)).await;
    s.crash(Duration::from_secs(60)).await;
    s.settle().await;
    snapshot("timeout", &s.transcript());
}

#[tokio::test(start_paused = true)]
async fn a_fatal_error_stops_its_siblings() {
    let steps =
        ["quick", "broken", "slow"].map(|name| format!("{{name: {name}, tasks: [{name}]}}")).join(", ");
    let plan = format!(
        "phases: [{{name: jobs, strategy: parallel, steps: [{steps}]}}, {{name: later, steps: [{{name: never, tasks: [nothing]}}]}}]"
    );
    let package = ["quick", "broken", "slow"]
        .iter()
        .fold(draft("app", "1.0.0"), |package, name| package.apply(name, &[&job(name, name)]));
    let script = "pods: [{image: broken, outcome: fail, delay: 2s}, {image: slow, delay: 1h}]";
    let mut s = install("one of three parallel Jobs fails", script, package.plan_as("deploy", &plan)).await;
    s.settle().await;
    s.script("");
    s.run("plan retry runs only the other two, and what follows", Request::retry(s.id("app"))).await;
    snapshot("fatal_among_siblings", &s.transcript());
}

#[tokio::test(start_paused = true)]
async fn a_restart_repeats_no_task_and_adopts_the_job() {
    let package = draft("app", "1.0.0")
        .apply("config", &[&config_map("a", "")])
        .apply("migrate", &[&job("migrate", "migrate")]);
    let mut s = install(
        "killed while a Job runs",
        "pods: [{delay: 10s}]",
        package.plan("deploy", "config migrate nothing"),
    )
    .await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    s.crash(Duration::from_secs(2)).await;
    s.settle().await;
    snapshot("restart_mid_step", &s.transcript());
}

#[tokio::test(start_paused = true)]
async fn backoff_and_attempts_outlast_a_crash() {
    let package = one_step(&config_map("a", ""), "retry: {maxAttempts: 3, backoff: 1m, maxBackoff: 10m}");
    let mut s = install("killed during the second backoff", "requests: [{error: outage}]", package).await;
    tokio::time::sleep(Duration::from_secs(100)).await;
    s.crash(Duration::from_secs(10)).await;
    s.settle().await;
    snapshot("restart_in_backoff", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_creates_no_second_job() {
    let script = "requests: [{verb: apply, error: outage, lost: true, times: 1}]";
    let mut s =
        install("the Job is created, and the answer is lost", script, one_step(&job("once", "once"), ""))
            .await;
    s.settle().await;
    snapshot("lost_answer", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_cancel_waits_for_a_write_that_is_in_flight() {
    let script = "{requests: [{verb: apply, delay: 5s}], pods: [{delay: 1h}]}";
    let mut s = install("the Job takes 5 s to create", script, one_step(&job("late", "late"), "")).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    s.run("plan cancel", Request::cancel(s.id("app"))).await;
    snapshot("cancel_in_flight", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_queued_change_whose_plan_an_upgrade_drops_waits_for_the_upgrade() {
    let app = |version| {
        draft("app", version)
            .param("V", "default: one")
            .apply("config", &[&config_map("a", "$V")])
            .task("hang", "Dummy", "")
    };
    let first = app("1.0.0").plan("deploy", "config").plan("update", "config").plan("backup", "hang");
    let mut s = install("install", "", first).await;
    s.settle().await;
    s.submit("backup", Request::trigger(s.id("app"), "backup")).await;
    let update = s.engine().submit(Request::update(s.id("app")).set("V", "two")).await.unwrap();
    s.submit(
        "upgrade",
        Request::upgrade(s.id("app"), Some(app("2.0.0").plan("deploy", "config").build().into())),
    )
    .await;
    assert!(update.outcome().is_none());
    s.run("cancel the backup", Request::cancel(s.id("app"))).await;
    update.wait().await.unwrap();
    assert_eq!(s.engine().status(&s.id("app")).await.unwrap().owed, None);
}

#[tokio::test(start_paused = true)]
async fn dropping_an_upgrade_leaves_an_earlier_change_waiting_for_its_own_plan() {
    let app = |version| {
        let app = draft("app", version)
            .param("V", "default: one, trigger: tune")
            .apply("config", &[&config_map("a", "$V")]);
        app.task("hang", "Dummy", "").plan("deploy", "config").plan("backup", "hang").plan("tune", "hang")
    };
    let mut s = install("install", "", app("1.0.0")).await;
    s.settle().await;
    s.submit("backup", Request::trigger(s.id("app"), "backup")).await;
    let update = s.engine().submit(Request::update(s.id("app")).set("V", "two")).await.unwrap();
    s.submit("upgrade", Request::upgrade(s.id("app"), Some(app("2.0.0").build().into()))).await;
    s.submit("drop it", Request::cancel(s.id("app")).force(true)).await;
    s.until("app tune IN_PROGRESS").await;
    assert!(update.outcome().is_none());
}
