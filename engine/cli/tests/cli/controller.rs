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
        let mut anywhere = User::on_the_bed();
        let manifests = User::new().ok("controller manifests");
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
        comes_to(&user, "deploy FATAL_ERROR Refused");
        assert_eq!(field(&user, "it", ".status.planStatus.deploy.phases[0].steps[0].status"), "FATAL_ERROR");
    }
    patch(&user, json!({"operatorVersion": {"name": "good"}, "planExecution": {"planName": "again"}}));
    comes_to(&user, "again COMPLETE ResourcesReady");
    assert_eq!((field(&user, "it", ".spec.planExecution"), accepted()), Default::default());

    patch(&user, json!({"planExecution": {"planName": "hang"}}));
    comes_to(&user, "hang IN_PROGRESS ResourcesReady");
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
    let user = administrator();
    let cowsay = format!("{}/cowsay", corpus().display());
    // What KUDO leaves: labelled objects without our marks, and a status that says COMPLETE.
    user.ok(&format!("install {cowsay} --instance it --state elsewhere"));
    for mark in ["owner", "uid", "store"] {
        let key = format!("{}.{mark}.phaseline.dev/it", user.namespace());
        user.kubectl(&format!("annotate configmaps,deployments --all {key}-"));
    }
    user.kubectl("delete secret it.phaseline-generated");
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

/// `PIN` goes into a Secret with a random password, by the plan `configure`, which fails if it is `bad`.
/// `NOTE` has a plan of its own.
fn vault(name: &str, with_child: bool) -> String {
    let plan =
        |tasks: &[&str]| json!({"phases": [{"name": "main", "steps": [{"name": "only", "tasks": tasks}]}]});
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: '{{ .Name }}'}, \
        stringData: {password: '{{ randAlphaNum 16 }}', pin: '{{ .Params.PIN }}'}}";
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: '{{ .Name }}-check'}, spec: {backoffLimit: 0, \
        template: {spec: {restartPolicy: Never, containers: [{name: c, \
        image: '{{ if eq .Params.PIN `bad` }}fail{{ else }}check{{ end }}'}]}}}}";
    let mut tasks = vec![
        json!({"name": "secret", "kind": "Apply", "spec": {"resources": ["secret.yaml"]}}),
        json!({"name": "check", "kind": "Apply", "spec": {"resources": ["job.yaml"]}}),
        json!({"name": "nothing", "kind": "Dummy", "spec": {"done": true}}),
    ];
    let mut deploy = vec!["secret"];
    if with_child {
        tasks.push(json!({"name": "child", "kind": "KudoOperator", "spec": {"package": "inner", "instanceName": "inner"}}));
        deploy.push("child");
    }
    let spec = json!({
        "operator": {"name": name},
        "version": "1.0.0",
        "parameters": [
            {"name": "PIN", "default": "1", "trigger": "configure"},
            {"name": "NOTE", "default": "a", "trigger": "note"},
        ],
        "templates": {"secret.yaml": secret, "job.yaml": job},
        "tasks": tasks,
        "plans": {
            "deploy": plan(&deploy),
            "configure": plan(&["secret", "check"]),
            "note": plan(&["nothing"]),
            "backup": plan(&["nothing"]),
        },
    });
    json!({"apiVersion": "kudo.dev/v1beta1", "kind": "OperatorVersion", "metadata": {"name": name}, "spec": spec}).to_string()
}

/// The state, the two revisions, and the conditions that are true.
fn standing(user: &User) -> String {
    let path = r#".status.state}/{.status.revision}/{.status.convergedRevision}/{.status.conditions[?(@.status=="True")].type"#;
    field(user, "it", path)
}

#[test]
#[ignore = "needs the test bed"]
fn neither_a_backup_nor_another_update_hides_a_failed_update() {
    let user = administrator();
    let _controller = controller(&user, "--state state").until("Serving");
    user.apply(&format!("{}\n---\n{INSTANCE}", vault("good", false)));
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    assert_eq!(standing(&user), "CONVERGED/1/1/Ready Accepted");

    patch(&user, json!({"parameters": {"PIN": "bad"}}));
    comes_to(&user, "configure FATAL_ERROR PlanInFatalError");
    patch(&user, json!({"planExecution": {"planName": "backup"}}));
    comes_to(&user, "backup COMPLETE PlanInFatalError");
    assert_eq!(standing(&user), "FAILED/2/1/Accepted Stalled");
    patch(&user, json!({"parameters": {"NOTE": "b"}}));
    comes_to(&user, "note COMPLETE PlanInFatalError");
    assert_eq!(standing(&user), "FAILED/3/1/Accepted Stalled");
    assert!(field(&user, "it", ".status.conditions[0].message").starts_with("plan configure failed"));

    patch(&user, json!({"parameters": {"PIN": "2"}}));
    comes_to(&user, "configure COMPLETE ResourcesReady");
    assert_eq!(standing(&user), "CONVERGED/4/4/Ready Accepted");
    assert_eq!(user.json("get revisions --instance it --state state")[3]["by"], "controller");
    delete(&user);
}

