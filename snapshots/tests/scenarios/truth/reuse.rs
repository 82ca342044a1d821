//! When a finished Job or Pipe counts for a later run, and how the status says so.

use std::time::Duration;

use phaseline::Request;
use phaseline_snapshots::Scenario;

use super::support::Ending::Failed;
use super::support::*;
use crate::draft::{Draft, draft, job, pipe_pod};
use crate::stories::stories;

stories!([every_upgrade_runs_its_own_job, retry_reuses_its_own_job, reuse_names_the_run]);
simulated!([every_update_runs_its_own_job, every_upgrade_of_a_child_runs_its_job, crash_repeats_no_job]);

/// The Job `init` belongs to `deploy`, and the Job `dump` does not.
fn db(version: &str) -> Draft {
    draft("db", version)
        .param("NOTE", "default: a")
        .apply("init", &[&job("init", "init")])
        .apply("dump", &[&job("dump", "dump")])
        .gate("migrate")
        .plan("deploy", "init")
        .plan("update", "dump")
        .plan("upgrade", "dump init migrate")
}

fn upgrade(s: &Scenario, version: &str) -> Request {
    Request::upgrade(s.id("db"), Some(db(version).into()))
}

/// Asserts what the status says of a task of the latest run.
async fn assert_message(s: &Scenario, task: &str, expected: Option<&str>) {
    let run = status(s, "db").await.run.unwrap();
    let mut tasks = run.phases.iter().flat_map(|phase| &phase.steps).flat_map(|step| &step.tasks);
    let message = &tasks.find(|each| each.name == task).unwrap().message;
    assert_eq!(message.as_deref(), expected, "{task}\n{}", s.brief());
    s.note(format!("the task {task} shows {}", expected.unwrap_or("no message")));
}

async fn every_upgrade_runs_its_own_job(s: &mut Scenario) {
    Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("db"), db("1.0.0"))).await;
    let init = uid(s, "Job", "db-init").await;
    succeed(s, "an upgrade makes a dump", upgrade(s, "2.0.0")).await;
    let dump = uid(s, "Job", "db-dump").await;

    succeed(s, "so does the next, although the Job renders the same", upgrade(s, "3.0.0")).await;
    assert_that(s, "the dump is a new Job", uid(s, "Job", "db-dump").await != dump);
    assert_that(s, "the Job of deploy has run once", uid(s, "Job", "db-init").await == init);
    assert_message(s, "dump", None).await;
    assert_message(s, "init", Some("reused from run 1")).await;
}

async fn retry_reuses_its_own_job(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("db"), db("1.0.0"))).await;
    gates.fail("migrate");
    expect(s, "an upgrade fails after its dump", upgrade(s, "2.0.0"), Failed).await;
    let dump = uid(s, "Job", "db-dump").await;
    expect(s, "plan retry", Request::retry(s.id("db")), Failed).await;
    assert_that(s, "the dump is the same Job", uid(s, "Job", "db-dump").await == dump);

    gates.open("migrate");
    succeed(s, "a version that mends it is another run", upgrade(s, "2.0.1")).await;
    assert_that(s, "the dump is a new Job", uid(s, "Job", "db-dump").await != dump);
}

async fn reuse_names_the_run(s: &mut Scenario) {
    let package = draft("db", "1.0.0")
        .file("pod", &pipe_pod("keygen"))
        .task("key", "Pipe", "pod: pod, pipe: [{file: /tmp/tls.key, kind: Secret, key: key}]")
        .apply("init", &[&job("init", "init")])
        .plan("deploy", "key init")
        .plan("reset", "init");
    let deploy = Request::trigger(s.id("db"), "deploy");
    succeed(s, "install", Request::install(s.id("db"), package)).await;
    assert_message(s, "key", None).await;
    succeed(s, "deploy again", deploy.clone()).await;

    let init = uid(s, "Job", "db-init").await;
    succeed(s, "a named plan repeats even a Job of deploy", Request::trigger(s.id("db"), "reset")).await;
    assert_that(s, "it is a new Job", uid(s, "Job", "db-init").await != init);

    succeed(s, "deploy again", deploy).await;
    s.crash(Duration::ZERO).await;
    assert_message(s, "key", Some("reused from run 1")).await;
    assert_message(s, "init", Some("reused from run 3")).await;
}

async fn every_update_runs_its_own_job(s: &mut Scenario) {
    Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("db"), db("1.0.0"))).await;
    succeed(s, "an update makes a dump", Request::update(s.id("db")).set("NOTE", "b")).await;
    let dump = uid(s, "Job", "db-dump").await;
    succeed(s, "so does the next", Request::update(s.id("db")).set("NOTE", "c")).await;
    assert_that(s, "the dump is a new Job", uid(s, "Job", "db-dump").await != dump);
}

async fn every_upgrade_of_a_child_runs_its_job(s: &mut Scenario) {
    Gates::of(s).await;
    for version in ["1.0.0", "2.0.0", "3.0.0"] {
        s.offer(db(version).build());
    }
    let shop = |version| draft("shop", version).child("db", version, "").plans("db");
    succeed(s, "install", Request::install(s.id("shop"), shop("1.0.0"))).await;
    succeed(s, "upgrade", Request::upgrade(s.id("shop"), Some(shop("2.0.0").into()))).await;
    let dump = uid(s, "Job", "shop-db-dump").await;
    succeed(s, "upgrade again", Request::upgrade(s.id("shop"), Some(shop("3.0.0").into()))).await;
    assert_that(s, "the child's dump is a new Job", uid(s, "Job", "shop-db-dump").await != dump);
}

async fn crash_repeats_no_job(s: &mut Scenario) {
    Gates::of(s).await;
    succeed(s, "install", Request::install(s.id("db"), db("1.0.0"))).await;
    succeed(s, "upgrade", upgrade(s, "2.0.0")).await;
    let old = uid(s, "Job", "db-dump").await;

    s.script("requests: [{verb: delete, kind: Job, delay: 5s}]");
    ask(s, "the next upgrade is killed before it has removed the old dump", upgrade(s, "3.0.0")).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    s.crash(Duration::ZERO).await;
    s.until("create Job db-dump").await;
    let new = uid(s, "Job", "db-dump").await;
    assert_that(s, "the dump is a new Job", new != old);

    s.heading("it is killed again, and its own dump finishes meanwhile");
    s.crash(Duration::from_secs(10)).await;
    s.settle().await;
    assert_that(s, "the dump is the same Job", uid(s, "Job", "db-dump").await == new);
    assert_completed(s, "db", &["deploy 1.0.0", "upgrade 2.0.0", "upgrade 3.0.0"]).await;
}
