//! What the engine relies on in a cluster, asked of the simulated one and of a real API server.

use std::path::PathBuf;
use std::time::Duration;

use futures::StreamExt;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use phaseline::ObjectRef;
use phaseline::cluster::ClusterErrorKind::{self, Conflict, Fatal, MayClear, Outage};
use phaseline::cluster::{Cluster, ClusterError, Scope, Served, WatchEvent};
use phaseline::simulation::SimulatedCluster;
use phaseline_kube::KubeCluster;
use serde_json::{Value, json};

struct Place {
    cluster: Box<dyn Cluster>,
    namespace: String,
}

fn bed() -> PathBuf {
    std::env::var_os("PHASELINE_TEST_BED").expect("PHASELINE_TEST_BED must name a running test bed").into()
}

impl Place {
    fn simulated() -> Self {
        Self { cluster: Box::new(SimulatedCluster::new()), namespace: "test".into() }
    }

    async fn real() -> Self {
        let kubeconfig = Kubeconfig::read_from(bed().join("kubeconfig")).unwrap();
        let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        let namespace = format!("c{}", &uuid::Uuid::new_v4().simple().to_string()[..8]);
        let place = Self { cluster: Box::new(KubeCluster::new(config.try_into().unwrap())), namespace };
        place
            .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": place.namespace}}))
            .await;
        place
            .until(&ObjectRef::new("v1", "ServiceAccount", Some(&place.namespace), "default"), |live| {
                live.is_some()
            })
            .await;
        place
    }

    fn object(&self, api_version: &str, kind: &str, name: &str, field: &str, value: Value) -> Value {
        let metadata = json!({"name": name, "namespace": self.namespace, "labels": {"heritage": "kudo"}});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, field: value})
    }

    fn config_map(&self, name: &str, data: Value) -> Value {
        self.object("v1", "ConfigMap", name, "data", data)
    }

    fn workload(&self, api_version: &str, kind: &str, image: &str) -> Value {
        let labels = json!({"app": kind.to_lowercase()});
        let mut spec = json!({"template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": image}]}}});
        match kind {
            "Job" => spec["template"]["spec"]["restartPolicy"] = "Never".into(),
            _ => spec["selector"] = json!({"matchLabels": labels}),
        }
        self.object(api_version, kind, &kind.to_lowercase(), "spec", spec)
    }

    async fn create(&self, object: &Value) -> Value {
        self.cluster.apply(object, "one", None).await.unwrap().object
    }

    async fn until(&self, object: &ObjectRef, test: impl Fn(Option<&Value>) -> bool) {
        for _ in 0..1200 {
            if test(self.cluster.get(object).await.unwrap().as_ref()) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        panic!("{object} never got there");
    }
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap()
}

fn class<T>(outcome: Result<T, ClusterError>) -> Option<ClusterErrorKind> {
    outcome.err().map(|error| error.kind)
}

macro_rules! contract {
    ($($clause:ident),* $(,)?) => {$(
        mod $clause {
            #[tokio::test(start_paused = true)]
            async fn simulated() {
                super::$clause(super::Place::simulated()).await;
            }

            #[tokio::test]
            #[ignore = "needs the test bed"]
            async fn real() {
                super::$clause(super::Place::real().await).await;
            }
        }
    )*};
}

contract!(
    kinds,
    contents_of_a_namespace,
    lists_at_once,
    preconditions,
    managers,
    watches,
    invalid_objects,
    workloads,
    definitions,
    finalizers,
    files
);

async fn kinds(Place { cluster, .. }: Place) {
    assert!(cluster.version().await.unwrap().starts_with("v1.34."));
    for (group, version, kind, expected) in [
        ("", Some("v1"), "Secret", Some(("v1", true))),
        ("", None, "Namespace", Some(("v1", false))),
        ("policy", Some("v1beta1"), "PodDisruptionBudget", None),
        ("policy", None, "PodDisruptionBudget", Some(("policy/v1", true))),
        ("policy", None, "PodSecurityPolicy", None),
        ("autoscaling", None, "HorizontalPodAutoscaler", Some(("autoscaling/v2", true))),
        ("rbac.authorization.k8s.io", None, "ClusterRole", Some(("rbac.authorization.k8s.io/v1", false))),
        ("monitoring.coreos.com", None, "ServiceMonitor", None),
    ] {
        let expected = expected.map(|(api_version, namespaced)| Served::new(api_version, namespaced));
        assert_eq!(cluster.kind(group, version, kind).await.unwrap(), expected, "{kind}");
    }
}

