//! The kinds `Exec`, `Http`, `Wait` and `Patch`.

use phaseline::{ObjectRef, Request};
use tokio::time::sleep;

use super::*;
use crate::snapshot;

fn trigger(s: &Scenario, plan: &str) -> Request {
    Request::trigger(s.id("it"), plan)
}

#[tokio::test(start_paused = true)]
async fn a_command_is_repeated_after_a_crash_unless_it_has_at_most_once() {
    let package = runbook("1.0.0")
        .command("plain", "")
        .command("flaky", "")
        .task("once", "Exec", "pod: it-db-0, command: [once], atMostOnce: true")
        .task("astray", "Exec", "pod: it-db-0, container: mian, command: [astray]")
        .plan("both", "plain once")
        .plan("flaky", "flaky")
        .plan("astray", "astray")
        .steps("patient", "{name: flaky, tasks: [flaky], retry: {maxAttempts: 3}}", "");
    let mut s = installed(package, "commands: [{command: flaky, exitCode: 2, times: 2}, {delay: 10s}]").await;
    s.submit("a crash in each of two commands", trigger(&s, "both")).await;
    s.until("it-db-0: plain").await;
    s.crash(Duration::ZERO).await;
    crash_at(&mut s, "it-db-0: once").await;
    s.run("retry", Request::retry(s.id("it"))).await;
    s.run("an exit code is fatal", trigger(&s, "flaky")).await;
    s.run("unless the step has retry", trigger(&s, "patient")).await;
    s.run("a mistyped container", trigger(&s, "astray")).await;
    snapshot("runbook_exec", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn a_call_is_repeated_until_its_answer_will_do() {
    let service = crate::draft::object(
        "v1",
        "Service",
        "db",
        "spec: {selector: {app: it-db}, ports: [{name: http, port: 80}]}",
    );
    let package = runbook("1.0.0")
        .with("outputs: {lag: 'has(outputs.poll) ? outputs.poll.lag : null'}")
        .apply("service", &[&service])
        .plan("deploy", "db+service")
        .task("post", "Http", "service: it-db, port: http, method: post, path: /flush, body: {all: true}")
        .task_with(
            "poll",
            "Http",
            "service: it-db, path: /lag, until: json.lag < 5",
            "outputs: {lag: json.lag}",
        )
        .plan("sync", "post poll");
    let script = "http: [{path: /flush, status: 500, times: 1}, {path: /flush, status: 503, times: 1},
        {path: /lag, status: 500, body: {lag: 0}, times: 1}, {path: /lag, body: {}, times: 1},
        {path: /lag, body: {lag: 90}, times: 1}, {path: /lag, body: {lag: 3}}]";
    let mut s = installed(package, script).await;
    s.run("an error is fatal", trigger(&s, "sync")).await;
    s.submit("retry", Request::retry(s.id("it"))).await;
    crash_at(&mut s, "does not hold").await;
    s.note_outputs(&s.id("it")).await;
    snapshot("runbook_http", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn a_wait_is_for_the_present_generation_and_starts_over_after_a_break() {
    let object = "object: {apiVersion: v1, kind: ConfigMap, name: theirs}";
    let package = runbook("1.0.0")
        .task(
            "steady",
            "Wait",
            &format!(
                "{object}, until: self.data.state == 'up', failWhen: self.data.state == 'dead', for: 30s"
            ),
        )
        .task("nap", "Wait", "for: 1h")
        .task("ready", "Wait", "object: {apiVersion: v1, kind: Pod, name: it-db-1}, condition: Ready")
        .plan("steady", "steady")
        .plan("nap", "nap ready");
    let mut s = installed(package, "").await;
    let theirs = ObjectRef::new("v1", "ConfigMap", Some("test"), "theirs");
    let state = |state| json!({"data": {"state": state}});
    s.submit("somebody else's object, which is not there yet", trigger(&s, "steady")).await;
    s.until("it is not there").await;
    let manifest =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs", "namespace": "test"}});
    s.cluster().apply(&manifest, "them", None).await.unwrap();
    for next in ["up", "down", "up"] {
        sleep(Duration::from_secs(20)).await;
        s.edit(&theirs, &state(next)).await;
    }
    sleep(Duration::from_secs(20)).await;
    s.crash(Duration::from_secs(60)).await;
    s.settle().await;
    s.edit(&theirs, &state("dead")).await;
    s.run("failWhen", trigger(&s, "steady")).await;
    s.submit("a sleep goes on while no process runs", trigger(&s, "nap")).await;
    s.until("sleeping").await;
    s.crash(Duration::from_secs(1800)).await;
    s.settle().await;
    snapshot("runbook_wait", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn a_patch_is_repeated_after_a_crash_and_deploy_takes_its_field_back() {
    let object = "object: {apiVersion: apps/v1, kind: StatefulSet, name: it-db}";
    let package = runbook("1.0.0")
        .task("scale", "Patch", &format!("{object}, patch: 'spec: {{replicas: {{{{ .Params.V }}}} }}'"))
        .task("gone", "Wait", "object: {apiVersion: v1, kind: Pod, name: it-db-2}, until: self == null")
        .plan("shrink", "scale gone");
    let mut s = installed(package, "requests: [{verb: patch, error: outage, lost: true, times: 1}]").await;
    s.submit("shrink", trigger(&s, "shrink")).await;
    crash_at(&mut s, "ERROR").await;
    s.note(format!("{} pod", crate::stories::pods(&s, "it").await.len()));
    s.run("deploy", trigger(&s, "deploy")).await;
    s.note(format!("{} pods", crate::stories::pods(&s, "it").await.len()));
    snapshot("runbook_patch", &after_install(&s));
}
