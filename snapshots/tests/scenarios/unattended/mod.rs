//! Schedules, windows, drift repair and alerts. The clock starts at midnight on Thursday, 1 January 1970.

mod alerts;
mod drift;
mod schedules;
mod windows;

use std::time::Duration;

use phaseline::status::InstanceStatus;
use phaseline::{Cause, Request};
use phaseline_snapshots::Scenario;

use crate::draft::{Draft, config_map, draft, workload};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// It has the parameter `V` in a ConfigMap, one pod, and a `backup` that runs the command `dump`.
fn app(version: &str) -> Draft {
    draft("app", version)
        .with("apiVersion: phaseline.dev/v1")
        .param("V", "default: 1")
        .apply("settings", &[&config_map("settings", "$V")])
        .apply("db", &[&workload("StatefulSet", "db", "image: db", "replicas: 1")])
        .task("dump", "Exec", "pod: it-db-0, command: [dump, '{{ .OperatorVersion }}', '{{ .Params.V }}']")
        .plan("deploy", "settings db")
        .plan("backup", "dump")
}

async fn installed(package: Draft, policies: impl FnOnce(Request) -> Request) -> Scenario {
    let mut s = Scenario::simulated().await;
    s.run("install", policies(Request::install(s.id("it"), package))).await;
    s
}

async fn pass(s: &Scenario, heading: &str, time: Duration) {
    s.heading(heading);
    tokio::time::sleep(time).await;
}

async fn status(s: &Scenario) -> InstanceStatus {
    s.engine().status(&s.id("it")).await.unwrap()
}

/// When each scheduled run has started, as `MM-DD HH:MM` in UTC.
async fn scheduled_runs(s: &Scenario) -> Vec<String> {
    let history = s.engine().history(&s.id("it")).await.unwrap();
    let scheduled = history.iter().filter(|run| run.cause == Cause::Schedule);
    scheduled.map(|run| run.started_at.to_string()[5..16].replace('T', " ")).collect()
}

/// Of all that follows the install.
#[track_caller]
fn snapshot(name: &str, s: &Scenario) {
    let transcript = s.brief();
    crate::snapshot(&format!("unattended_{name}"), transcript.split_once("\n\n").unwrap().1);
}
