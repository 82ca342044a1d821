//! Ownership, restarts, Toggle and Delete, old API versions, and uninstalling.

use std::time::Duration;

use phaseline::{InstanceId, ObjectRef, Request};
use phaseline_snapshots::Scenario;
use serde_json::json;

use crate::draft::{Draft, config_map, deployment, draft, job, object, workload};
use crate::stories::{live, make_namespace, note_instances, note_survivors, pods, stories};

stories!([
    ownership,
    restarts,
    toggles,
    removed_versions,
    uninstall_in_order,
    uninstall_beside_others,
    uninstall_past_cleanup
]);

async fn ownership(s: &mut Scenario) {
    let metadata = json!({"name": "app-settings", "namespace": s.id("").namespace});
    s.cluster()
        .apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}), "somebody", None)
        .await
        .unwrap();
    let package =
        draft("app", "1.0.0").apply("settings", &[&config_map("settings", "")]).plan("deploy", "settings");
    let package = package.task("drop", "Delete", "resources: [settings]").plan("drop", "drop");
    s.submit("the ConfigMap exists, and is not ours", Request::install(s.id("app"), package.clone())).await;
    s.settle().await;
    s.run("a Delete task leaves it alone", Request::trigger(s.id("app"), "drop")).await;
    s.run(
        "the same install with --take-ownership",
        Request::install(s.id("app"), package).take_ownership(true),
    )
    .await;

    let rival = draft("rival", "1.0.0")
        .apply("settings", &[&config_map("settings", "").replace("{{ .Name }}", "app")]);
    s.run("another instance wants it too", Request::install(s.id("rival"), rival.plan("deploy", "settings")))
        .await;
    s.run("and takes nothing with it when it goes", Request::uninstall(s.id("rival"))).await;
    s.run("now the Delete task may delete it", Request::trigger(s.id("app"), "drop")).await;
}

async fn restarts(s: &mut Scenario) {
    let reads = "image: web, envFrom: [{configMapRef: {name: '{{ .Name }}-read'}}, {configMapRef: {name: '{{ .Name }}-hot'}}]";
    let hot = object(
        "v1",
        "ConfigMap",
        "hot",
        "  annotations: {kudo.dev/skip-hash-calculation: 'true'}\ndata: {value: '$HOT'}",
    );
    let package = |version| {
        let package = draft("app", version)
            .param("READ", "default: a")
            .param("HOT", "default: a")
            .param("ALONE", "default: a, trigger: config");
        let package = package
            .apply("config", &[&config_map("read", "$READ $ALONE"), &hot])
            .apply("web", &[&workload("Deployment", "web", reads, "")]);
        package.plans("config web").plan("config", "config")
    };
    s.run("install", Request::install(s.id("app"), package("1.0.0"))).await;
    for (heading, request) in [
        ("deploy again writes nothing", Request::trigger(s.id("app"), "deploy")),
        (
            "nor does a new version with the same objects",
            Request::upgrade(s.id("app"), Some(package("1.0.1").into())),
        ),
        ("a ConfigMap that opts out restarts nothing", Request::update(s.id("app")).set("HOT", "b")),
        ("a ConfigMap that the pods read restarts them", Request::update(s.id("app")).set("READ", "b")),
        (
            "also from a plan that does not apply the Deployment",
            Request::update(s.id("app")).set("ALONE", "b"),
        ),
    ] {
        let before = pods(s, "app").await;
        s.run(heading, request).await;
        note_survivors(s, "app", &before).await;
    }
}

async fn toggles(s: &mut Scenario) {
    let monitor = object("monitoring.example.com/v1", "ServiceMonitor", "monitor", "");
    let package = draft("app", "1.0.0")
        .param("UI", "default: 'false'")
        .param("MONITOR", "default: 'false'")
        .param("NAME", "default: old");
    let package =
        package.file("ui", &deployment("ui", "ui")).task("ui", "Toggle", "parameter: UI, resources: [ui]");
    let package = package.file("monitor", &monitor).task(
        "monitor",
        "Toggle",
        "parameter: MONITOR, resources: [monitor]",
    );
    let package =
        package.apply("named", &[&config_map("{{ .Params.NAME }}", "")]).plan("deploy", "ui+monitor+named");
    s.run("both are off, and the cluster has no ServiceMonitor kind", Request::install(s.id("app"), package))
        .await;
    s.run("on", Request::update(s.id("app")).set("UI", "true")).await;
    s.run("a switch that is no boolean", Request::update(s.id("app")).set("UI", "maybe")).await;
    s.run(
        "off, while another object changes its name",
        Request::update(s.id("app")).unset("UI").set("NAME", "new"),
    )
    .await;
    note_instances(s).await;
    s.run("update --prune, with no other change", Request::update(s.id("app")).prune(true)).await;
    note_instances(s).await;
}