async fn contents_of_a_namespace(place: Place) {
    let kinds = place.cluster.namespaced_kinds().await.unwrap();
    let versions_of = |kind: &str| -> Vec<&str> {
        kinds.iter().filter(|(_, name)| name == kind).map(|(api_version, _)| api_version.as_str()).collect()
    };
    assert_eq!(versions_of("ConfigMap"), ["v1"]);
    assert_eq!(versions_of("Deployment"), ["apps/v1"]);
    assert_eq!(versions_of("HorizontalPodAutoscaler"), ["autoscaling/v2"]);
    // These have no namespace, cannot be listed, or are subresources.
    for kind in ["Namespace", "ClusterRole", "Binding", "Scale"] {
        assert!(versions_of(kind).is_empty(), "{kind}");
    }

    // They take more than one page, and bear no label.
    let names: Vec<_> = (0..260).map(|number| format!("s{number:03}")).collect();
    for name in &names {
        let mut secret = place.object("v1", "Secret", name, "data", json!({}));
        secret["metadata"]["labels"] = json!({});
        place.create(&secret).await;
    }
    let expected: Vec<_> =
        names.iter().map(|name| ObjectRef::new("v1", "Secret", Some(&place.namespace), name)).collect();
    for namespace in [Some(place.namespace.as_str()), None] {
        let listed = place.cluster.list_all(&Scope::new("v1", "Secret", namespace)).await.unwrap();
        let ours = listed
            .iter()
            .filter(|object| namespace.is_some() || text(object, "namespace") == place.namespace);
        assert_eq!(ours.map(ObjectRef::of).collect::<Vec<_>>(), expected);
    }
}

async fn lists_at_once(place: Place) {
    // There are more of them than one request takes, and every third has no object.
    let values: Vec<_> = (0..70).map(|number| format!("v{number}")).collect();
    let has_object = |number: usize| !number.is_multiple_of(3);
    for (_, value) in values.iter().enumerate().filter(|(number, _)| has_object(*number)) {
        let mut object = place.config_map(value, json!({}));
        object["metadata"]["labels"]["of"] = value.as_str().into();
        place.create(&object).await;
    }

    let scope = Scope::new("v1", "ConfigMap", Some(&place.namespace));
    let lists = values.iter().map(|value| place.cluster.list(&scope, ("of", value)));
    for (number, listed) in futures::future::join_all(lists).await.into_iter().enumerate() {
        let listed = listed.unwrap();
        let names: Vec<_> = listed.iter().map(|object| text(object, "name")).collect();
        assert_eq!(names, Vec::from_iter(has_object(number).then_some(values[number].as_str())));
    }
}

async fn preconditions(place: Place) {
    let cluster = &place.cluster;
    let manifest = place.config_map("a", json!({"k": "1"}));
    let at = ObjectRef::of(&manifest);
    assert_eq!(class(cluster.apply(&manifest, "one", Some("nobody")).await), Some(Conflict));
    assert_eq!(class(cluster.patch(&at, &json!({})).await), Some(Conflict));
    let first = place.create(&manifest).await;
    let uid = text(&first, "uid");
    let version = text(&first, "resourceVersion");
    assert_eq!(class(cluster.apply(&manifest, "one", None).await), Some(Conflict));
    assert_eq!(class(cluster.apply(&manifest, "one", Some("nobody")).await), Some(Conflict));
    assert_eq!(
        text(&cluster.apply(&manifest, "one", Some(uid)).await.unwrap().object, "resourceVersion"),
        version
    );

    let patch = json!({"metadata": {"resourceVersion": version}, "data": {"k": "2"}});
    assert_eq!(cluster.patch(&at, &patch).await.unwrap()["data"]["k"], "2");
    assert_eq!(class(cluster.patch(&at, &patch).await), Some(Conflict));
    assert_eq!(class(cluster.delete(&at, "nobody", None).await), Some(Conflict));
    assert_eq!(class(cluster.delete(&at, uid, Some(version)).await), Some(Conflict));
    for _ in 0..2 {
        cluster.delete(&at, uid, None).await.unwrap();
    }
    assert_eq!(cluster.get(&at).await.unwrap(), None);
}

