//! What a step says while it waits or when it fails, and what it leaves alone meanwhile.

use std::time::Duration;

use phaseline::{Health, Request};
use phaseline_snapshots::Scenario;
use serde_json::json;
use tokio::time::sleep;

use crate::draft::{Draft, deployment, draft, job, object, pipe_pod};
use crate::truth::support::Ending::{Done, Failed};
use crate::truth::support::*;

simulated!([
    crash_is_shown_and_not_stored,
    event_explains_a_wait,
    wait_goes_on_without_events,
    crashing_pipe_fails_at_once,
    resource_gets_time_for_its_first_status,
    undated_status_gets_time_to_be_revised,
]);

fn app(manifests: &[&str]) -> Draft {
    draft("app", "1.0.0").param("SIZE", "default: 1").apply("main", manifests).plans("main")
}

async fn crash_is_shown_and_not_stored(s: &mut Scenario) {
    s.script("pods: [{outcome: fail, message: 'the password is hunter2'}]");
    let mut crashes = s.engine().crashes();
    let install = Request::install(s.id("app"), app(&[&job("migrate", "tool")]));
    expect(s, "the Job fails", install, Failed).await;
    let log = crashes.try_next().unwrap().log;
    assert_that(s, "a reader of crashes gets its log", log.lines == ["the password is hunter2"]);

    let health = s.engine().health(&s.id("app")).await.unwrap();
    assert_that(
        s,
        "so does one who asks for its health",
        health[0].health == Health::Failed && health[0].log == Some(log),
    );
    let elsewhere = s.engine().export().await.unwrap() + &s.transcript() + &json!(health).to_string();
    assert_that(s, "it is in no record, transition or JSON", !elsewhere.contains("hunter2"));
}

const UNMOUNTED: &str = "pods: [{outcome: never-mounted, message: 'secret \"tls\" not found'}]";

async fn reason_after_a_while(s: &mut Scenario) -> String {
    let install = Request::install(s.id("app"), app(&[&deployment("web", "app")]));
    ask(s, "a volume cannot be mounted", install).await;
    sleep(Duration::from_secs(60)).await;
    status(s, "app").await.run.unwrap().phases[0].steps[0].message.clone().unwrap()
}

async fn event_explains_a_wait(s: &mut Scenario) {
    s.script(UNMOUNTED);
    let reason = reason_after_a_while(s).await;
    assert_that(s, "the status names the Secret", reason.ends_with("FailedMount: secret \"tls\" not found"));
}

async fn wait_goes_on_without_events(s: &mut Scenario) {
    s.script(&format!("{UNMOUNTED}\nrequests: [{{verb: diagnose, error: may-clear}}]"));
    let reason = reason_after_a_while(s).await;
    assert_that(
        s,
        "the status says what it can",
        reason.ends_with("has container main in ContainerCreating"),
    );
}

async fn crashing_pipe_fails_at_once(s: &mut Scenario) {
    let pipe = "pod: pod, pipe: [{file: /tmp/key, kind: Secret, key: key}]";
    let package =
        draft("app", "1.0.0").file("pod", &pipe_pod("fail")).task("keys", "Pipe", pipe).plans("keys");
    expect(s, "the Pipe's container keeps crashing", Request::install(s.id("app"), package), Failed).await;
}

fn widgets() -> Draft {
    let definition = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
        spec: {group: example.com, scope: Namespaced, names: {kind: Widget}, versions: [{name: v1, served: true}]} }";
    app(&[definition, &object("example.com/v1", "Widget", "one", "spec: {size: $SIZE }")])
}

async fn controller_says(s: &Scenario, instance: &str, ready: &str) {
    s.note(format!("the controller writes Ready: {ready}"));
    let widget = phaseline::ObjectRef::new(
        "example.com/v1",
        "Widget",
        Some(&s.id("").namespace),
        &format!("{instance}-one"),
    );
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}});
    s.cluster().patch(&widget, &status).await.unwrap();
}

async fn resource_gets_time_for_its_first_status(s: &mut Scenario) {
    s.script("awaited: [Widget]");
    let receipt = ask(s, "the controller is late", Request::install(s.id("app"), widgets())).await;
    for ready in ["False", "True"] {
        sleep(Duration::from_secs(8)).await;
        controller_says(s, "app", ready).await;
    }
    assert_ends(s, receipt, Done).await;
    succeed(s, "no controller looks after another", Request::install(s.id("other"), widgets())).await;
}

async fn undated_status_gets_time_to_be_revised(s: &mut Scenario) {
    succeed(s, "install", Request::install(s.id("app"), widgets())).await;
    controller_says(s, "app", "True").await;
    let receipt = ask(s, "the spec changes", Request::update(s.id("app")).set("SIZE", "2")).await;
    sleep(Duration::from_secs(2)).await;
    controller_says(s, "app", "False").await;
    sleep(Duration::from_secs(60)).await;
    controller_says(s, "app", "True").await;
    assert_ends(s, receipt, Done).await;
}
