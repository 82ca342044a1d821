//! The format `phaseline.dev/v1`. The story of each key and each kind has a crash in it.

mod clean_up;
mod conditions;
mod custom_kinds;
mod family;
mod gates;
mod kinds;
mod loops;
mod objects;
mod outputs;
mod refusals;
mod rollback;

use std::time::Duration;

use phaseline::Request;
use phaseline::request::Decide;
use phaseline_snapshots::Scenario;
use serde_json::json;

use crate::draft::{Draft, draft, workload};

/// A package with the parameter `V`. Its plan `deploy` applies the task `db`, which has three pods.
fn runbook(version: &str) -> Draft {
    draft("app", version)
        .with("apiVersion: phaseline.dev/v1")
        .param("V", "type: integer, default: 1")
        .apply("db", &[&workload("StatefulSet", "db", "image: db", "replicas: 3")])
        .plan("deploy", "db")
}

impl Draft {
    /// An `Exec` task whose command is its name and then `words`. It runs in the first pod of `db`.
    fn command(self, name: &str, words: &str) -> Self {
        self.task(name, "Exec", &format!("pod: it-db-0, command: [{name}, {words}]"))
    }

    /// A plan of one phase, with these steps and further keys.
    fn steps(self, plan: &str, steps: &str, keys: &str) -> Self {
        self.plan_as(plan, &format!("phases: [{{name: main, steps: [{steps}]}}], {keys}"))
    }
}

/// A scenario in which the instance `it` has been installed. `script` holds from then on.
async fn installed(package: Draft, script: &str) -> Scenario {
    let mut s = Scenario::simulated().await;
    s.run("install", Request::install(s.id("it"), package)).await;
    s.script(script);
    s
}

/// All that follows the install.
fn after_install(s: &Scenario) -> String {
    let transcript = s.brief();
    let (install, rest) = transcript.split_once("\n\n").unwrap_or((&transcript, &transcript));
    assert!(install.contains("=> it [deploy] done"), "{transcript}");
    // A mistake in the cluster's script is noted here, and would be cut off unseen.
    assert!(!install.contains("!!"), "{transcript}");
    rest.to_owned()
}

fn update(s: &Scenario, value: u32) -> Request {
    Request::update(s.id("it")).set("V", value.to_string())
}

fn approve(s: &Scenario) -> Request {
    Decide::approve(s.id("it")).by("alice").into()
}

/// Kills the process at the first line with this text, and lets the next run for as long as it can.
async fn crash_at(s: &mut Scenario, text: &str) {
    s.until(text).await;
    s.crash(Duration::from_secs(5)).await;
    s.settle().await;
}

async fn note_steps(s: &Scenario) {
    let run = s.engine().status(&s.id("it")).await.unwrap().run.unwrap();
    let steps = run.phases.iter().flat_map(|phase| &phase.steps);
    let steps: Vec<_> = steps.map(|step| format!("{} {}", step.label(), step.status)).collect();
    s.note(steps.join(", "));
}

async fn note_state(s: &Scenario) {
    let status = s.engine().status(&s.id("it")).await.unwrap();
    let values = s.engine().params(&s.id("it")).await.unwrap();
    let rollback =
        status.rolled_back.map_or(String::new(), |it| format!(", rolled back from {} to {}", it.from, it.to));
    s.note(format!(
        "revision {} of {} with {} is {}{rollback}",
        status.revision,
        status.operator_version,
        json!(values),
        status.state
    ));
}
