//! Cluster-scoped objects on which others depend are neither deleted nor overwritten.

use phaseline::{InstanceId, ObjectRef, Request};
use phaseline_snapshots::Scenario;
use serde_json::json;

use super::support::Ending::Failed;
use super::support::*;
use crate::draft::{Draft, config_map, draft, object};
use crate::stories::stories;

stories!([
    purge_keeps_a_namespace_in_use,
    purge_keeps_a_definition_in_use,
    toggle_keeps_what_is_in_use,
    shared_binding_is_not_overwritten,
    preexisting_role_is_not_widened,
    fields_that_the_server_adds_do_not_prevent_sharing,
]);
simulated!([
    purge_keeps_a_created_namespace_in_use,
    purge_removes_what_holds_only_our_own,
    purge_keeps_a_namespace_that_cannot_be_listed,
    prune_keeps_what_is_in_use,
    delete_task_keeps_what_is_in_use,
    toggle_honours_keep,
    preexisting_binding_is_not_overwritten,
    preexisting_binding_is_not_adopted,
    binding_is_not_changed_under_its_sharer,
]);

const DEFINITION_KIND: &str = "CustomResourceDefinition";

const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Namespace }}-extra'} }";

const DEFINITION: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: 'things.{{ .Namespace }}.example.com'}
spec:
  group: '{{ .Namespace }}.example.com'
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object} } }]";

fn extra_namespace(s: &Scenario) -> String {
    format!("{}-extra", s.id("").namespace)
}

fn definition(s: &Scenario) -> String {
    format!("things.{}.example.com", s.id("").namespace)
}

fn their_map(s: &Scenario) -> ObjectRef {
    ObjectRef::new("v1", "ConfigMap", Some(&extra_namespace(s)), "theirs")
}

/// It is in another namespace than the instance.
fn their_thing(s: &Scenario) -> ObjectRef {
    ObjectRef::new(&format!("{}.example.com/v1", s.id("").namespace), "Thing", Some("default"), "theirs")
}

async fn assert_survives(s: &Scenario, object: &ObjectRef) {
    assert_that(s, &format!("their {object} is there"), is_there(s, object).await);
}

async fn others_use_both(s: &Scenario) {
    somebody_creates(s, &their_map(s), json!({})).await;
    somebody_creates(s, &their_thing(s), json!({})).await;
}

async fn assert_both_survive(s: &Scenario) {
    assert_there(s, "Namespace", &extra_namespace(s)).await;
    assert_there(s, DEFINITION_KIND, &definition(s)).await;
    assert_survives(s, &their_map(s)).await;
    assert_survives(s, &their_thing(s)).await;
}

fn applying(manifests: &[&str]) -> Draft {
    draft("app", "1.0.0").apply("all", manifests).plans("all")
}

fn toggling(manifests: &[&str]) -> Draft {
    applying(manifests).param("ON", "default: 'true'").task(
        "all",
        "Toggle",
        "parameter: 'ON', resources: [all]",
    )
}

fn purge(s: &Scenario) -> Request {
    Request::uninstall(s.id("app")).purge(true)
}

async fn purge_keeps_a_namespace_in_use(s: &mut Scenario) {
    succeed(s, "install", Request::install(s.id("app"), applying(&[NAMESPACE]))).await;
    somebody_creates(s, &their_map(s), json!({})).await;
    succeed(s, "uninstall --purge", purge(s)).await;
    assert_there(s, "Namespace", &extra_namespace(s)).await;
    assert_survives(s, &their_map(s)).await;
}

async fn purge_keeps_a_definition_in_use(s: &mut Scenario) {
    let ours = object("'{{ .Namespace }}.example.com/v1'", "Thing", "thing", "");
    succeed(s, "install", Request::install(s.id("app"), applying(&[DEFINITION, &ours]))).await;
    somebody_creates(s, &their_thing(s), json!({})).await;
    succeed(s, "uninstall --purge", purge(s)).await;
    assert_there(s, DEFINITION_KIND, &definition(s)).await;
    assert_survives(s, &their_thing(s)).await;
}

