//! What the format adds to applying objects: `health`, `repeat`, other namespaces, and volumes that grow.

use phaseline::request::Rollback;
use phaseline::{ObjectRef, Request};

use super::*;
use crate::draft::{job, object};
use crate::snapshot;
use crate::stories::{live, note_survivors, pods};

#[tokio::test(start_paused = true)]
async fn a_health_rule_decides_when_an_object_is_ready_or_has_failed() {
    let rule = "health: [{kind: ConfigMap, ready: \"self.data.phase == 'up' + self.data.v\", failed: \"self.data.phase == 'dead'\"}]";
    let package = runbook("1.0.0")
        .with(rule)
        .apply("thing", &[&object("v1", "ConfigMap", "thing", "data: {v: '$V'}")])
        .plan("update", "thing");
    let mut s = installed(package, "").await;
    let thing = ObjectRef::new("v1", "ConfigMap", Some("test"), "it-thing");
    s.submit("a missing field is a reason to wait", update(&s, 2)).await;
    s.until("ConfigMap it-thing:").await;
    s.crash(Duration::from_secs(5)).await;
    s.edit(&thing, &json!({"data": {"phase": "up2"}})).await;
    s.settle().await;
    s.submit("update", update(&s, 3)).await;
    s.until("ConfigMap it-thing:").await;
    s.edit(&thing, &json!({"data": {"phase": "dead"}})).await;
    s.settle().await;
    snapshot("runbook_health", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn repeat_overrides_the_rule_for_jobs() {
    let with_job = |package: Draft, name: &str, keys| {
        package.file(name, &job(name, if name == "once" { "job:$V" } else { "job" })).task_with(
            name,
            "Apply",
            &format!("resources: [{name}]"),
            keys,
        )
    };
    let package = with_job(with_job(runbook("1.0.0"), "always", "repeat: always"), "once", "repeat: once");
    let package = package.apply("plain", &[&job("plain", "job")]).plan("deploy", "always once plain");
    let mut s = installed(package, "pods: [{delay: 10s}]").await;
    s.submit("deploy runs again, and `once` has changed", update(&s, 2)).await;
    crash_at(&mut s, "create Job it-always").await;
    snapshot("runbook_repeat", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn a_manifests_own_namespace_is_honoured() {
    let manifests = ["test", "other"].map(|namespace| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: twin, namespace: {namespace} }}, data: {{v: '{{{{ .Params.V }}}}'}} }}"));
    let package = runbook("1.0.0").apply("twins", &[&manifests[0], &manifests[1]]).plan("deploy", "twins");
    let mut s = installed(package.clone(), "").await;
    s.crash(Duration::ZERO).await;
    s.run("update", update(&s, 2)).await;
    let elsewhere = ObjectRef::new("v1", "ConfigMap", Some("other"), "twin");
    s.note(s.cluster().get(&elsewhere).await.unwrap().unwrap()["data"].to_string());
    s.run(
        "an instance of the same name over there",
        Request::install(phaseline::InstanceId::new("other", "it"), package),
    )
    .await;
    s.run("uninstall", Request::uninstall(s.id("it"))).await;
    assert_eq!(s.cluster().get(&elsewhere).await.unwrap(), None);
    snapshot("runbook_namespaces", &s.brief());
}

fn with_volumes(class: &str) -> Draft {
    let claim = format!(
        "{{metadata: {{name: data}}, spec: {{ {class} accessModes: [ReadWriteOnce], resources: {{requests: {{storage: $VGi}} }} }} }}"
    );
    let claim = claim.replace("$VGi", "'{{ .Params.V }}Gi'");
    runbook("1.0.0").apply(
        "db",
        &[&workload(
            "StatefulSet",
            "db",
            "image: db",
            &format!("replicas: 2, volumeClaimTemplates: [{claim}]"),
        )],
    )
}

async fn note_sizes(s: &Scenario) {
    let set = live(s, "apps/v1", "StatefulSet", "it-db").await.unwrap();
    let mut claims = vec![set["spec"]["volumeClaimTemplates"][0].clone()];
    for name in ["data-it-db-0", "data-it-db-1"] {
        claims.extend(live(s, "v1", "PersistentVolumeClaim", name).await);
    }
    let sizes: Vec<_> =
        claims.iter().map(|claim| &claim["spec"]["resources"]["requests"]["storage"]).collect();
    s.note(format!("the template and the claims ask for {}", json!(sizes)));
}

#[tokio::test(start_paused = true)]
async fn volumes_grow_with_their_pods_left_running_and_never_shrink() {
    let mut s = installed(with_volumes(""), "requests: [{verb: apply, kind: StatefulSet, delay: 2s}]").await;
    let before = pods(&s, "it").await;
    s.submit("a crash while the StatefulSet is gone", update(&s, 2)).await;
    crash_at(&mut s, "delete StatefulSet").await;
    note_sizes(&s).await;
    note_survivors(&s, "it", &before).await;
    s.run("shrink", update(&s, 1)).await;
    s.run("rollback", Rollback::new(s.id("it")).into()).await;
    note_sizes(&s).await;
    note_survivors(&s, "it", &before).await;
    snapshot("runbook_volumes", &after_install(&s));

    let mut s =
        installed(with_volumes(""), "requests: [{verb: apply, kind: StatefulSet, error: outage, times: 1}]")
            .await;
    s.submit("grow", update(&s, 2)).await;
    s.until("ERROR").await;
    s.run("a cancel while the StatefulSet is gone", Request::cancel(s.id("it"))).await;
    note_sizes(&s).await;
    snapshot("runbook_cancelled_growth", &after_install(&s));

    let mut s = installed(with_volumes("storageClassName: fixed,"), "").await;
    s.run("grow", update(&s, 2)).await;
    note_sizes(&s).await;
    note_state(&s).await;
    snapshot("runbook_fixed_volumes", &after_install(&s));
}
