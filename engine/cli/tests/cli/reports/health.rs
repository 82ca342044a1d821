//! When a built-in kind is done, and when it has failed.

use super::pod;
use crate::subject::{AFTER, Subject, job, says, workload};

/// helm/helm 11116 and stefanprodan/timoni 156
#[test]
#[ignore = "needs the test bed"]
fn a_deployment_fails_at_its_progress_deadline_and_a_corrected_one_completes() {
    let it = Subject::on_the_bed();
    let web = |image: &str, seconds: u32| {
        let spec = format!("progressDeadlineSeconds: {seconds}");
        workload("Deployment", &spec, &format!("containers: [{{name: main, image: {image} }}]"))
    };
    it.deploys(&[&web("app", 600)]);
    says(
        &it.fails_to_deploy(&[&web("fail", 3)]),
        &["it has passed its progress deadline", "CrashLoopBackOff"],
    );
    it.deploys(&[&web("app", 600)]);
}

/// argoproj/argo-cd 11603 and 19126
#[test]
#[ignore = "needs the test bed"]
fn a_job_that_is_shipped_suspended_holds_nothing_up_unless_a_queue_is_to_start_it() {
    let it = Subject::on_the_bed();
    let suspended = job("suspend: true", &pod(""));
    says(&it.deploys(&[&suspended]).err, &["Job work: the package has it suspended, so it has not run"]);
    let queued = suspended.replace("{name: work}", "{name: work, labels: {kueue.x-k8s.io/queue-name: q} }");
    it.waits_saying(&[&queued, AFTER], "Job work: it is suspended");
    assert!(!it.has("configmap/after"));
}

#[test]
#[ignore = "needs the test bed"]
fn a_paused_deployment_is_waited_for_and_named_so() {
    let it = Subject::on_the_bed();
    it.deploys(&[&workload("Deployment", "", &pod(""))]);
    it.kubectl("rollout pause deployment/web");
    let running = it.start_deploying(&[&workload("Deployment", "", &pod("args: [new]"))], "--timeout 3m");
    let running = running.until("it is paused, and 0 of 1 pods are up to date");
    it.kubectl("rollout resume deployment/web");
    running.exits(0);
}

#[test]
#[ignore = "needs the test bed"]
fn a_stateful_set_waits_for_min_ready_seconds() {
    let it = Subject::on_the_bed();
    let ran = it.deploys(&[&workload("StatefulSet", "minReadySeconds: 4", &pod(""))]);
    says(&ran.err, &["each must be ready for 4 s"]);
    assert_eq!(it.field("statefulset/web", "/status/availableReplicas"), 1);
}

/// helm/helm 10576, with only the four verbs that every kind needs. The test bed has no controller for the
/// time to live, so the test deletes the Job as soon as it is complete.
#[test]
#[ignore = "needs the test bed"]
fn a_job_that_removes_itself_runs_once_even_if_it_cannot_be_watched() {
    let admin = Subject::on_the_bed();
    let it = admin.restricted_to(&["get,create,patch,delete jobs,configmaps"]);
    let brief = job("ttlSecondsAfterFinished: 0", &pod(""));
    let brief = brief.replace("template: {", "template: {metadata: {annotations: {bed.test/delay: '3'} }, ");
    let running =
        it.start_deploying(&[&brief, AFTER], "--timeout 3m").until("it has not finished").signal("STOP");
    admin.kubectl("wait job/work --for=condition=Complete --timeout=2m");
    admin.kubectl("delete job/work --wait=false");
    let ran = running.signal("CONT").exits(0);
    assert!(!ran.err.contains("ERROR"), "{}", ran.err);
    assert!(admin.has("configmap/after") && !admin.has("job/work"));
}

#[test]
#[ignore = "needs the test bed"]
fn health_tells_the_present_and_status_the_last_run() {
    let it = Subject::on_the_bed();
    it.deploys(&[&workload("Deployment", "", &pod("")), AFTER]);
    assert!(it.ok("health it").ends_with("Healthy: 2 objects.\n"));
    it.kubectl("set image deployment/web main=fail");
    it.kubectl("delete configmap/after");
    crate::user::eventually(|| it.exits(1, "health it").out.contains("CrashLoopBackOff"), true);
    let report: serde_json::Value = serde_json::from_str(&it.exits(1, "health it -o json").out).unwrap();
    let found: Vec<_> =
        report["objects"].as_array().unwrap().iter().map(|object| &object["health"]).collect();
    assert_eq!(found, ["unready", "missing"]);
    assert_eq!(report["healthy"], false);
    assert_eq!(it.json("status it")["state"], "CONVERGED");
}