#[test]
#[ignore = "needs the test bed"]
fn a_spec_that_is_not_in_force_is_not_ready() {
    let user = administrator();
    let _controller = controller(&user, "").until("Serving");
    user.apply(&format!("{}\n---\n{INSTANCE}", version("good", POD)));
    comes_to(&user, "deploy COMPLETE ResourcesReady");

    patch(&user, json!({"operatorVersion": {"name": "missing"}}));
    comes_to(&user, "deploy COMPLETE OperatorVersionMissing");
    assert_eq!(standing(&user), "CONVERGED/1/1/");
    patch(&user, json!({"operatorVersion": {"name": "good"}, "parameters": {"SIZE": "many"}}));
    comes_to(&user, "deploy COMPLETE Refused");
    assert_eq!(standing(&user), "CONVERGED/1/1/Stalled");
    patch(&user, json!({"parameters": null}));
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    delete(&user);
}

/// Gives the Instance to another share, and waits until that has taken it and its child.
fn move_to(user: &User, team: &str, spec: Value) {
    let uids = || ["it", "inner"].map(|name| field(user, name, ".status.instanceUid"));
    let before = uids();
    let change = json!({"metadata": {"labels": {"team": team}}, "spec": spec});
    user.kubectl(&format!("patch instance it --type=merge -p {change}"));
    eventually(|| uids().iter().zip(&before).all(|(now, before)| now != before), true);
}

#[test]
#[ignore = "needs the test bed"]
fn a_move_between_shares_keeps_passwords_and_hides_no_unfinished_work() {
    let user = administrator();
    let _red = controller(&user, "--store cluster -l team=red").until("Serving");
    let _blue = controller(&user, "--store cluster -l team=blue").until("Serving");
    let metadata = "name: it, labels: {team: red}, annotations: {phaseline.dev/regenerate: 'true'}";
    let instance = INSTANCE.replace("name: it", metadata);
    user.apply(&[vault("inner", false), vault("good", true), instance].join("\n---\n"));
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    user.kubectl("wait instance/inner --for=condition=Ready --timeout=2m");
    let passwords = || user.kubectl("get secrets it inner -o jsonpath={.items[*].data.password}");
    let original = passwords();
    assert_eq!(original.split(' ').count(), 2);

    // An adoption leaves no run to show.
    move_to(&user, "blue", json!({}));
    comes_to(&user, "null null ResourcesReady");
    patch(&user, json!({"planExecution": {"planName": "deploy"}}));
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    assert_eq!(passwords(), original);

    // Red still has a record of it, and the edit comes with the move.
    move_to(&user, "red", json!({"parameters": {"PIN": "2"}}));
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    assert_eq!(user.kubectl("get secret it -o jsonpath={.data.pin}"), "Mg==");

    patch(&user, json!({"parameters": {"PIN": "bad"}}));
    comes_to(&user, "configure FATAL_ERROR PlanInFatalError");
    move_to(&user, "blue", json!({}));
    comes_to(&user, "configure FATAL_ERROR PlanInFatalError");
    patch(&user, json!({"parameters": {"PIN": "3"}}));
    comes_to(&user, "configure COMPLETE ResourcesReady");
    assert_eq!(passwords(), original);
    delete(&user);
}

#[test]
#[ignore = "needs the test bed"]
fn an_instance_takes_over_what_the_command_installed_only_if_it_asks() {
    let user = administrator();
    user.write("app/operator.yaml", "{name: app, operatorVersion: 1.0.0, tasks: [{name: t, kind: Apply, \
        spec: {resources: [a.yaml]}}], plans: {deploy: {phases: [{name: p, steps: [{name: s, tasks: [t]}]}]}}}");
    user.write("app/params.yaml", "parameters: []");
    user.write(
        "app/templates/a.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: it}, \
        stringData: {password: '{{ randAlphaNum 16 }}'}}",
    );
    user.ok("install ./app --instance it --state elsewhere");
    let password = || user.kubectl("get secret it -o jsonpath={.data.password}");
    let original = password();

    let _controller = controller(&user, "").until("Serving");
    apply_package(&user, "./app");
    comes_to(&user, "null null Refused");
    assert!(field(&user, "it", ".status.conditions[0].message").contains("elsewhere"));
    user.kubectl("annotate instance it phaseline.dev/adopt=true");
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    assert_eq!(password(), original);
    delete(&user);
}

#[test]
#[ignore = "needs the test bed"]
fn checks_upgrade_what_the_command_installed_and_leave_an_instance_to_its_spec() {
    let user = administrator();
    let publish = |version: &str| {
        let operator = format!("{{name: app, operatorVersion: {version}, plans: {{deploy: {{}}}}}}");
        user.write(&format!("catalog/{version}/operator.yaml"), operator);
        user.write(&format!("catalog/{version}/params.yaml"), "parameters: []");
    };
    let status = |name: &str| user.json(&format!("plan status --instance {name} --state state"));
    publish("1.0.0");
    let _controller = controller(&user, "--state state --check-interval 1s").until("Serving");
    apply_package(&user, "./catalog/1.0.0");
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    let policy = "--catalog catalog --auto-upgrade minor --state state";
    user.ok(&format!("install app --instance free {policy}"));
    user.ok(&format!("policy set --instance it {policy}"));
    eventually(|| status("it")["policy"]["autoUpgrade"].clone(), Value::Null);

    publish("1.1.0");
    eventually(|| status("free")["operatorVersion"].clone(), "1.1.0");
    eventually(|| user.json("upgrades list --state state")[0]["changes"][0]["instance"].clone(), "it");
    assert_eq!(status("it")["operatorVersion"], "1.0.0");
    assert_eq!(standing(&user), "CONVERGED/1/1/Ready Accepted");
    delete(&user);
}
