//! `outputs`, on a task and on a package, and the kind `Child`.

use phaseline::Request;
use phaseline::request::Install;

use super::*;
use crate::draft::{config_map, object};
use crate::snapshot;
use crate::stories::live;

#[tokio::test(start_paused = true)]
async fn outputs_outlast_a_crash_and_a_run_and_a_secret_one_is_never_shown() {
    let outputs = "outputs: {id: stdout.trim(), token: {value: stderr, secret: true}}";
    let package = runbook("1.0.0")
        .with("outputs: {last: \"has(outputs.snap) ? outputs.snap.id : 'none'\", token: \"has(outputs.snap) ? outputs.snap.token : ''\"}")
        .task_with("snap", "Exec", "pod: it-db-0, command: [snap]", outputs)
        .task("ask", "Approval", "message: '{{ .Outputs.snap.id }} is taken'")
        .apply("record", &[&config_map("record", "{{ .Outputs.snap.token }}")])
        .command("restore", "'{{ .Outputs.snap.id }}'")
        .plan("backup", "snap ask record")
        .steps("restore", "{name: restore, tasks: [restore], when: has(outputs.snap)}", "")
        .steps("rewrite", "{name: record, tasks: [record], when: has(outputs.snap)}", "");
    let mut s =
        installed(package, "commands: [{command: snap, stdout: \"snap-1\\n\", stderr: hunter2-token}]").await;
    s.run("nothing to restore", Request::trigger(s.id("it"), "restore")).await;
    s.note_outputs(&s.id("it")).await;
    s.submit("backup", Request::trigger(s.id("it"), "backup")).await;
    crash_at(&mut s, "waiting for approval").await;
    s.run("approve", approve(&s)).await;
    s.run("a later run reads it", Request::trigger(s.id("it"), "restore")).await;
    s.note_outputs(&s.id("it")).await;
    snapshot("runbook_outputs", &after_install(&s));

    let id = s.id("it");
    assert_eq!(live(&s, "v1", "ConfigMap", "it-record").await.unwrap()["data"]["value"], "hunter2-token");
    let record = phaseline::ObjectRef::new("v1", "ConfigMap", Some("test"), "it-record");
    s.cluster().patch(&record, &json!({"data": {"value": "edited"}})).await.unwrap();
    let preview = s.engine().preview(Request::trigger(id.clone(), "rewrite")).await.unwrap();
    assert_eq!(preview.changes.len(), 1);
    let drift = s.engine().drift(&id).await.unwrap();
    let shown = json!([
        s.engine().tree(&id).await.unwrap(),
        s.engine().history(&id).await.unwrap(),
        preview,
        drift,
        s.transcript()
    ]);
    assert!(!shown.to_string().contains("hunter2"), "{shown:#}");
}

