//! What must be left as it is.

use serde_json::json;

use super::images::SHELL;
use crate::subject::{Subject, says, workload};
use crate::user::eventually;

#[test]
#[ignore = "needs the real node"]
fn a_good_pod_that_turns_unready_outlasts_a_bad_rollout_and_the_bad_pod_does_not_outlast_its_correction() {
    let it = Subject::on_the_node();
    let set = |image: &str| {
        let probe = "readinessProbe: {periodSeconds: 1, failureThreshold: 1, exec: {command: [test, '!', -e, /tmp/unready]} }";
        let pod = format!(
            "terminationGracePeriodSeconds: 0, containers: [{{name: main, image: '{image}', command: [sleep, '600'], {probe} }}]"
        );
        workload("StatefulSet", "replicas: 2", &pod)
    };
    it.deploys(&[&set(&SHELL)]);
    let good = it.field("pod/web-0", "/metadata/uid");
    let stuck = it.start_deploying(&[&set("localhost/absent:1")], "--timeout 3m").until("localhost/absent:1");
    it.kubectl("exec web-0 -- touch /tmp/unready");
    let stuck = stuck.until("0 of 2 pods are ready");
    it.kubectl("exec web-0 -- rm /tmp/unready");
    stuck.until("1 of 2 pods are ready").signal("INT").exits(130);
    assert_eq!(it.field("pod/web-0", "/metadata/uid"), good);

    says(&it.deploys(&[&set(&SHELL)]).err, &["deleted Pod web-1"]);
    assert_eq!(it.field("pod/web-0", "/metadata/uid"), good);
}

#[test]
#[ignore = "needs the real node"]
fn a_volume_stays_with_its_claim_and_goes_with_it() {
    let it = Subject::on_the_node();
    let common = "storageClassName: $NS, accessModes: [ReadWriteOnce]";
    let volume = format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: $NS}}, spec: {{ {common}, capacity: {{storage: 1Gi}}, hostPath: {{path: /tmp/$NS}} }} }}"
    );
    let claim = format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{ {common}, volumeName: $NS, resources: {{requests: {{storage: 1Gi}} }} }} }}"
    );
    let the_volume = format!("persistentvolume/{}", it.namespace());
    it.deploys(&[&volume, &claim]);
    eventually(|| it.field("pvc/data", "/status/phase"), json!("Bound"));
    says(
        &it.ok("uninstall it --timeout 3m"),
        &["Kept PersistentVolume u", "Kept PersistentVolumeClaim data"],
    );
    assert!(it.field(&the_volume, "/metadata/deletionTimestamp").is_null());

    it.ok("install ./p --instance it --timeout 3m");
    it.ok("uninstall it --purge --timeout 3m");
    assert!(!it.has(&the_volume) && !it.has("pvc/data"));
}

#[test]
#[ignore = "needs the real node"]
fn a_partial_rollback_is_done_when_the_pods_from_the_partition_on_are_replaced() {
    let it = Subject::on_the_node();
    let container = format!("name: main, image: '{}', command: [sleep, '600']", *SHELL);
    for (version, partition) in [("a", 0), ("b", 1), ("c", 2), ("b", 2), ("a", 2)] {
        let pod = format!(
            "terminationGracePeriodSeconds: 1, containers: [{{ {container}, env: [{{name: V, value: {version} }}]}}]"
        );
        let strategy = format!("updateStrategy: {{rollingUpdate: {{partition: {partition} }} }}");
        let spec = format!("replicas: 3, podManagementPolicy: Parallel, {strategy}");
        it.deploys(&[&workload("StatefulSet", &spec, &pod)]);
        assert_eq!(it.field("pod/web-2", "/spec/containers/0/env/0/value"), version);
    }
}
