//! Fleets, and values that come from Secrets.

use std::time::Duration;

use phaseline::fleet::{self, Fate, Fleet, Options, Setting};
use phaseline::{ObjectRef, Package, Request};
use phaseline_snapshots::Scenario;
use serde_json::json;

use crate::snapshot;
use crate::stories::live;

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Name }}'}, data: {password: '{{ .Params.PASSWORD }}'} }";
const JOB: &str = "{apiVersion: batch/v1, kind: Job, metadata: {name: '{{ .Name }}'}, spec: {backoffLimit: 0, template: \
                   {spec: {restartPolicy: Never, containers: [{name: main, image: '{{ .Params.IMAGE }}'}]} } } }";
const PLATFORM: &str = "
  - {name: certs, package: app}
  - {name: db, package: app, needs: [certs]}
  - {name: web, package: app, needs: [db]}
  - {name: logs, package: app}";

fn app() -> Package {
    let operator = "{name: app, operatorVersion: 1.0.0,
        tasks: [{name: map, kind: Apply, spec: {resources: [map.yaml]}}, {name: job, kind: Apply, spec: {resources: [job.yaml]}}],
        plans: {deploy: {phases: [{name: main, steps: [{name: all, tasks: [map, job]}]}]},
                rotate: {phases: [{name: main, steps: [{name: map, tasks: [map]}]}]}}}";
    Package::from_files([
        ("operator.yaml", operator),
        (
            "params.yaml",
            "parameters: [{name: IMAGE, default: tool}, {name: PASSWORD, default: none, trigger: rotate}]",
        ),
        ("templates/map.yaml", MAP),
        ("templates/job.yaml", JOB),
    ])
}

fn read(instances: &str) -> Fleet {
    let text = format!("apiVersion: phaseline.dev/v1\nkind: Fleet\nname: platform\ninstances: {instances}");
    let setting = Setting {
        file: "fleet.yaml",
        environment: None,
        default_namespace: "test",
        read_file: &|_| unreachable!(),
    };
    fleet::read(&text, &setting).unwrap()
}

async fn apply(s: &Scenario, heading: &str, instances: &str, prune: bool) {
    s.heading(heading);
    let application =
        match s.engine().check_fleet(read(instances), Options { prune, ..Options::default() }).await {
            Ok(application) => application,
            Err(error) => return s.note(format!("refused: {error}")),
        };
    application.run().await;
    for (id, fate) in application.fates() {
        s.note(match fate {
            Fate::Failed(error) => format!("{}: {error}", id.name),
            Fate::Held(cause) => format!("{}: held by {}", id.name, cause.name),
            other => format!("{}: {other:?}", id.name),
        });
    }
}

async fn scenario() -> Scenario {
    let s = Scenario::simulated().await;
    s.offer(app());
    s
}

