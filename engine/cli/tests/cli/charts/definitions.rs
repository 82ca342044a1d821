//! A chart's `crds/` go forward with its versions, and never back.

use serde_json::{Value, json};

use crate::subject::{Subject, says};
use crate::user::eventually;

/// Writes this version of the chart, whose CRD has these fields.
fn write_version(it: &Subject, version: &str, fields: &[&str]) {
    let group = format!("{}.test", it.namespace());
    let fields: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("things.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    it.write_chart(version, "app", version);
    it.write(&format!("{version}/crds/things.yaml"), definition.to_string());
}

fn fields(it: &Subject) -> Vec<String> {
    let definition = format!("crd/things.{}.test", it.namespace());
    let fields = it.field(&definition, "/spec/versions/0/schema/openAPIV3Schema/properties");
    fields.as_object().unwrap().keys().cloned().collect()
}

fn kubectl_on_the_definition(it: &Subject, verb: &str, version: &str) {
    let file = it.path(&format!("{version}/crds/things.yaml"));
    it.kubectl(&format!("{verb} -f {}", file.display()));
}

#[test]
#[ignore = "needs the test bed"]
fn neither_a_change_after_a_rollback_nor_an_older_install_downgrades_a_definition() {
    let it = Subject::on_the_bed();
    write_version(&it, "1.0.0", &["a"]);
    write_version(&it, "2.0.0", &["a", "b"]);
    write_version(&it, "3.0.0", &["b", "c"]);
    it.ok("install ./1.0.0 --instance it");
    it.ok("upgrade it ./2.0.0");
    it.ok("rollback it 1");
    says(&it.exits(0, "update it --set unrelated=1").err, &["from the later version 2.0.0"]);
    assert_eq!(fields(&it), ["a", "b"]);
    assert_eq!(it.drift(), [""; 0]);

    it.ok("uninstall it");
    says(&it.exits(0, "install ./1.0.0 --instance it").err, &["from the later version 2.0.0"]);
    assert_eq!(fields(&it), ["a", "b"]);
    assert_eq!(it.drift(), [""; 0]);

    it.ok("upgrade it ./3.0.0");
    assert_eq!(fields(&it), ["b", "c"]);
    it.ok("uninstall it --purge");
}

#[test]
#[ignore = "needs the test bed"]
fn somebody_elses_definition_keeps_the_fields_that_the_chart_lacks() {
    let it = Subject::on_the_bed();
    write_version(&it, "1.0.0", &["a"]);
    write_version(&it, "2.0.0", &["a", "b"]);
    kubectl_on_the_definition(&it, "create", "2.0.0");
    says(
        &it.exits(0, "install ./1.0.0 --instance it").err,
        &["is left as it is", "written by kubectl-create"],
    );
    assert_eq!(fields(&it), ["a", "b"]);
    it.ok("uninstall it --purge");
    assert_eq!(fields(&it), ["a", "b"]);
    kubectl_on_the_definition(&it, "delete", "2.0.0");
}

#[test]
#[ignore = "needs the test bed"]
fn a_shared_definition_that_its_maker_has_upgraded_is_not_put_back() {
    let it = Subject::on_the_bed();
    write_version(&it, "1.0.0", &["a"]);
    write_version(&it, "2.0.0", &["a", "b"]);
    write_version(&it, "3.0.0", &["a", "b", "c"]);
    kubectl_on_the_definition(&it, "apply", "1.0.0");
    it.ok("install ./1.0.0 --instance it");
    kubectl_on_the_definition(&it, "apply", "2.0.0");
    says(&it.exits(0, "update it --set unrelated=1").err, &["somebody else has made it, and has changed it"]);
    assert_eq!(fields(&it), ["a", "b"]);

    it.ok("policy set it --drift repair");
    let server = it.start("serve");
    let reason = || it.json("plan status --instance it")["drift"][0]["reason"].to_string();
    eventually(|| reason().contains("it is not repaired: somebody else has made it"), true);
    server.killed();
    assert_eq!(fields(&it), ["a", "b"]);

    it.ok("upgrade it ./3.0.0 --take-ownership");
    assert_eq!(fields(&it), ["a", "b", "c"]);
    it.ok("uninstall it --purge");
    kubectl_on_the_definition(&it, "delete", "1.0.0");
}