#[tokio::test(start_paused = true)]
async fn a_parent_reads_the_outputs_of_its_child() {
    let child = draft("store", "1.0.0")
        .with("apiVersion: phaseline.dev/v1\noutputs: {host: instance.name + '.' + instance.namespace}")
        .task("nap", "Wait", "for: 10s")
        .plan("deploy", "nap");
    let parent = draft("app", "1.0.0")
        .with("apiVersion: phaseline.dev/v1\noutputs: {store: outputs.store.host}")
        .task("store", "Child", "package: store, operatorVersion: 1.0.0")
        .apply("settings", &[&config_map("settings", "{{ .Outputs.store.host }}")])
        .plan("deploy", "store+settings");
    let mut s = Scenario::simulated().await;
    s.offer(child.build());
    s.submit("install", Request::install(s.id("it"), parent)).await;
    crash_at(&mut s, "sleeping for 10s").await;
    s.note(live(&s, "v1", "ConfigMap", "it-settings").await.unwrap()["data"].to_string());
    s.note_outputs(&s.id("it")).await;
    snapshot("runbook_child", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_does_nothing_and_says_what_it_cannot_know() {
    let steps = "{name: snap, tasks: [snap]}, {name: ask, tasks: [ask]}, {name: record, tasks: [record]},
                 {name: maybe, tasks: [maybe], when: \"outputs.snap.id == 'x'\"}";
    let package = runbook("1.0.0")
        .task_with("snap", "Exec", "pod: it-db-0, command: [snap]", "outputs: {id: stdout}")
        .task("ask", "Approval", "")
        .apply("record", &[&config_map("record", "{{ .Outputs.snap.id }}")])
        .apply("maybe", &[&config_map("maybe", "1")])
        .steps("update", steps, "");
    let s = installed(package, "").await;
    s.heading("a dry run");
    let preview = s.engine().preview(update(&s, 2)).await.unwrap();
    for change in &preview.changes {
        s.note(format!("{} {} with {}", change.action, change.object, json!(change.after)["data"]));
    }
    for warning in &preview.warnings {
        s.note(warning);
    }
    assert_eq!(preview.failure, None);
    snapshot("runbook_dry_run", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn a_secret_output_is_hidden_in_a_containers_log() {
    let package = runbook("1.0.0")
        .task_with(
            "login",
            "Exec",
            "pod: it-db-0, command: [login]",
            "outputs: {token: {value: stdout, secret: true}}",
        )
        .apply("job", &[&crate::draft::job("job", "job")])
        .plan("update", "login job");
    let mut s = installed(
        package,
        "{commands: [{stdout: hunter2}], pods: [{outcome: fail, message: bad token hunter2}]}",
    )
    .await;
    let mut crashes = s.engine().crashes();
    s.run("update", update(&s, 2)).await;
    let health = s.engine().health(&s.id("it")).await.unwrap();
    for log in [crashes.try_next().unwrap().log, health.into_iter().find_map(|object| object.log).unwrap()] {
        assert_eq!(log.lines, ["bad token (hidden)"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_reason_why_an_object_is_unhealthy_shows_no_secret() {
    let package = runbook("1.0.0")
        .param("PASSWORD", "default: none")
        .task_with(
            "snap",
            "Exec",
            "pod: it-db-0, command: [snap]",
            "outputs: {token: {value: stdout, secret: true}}",
        )
        .apply("pod", &[&object("v1", "Pod", "helper", "spec: {containers: [{name: main, image: helper}]}")])
        .plan("deploy", "db snap pod");
    let mut s = Scenario::simulated().await;
    s.script("commands: [{command: snap, stdout: hunter2-token}]");
    let metadata = json!({"name": "login", "namespace": "test"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"text": "swordfish"}});
    s.cluster().apply(&secret, "somebody", None).await.unwrap();
    let install = Install::new(s.id("it"), package).set_from_secret("PASSWORD", "login", "text");
    s.run("install", install.into()).await;
    // The next process has not read the Secret.
    s.crash(Duration::from_secs(1)).await;

    let pod = phaseline::ObjectRef::new("v1", "Pod", Some("test"), "it-helper");
    let status = json!({"phase": "Failed", "reason": "Refused", "message": "hunter2-token and swordfish"});
    s.cluster().patch(&pod, &json!({"status": status})).await.unwrap();
    let unhealthy = s.engine().unhealthy(&s.id("it")).await.unwrap();
    let reasons: Vec<_> = unhealthy.iter().map(|each| &each.reason).collect();
    assert_eq!(reasons, ["it failed Refused: (hidden) and (hidden)"], "{}", s.brief());
}

#[tokio::test(start_paused = true)]
async fn the_drift_of_a_child_shows_no_secret_output_of_its_parent() {
    let child = draft("store", "1.0.0")
        .param("TOKEN", "default: none")
        .apply("settings", &[&config_map("settings", "$TOKEN")])
        .plan("deploy", "settings");
    let outputs = "outputs: {token: {value: stdout, secret: true}}";
    let parent = runbook("1.0.0")
        .task_with("snap", "Exec", "pod: it-db-0, command: [snap]", outputs)
        .child("store", "1.0.0", "TOKEN: {{ .Outputs.snap.token }}")
        .plan("deploy", "db snap store");
    let mut s = Scenario::simulated().await;
    s.offer(child.build());
    s.script("commands: [{command: snap, stdout: hunter2-token}]");
    s.run("install", Request::install(s.id("it"), parent)).await;
    let settings = phaseline::ObjectRef::new("v1", "ConfigMap", Some("test"), "it-store-settings");
    let applied = s.cluster().get(&settings).await.unwrap().unwrap_or_else(|| panic!("{}", s.brief()));
    assert_eq!(applied["data"]["value"], "hunter2-token");

    s.cluster().patch(&settings, &json!({"data": {"value": "edited"}})).await.unwrap();
    let drift = s.engine().drift(&s.id("it-store")).await.unwrap();
    assert_eq!(drift[0].applied.as_ref().unwrap()["data"]["value"], "(hidden)");
}
