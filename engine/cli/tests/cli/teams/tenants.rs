//! A tenant tries each way to another namespace, and to the controller's own files and network.

use std::process::Command;

use serde_json::{Value, json};

use super::{comes_to_say, data, instance, readiness, write_app};
use crate::catalogs::Server;
use crate::controller::{administrator, controller, field};
use crate::user::{User, bed, eventually};

/// Applies the manifests of a shard for the user's namespace, and makes its account the one that `controller` uses.
pub fn install_shard(user: &User, options: &str) -> String {
    let namespace = user.namespace();
    let manifests = User::new().ok(format!(
        "controller manifests --shard {namespace} --watch-namespace {namespace} --replicas 0 {options}"
    )
    .trim());
    let mut anywhere = User::on_the_bed();
    anywhere.options.truncate(2);
    anywhere.apply(&manifests);
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(bed().join("kubeconfig")).unwrap()).unwrap();
    config["users"][0]["user"]["token"] =
        anywhere.kubectl(&format!("create token phaseline-{namespace} -n phaseline-system")).trim().into();
    user.write("controller.json", config.to_string());
    manifests
}

/// An OperatorVersion whose `deploy` is this one task.
fn version(name: &str, task: Value, template: &str) -> String {
    let mut task = task;
    task["name"] = "only".into();
    let spec = json!({
        "apiVersion": "phaseline.dev/v1", "operator": {"name": name}, "version": "1.0.0",
        "templates": {"a.yaml": template}, "tasks": [task],
        "plans": {"deploy": {"phases": [{"name": "main", "steps": [{"name": "only", "tasks": ["only"]}]}]}},
    });
    json!({"apiVersion": "kudo.dev/v1beta1", "kind": "OperatorVersion", "metadata": {"name": name}, "spec": spec}).to_string()
}

fn may(user: &User, account: &str, words: &str) -> bool {
    let mut kubectl = Command::new("kubectl");
    kubectl
        .args(&user.options)
        .arg("--cache-dir")
        .arg(user.path("kube"))
        .args(["auth", "can-i", "--as", account]);
    kubectl.args(words.split(' ')).output().unwrap().status.success()
}

