//! What an upgrade of a chart keeps and deletes, and what a rendering knows of the cluster.

use phaseline::ObjectRef;
use serde_json::{Value, json};

use super::*;
use crate::snapshot;
use crate::stories::{live, stories};

stories!([chart_dropped_objects]);

async fn data_of(s: &Scenario, kind: &str, name: &str) -> Value {
    live(s, "v1", kind, name).await.unwrap()["data"].clone()
}

async fn chart_dropped_objects(s: &mut Scenario) {
    let plain = "{apiVersion: v1, kind: ConfigMap, metadata: {name: plain} }";
    let kept = |name: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, annotations: {{helm.sh/resource-policy: keep}} }} }}"
        )
    };
    s.run("install", install(s, chart("1.0.0", &[SETTINGS, plain, &kept("dropped"), &kept("last")]))).await;
    let second = chart("2.0.0", &[SETTINGS, &kept("last")]);
    s.run("upgrade", Request::upgrade(s.id("it"), Some(second.into()))).await;
    s.run("uninstall", Request::uninstall(s.id("it"))).await;
}

#[tokio::test(start_paused = true)]
async fn what_lookup_has_found_holds_for_the_whole_run_and_passwords_hold_for_good() {
    let copy = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: copy},
        data: {v: '{{ (lookup "v1" "ConfigMap" .Release.Namespace "source").data.v }}', password: '{{ randAlphaNum 16 }}'} }"#;
    let source = ObjectRef::new("v1", "ConfigMap", Some("test"), "source");
    let mut s = Scenario::simulated().await;
    let chart = chart("1.0.0", &[copy, &job_hook("before", "pre-install", "")]);
    s.run("the chart fails without the object", install(&s, chart.clone())).await;
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "source", "namespace": "test"}, "data": {"v": "old"}});
    s.cluster().apply(&manifest, "somebody", None).await.unwrap();

    s.submit("install", install(&s, chart)).await;
    s.until("create Job before").await;
    s.edit(&source, &json!({"data": {"v": "new"}})).await;
    crash_at(&mut s, "create Job before").await;
    let first = data_of(&s, "ConfigMap", "copy").await;
    s.note(format!("the copy has {}", first["v"]));
    s.run("the next run asks again", update(&s, "v", "2")).await;
    let second = data_of(&s, "ConfigMap", "copy").await;
    s.note(format!("the copy has {}", second["v"]));
    assert_eq!(first["password"], second["password"]);
    snapshot("chart_lookup", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn values_that_do_not_fit_are_refused_before_anything_changes() {
    let mut files =
        files("1.0.0", &[SETTINGS, "{{ if eq (toString .Values.v) \"7\" }}\n{{ include \"a\" . }}{{ end }}"]);
    files.push((
        "templates/_a.tpl".into(),
        "{{ define \"a\" }}\n\n{{ required \"7 needs a reason\" .Values.reason }}{{ end }}".into(),
    ));
    files.push(("values.schema.json".into(), json!({"properties": {"v": {"type": "integer"}}}).to_string()));
    let mut s = Scenario::simulated().await;
    s.run("install", install(&s, Package::from_files(files))).await;
    s.run("against the schema", update(&s, "v", "many")).await;
    s.run("against a template", update(&s, "v", "7")).await;
    s.run("values for one run", Request::trigger(s.id("it"), "upgrade").set("v", "3")).await;
    note_state(&s).await;
    snapshot("chart_refusals", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_chart_is_a_step_of_a_runbook() {
    let operator = "{apiVersion: phaseline.dev/v1, name: parent, operatorVersion: 1.0.0,
        tasks: [{name: app, kind: Child, spec: {package: app, instanceName: part, parameterFile: app.yaml}}],
        plans: {deploy: {phases: [{name: main, steps: [{name: app, tasks: [app]}]}]}}}";
    let parent = Package::from_files([
        ("operator.yaml", operator),
        ("params.yaml", "parameters: [{name: V, default: '5'}]"),
        ("templates/app.yaml", "v: {{ .Params.V }}"),
    ]);
    let mut s = Scenario::simulated().await;
    s.offer(chart("1.0.0", &[SETTINGS, &job_hook("before", "pre-install,pre-upgrade", ON_SUCCESS)]));
    s.submit("install", install(&s, parent)).await;
    crash_at(&mut s, "create Job before").await;
    s.note(format!("the chart has {}", data_of(&s, "ConfigMap", "settings").await));
    s.run("update", update(&s, "V", "6")).await;
    s.note(format!("the chart has {}", data_of(&s, "ConfigMap", "settings").await));
    s.run("uninstall", Request::uninstall(s.id("it"))).await;
    snapshot("chart_as_a_child", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn lookup_finds_nothing_of_an_unknown_kind_and_fails_on_an_unknown_api_version() {
    let looking_up = |api_version: &str| {
        let template = format!(
            r#"{{{{ if lookup "{api_version}" "secret" "a" "b" }}}}{{{{ fail "found" }}}}{{{{ end }}}}"#
        );
        chart("1.0.0", &[&template])
    };
    let engine = phaseline::Engine::builder(phaseline::MemoryStore::new());
    let engine = engine.cluster(phaseline::simulation::SimulatedCluster::new()).start().await.unwrap();
    let install = |name, api_version| {
        Request::install(phaseline::InstanceId::new("default", name), looking_up(api_version))
    };
    engine.submit(install("served", "v1")).await.unwrap().wait().await.unwrap();
    let error = engine.submit(install("unserved", "example.org/v1")).await.err().unwrap();
    assert!(error.to_string().contains("does not serve"), "{error}");
}