async fn purge_keeps_a_created_namespace_in_use(s: &mut Scenario) {
    let id = InstanceId::new(extra_namespace(s), "app");
    let install = Request::install(id.clone(), applying(&[&config_map("own", "")])).create_namespace(true);
    succeed(s, "install --create-namespace", install).await;
    somebody_creates(s, &their_map(s), json!({})).await;
    succeed(s, "uninstall --purge", Request::uninstall(id).purge(true)).await;
    assert_survives(s, &their_map(s)).await;
}

async fn purge_removes_what_holds_only_our_own(s: &mut Scenario) {
    let id = InstanceId::new(extra_namespace(s), "app");
    let thing = object("'{{ .Namespace }}.example.com/v1'", "Thing", "thing", "");
    let package = applying(&[DEFINITION, &thing, &password(), &claim("data")]);
    succeed(s, "install --create-namespace", Request::install(id.clone(), package).create_namespace(true))
        .await;
    succeed(s, "uninstall --purge", Request::uninstall(id).purge(true)).await;
    assert_gone(s, "Namespace", &extra_namespace(s)).await;
    assert_gone(s, DEFINITION_KIND, "things.test-extra.example.com").await;
}

async fn purge_keeps_a_namespace_that_cannot_be_listed(s: &mut Scenario) {
    succeed(s, "install", Request::install(s.id("app"), applying(&[NAMESPACE]))).await;
    s.script("requests: [{verb: get, kind: Lease, error: may-clear, message: forbidden}]");
    succeed(s, "uninstall --purge may not list one kind", purge(s)).await;
    assert_there(s, "Namespace", &extra_namespace(s)).await;
}

async fn prune_keeps_what_is_in_use(s: &mut Scenario) {
    succeed(s, "install", Request::install(s.id("app"), applying(&[NAMESPACE, DEFINITION]))).await;
    others_use_both(s).await;
    let upgrade = Request::upgrade(s.id("app"), Some(draft("app", "2.0.0").plans("nothing").into()));
    succeed(s, "upgrade --prune --purge to a version with neither", upgrade.prune(true).purge(true)).await;
    assert_both_survive(s).await;
}

async fn toggle_keeps_what_is_in_use(s: &mut Scenario) {
    succeed(s, "install", Request::install(s.id("app"), toggling(&[NAMESPACE, DEFINITION]))).await;
    others_use_both(s).await;
    succeed(s, "the Toggle is switched off", Request::update(s.id("app")).set("ON", "false")).await;
    assert_both_survive(s).await;
    assert_eq!(status(s, "app").await.run.unwrap().warnings.len(), 2);
    succeed(s, "and on again", Request::update(s.id("app")).set("ON", "true")).await;
}

async fn delete_task_keeps_what_is_in_use(s: &mut Scenario) {
    let package =
        applying(&[NAMESPACE, DEFINITION]).task("drop", "Delete", "resources: [all]").plan("drop", "drop");
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    others_use_both(s).await;
    succeed(s, "a Delete task names both", Request::trigger(s.id("app"), "drop")).await;
    assert_both_survive(s).await;
}

async fn toggle_honours_keep(s: &mut Scenario) {
    let keep = "annotations: {phaseline.dev/keep: 'true'}";
    let namespace = NAMESPACE.replace("metadata: {", &format!("metadata: {{{keep}, "));
    let precious = object("v1", "ConfigMap", "precious", &format!("  {keep}"));
    let package =
        toggling(&[&namespace, &precious, &config_map("plain", ""), &config_map("marked", ""), DEFINITION]);
    succeed(s, "install", Request::install(s.id("app"), package)).await;
    let annotation = json!({"metadata": {"annotations": {"phaseline.dev/keep": "true"}}});
    somebody_patches(s, "ConfigMap", "app-marked", annotation).await;

    succeed(s, "the Toggle is switched off", Request::update(s.id("app")).set("ON", "false")).await;
    assert_there(s, "Namespace", &extra_namespace(s)).await;
    assert_there(s, "ConfigMap", "app-precious").await;
    assert_there(s, "ConfigMap", "app-marked").await;
    assert_gone(s, "ConfigMap", "app-plain").await;
    assert_gone(s, DEFINITION_KIND, &definition(s)).await;
}

/// Every instance of it in a namespace has the same ClusterRoleBinding, whose subject is `USER`.
fn binder() -> Draft {
    let binding = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: '{{ .Namespace }}-readers'}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: '{{ .Namespace }}-reader'}
