//! KUDO's resources through kubectl alone, with the controller under its own service account.

use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::corpus::corpus;
use crate::user::{Running, User, bed, binary, eventually};

/// A user whose namespace exists, and who has the controller's kubeconfig as `controller.json`.
pub fn administrator() -> User {
    static KUBECONFIG: Mutex<Option<String>> = Mutex::new(None);
    let user = User::on_the_bed();
    user.kubectl(&format!("create namespace {}", user.namespace()));
    let mut kubeconfig = KUBECONFIG.lock().unwrap();
    let kubeconfig = kubeconfig.get_or_insert_with(|| {
        let (mut anywhere, manifests) = (User::on_the_bed(), User::new().ok("controller manifests"));
        anywhere.options.truncate(2);
        anywhere.apply(&manifests);
        anywhere
            .kubectl("wait crd/instances.kudo.dev crd/operatorversions.kudo.dev --for=condition=Established");
        let mut config: Value =
            serde_json::from_slice(&std::fs::read(bed().join("kubeconfig")).unwrap()).unwrap();
        config["users"][0]["user"]["token"] =
            anywhere.kubectl("create token phaseline -n phaseline-system").trim().into();
        config.to_string()
    });
    user.write("controller.json", kubeconfig);
    user
}

pub fn controller(user: &User, options: &str) -> Running {
    let line = format!(
        "controller run --kubeconfig controller.json --watch-namespace {} {options}",
        user.namespace()
    );
    user.spawn(Command::new(binary()).args(line.split_whitespace()))
}

/// Applies a package tree and its Instance, named `it`.
pub fn apply_package(user: &User, package: &str) {
    user.apply(&user.ok(&format!("package render --resources --instance it {package}")));
}

pub fn field(user: &User, name: &str, path: &str) -> String {
    user.kubectl(&format!("get instance {name} --ignore-not-found -o jsonpath={{{path}}}"))
}

/// The latest plan, its status, and the reason of `Ready`, once the present spec has been seen.
#[track_caller]
pub fn comes_to(user: &User, expected: &str) {
    let shown = || {
        let it: Value = serde_json::from_str(&user.kubectl("get instance it -o json")).unwrap();
        let status =
            Some(&it["status"]).filter(|status| status["observedGeneration"] == it["metadata"]["generation"]);
        status
            .map(|status| {
                format!("{} {} {}", status["plan"], status["status"], status["conditions"][0]["reason"])
                    .replace('"', "")
            })
            .unwrap_or_default()
    };
    eventually(shown, expected);
}

fn patch(user: &User, spec: Value) {
    user.kubectl(&format!("patch instance it --type=merge -p {}", json!({"spec": spec})));
}

fn events(user: &User) -> String {
    user.kubectl("get events --field-selector involvedObject.kind=Instance -o jsonpath={.items[*].reason}")
}

fn delete(user: &User) {
    user.kubectl("delete instance it --timeout=3m");
    eventually(|| user.kubectl("get instances,deployments,statefulsets,services,configmaps -o name"), "");
}

#[test]
#[ignore = "needs the corpus and the test bed"]
fn zookeeper_is_installed_updated_upgraded_and_deleted() {
    let user = administrator();
    let _controller = controller(&user, "--store cluster").until("Serving");
    apply_package(&user, &format!("{}/zookeeper-0.3.1", corpus().display()));
    user.kubectl("wait instance/it --for=condition=Ready --timeout=2m");
    assert_eq!(field(&user, "it", ".status.planStatus.deploy.phases[0].steps[0].status"), "COMPLETE");
    assert_eq!(
        user.kubectl("get statefulsets -o jsonpath={.items[0].metadata.ownerReferences[0].name}"),
        "it"
    );

    patch(&user, json!({"parameters": {"CPUS": "300m"}}));
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    assert!(user.kubectl("get statefulsets -o yaml").contains("cpu: 300m"));
    apply_package(&user, &format!("{}/zookeeper -p CPUS=300m", corpus().display()));
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    assert!(user.kubectl("get statefulsets -o yaml").contains("zookeeper:3.6"));
    delete(&user);
    assert_eq!(user.kubectl("get pvc -o name").lines().count(), 3);
    assert_eq!(events(&user).matches("PlanFinished").count(), 3);
}

#[test]
#[ignore = "needs the corpus and the test bed"]
fn flink_demo_and_its_children_are_installed_updated_upgraded_and_deleted() {
    let user = administrator();
    let _controller = controller(&user, "").until("Serving");
    let resources = user.ok(&format!(
        "package render --resources --instance it {0}/flink-demo --catalog {0}",
        corpus().display()
    ));
    user.apply(&resources);
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    eventually(|| field(&user, "zk", ".spec.operatorVersion.name"), "zookeeper-3.4.14-0.3.1");
    user.kubectl("wait instance/zk instance/kafka instance/flink --for=condition=Ready --timeout=2m");

    patch(&user, json!({"parameters": {"download_url": "https://example.org/job.jar"}}));
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    assert!(user.kubectl("get jobs -o yaml").contains("example.org/job.jar"));
    let before = field(&user, "it", ".status.planStatus.deploy.uid");
    user.apply(&resources.replace("0.1.6", "0.1.7"));
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    assert_ne!(field(&user, "it", ".status.planStatus.deploy.uid"), before);
    delete(&user);
}

