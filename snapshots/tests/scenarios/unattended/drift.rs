use phaseline::{DriftPolicy, State};
use serde_json::json;

use super::*;
use crate::draft::{deployment, job, object, pipe_pod};
use crate::truth::support::{assert_gone, assert_there, assert_value, data, named, somebody_deletes};

const MOMENT: Duration = Duration::from_secs(2);

async fn edit(s: &Scenario, value: &str) {
    s.edit(&named(s, "ConfigMap", "it-settings"), &json!({"data": {"value": value}})).await;
    tokio::time::sleep(MOMENT).await;
}

async fn delete(s: &Scenario, kind: &str, name: &str) {
    somebody_deletes(s, kind, name).await;
    tokio::time::sleep(MOMENT).await;
}

#[tokio::test(start_paused = true)]
async fn drift_is_ignored_reported_or_repaired_as_the_policy_says() {
    let mut s = installed(app("1.0.0"), |it| it).await;
    let policy = |s: &Scenario, drift| Request::set_policy(s.id("it")).drift(drift);
    s.heading("ignore");
    edit(&s, "edited").await;
    assert!(status(&s).await.drift.is_empty());
    s.run("report", policy(&s, DriftPolicy::Report)).await;
    tokio::time::sleep(MOMENT).await;
    assert_eq!(status(&s).await.drift[0].object.name, "it-settings");
    assert_value(&s, "it-settings", "edited").await;
    s.run("repair", policy(&s, DriftPolicy::Repair)).await;
    tokio::time::sleep(MOMENT).await;
    assert_value(&s, "it-settings", "1").await;
    s.heading("an object goes while no process runs");
    s.engine().shutdown().await;
    somebody_deletes(&s, "StatefulSet", "it-db").await;
    s.crash(MINUTE).await;
    tokio::time::sleep(MOMENT).await;
    assert_there(&s, "StatefulSet", "it-db").await;
    let status = status(&s).await;
    assert_eq!((status.state, status.drift.len(), status.repairs.len()), (State::Converged, 0, 2));
    assert_eq!(status.run.unwrap().plan, "deploy");
    assert_eq!(s.engine().history(&s.id("it")).await.unwrap().len(), 1);
    snapshot("drift", &s);
}

#[tokio::test(start_paused = true)]
async fn a_repair_runs_no_job_or_pipe_makes_no_claim_and_keeps_the_password() {
    let claims = "replicas: 1, volumeClaimTemplates: [{metadata: {name: disk} }]";
    let package = app("1.0.0")
        .apply("db", &[&workload("StatefulSet", "db", "image: db", claims)])
        .apply("claim", &[&object("v1", "PersistentVolumeClaim", "data", "")])
        .apply(
            "password",
            &[&object("v1", "Secret", "password", "stringData: {text: '{{ randAlphaNum 12 }}'}")],
        )
        .apply("job", &[&job("setup", "setup")])
        .file("pod.yaml", &pipe_pod("maker"))
        .task("key", "Pipe", "pod: pod.yaml, pipe: [{file: /tmp/key, kind: Secret, key: key}]")
        .plan("deploy", "db claim password job key");
    let s = installed(package, |it| it.drift(DriftPolicy::Repair)).await;
    let password = data(&s, "it-password").await;
    let objects = s.engine().objects(&s.id("it")).await.unwrap();
    let output = &objects.iter().rfind(|object| object.kind == "Secret").unwrap().name;
    s.heading("things are deleted");
    let lost = [
        ("Job", "it-setup"),
        ("Secret", output),
        ("PersistentVolumeClaim", "it-data"),
        ("PersistentVolumeClaim", "disk-it-db-0"),
        ("StatefulSet", "it-db"),
    ];
    for (kind, name) in lost {
        somebody_deletes(&s, kind, name).await;
    }
    delete(&s, "Secret", "it-password").await;
    tokio::time::sleep(HOUR).await;
    assert_eq!(data(&s, "it-password").await, password);
    for (kind, name) in lost {
        assert_gone(&s, kind, name).await;
    }
    snapshot("drift_leaves_alone", &s);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_repaired_during_a_run_or_after_a_failed_one() {
    let mut s = installed(app("1.0.0"), |it| it.drift(DriftPolicy::Repair)).await;
    s.script("commands: [{command: dump, delay: 1m, exitCode: 1, times: 1}]");
    s.submit("a backup that will fail", Request::trigger(s.id("it"), "backup")).await;
    edit(&s, "edited").await;
    tokio::time::sleep(HOUR).await;
    assert_value(&s, "it-settings", "edited").await;
    s.run("retry", Request::retry(s.id("it"))).await;
    tokio::time::sleep(MOMENT).await;
    assert_value(&s, "it-settings", "1").await;
    snapshot("drift_after_a_failure", &s);
}

#[tokio::test(start_paused = true)]
async fn repairs_back_off_from_a_fight_and_start_afresh_after_peace() {
    let s = installed(app("1.0.0"), |it| it.drift(DriftPolicy::Repair)).await;
    let settings = named(&s, "ConfigMap", "it-settings");
    s.heading("somebody edits it every second for ten minutes");
    for _ in 0..600 {
        s.cluster().patch(&settings, &json!({"data": {"value": "theirs"}})).await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(status(&s).await.repairs.len(), 10);
    pass(&s, "they stop", HOUR).await;
    assert_value(&s, "it-settings", "1").await;
    for value in ["a", "b"] {
        edit(&s, value).await;
        assert_value(&s, "it-settings", "1").await;
    }
    snapshot("drift_fight", &s);
}

#[tokio::test(start_paused = true)]
async fn an_autoscaler_is_not_fought_and_a_childs_object_is_repaired() {
    let target =
        "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: it-web}, maxReplicas: 9}";
    let child = draft("kid", "1.0.0").apply("web", &[&deployment("web", "web")]).plan("deploy", "web");
    let package = app("1.0.0")
        .apply(
            "web",
            &[
                &workload("Deployment", "web", "image: web", "replicas: 1"),
                &object("autoscaling/v2", "HorizontalPodAutoscaler", "web", target),
            ],
        )
        .child("kid", "1.0.0", "")
        .plan("deploy", "web kid");
    let s = installed(package, |it| it.drift(DriftPolicy::Repair).offer(child.build())).await;
    s.edit(&named(&s, "Deployment", "it-web"), &json!({"spec": {"replicas": 5}})).await;
    delete(&s, "Deployment", "it-kid-web").await;
    assert_there(&s, "Deployment", "it-kid-web").await;
    let status = status(&s).await;
    assert_eq!((status.drift.len(), status.repairs.len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_repair_that_is_under_way_gives_way_to_a_change_and_to_an_uninstall() {
    let mut s = installed(app("1.0.0"), |it| it.drift(DriftPolicy::Repair)).await;
    let slow = "requests: [{verb: apply, kind: ConfigMap, delay: 20s, times: 1}]";
    s.heading("the repair's write is slow");
    s.script(slow);
    delete(&s, "ConfigMap", "it-settings").await;
    s.run("update", Request::update(s.id("it")).set("V", "2")).await;
    tokio::time::sleep(MINUTE).await;
    assert_value(&s, "it-settings", "2").await;
    s.script(slow);
    delete(&s, "ConfigMap", "it-settings").await;
    s.run("uninstall", Request::uninstall(s.id("it"))).await;
    tokio::time::sleep(MINUTE).await;
    assert_gone(&s, "ConfigMap", "it-settings").await;
    snapshot("drift_gives_way", &s);
}