async fn managers(place: Place) {
    let first = place.create(&place.config_map("a", json!({"mine": "1", "both": "1"}))).await;
    let apply = async |manager, data| {
        place.cluster.apply(&place.config_map("a", data), manager, Some(text(&first, "uid"))).await
    };
    apply("two", json!({"theirs": "2", "both": "2"})).await.unwrap();
    assert_eq!(
        apply("one", json!({"new": "1"})).await.unwrap().object["data"],
        json!({"new": "1", "theirs": "2", "both": "2"})
    );
}

async fn watches(place: Place) {
    let early = place.create(&place.config_map("early", json!({}))).await;
    let at = ObjectRef::of(&early);
    let mut unlabelled = place.config_map("unlabelled", json!({}));
    unlabelled["metadata"]["labels"] = json!({});
    let mut events = place.cluster.watch(&Scope::of(&at));
    assert!(
        matches!(events.next().await, Some(WatchEvent::Listed(all)) if all.iter().map(ObjectRef::of).eq([at.clone()]))
    );
    place.create(&unlabelled).await;
    let late = place.create(&place.config_map("late", json!({}))).await;
    assert!(
        matches!(events.next().await, Some(WatchEvent::Changed(seen)) if text(&seen, "uid") == text(&late, "uid"))
    );
    place.cluster.delete(&at, text(&early, "uid"), None).await.unwrap();
    assert!(matches!(events.next().await, Some(WatchEvent::Deleted(seen)) if ObjectRef::of(&seen) == at));
    let listed = place.cluster.list(&Scope::of(&at), ("heritage", "kudo")).await.unwrap();
    assert_eq!(listed.iter().map(ObjectRef::of).collect::<Vec<_>>(), [ObjectRef::of(&late)]);
}

async fn invalid_objects(place: Place) {
    let mut mismatched = place.workload("apps/v1", "Deployment", "app");
    mismatched["spec"]["selector"]["matchLabels"]["app"] = "other".into();
    for (object, expected) in [
        (place.config_map("number", json!({"pin": 918273})), Fatal),
        (place.config_map("Capital", json!({})), Fatal),
        (place.workload("apps/v1", "StatefulSet", ""), Fatal),
        (mismatched, Fatal),
        (place.object("example.com/v1", "Unheard", "a", "spec", json!({})), MayClear),
    ] {
        let error = place.cluster.apply(&object, "one", None).await.unwrap_err();
        assert!(error.kind == expected && !format!("{error:?}").contains("918273"), "{error:?}");
    }
    let job = place.create(&place.workload("batch/v1", "Job", "old")).await;
    let error = place
        .cluster
        .apply(&place.workload("batch/v1", "Job", "s3cret"), "one", Some(text(&job, "uid")))
        .await
        .unwrap_err();
    assert!(
        error.kind == Fatal && error.message.contains("immutable") && !error.message.contains("s3cret"),
        "{error:?}"
    );
}

async fn workloads(place: Place) {
    for (api_version, kind, field, done) in [
        ("apps/v1", "Deployment", "/status/availableReplicas", json!(1)),
        ("apps/v1", "StatefulSet", "/status/readyReplicas", json!(1)),
        ("apps/v1", "DaemonSet", "/status/numberAvailable", json!(1)),
        ("batch/v1", "Job", "/status/conditions/0/status", json!("True")),
    ] {
        let live = place.create(&place.workload(api_version, kind, "app")).await;
        let at = ObjectRef::of(&live);
        let pods = Scope::of(&ObjectRef::new("v1", "Pod", Some(&place.namespace), ""));
        assert_eq!(live.pointer(field), None, "{kind}");
        place.until(&at, |live| live.unwrap().pointer(field) == Some(&done)).await;
        assert_eq!(place.cluster.list(&pods, ("app", &at.name)).await.unwrap().len(), 1, "{kind}");
        place.cluster.delete(&at, text(&live, "uid"), None).await.unwrap();
        place.until(&at, |live| live.is_none()).await;
        assert_eq!(place.cluster.list(&pods, ("app", &at.name)).await.unwrap().len(), 0, "{kind}");
    }
}

