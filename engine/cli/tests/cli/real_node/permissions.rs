//! The rights that `docs/permissions.md` lists are enough. The Roles are read from that page.

use super::images::SHELL;
use crate::subject::{Subject, job, says, workload};
use crate::user::project;

/// The verbs and resources of the page's Role with this name.
fn rights(role: &str) -> Vec<String> {
    let page = std::fs::read_to_string(project().join("docs/permissions.md")).unwrap();
    let mut blocks = page.split("```yaml").skip(1).map(|block| block.split("```").next().unwrap());
    let role: serde_json::Value =
        serde_yaml::from_str(blocks.find(|block| block.contains(role)).unwrap()).unwrap();
    let joined = |list: &serde_json::Value| {
        Vec::from_iter(list.as_array().unwrap().iter().map(|word| word.as_str().unwrap())).join(",")
    };
    let rules = role["rules"].as_array().unwrap().iter();
    rules.map(|rule| format!("{} {}", joined(&rule["verbs"]), joined(&rule["resources"]))).collect()
}

pub fn restricted(admin: &Subject, roles: &[&str]) -> Subject {
    let rights: Vec<_> = roles.iter().flat_map(|role| rights(role)).collect();
    admin.restricted_to(&Vec::from_iter(rights.iter().map(String::as_str)))
}

fn pod(container: &str) -> String {
    format!("terminationGracePeriodSeconds: 0, containers: [{{name: main, image: {}, {container} }}]", *SHELL)
}

const FAILING: &str = "command: [sh, -c, 'printf %s-in-the-log m4rker; exit 7']";

#[test]
#[ignore = "needs the real node"]
fn the_least_rights_install_change_and_remove_a_package_that_reads_another_teams_secret() {
    let admin = Subject::on_the_node();
    admin.kubectl("create secret generic theirs --from-literal=A=1");
    let it = restricted(&admin, &["name: least"]);
    let settings = |value: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: settings}}, data: {{B: {value} }} }}")
    };
    let reader = pod(
        "command: [sleep, '600'], envFrom: [{secretRef: {name: theirs} }, {configMapRef: {name: settings} }]",
    );
    let web = workload("Deployment", "", &reader);
    it.deploys(&[&settings("one"), &web, &job("", &pod("command: ['true']"))]);
    it.deploys(&[&settings("two"), &web]);
    assert_eq!(admin.field("deployment/web", "/metadata/generation"), 2);
    it.ok("health it");
    it.ok("diff it");
    assert_eq!(it.drift(), [""; 0]);

    let said = it.fails_to_deploy(&[&job("", &pod(FAILING))]);
    says(&said, &["Job work: it failed"]);
    assert!(!said.contains("m4rker-in-the-log"), "{said}");
    it.ok("uninstall it --timeout 3m");
    assert_eq!(admin.kubectl("get deployments,jobs,configmaps -l heritage=kudo -o name"), "");
}

#[test]
#[ignore = "needs the real node"]
fn the_further_rights_run_a_pipe_and_a_stateful_set_and_explain_a_failure() {
    let admin = Subject::on_the_node();
    let it = restricted(&admin, &["name: least", "name: stateful", "name: explaining"]);
    let generator = pod("command: [sh, -c, 'echo a >/out/a'], volumeMounts: [{name: out, mountPath: /out}]");
    let generator = generator.replace("containers", "initContainers");
    it.write("p/templates/pod.yaml", format!("{{apiVersion: v1, kind: Pod, spec: {{volumes: [{{name: out, emptyDir: {{}} }}], {generator} }} }}"));
    let pipe = "kind: Pipe, spec: {pod: pod.yaml, pipe: [{file: /out/a, kind: Secret, key: a}]}";
    let claim = "{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } } }";
    let set =
        workload("StatefulSet", &format!("volumeClaimTemplates: [{claim}]"), &pod("command: [sleep, '600']"));
    it.deploys(&[pipe, &set]);
    says(
        &it.fails_to_deploy(&[pipe, &set, &job("", &pod(FAILING))]),
        &["exited with 7", "m4rker-in-the-log"],
    );
    it.ok("uninstall it --purge --timeout 3m");
    assert_eq!(admin.kubectl("get statefulsets,jobs,secrets,persistentvolumeclaims -o name"), "");
}

#[test]
#[ignore = "needs the real node"]
fn the_cluster_store_needs_only_its_secrets_and_its_lease() {
    let admin = Subject::on_the_node();
    let it = admin.restricted_to(&[
        "get,create,patch,delete configmaps",
        "get,list,create,update,patch,delete secrets",
        "get,create,update leases",
    ]);
    let store = format!("--store cluster --store-namespace {}", it.namespace());
    it.start_deploying(&[crate::subject::AFTER], &store).exits(0);
    assert!(admin.has("configmap/after"));
    it.ok(&format!("uninstall it {store}"));
    it.ok(&format!("gc {store}"));
    assert!(!admin.has("configmap/after"));
}