/// As somebody would write them by hand, with most fields left out.
fn version(name: &str, template: &str) -> String {
    let plan = |task| json!({"phases": [{"name": "main", "steps": [{"name": "only", "tasks": [task]}]}]});
    let spec = json!({
        "operator": {"name": "app"},
        "parameters": [{"name": "SIZE", "default": "1", "value-type": "integer"}],
        "templates": {"a.yaml": template},
        "tasks": [{"name": "app", "kind": "Apply", "spec": {"resources": ["a.yaml"]}}, {"name": "hang", "kind": "Dummy"}],
        "plans": {"deploy": plan("app"), "again": plan("app"), "hang": plan("hang")},
    });
    json!({"apiVersion": "kudo.dev/v1beta1", "kind": "OperatorVersion", "metadata": {"name": name}, "spec": spec}).to_string()
}

const INSTANCE: &str = "{apiVersion: kudo.dev/v1beta1, kind: Instance, metadata: {name: it}, spec: {operatorVersion: {name: good}}}";
const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {containers: [{name: c, image: 'app:{{ .Params.SIZE }}'}]}}";

#[test]
#[ignore = "needs the test bed"]
fn order_refusals_triggers_and_health_all_show_on_the_instance() {
    let user = administrator();
    let _controller = controller(&user, "").until("Serving");
    let accepted = || field(&user, "it", ".status.conditions[1].message");
    user.apply(INSTANCE);
    comes_to(&user, "null null OperatorVersionMissing");
    user.apply(&version("good", POD));
    comes_to(&user, "deploy COMPLETE ResourcesReady");

    patch(&user, json!({"parameters": {"SIZE": "many"}}));
    eventually(accepted, "parameter SIZE must be an integer");
    assert_eq!(user.kubectl("get pod app -o jsonpath={.spec.containers[0].image}"), "app:1");
    for (name, template) in [("renders-badly", "{{ .Params.NONE }}"), ("parses-badly", "{{ if }}")] {
        user.apply(&version(name, template));
        patch(&user, json!({"parameters": null, "operatorVersion": {"name": name}}));
        comes_to(&user, "deploy FATAL_ERROR ResourcesReady");
        assert_eq!(field(&user, "it", ".status.planStatus.deploy.phases[0].steps[0].status"), "FATAL_ERROR");
    }
    patch(&user, json!({"operatorVersion": {"name": "good"}, "planExecution": {"planName": "again"}}));
    comes_to(&user, "again COMPLETE ResourcesReady");
    assert_eq!((field(&user, "it", ".spec.planExecution"), accepted()), Default::default());

    patch(&user, json!({"planExecution": {"planName": "hang"}}));
    comes_to(&user, "hang IN_PROGRESS PlanInProgress");
    patch(&user, json!({"planExecution": {"planName": ""}}));
    comes_to(&user, "hang CANCELLED ResourcesReady");
    user.kubectl("delete pod app");
    comes_to(&user, "hang CANCELLED ResourceNotReady");
    eventually(
        || ["Refused", "PlanCancelled", "ResourceNotReady"].map(|reason| events(&user).contains(reason)),
        [true; 3],
    );
    delete(&user);
}

#[test]
#[ignore = "needs the corpus and the test bed"]
fn what_kudo_deployed_is_adopted_and_keeps_its_pipe_output() {
    let (user, cowsay) = (administrator(), format!("{}/cowsay", corpus().display()));
    // What KUDO leaves: labelled objects without our marks, and a status that says COMPLETE.
    user.ok(&format!("install {cowsay} --instance it --state elsewhere"));
    user.kubectl(&format!(
        "annotate configmaps,deployments --all {}.owner.phaseline.dev/it-",
        user.namespace()
    ));
    let output = user.kubectl("get configmaps -o name");
    user.kubectl(&format!(r#"patch {} -p {{"data":{{"index.html":"original"}}}}"#, output.trim()));
    apply_package(&user, &cowsay);
    let status = json!({"status": {"planStatus": {"deploy": {"name": "deploy", "status": "COMPLETE", "uid": "kudo"}}}});
    user.kubectl(&format!("patch instance it --subresource=status --type=merge -p {status}"));
    let pods = user.kubectl("get pods -o name");

    let _controller = controller(&user, "").until("Serving");
    user.kubectl("wait instance/it --for=condition=Ready --timeout=2m");
    assert_eq!(
        (field(&user, "it", ".status.planStatus.deploy.uid"), events(&user)),
        ("kudo".into(), "Adopted".into())
    );
    patch(&user, json!({"planExecution": {"planName": "deploy"}}));
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    assert_eq!(user.kubectl(r"get configmaps -o jsonpath={.items[0].data.index\.html}"), "original");
    assert_eq!(user.kubectl("get pods -o name"), pods);
    delete(&user);
}

#[test]
#[ignore = "needs the test bed"]
fn replicas_with_different_selectors_both_lead_and_keep_to_their_share() {
    let user = administrator();
    let _red = controller(&user, "--store cluster -l team=red").until("Serving");
    let blue = controller(&user, "--store cluster -l team=blue").until("Serving");
    user.apply(&format!(
        "{}\n---\n{}",
        version("good", POD),
        INSTANCE.replace("name: it", "name: it, labels: {team: red}")
    ));
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    assert!(!blue.signal("TERM").exits(0).err.contains("deploy"));
    delete(&user);
}