async fn definitions(place: Place) {
    let group = format!("{}.example.com", place.namespace);
    assert_eq!(place.cluster.kind(&group, None, "Thing").await.unwrap(), None);
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": group, "scope": "Cluster", "names": {"kind": "Thing", "plural": "things"}, "versions": [version]});
    let metadata = json!({"name": format!("things.{group}")});
    place.create(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})).await;
    let served = async {
        while place.cluster.kind(&group, None, "Thing").await.unwrap()
            != Some(Served::new(format!("{group}/v1"), false))
        {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), served).await.expect("the kind is served");
}

async fn finalizers(place: Place) {
    let mut held = place.config_map("held", json!({}));
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    let at = ObjectRef::of(&held);
    let live = place.create(&held).await;
    place.cluster.delete(&at, text(&live, "uid"), None).await.unwrap();
    assert!(place.cluster.get(&at).await.unwrap().unwrap()["metadata"]["deletionTimestamp"].is_string());
    place.cluster.patch(&at, &json!({"metadata": {"finalizers": null}})).await.unwrap();
    assert_eq!(place.cluster.get(&at).await.unwrap(), None);
}

async fn files(place: Place) {
    let pod =
        place.object("v1", "Pod", "reader", "spec", json!({"containers": [{"name": "c", "image": "app"}]}));
    let at = ObjectRef::of(&place.create(&pod).await);
    let path = format!("/{}", place.namespace);
    if place.namespace != Place::simulated().namespace {
        std::fs::write(bed().join("podfs").join(&place.namespace), "SIMULATED=no\n").unwrap();
    }
    place.until(&at, |live| live.unwrap()["status"]["phase"] == "Running").await;
    assert!(place.cluster.read_file(&at, "c", &path, 1000).await.unwrap().starts_with(b"SIMULATED="));
    assert_eq!(class(place.cluster.read_file(&at, "c", &path, 5).await), Some(Fatal));
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn only_a_real_server_has_schemas_namespaces_and_missing_files() {
    let place = Place::real().await;
    let mut typos = place.workload("apps/v1", "Deployment", "app");
    typos["spec"]["replicsa"] = 2.into();
    typos["spec"]["template"]["spec"]["containers"][0]["ports"] =
        json!([{"containerPort": 80, "one": 1, "two": 2}]);
    assert_eq!(place.cluster.apply(&typos, "one", None).await.unwrap().dropped.len(), 3);

    let mut twice = place.workload("apps/v1", "DaemonSet", "app");
    twice["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "A"}, {"name": "A"}]);
    assert_eq!(
        place.create(&twice).await.pointer("/spec/template/spec/containers/0/env/1/name").unwrap(),
        "A"
    );

    place.create(&place.object("v1", "Secret", "s", "data", json!({"key": "c2VjcmV0"}))).await;
    let listed = place.cluster.list_all(&Scope::new("v1", "Secret", Some(&place.namespace))).await.unwrap();
    assert_eq!(listed[0].get("data"), None);

    let mut homeless = place.config_map("a", json!({}));
    homeless["metadata"]["namespace"] = "nowhere".into();
    let error = place.cluster.apply(&homeless, "one", None).await.unwrap_err();
    assert!(error.kind == MayClear && error.message.contains("--create-namespace"), "{error:?}");

    let pod =
        place.object("v1", "Pod", "reader", "spec", json!({"containers": [{"name": "c", "image": "app"}]}));
    let at = ObjectRef::of(&place.create(&pod).await);
    place.until(&at, |live| live.unwrap()["status"]["phase"] == "Running").await;
    assert_eq!(class(place.cluster.read_file(&at, "c", "/missing", 1000).await), Some(Fatal));
}

#[tokio::test]
async fn a_server_that_hangs_up_is_an_outage() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let cluster = KubeCluster::new(phaseline_kube::build_client(config).unwrap());
    let error = cluster.version().await.unwrap_err();
    assert_eq!(error.kind, Outage);
    assert!(std::error::Error::source(&error).is_some());
    assert_eq!(class(cluster.namespaced_kinds().await), Some(Outage));
}