subjects: [{kind: ServiceAccount, namespace: '{{ .Namespace }}', name: '{{ .Params.USER }}'}]";
    applying(&[binding]).param("USER", "default: ann")
}

async fn assert_subject(s: &Scenario, expected: &str) {
    let binding = read(s, "ClusterRoleBinding", &format!("{}-readers", s.id("").namespace)).await;
    assert_that(
        s,
        &format!("the binding's subject is {expected}"),
        binding["subjects"][0]["name"] == expected,
    );
}

async fn shared_binding_is_not_overwritten(s: &mut Scenario) {
    succeed(s, "install", Request::install(s.id("first"), binder())).await;
    let second = Request::install(s.id("second"), binder()).set("USER", "bob");
    expect(s, "a second instance wants another subject", second, Failed).await;
    assert_subject(s, "ann").await;
    succeed(s, "with the same subject it may share", Request::update(s.id("second")).set("USER", "ann"))
        .await;
    succeed(s, "the first goes", Request::uninstall(s.id("first"))).await;
    assert_subject(s, "ann").await;
    succeed(s, "alone, the second may change it", Request::update(s.id("second")).set("USER", "bob")).await;
    assert_subject(s, "bob").await;
}

async fn binding_is_not_changed_under_its_sharer(s: &mut Scenario) {
    succeed(s, "install", Request::install(s.id("first"), binder())).await;
    succeed(s, "a second instance shares the binding", Request::install(s.id("second"), binder())).await;
    let update = Request::update(s.id("first")).set("USER", "bob");
    expect(s, "the first wants another subject", update.clone(), Failed).await;
    assert_subject(s, "ann").await;
    succeed(s, "the same with --take-ownership", update.take_ownership(true)).await;
    assert_subject(s, "bob").await;
}

async fn somebody_binds(s: &mut Scenario, user: &str) {
    s.heading("a binding is there first");
    let content = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "test-reader"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "test", "name": user}],
    });
    somebody_creates(s, &named(s, "ClusterRoleBinding", "test-readers"), content).await;
}

async fn preexisting_binding_is_not_overwritten(s: &mut Scenario) {
    somebody_binds(s, "admin").await;
    expect(s, "an install wants another subject", Request::install(s.id("app"), binder()), Failed).await;
    succeed(s, "uninstall --purge", purge(s)).await;
    assert_subject(s, "admin").await;
}

async fn preexisting_binding_is_not_adopted(s: &mut Scenario) {
    somebody_binds(s, "ann").await;
    succeed(s, "an install shares it", Request::install(s.id("app"), binder())).await;
    succeed(s, "uninstall --keep-objects", Request::uninstall(s.id("app")).keep_objects(true)).await;
    let adoption = adopt(s, "app", binder());
    expect(s, "an adoption wants another subject", adoption.set("USER", "bob"), Failed).await;
    succeed(s, "with the same subject it may share", Request::update(s.id("app")).set("USER", "ann")).await;
    succeed(s, "uninstall --purge", purge(s)).await;
    assert_subject(s, "ann").await;
}

async fn preexisting_role_is_not_widened(s: &mut Scenario) {
    let name = format!("{}-reader", s.id("").namespace);
    let rules =
        json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": ["one"]}]);
    somebody_creates(s, &named(s, "ClusterRole", &name), json!({"rules": rules})).await;
    let role = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: '{{ .Namespace }}-reader'}
rules: [{apiGroups: [''], resources: [secrets], verbs: [get]}]";
    let install = Request::install(s.id("app"), applying(&[role]));
    expect(s, "an install wants the same rule for every Secret", install, Failed).await;
    assert_that(s, "the rule is as it was", read(s, "ClusterRole", &name).await["rules"] == rules);
}

/// A real server gives a subject of the kind `User` an `apiGroup`.
async fn fields_that_the_server_adds_do_not_prevent_sharing(s: &mut Scenario) {
    let binding = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: '{{ .Namespace }}-readers'}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: User, name: ann}]";
    succeed(s, "install", Request::install(s.id("first"), applying(&[binding]))).await;
    let second = Request::install(s.id("second"), applying(&[binding]));
    succeed(s, "a second instance shares the binding", second).await;
    assert_subject(s, "ann").await;
}
