//! Helm charts as plans.

mod changes;
mod hooks;

use std::time::Duration;

use phaseline::{Package, Request};
use phaseline_snapshots::Scenario;

/// A chart called `app`. Each template gets a file of its own.
fn chart(version: &str, templates: &[&str]) -> Package {
    Package::from_files(files(version, templates))
}

fn files(version: &str, templates: &[&str]) -> Vec<(String, String)> {
    let metadata = ("Chart.yaml".to_owned(), format!("apiVersion: v2\nname: app\nversion: {version}\n"));
    let defaults = ("values.yaml".to_owned(), "v: 1\nimage: tool\n".to_owned());
    let templates = templates.iter().enumerate();
    let templates = templates.map(|(number, text)| (format!("templates/{number}.yaml"), (*text).to_owned()));
    [metadata, defaults].into_iter().chain(templates).collect()
}

const ON_SUCCESS: &str = "helm.sh/hook-delete-policy: hook-succeeded";
const SETTINGS: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {v: '{{ .Values.v }}'} }";

/// `annotations` follow those that make the object a hook of `events`.
fn hook_metadata(name: &str, events: &str, annotations: &str) -> String {
    format!("metadata: {{name: {name}, annotations: {{helm.sh/hook: '{events}', {annotations} }} }}")
}

fn job_hook(name: &str, events: &str, annotations: &str) -> String {
    let pod = "{restartPolicy: Never, containers: [{name: main, image: '{{ .Values.image }}'}]}";
    let metadata = hook_metadata(name, events, annotations);
    format!(
        "{{apiVersion: batch/v1, kind: Job, {metadata}, spec: {{backoffLimit: 0, template: {{spec: {pod} }} }} }}"
    )
}

fn account_hook(name: &str, events: &str, annotations: &str) -> String {
    format!("{{apiVersion: v1, kind: ServiceAccount, {} }}", hook_metadata(name, events, annotations))
}

fn install(s: &Scenario, chart: Package) -> Request {
    Request::install(s.id("it"), chart)
}

fn update(s: &Scenario, key: &str, value: &str) -> Request {
    Request::update(s.id("it")).set(key, value)
}

/// Kills the process at the first line with this text, and lets the next run for as long as it can.
async fn crash_at(s: &mut Scenario, text: &str) {
    s.until(text).await;
    s.crash(Duration::from_secs(5)).await;
    s.settle().await;
}

async fn note_state(s: &Scenario) {
    let status = s.engine().status(&s.id("it")).await.unwrap();
    let values = s.engine().values(&s.id("it"), None, false).await.unwrap();
    s.note(format!(
        "revision {} of {} with {values} is {}",
        status.revision, status.operator_version, status.state
    ));
}
