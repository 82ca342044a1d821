//! What an adoption makes of Helm's record. The records are written here, into the simulated cluster.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::subject::says;
use crate::user::User;

const ADOPT: &str = "install ./app --instance it --adopt";

fn config_map(text: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: it}}\ndata: {{text: '{text}'}}\n")
}

/// A user with the chart `app` 1.0.0, which shows `expression` in a ConfigMap and in its notes. Helm has recorded
/// it in an object of this `kind`, with the value 2000000 for `size`, and with `rendered` as what it showed.
fn with_a_record(kind: &str, version: &str, expression: &str, rendered: &str) -> User {
    let user = User::simulating();
    let action = format!("{{{{ {expression} }}}}");
    user.write("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    let mut templates = Vec::new();
    for (name, text) in [("templates/map.yaml", config_map(&action)), ("templates/NOTES.txt", action)] {
        user.write(&format!("app/{name}"), &text);
        templates.push(json!({"name": name, "data": BASE64_STANDARD.encode(text)}));
    }
    let release = json!({
        "version": 1,
        "info": {"status": "deployed"},
        "chart": {"metadata": {"name": "app", "version": version}, "templates": templates},
        "config": {"size": 2_000_000},
        "manifest": config_map(rendered),
    });
    let labels = json!({"name": "it", "owner": "helm", "status": "deployed", "version": "1"});
    let mut record = json!({
        "apiVersion": "v1",
        "kind": kind,
        "metadata": {"name": "sh.helm.release.v1.it.v1", "labels": labels},
        "data": {"release": BASE64_STANDARD.encode(release.to_string())},
    });
    if kind == "Secret" {
        record["type"] = "helm.sh/release.v1".into();
        record["data"]["release"] =
            BASE64_STANDARD.encode(record["data"]["release"].as_str().unwrap()).into();
    }
    put(&user, &record);
    user
}

fn put(user: &User, object: &Value) {
    user.write("carrier/templates/object.yaml", format!("{object:#}"));
    user.write(
        "carrier/operator.yaml",
        "name: carrier\noperatorVersion: 1.0.0\ntasks: [{name: t, kind: Apply, spec: {resources: [object.yaml]}}]\n\
         plans: {deploy: {phases: [{name: p, steps: [{name: s, tasks: [t]}]}]}}",
    );
    user.ok("install ./carrier --instance carrier");
}

#[test]
fn a_number_keeps_the_type_that_helm_rendered_it_with() {
    for (expression, rendered, flags) in [
        (".Values.size", "2000000", " --set size=2000000"),
        (".Values.size", "2000000", ""),
        (".Values.size", "2e+06", ""),
        ("gt .Values.size 1", "true", " --set size=2000000"),
        ("gt .Values.size 1", "true", ""),
    ] {
        let user = with_a_record("Secret", "1.0.0", expression, rendered);
        user.ok(&format!("{ADOPT}{flags}"));
        user.ok(&format!("{ADOPT}{flags}"));
        user.ok("update it --set other=1");
        assert_eq!(user.ok("get notes it").trim(), rendered, "{expression}{flags}");
    }
}

#[test]
fn a_release_from_flux_is_adopted_with_the_chart_as_it_was_published() {
    let from_flux = || with_a_record("Secret", "1.0.0+0123456789ab", "1", "1");
    says(&from_flux().ok(ADOPT), &["adopt COMPLETE"]);

    let user = from_flux();
    user.shell("mkdir catalog && mv app catalog").exits(0);
    user.write_chart("catalog/newer", "app", "2.0.0");
    says(&user.ok("install app --catalog catalog --instance it --adopt"), &["adopt COMPLETE"]);

    let user = with_a_record("Secret", "1.0.0+up1", "1", "1");
    user.write("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0+up2}");
    says(&user.exits(2, ADOPT).err, &["has the chart app 1.0.0+up1"]);
}

#[test]
fn a_release_that_is_recorded_in_config_maps_is_not_adopted_without_its_values() {
    let user = with_a_record("ConfigMap", "1.0.0", "1", "1");
    says(&user.exits(2, ADOPT).err, &["sh.helm.release.v1.it.v1", "no record in a Secret"]);
    user.exits(2, "status it");
}
