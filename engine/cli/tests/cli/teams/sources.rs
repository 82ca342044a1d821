//! An Instance with a source, values, values from Secrets, and policies.

use serde_json::json;

use super::plan_runs::{ask, comes_to};
use super::{comes_to_say, data, instance};
use crate::catalogs::Server;
use crate::controller::{administrator, controller, field};
use crate::user::{User, eventually};

/// Adds a version of the chart `web` to the repository in `site`.
fn publish(user: &User, version: &str) {
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}, \
               data: {all: '{{ .Chart.Version }} {{ .Values.size }} {{ .Values.auth.password }}'} }";
    user.write("web/Chart.yaml", format!("{{apiVersion: v2, name: web, version: {version}}}"));
    user.write("web/values.yaml", "{size: 1, auth: {password: none}}");
    user.write("web/templates/map.yaml", map);
    std::fs::create_dir_all(user.path("site")).unwrap();
    user.ok("package create web --destination site");
    user.ok("catalog index site");
}

#[test]
#[ignore = "needs the test bed"]
fn a_chart_follows_its_values_its_secret_and_its_policy() {
    let user = administrator();
    publish(&user, "1.0.0");
    let server = Server::of(user.path("site"));
    let _controller = controller(&user, "--check-interval 2s").until("Serving");
    let from = json!({"auth.password": {"secret": "login", "key": "p"}});
    let mut spec = json!({"source": "web", "catalogs": [server.url], "version": "^1", "autoUpgrade": "patch", "values": {"size": 2}, "valuesFrom": from});
    user.apply(&instance("it", spec.clone()));
    user.apply(&instance("pinned", json!({"source": format!("{}/web-1.0.0.tgz", server.url)})));
    comes_to_say(&user, "it", "SecretMissing");
    user.kubectl("create secret generic login --from-literal p=first");
    comes_to_say(&user, "it", "ResourcesReady");
    assert_eq!(data(&user, "it", "all"), "1.0.0 2 first");
    user.kubectl(r#"patch secret login -p {"stringData":{"p":"second"}}"#);
    eventually(|| data(&user, "it", "all"), "1.0.0 2 second");

    publish(&user, "1.0.1");
    publish(&user, "1.1.0");
    eventually(|| data(&user, "it", "all"), "1.0.1 2 second");
    spec["version"] = "1.1.0".into();
    spec["values"] = json!(null);
    user.apply(&instance("it", spec));
    eventually(|| data(&user, "it", "all"), "1.1.0 1 second");

    // What is in force does not depend on the server any more.
    comes_to_say(&user, "pinned", "ResourcesReady");
    drop(server);
    user.kubectl(r#"patch instance pinned --type=merge -p {"metadata":{"annotations":{"a":"b"}}}"#);
    user.kubectl("delete instance it");
    assert_eq!(field(&user, "pinned", ".status.conditions[0].status"), "True");
}

#[test]
#[ignore = "needs the test bed"]
fn a_rollback_holds_against_automatic_upgrades_and_a_rotated_secret_until_the_spec_is_edited() {
    let user = administrator();
    publish(&user, "1.0.0");
    let _controller = controller(&user, "--check-interval 1s").until("Serving");
    user.kubectl("create secret generic login --from-literal p=none");
    let sized = |size: u32| {
        let from = json!({"auth.password": {"secret": "login", "key": "p"}});
        let spec = json!({"source": "web", "catalogs": [user.path("site")], "autoUpgrade": "patch", "values": {"size": size}, "valuesFrom": from});
        instance("it", spec)
    };
    for size in [2, 3] {
        user.apply(&sized(size));
        eventually(|| data(&user, "it", "all"), format!("1.0.0 {size} none"));
    }
    publish(&user, "1.0.1");
    eventually(|| field(&user, "it", ".status.convergedRevision"), "3");

    ask(&user, "back", json!({"action": "rollback", "revision": 1}));
    comes_to(&user, "back", "COMPLETE");
    comes_to_say(&user, "it", "was rolled back");
    publish(&user, "1.0.2");
    user.kubectl(r#"patch secret login -p {"stringData":{"p":"second"}}"#);
    // By the time that another Instance has been upgraded twice, a whole check has come by.
    user.apply(&instance(
        "other",
        json!({"source": "web", "catalogs": [user.path("site")], "autoUpgrade": "patch"}),
    ));
    for version in ["1.0.3", "1.0.4"] {
        publish(&user, version);
        eventually(|| data(&user, "other", "all"), format!("{version} 1 none"));
    }
    comes_to_say(&user, "it", "was rolled back");
    assert_eq!(data(&user, "it", "all"), "1.0.0 2 none");
    user.apply(&sized(4));
    eventually(|| data(&user, "it", "all"), "1.0.4 4 second");
}

#[test]
#[ignore = "needs the test bed"]
fn a_chart_whose_secret_has_gone_is_uninstalled_unless_a_delete_hook_may_need_it() {
    let user = administrator();
    let _controller = controller(&user, "").until("Serving");
    publish(&user, "1.0.0");
    let hook = "{apiVersion: v1, kind: ConfigMap, metadata: {name: farewell, annotations: {helm.sh/hook: post-delete} }, \
                data: {password: '{{ .Values.auth.password }}'} }";
    user.write("web/templates/hook.yaml", hook);
    publish(&user, "2.0.0");
    user.kubectl("create secret generic login --from-literal p=first");
    for (name, version) in [("plain", "1.0.0"), ("hooked", "2.0.0")] {
        let from = json!({"auth.password": {"secret": "login", "key": "p"}});
        let spec =
            json!({"source": "web", "catalogs": [user.path("site")], "version": version, "valuesFrom": from});
        user.apply(&instance(name, spec));
        comes_to_say(&user, name, "ResourcesReady");
    }

    user.kubectl("delete secret login");
    user.kubectl("delete instance plain hooked --wait=false");
    eventually(|| field(&user, "plain", ".kind") + &data(&user, "plain", "all"), "");
    comes_to_say(&user, "hooked", "put that back, or uninstall with skip-cleanup");
    user.kubectl("annotate instance hooked phaseline.dev/skip-cleanup=true");
    eventually(|| field(&user, "hooked", ".kind") + &data(&user, "hooked", "all"), "");
}