#[tokio::test(start_paused = true)]
async fn a_fleet_goes_in_order_through_a_kill_and_a_failure_and_is_pruned_in_reverse() {
    let mut s = scenario().await;
    tokio::select! {
        biased;
        () = apply(&s, "apply", PLATFORM, false) => {}
        () = s.until("db deploy/main/all/job IN_PROGRESS") => {}
    }
    s.crash(Duration::from_secs(5)).await;
    apply(&s, "apply again", PLATFORM, false).await;
    apply(&s, "apply the same", PLATFORM, false).await;

    s.script("pods: [{name: db, outcome: fail}]");
    let changed = PLATFORM.replace("package: app", "package: app, values: {IMAGE: next}");
    apply(&s, "a failure holds those that need it, and no others", &changed, false).await;
    s.script("{}");
    apply(&s, "applying again resumes it", &changed, false).await;

    apply(
        &s,
        "one bad entry refuses the file",
        &PLATFORM.replace("logs,", "logs, values: {IMAG: x},"),
        false,
    )
    .await;
    apply(&s, "an empty file", "[]", true).await;
    apply(&s, "prune, and a value that has left the file", "[{name: logs, package: app}]", true).await;
    snapshot("fleet", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_value_from_a_secret_is_never_stored_and_its_change_runs_its_plan() {
    let mut s = scenario().await;
    let entry = "[{name: db, package: app, valuesFrom: {PASSWORD: {secret: login, key: password}}}]";
    let secret = ObjectRef::new("v1", "Secret", Some("test"), "login");
    let note_password = async |s: &Scenario| {
        let map =
            s.cluster().get(&ObjectRef::new("v1", "ConfigMap", Some("test"), "db")).await.unwrap().unwrap();
        let shown = &s.engine().params(&s.id("db")).await.unwrap()["PASSWORD"];
        s.note(format!("the cluster has {}, and the instance shows {shown}", map["data"]["password"]));
    };
    apply(&s, "without the Secret", entry, false).await;
    let manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": "test"}, "data": {"password": "Zmlyc3Qtb25l"}});
    s.cluster().apply(&manifest, "admin", None).await.unwrap();
    tokio::select! {
        biased;
        () = apply(&s, "with it", entry, false) => {}
        () = s.until("db deploy/main/all/job IN_PROGRESS") => {}
    }
    s.crash(Duration::from_secs(5)).await;
    apply(&s, "apply again", entry, false).await;
    note_password(&s).await;

    s.edit(&secret, &json!({"data": {"password": "c2Vjb25kLW9uZQ=="}})).await;
    s.run("an update by hand cannot apply the old text", Request::update(s.id("db")).set("IMAGE", "next"))
        .await;
    apply(&s, "apply", entry, false).await;
    note_password(&s).await;
    let stored = s.engine().export().await.unwrap();
    assert!(
        !["first-one", "second-one", "Zmlyc3Qtb25l", "c2Vjb25kLW9uZQ"]
            .iter()
            .any(|text| stored.contains(text))
    );
    snapshot("values_from_secrets", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn finally_runs_although_the_secret_has_changed_under_its_plan() {
    let mut s = scenario().await;
    let operator = "{apiVersion: phaseline.dev/v1, name: careful, operatorVersion: 1.0.0,
        tasks: [{name: pause, kind: Wait, spec: {for: 1m}}, {name: resume, kind: Dummy, spec: {done: true}}],
        plans: {deploy: {phases: [{name: main, steps: [{name: pause, tasks: [pause]}]}],
                         finally: [{name: resume, tasks: [resume]}]}}}";
    s.offer(Package::from_files([
        ("operator.yaml", operator),
        ("params.yaml", "parameters: [{name: PASSWORD}]"),
    ]));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": "test"}, "data": {"password": "Zmlyc3Qtb25l"}});
    s.cluster().apply(&secret, "admin", None).await.unwrap();
    let entry = "[{name: db, package: careful, valuesFrom: {PASSWORD: {secret: login, key: password}}}]";
    tokio::select! {
        biased;
        () = apply(&s, "apply", entry, false) => {}
        () = s.until("db deploy/main/pause/pause IN_PROGRESS") => {}
    }
    s.edit(&ObjectRef::of(&secret), &json!({"data": {"password": "c2Vjb25kLW9uZQ=="}})).await;
    s.crash(Duration::from_secs(5)).await;
    s.settle().await;
    let transcript = s.transcript();
    assert!(transcript.contains("db deploy/finally/resume COMPLETE"), "{transcript}");
    snapshot("finally_after_a_secret_has_changed", &transcript);
}

const LOGIN: &str = "valuesFrom: {PASSWORD: {secret: login, key: password}}";

/// Each version has a ConfigMap of its own name, which `deploy` applies after a minute.
fn slow(version: &str) -> Package {
    let operator = format!(
        "{{apiVersion: phaseline.dev/v1, name: slow, operatorVersion: {version},
          tasks: [{{name: pause, kind: Wait, spec: {{for: 1m}} }}, {{name: map, kind: Apply, spec: {{resources: [map.yaml]}} }}],
          plans: {{deploy: {{supersede: false, phases: [{{name: main, steps: [{{name: pause, tasks: [pause]}}, {{name: map, tasks: [map]}}]}}]}} }} }}"
    );
    let map = MAP.replace("{{ .Name }}", &format!("db-{version}"));
    let parameters = "parameters: [{name: PASSWORD}]";
    Package::from_files([
        ("operator.yaml", &*operator),
        ("params.yaml", parameters),
        ("templates/map.yaml", &map),
    ])
}

/// Installs version 1.0.0 of that package, and gives the Secret from which it has its password.
async fn install_slow(s: &Scenario) -> ObjectRef {
    s.offer(slow("1.0.0"));
    s.offer(slow("2.0.0"));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": "test"}, "data": {"password": "Zmlyc3Qtb25l"}});
    s.cluster().apply(&secret, "admin", None).await.unwrap();
    apply(s, "install", &slow_entry("1.0.0"), false).await;
    ObjectRef::of(&secret)
}

fn slow_entry(version: &str) -> String {
    format!("[{{name: db, package: slow, version: {version}, {LOGIN} }}]")
}

async fn apply_for_a_second(s: &Scenario, heading: &str, instances: &str) {
    let ended = tokio::time::timeout(Duration::from_secs(1), apply(s, heading, instances, false)).await;
    assert!(ended.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_changes_under_a_protected_plan_is_rolled_out_by_the_second_apply() {
    let mut s = scenario().await;
    let secret = install_slow(&s).await;
    let entry = slow_entry("2.0.0");
    apply_for_a_second(&s, "upgrade", &entry).await;
    s.edit(&secret, &json!({"data": {"password": "c2Vjb25kLW9uZQ=="}})).await;
    apply_for_a_second(&s, "the new text queues behind the plan, which loses the old one in a crash", &entry)
        .await;
    s.crash(Duration::from_secs(5)).await;
    s.settle().await;
    apply(&s, "apply again", &entry, false).await;
    assert_eq!(live(&s, "v1", "ConfigMap", "db-2.0.0").await.unwrap()["data"]["password"], "second-one");
    snapshot("secret_changed_under_a_protected_plan", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_prune_in_a_process_that_has_not_read_the_secret_still_deletes() {
    let mut s = scenario().await;
    install_slow(&s).await;
    apply(&s, "upgrade", &slow_entry("2.0.0"), false).await;
    s.crash(Duration::from_secs(5)).await;
    assert!(live(&s, "v1", "ConfigMap", "db-1.0.0").await.is_some());
    s.run("prune", Request::update(s.id("db")).prune(true)).await;
    assert_eq!(live(&s, "v1", "ConfigMap", "db-1.0.0").await, None, "{}", s.transcript());
}

#[tokio::test(start_paused = true)]
async fn a_fleet_that_has_lost_an_object_is_not_done_until_that_is_back() {
    let mut s = scenario().await;
    let instances = "[{name: db, package: app}, {name: web, package: app, needs: [db]}]";
    apply(&s, "apply", instances, false).await;
    for (version, kind, name) in [("v1", "ConfigMap", "db"), ("batch/v1", "Job", "web")] {
        let object = ObjectRef::new(version, kind, Some("test"), name);
        let live = s.cluster().get(&object).await.unwrap().unwrap();
        s.cluster().delete(&object, live["metadata"]["uid"].as_str().unwrap(), None).await.unwrap();
    }
    apply(&s, "apply the same", instances, false).await;
    let forecasts = s.engine().preview_fleet(read(instances), Options::default()).await.unwrap();
    assert!(forecasts[0].preview.failure.as_ref().unwrap().contains("ConfigMap db"));
    s.run("deploy", Request::trigger(s.id("db"), "deploy")).await;
    apply(&s, "a finished Job that has gone is no loss", instances, false).await;
    let map = ObjectRef::new("v1", "ConfigMap", Some("test"), "db");
    let live = s.cluster().get(&map).await.unwrap().unwrap();
    s.cluster().delete(&map, live["metadata"]["uid"].as_str().unwrap(), None).await.unwrap();
    let strangers =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db", "namespace": "test"}});
    s.cluster().apply(&strangers, "stranger", None).await.unwrap();
    apply(&s, "a stranger's object of the same name does not make up for it", instances, false).await;
    snapshot("fleet_with_a_lost_object", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn an_object_that_only_a_finalizer_holds_counts_as_lost() {
    let s = scenario().await;
    let instances = "[{name: db, package: app}]";
    apply(&s, "apply", instances, false).await;
    let map = ObjectRef::new("v1", "ConfigMap", Some("test"), "db");
    let hold = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    let live = s.cluster().patch(&map, &hold).await.unwrap();
    s.cluster().delete(&map, live["metadata"]["uid"].as_str().unwrap(), None).await.unwrap();
    apply(&s, "somebody has begun to delete its ConfigMap", instances, false).await;
    snapshot("fleet_with_an_object_that_is_going", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_is_changed_while_the_others_are_applied_is_not_done_and_holds_the_prune() {
    let s = scenario().await;
    apply(&s, "apply", "[{name: old, package: app}, {name: settled, package: app}]", false).await;
    s.script("pods: [{name: slow, delay: 1m}]");
    let instances = "
  - {name: settled, package: app}
  - {name: quick, package: app}
  - {name: robbed, package: app}
  - {name: slow, package: app}
  - {name: last, package: app, needs: [quick, slow]}";
    let meanwhile = async {
        s.until("quick deploy COMPLETE").await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        for request in
            [Request::update(s.id("quick")).set("PASSWORD", "other"), Request::uninstall(s.id("settled"))]
        {
            s.engine().submit(request).await.unwrap().wait().await.unwrap();
        }
        let map = ObjectRef::new("v1", "ConfigMap", Some("test"), "robbed");
        let live = s.cluster().get(&map).await.unwrap().unwrap();
        s.cluster().delete(&map, live["metadata"]["uid"].as_str().unwrap(), None).await.unwrap();
    };
    let heading = "others update one, uninstall another, and delete an object of a third";
    futures::join!(apply(&s, heading, instances, true), meanwhile);
    s.engine().submit(Request::trigger(s.id("robbed"), "deploy")).await.unwrap().wait().await.unwrap();
    apply(&s, "apply again", instances, true).await;
    snapshot("fleet_changed_meanwhile", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_waits_for_a_window_leaves_its_seat_to_the_next() {
    let s = scenario().await;
    let disruptive = "{apiVersion: phaseline.dev/v1, name: loud, operatorVersion: 1.0.0, tasks: [{name: a, kind: Dummy, spec: {done: true}}],
        plans: {deploy: {disruptive: true, phases: [{name: main, steps: [{name: all, tasks: [a]}]}]}}}";
    s.offer(Package::from_files([("operator.yaml", disruptive)]));
    let fleet = read(
        "[{name: a, package: loud, windows: ['0 2 * * *=1h']}, {name: b, package: app}]\nmaxParallel: 1",
    );
    let application = s.engine().check_fleet(fleet, Options::default()).await.unwrap();
    tokio::time::timeout(Duration::from_secs(600), application.run()).await.unwrap_err();
    assert!(matches!(application.fates()[..], [(_, Fate::Running), (_, Fate::Converged(_))]));
}
