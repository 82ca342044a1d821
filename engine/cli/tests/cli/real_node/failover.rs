//! The controller as `controller manifests` deploys it: two pods, which elect a leader.

use serde_json::Value;

use super::images::{CONTROLLER, CONTROLLER_THAT_STARTS_ONCE, SHELL, ctr};
use super::root_folder::output_of;
use super::tenant::Tenant;
use crate::controller::{apply_package, comes_to};
use crate::user::eventually;

const OPERATOR: &str = "
name: relay
operatorVersion: 1.0.0
tasks:
  - {name: volume, kind: Apply, spec: {resources: [claim.yaml]}}
  - {name: first, kind: Apply, spec: {resources: [job.yaml]}}
  - {name: held, kind: Apply, spec: {resources: [job.yaml]}}
  - {name: last, kind: Apply, spec: {resources: [job.yaml]}}
plans:
  deploy:
    phases:
      - name: main
        steps:
          - {name: volume, tasks: [volume]}
          - {name: first, tasks: [first]}
          - {name: held, tasks: [held]}
          - {name: last, tasks: [last]}
";

const PARAMS: &str = "parameters: [{name: IMAGE}]";

const CLAIM: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: work}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
";

/// Each Job adds its step to a journal, and prints that. The held one goes on until the test releases it.
const JOB: &str = r#"
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .StepName }}
spec:
  template:
    spec:
      restartPolicy: Never
      volumes: [{name: work, persistentVolumeClaim: {claimName: work}}]
      containers:
        - name: work
          image: {{ .Params.IMAGE }}
          volumeMounts: [{name: work, mountPath: /work}]
          command:
            - sh
            - -c
            - |
              echo {{ .StepName }} >>/work/journal
              {{- if eq .StepName "held" }}
              until [ -e /work/released ]; do sleep 1; done
              {{- end }}
              cat /work/journal
"#;

const REPLICAS: &str = "pods -l app.kubernetes.io/name=phaseline";

/// The names of the controller's pods.
struct Replicas {
    leader: String,
    standby: String,
}

fn deploy_controller(user: &Tenant, image: &str, lease_duration: &str) -> Replicas {
    let manifests = user.ok(&format!(
        "controller manifests --image {image} --watch-namespace {} --lease-duration {lease_duration}",
        user.namespace()
    ));
    user.apply_with_definitions(&manifests);
    eventually(|| user.kubectl("get deployments -o jsonpath={.items[0].status.readyReplicas}"), "2");
    eventually(|| lease_holder(user).is_empty(), false);

    let leader = lease_holder(user);
    let pods = user.kubectl(&format!("get {REPLICAS} -o jsonpath={{.items[*].metadata.name}}"));
    let standby = pods.split(' ').find(|pod| *pod != leader).unwrap().to_owned();
    Replicas { leader, standby }
}

/// The name of the pod that holds the Lease, or nothing.
fn lease_holder(user: &Tenant) -> String {
    let identity = user.kubectl("get leases -o jsonpath={.items[*].spec.holderIdentity}");
    identity.split('_').next().unwrap().to_owned()
}

/// Returns while the held Job runs.
fn start_plan(user: &Tenant) {
    user.write("relay/operator.yaml", OPERATOR);
    user.write("relay/params.yaml", PARAMS);
    user.write("relay/templates/claim.yaml", CLAIM);
    user.write("relay/templates/job.yaml", JOB);
    apply_package(user, &format!("./relay -p IMAGE={}", *SHELL));
    eventually(|| user.kubectl("get jobs held --ignore-not-found -o jsonpath={.status.ready}"), "1");
}

fn finish_plan(user: &Tenant) {
    // The container may end before the command has answered.
    user.try_exec("job/held", "touch /work/released");
    comes_to(user, "deploy COMPLETE ResourcesReady");
    assert_eq!(user.kubectl("logs job/last"), "first\nheld\nlast\n");
}

fn remove_instance(user: &Tenant) {
    user.kubectl("delete instance it --timeout=2m");
    assert_eq!(user.kubectl("get jobs -o name"), "");
}

/// The tasks that a replica's log shows in this status, in order.
fn logged_tasks(user: &Tenant, pod: &str, status: &str) -> Vec<String> {
    let mut tasks = Vec::new();
    for line in user.kubectl(&format!("logs {pod}")).lines() {
        let entry: Value = serde_json::from_str(line).expect(line);
        let path: Vec<_> = entry["path"].as_str().unwrap_or_default().split('/').collect();
        if let ["deploy", _phase, _step, task] = path[..]
            && entry["status"] == status
        {
            tasks.push(task.to_owned());
        }
    }
    tasks.dedup();
    tasks
}

/// Deleting the pod would let the process give up its Lease, so this asks the container runtime for a SIGKILL.
fn kill(user: &Tenant, pod: &str) {
    let field =
        |name| user.kubectl(&format!("get pod {pod} -o jsonpath={{.status.containerStatuses[0].{name}}}"));
    let container = field("containerID").replace("containerd://", "");
    output_of(ctr().args(["tasks", "kill", "--signal=KILL", &container]));
    eventually(|| field("ready"), "false");
}

#[test]
#[ignore = "needs the real node"]
fn when_the_leader_is_killed_the_other_pod_finishes_the_plan_and_repeats_no_task() {
    let user = Tenant::new();
    let Replicas { leader, standby } = deploy_controller(&user, &CONTROLLER_THAT_STARTS_ONCE, "15s");
    start_plan(&user);
    eventually(|| logged_tasks(&user, &leader, "COMPLETE"), ["volume", "first"]);

    kill(&user, &leader);
    finish_plan(&user);

    assert_eq!(lease_holder(&user), standby);
    eventually(|| logged_tasks(&user, &standby, "COMPLETE"), ["held", "last"]);
    let started = logged_tasks(&user, &standby, "IN_PROGRESS");
    assert!(started.iter().all(|task| task == "held" || task == "last"), "{started:?}");
    remove_instance(&user);
}

/// This is also the test of the image that `engine/cli/image/build` makes.
#[test]
#[ignore = "needs the real node"]
fn when_the_leaders_pod_is_deleted_the_plan_goes_on_without_waiting_for_the_lease() {
    let user = Tenant::new();
    // The test gives up long before this Lease could run out.
    let Replicas { leader, .. } = deploy_controller(&user, &CONTROLLER, "5m");
    start_plan(&user);

    user.kubectl(&format!("delete pod {leader}"));
    finish_plan(&user);

    assert_ne!(lease_holder(&user), leader);
    remove_instance(&user);
}
