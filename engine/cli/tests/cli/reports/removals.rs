//! The order in which a tree's objects go.

use serde_json::json;

use super::{ANYTHING, definition, pod, the_widget, widget};
use crate::subject::{Subject, workload};

const OPERATOR: &str = "kind: KudoOperator, spec: {package: ../operator}";
const USER: &str = "kind: KudoOperator, spec: {package: ../user}";

fn held_widget() -> String {
    widget("v1", "{}").replace("{name: one}", "{name: one, finalizers: [a.test/tidy]}")
}

fn the_operator_outlasts_the_resource(steps: impl Fn(&str) -> Vec<String>) {
    let it = Subject::on_the_bed();
    let operator =
        format!("{}\n---\n{}", definition(&[("v1", ANYTHING)], false), workload("Deployment", "", &pod("")));
    it.write_package("operator", &[&operator]);
    it.write_package("user", &[&held_widget()]);
    it.deploys(&Vec::from_iter(steps(&operator).iter().map(String::as_str)));
    uninstalls_the_resource_first(&it);
}

/// The test stands in for the operator, which lifts the finalizer only while its Deployment is there.
fn uninstalls_the_resource_first(it: &Subject) {
    let running = it.start("uninstall it --timeout 3m").until("waits for the finalizer a.test/tidy");
    assert!(it.field("deployment/web", "/metadata/deletionTimestamp").is_null());
    it.patch(&the_widget(it), json!({"metadata": {"finalizers": null}}));
    running.exits(0);
    assert!(!it.has("deployment/web"));
}

/// argoproj/argo-cd 9296
#[test]
#[ignore = "needs the test bed"]
fn a_parents_operator_outlasts_its_childs_resource() {
    the_operator_outlasts_the_resource(|operator| vec![operator.into(), USER.into()]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_childs_operator_outlasts_its_siblings_resource() {
    the_operator_outlasts_the_resource(|_| vec![OPERATOR.into(), USER.into()]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_newer_childs_operator_outlasts_the_resource_of_a_kind_that_the_parent_defines() {
    let it = Subject::on_the_bed();
    it.write_package("operator", &[&workload("Deployment", "", &pod(""))]);
    it.write_package("user", &[&held_widget()]);
    it.deploys(&[&definition(&[("v1", ANYTHING)], false), USER, OPERATOR]);
    uninstalls_the_resource_first(&it);
}

#[test]
#[ignore = "needs the test bed"]
fn an_older_childs_cleanup_does_not_put_its_operator_ahead_of_the_resource() {
    let it = Subject::on_the_bed();
    let as_gadgets = |text: &str| {
        text.replace("widget", "gadget").replace("Widget", "Gadget").replace("$NS.test", "more.$NS.test")
    };
    let widgets = definition(&[("v1", ANYTHING)], false);
    it.write_package("operator", &[&workload("Deployment", "", &pod("")), "kind: Dummy, spec: {done: true}"]);
    let package = std::fs::read_to_string(it.path("operator/operator.yaml")).unwrap();
    let cleanup = "plans: {cleanup: {phases: [{name: main, steps: [{name: s, tasks: [t1]}]}]}, ";
    it.write("operator/operator.yaml", package.replace("plans: {", cleanup));
    it.write_package("user", &[&as_gadgets(&widgets), &held_widget()]);
    it.write_package("last", &[&as_gadgets(&widget("v1", "{}"))]);
    it.deploys(&[&widgets, OPERATOR, USER, "kind: KudoOperator, spec: {package: ../last}"]);
    uninstalls_the_resource_first(&it);
}