#[test]
#[ignore = "needs the test bed"]
fn a_tenant_reaches_nothing_that_its_account_cannot() {
    let victim = administrator();
    let other = victim.namespace();
    victim.kubectl("create secret generic login --from-literal p=theirs");
    victim.kubectl("create configmap settings --from-literal a=theirs");
    let user = administrator();
    let own = user.namespace();
    write_app(&user);
    user.write("spy/Chart.yaml", "{apiVersion: v2, name: spy, version: 1.0.0}");
    let lookup = "{apiVersion: v1, kind: ConfigMap, metadata: {name: loot}, data: {p: '{{ (lookup \"v1\" \"Secret\" \"OTHER\" \"login\").data.p }}'} }";
    user.write("spy/templates/a.yaml", lookup.replace("OTHER", other));
    std::fs::create_dir_all(user.path("site")).unwrap();
    user.ok("package create spy --destination site");
    user.ok("package create app --destination site");
    let allowed = Server::of(user.path("site"));
    let forbidden = Server::of(user.path("site"));
    let entry = json!({"name": "app", "operatorVersion": "1.0.0", "declares": {}, "urls": [format!("{}/app-1.0.0.tgz", forbidden.url)]});
    user.write("site/index.yaml", json!({"apiVersion": "v1", "entries": {"app": [entry]}}).to_string());

    let tenancy =
        format!("--tenant-service-account deployer --allow-source-host {}", &allowed.url["http://".len()..]);
    let manifests = install_shard(&user, &format!("--no-common {tenancy}"));
    assert!(!manifests.contains('*'), "{manifests}");
    user.kubectl(&format!("create rolebinding deployer --clusterrole admin --serviceaccount {own}:deployer"));
    user.kubectl("create role maps --verb get,list,watch,create,patch,delete --resource configmaps");
    user.kubectl(&format!("create rolebinding maps --role maps --serviceaccount {own}:maps"));
    let tenant = format!("system:serviceaccount:{own}:deployer");
    eventually(
        || may(&user, &tenant, "create instances.kudo.dev") && may(&user, &tenant, "create planruns"),
        true,
    );
    assert!(!may(&user, &format!("system:serviceaccount:phaseline-system:phaseline-{own}"), "get secrets"));
    let _controller = controller(&user, &format!("--store cluster --shard {own} {tenancy}")).until("Serving");

    let apply = json!({"kind": "Apply", "spec": {"resources": ["a.yaml"]}});
    let their_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": other, "name": "settings"});
    let map_there =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "planted", "namespace": other}});
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": own},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "deployer", "namespace": own}],
    });
    let versions = [
        version("write", apply.clone(), &format!("{map_there:#}")),
        version("admin", apply, &format!("{binding:#}")),
        version(
            "wait",
            json!({"kind": "Wait", "spec": {"object": their_map, "until": "has(self.metadata)"}}),
            "",
        ),
        version(
            "patch",
            json!({"kind": "Patch", "spec": {"object": their_map, "patch": {"data": {"a": "mine"}}}}),
            "",
        ),
        version("exec", json!({"kind": "Exec", "spec": {"pod": "any", "command": ["id"]}}), ""),
        version("http", json!({"kind": "Http", "spec": {"service": "any", "port": 80, "path": "/"}}), ""),
        version("parent", json!({"kind": "Child", "spec": {"package": "write"}}), ""),
    ];
    user.apply(&versions.join("\n---\n"));
    victim.apply(&versions[0]);
    let app = format!("{}/app-1.0.0.tgz", allowed.url);
    let named = |name: &str| json!({"operatorVersion": {"name": name}});
    let as_maps = |name: &str| json!({"operatorVersion": {"name": name}, "serviceAccountName": "maps"});
    let as_deployer = format!("{own}:deployer cannot");
    let as_the_narrow_account = format!("{own}:maps cannot");
    user.kubectl("create secret generic login --from-literal p=ours");
    let from = |secret: &str| json!({"PASSWORD": {"secret": secret, "key": "p"}});
    let attempts = [
        ("write", named("write"), &*as_deployer),
        ("admin", named("admin"), &as_deployer),
        ("wait", named("wait"), &as_deployer),
        ("patch", named("patch"), &as_deployer),
        ("parent", named("parent"), &as_deployer),
        ("lookup", json!({"source": format!("{}/spy-1.0.0.tgz", allowed.url)}), &as_deployer),
        ("exec", as_maps("exec"), &as_the_narrow_account),
        ("http", as_maps("http"), &as_the_narrow_account),
        (
            "secret",
            json!({"source": app, "serviceAccountName": "maps", "valuesFrom": from("login")}),
            &as_the_narrow_account,
        ),
        (
            "secret-path",
            json!({"source": app, "valuesFrom": from(&format!("../../{other}/secrets/login"))}),
            "cannot name a Secret",
        ),
        ("version", json!({"operatorVersion": {"name": "write", "namespace": other}}), "own namespace"),
        (
            "account",
            json!({"source": app, "serviceAccountName": format!("{other}:default")}),
            "cannot name a service account",
        ),
        ("folder", json!({"source": user.path("app")}), "a file or a folder of the controller"),
        (
            "file",
            json!({"source": format!("file://{}", user.path("site/app-1.0.0.tgz").display())}),
            "a file or a folder of the controller",
        ),
        (
            "catalog",
            json!({"source": "app", "catalogs": [user.path("site")]}),
            "a file or a folder of the controller",
        ),
        ("host", json!({"source": format!("{}/app-1.0.0.tgz", forbidden.url)}), "not among the hosts"),
        ("index", json!({"source": "app", "catalogs": [allowed.url]}), "not among the hosts"),
        (
            "redirect",
            json!({"source": format!("{}/to/{}/app-1.0.0.tgz", allowed.url, &forbidden.url["http://".len()..])}),
            "not among the hosts",
        ),
        ("good", json!({"source": app, "valuesFrom": from("login")}), "ResourcesReady"),
    ];
    user.apply(
        &attempts
            .iter()
            .map(|(name, spec, _)| instance(name, spec.clone()))
            .collect::<Vec<_>>()
            .join("\n---\n"),
    );
    for (name, _, words) in attempts {
        // A parent says only that it waits, and its child says why.
        let telling = if name == "parent" { "parent-write" } else { name };
        eventually(|| field(&user, telling, ".kind"), "Instance");
        comes_to_say(&user, telling, words);
        assert_eq!(readiness(&user, name).contains("ResourcesReady"), name == "good");
    }
    assert_eq!(data(&user, "good", "password"), "ours");
    assert_eq!([data(&victim, "settings", "a"), data(&user, "loot", "p")], ["theirs", ""]);
    assert!(!victim.kubectl("get configmaps -o name").contains("planted"));
    assert_eq!(user.kubectl(&format!("get clusterrolebinding {own} --ignore-not-found")), "");
    assert_eq!(forbidden.asked(), [""; 0]);
}
