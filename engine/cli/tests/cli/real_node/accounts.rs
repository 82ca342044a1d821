//! A tenant's logs are read as its service account. Only a real node has logs.

use serde_json::json;

use super::images::SHELL;
use super::tenant::Tenant;
use crate::controller::comes_to;
use crate::subject::job;
use crate::user::eventually;

#[test]
#[ignore = "needs the real node"]
fn a_log_in_another_namespace_is_shown_only_if_the_tenants_account_may_read_it() {
    let user = Tenant::new();
    let own = user.namespace();
    let neighbour = Tenant::new();
    let allow = |role: &str, rights: &str| {
        neighbour.kubectl(&format!("create role {role} {rights}"));
        neighbour
            .kubectl(&format!("create rolebinding {role} --role {role} --serviceaccount {own}:deployer"));
    };
    user.kubectl(&format!("create rolebinding deployer --clusterrole admin --serviceaccount {own}:deployer"));
    allow("jobs", "--verb get,list,watch,create,patch,delete --resource jobs,pods");
    user.apply_with_definitions(&user.ok("controller crds"));
    let store = format!("--store cluster --store-namespace {own} --shard {own}");
    // The controller has an administrator's rights here, so only acting as the account keeps the log from it.
    let line = format!("controller run {store} --tenant-service-account deployer");
    let _controller = user.start(&line).until("Serving");

    let container =
        format!("{{name: main, image: {}, command: [sh, -c, 'printf %s-words last; exit 7']}}", *SHELL);
    let elsewhere = format!("name: work, namespace: {}", neighbour.namespace());
    let version = json!({
        "apiVersion": "phaseline.dev/v1", "operator": {"name": "app"},
        "templates": {"a.yaml": job("", &format!("containers: [{container}]")).replace("name: work", &elsewhere)},
        "tasks": [{"name": "job", "kind": "Apply", "spec": {"resources": ["a.yaml"]}}],
        "plans": {"deploy": {"phases": [{"name": "main", "steps": [{"name": "job", "tasks": ["job"]}]}]}},
    });
    let resources = [("OperatorVersion", version), ("Instance", json!({"operatorVersion": {"name": "it"}}))];
    for (kind, spec) in resources {
        let resource =
            json!({"apiVersion": "kudo.dev/v1beta1", "kind": kind, "metadata": {"name": "it"}, "spec": spec});
        user.apply(&resource.to_string());
    }
    comes_to(&user, "deploy FATAL_ERROR PlanInFatalError");

    let health = || {
        let ran = user.exits(1, &format!("health it {store}"));
        ran.out + &ran.err
    };
    let without_the_right = health();
    assert!(without_the_right.contains("exited with 7"), "{without_the_right}");
    assert!(!without_the_right.contains("last-words"), "{without_the_right}");
    allow("logs", "--verb get --resource pods/log");
    eventually(|| health().contains("last-words"), true);
    user.kubectl("delete instance it --timeout=2m");
}