async fn removed_versions(s: &mut Scenario) {
    let definition = "apiVersion: apiextensions.k8s.io/v1beta1\nkind: CustomResourceDefinition\n\
        metadata: {name: 'things.{{ .Namespace }}.example.com'}\n\
        spec: {group: '{{ .Namespace }}.example.com', version: v1, names: {kind: Thing, plural: things}}";
    let thing = object("'{{ .Namespace }}.example.com/v1'", "Thing", "thing", "spec: {anything: kept}");
    let budget =
        object("policy/v1beta1", "PodDisruptionBudget", "budget", "spec: {maxUnavailable: 1, selector: {}}");
    let package = draft("app", "1.0.0").apply("all", &[&thing, &budget, definition]).plan("deploy", "all");
    s.run("a custom resource is listed before its definition", Request::install(s.id("app"), package)).await;
    let thing =
        live(s, &format!("{}.example.com/v1", s.id("").namespace), "Thing", "app-thing").await.unwrap();
    s.note(format!("the Thing has {}", thing["spec"]));
    s.run("uninstall --purge", Request::uninstall(s.id("app")).purge(true)).await;
}

fn cluster_role(name: &str) -> String {
    format!("{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: '{name}'}} }}")
}

fn database() -> Draft {
    let claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}} }}]";
    draft("db", "1.0.0")
        .apply("db", &[&workload("StatefulSet", "main", "image: db", claims)])
        .plan("deploy", "db")
}

async fn uninstall_in_order(s: &mut Scenario) {
    s.offer(database().build());
    s.offer(
        draft("cache", "1.0.0")
            .apply("cache", &[&deployment("main", "cache")])
            .plan("deploy", "cache")
            .build(),
    );
    let precious = object("v1", "Secret", "precious", "  annotations: {phaseline.dev/keep: 'true'}");
    let own = [
        &deployment("web", "web"),
        &config_map("settings", ""),
        &precious,
        &cluster_role("{{ .Namespace }}-reader"),
    ];
    let package = draft("shop", "1.0.0")
        .child("db", "1.0.0", "")
        .child("cache", "1.0.0", "")
        .apply("own", &own.map(|m| &**m));
    let package = package
        .apply("goodbye", &[&job("goodbye", "goodbye")])
        .plan("deploy", "db cache own")
        .plan("cleanup", "goodbye");
    s.run("install", Request::install(s.id("shop"), package.clone())).await;
    s.run("a child cannot be uninstalled by itself", Request::uninstall(s.id("shop-db"))).await;
    s.run("uninstall: cleanup, objects, then children, newest first", Request::uninstall(s.id("shop"))).await;
    note_instances(s).await;

    s.run("a new install takes up what was kept", Request::install(s.id("shop"), package)).await;
    s.script("requests: [{verb: delete, delay: 1s}]");
    s.submit("uninstall --purge, killed on the way", Request::uninstall(s.id("shop")).purge(true)).await;
    s.until("shop cleanup/main/goodbye/goodbye IN_PROGRESS (Job").await;
    s.crash(Duration::ZERO).await;
    s.until("cluster: delete Deployment shop-cache-main").await;
    s.crash(Duration::ZERO).await;
    s.settle().await;
    note_instances(s).await;
    s.note(format!(
        "the claim is there: {}",
        live(s, "v1", "PersistentVolumeClaim", "data-shop-db-main-0").await.is_some()
    ));
}

async fn uninstall_beside_others(s: &mut Scenario) {
    let namespace = s.id("").namespace;
    let (twin, [shared, older]) = (
        InstanceId::new(format!("{namespace}-twin"), "app"),
        ["shared", "older"].map(|name| format!("{namespace}-{name}")),
    );
    make_namespace(s.cluster(), &twin.namespace).await;
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": older}});
    s.cluster().apply(&role, "somebody", None).await.unwrap();
    let package = draft("app", "1.0.0")
        .apply("all", &[&config_map("own", ""), &cluster_role(&shared), &cluster_role(&older)])
        .plan("deploy", "all");
    s.run(
        "install; one of its two ClusterRoles was there before",
        Request::install(s.id("app"), package.clone()),
    )
    .await;
    s.run("install under the same name in another namespace", Request::install(twin.clone(), package)).await;
    for (heading, id) in [
        ("uninstall the first, with --purge", s.id("app")),
        ("uninstall the second, with --purge", twin.clone()),
    ] {
        s.run(heading, Request::uninstall(id).purge(true)).await;
        let roles = [&shared, &older]
            .map(|name| ObjectRef::new("rbac.authorization.k8s.io/v1", "ClusterRole", None, name));
        for object in
            roles.into_iter().chain([ObjectRef::new("v1", "ConfigMap", Some(&twin.namespace), "app-own")])
        {
            let there = s.cluster().get(&object).await.unwrap().is_some();
            s.note(format!("the second's {object} is {}", if there { "there" } else { "gone" }));
        }
    }
}

async fn uninstall_past_cleanup(s: &mut Scenario) {
    let package = draft("app", "1.0.0")
        .apply("settings", &[&config_map("settings", "")])
        .apply("goodbye", &[&job("goodbye", "fail")]);
    let id = InstanceId::new(format!("{}-new", s.id("").namespace), "app");
    let install = Request::install(id.clone(), package.plan("deploy", "settings").plan("cleanup", "goodbye"));
    s.run("install --create-namespace", install.create_namespace(true)).await;
    s.run("the cleanup plan fails", Request::uninstall(id.clone())).await;
    s.run("an update is refused meanwhile", Request::update(id.clone())).await;
    s.run("uninstall --skip-cleanup", Request::uninstall(id).skip_cleanup(true)).await;
    note_instances(s).await;
}
