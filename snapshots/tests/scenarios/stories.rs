//! A story that touches objects is told on the simulated cluster, for its snapshot, and again on a
//! real API server, where it must come to the same writes and outcomes.

use std::path::PathBuf;
use std::time::Duration;

use kube::config::{Config, Kubeconfig};
use phaseline::cluster::Scope;
use phaseline::{Cluster, ObjectRef};
use phaseline_kube::KubeCluster;
use phaseline_snapshots::Scenario;
use serde_json::{Value, json};

/// What the test bed's node makes of these image names.
const LIKE_THE_BED: &str = "pods: [{image: never-ready, outcome: never-ready}, {image: fail, outcome: fail}]";

/// Gives each story a module with a test for either cluster.
macro_rules! stories {
    ($(#[$needs:meta])? [$story:ident $(, $more:ident)* $(,)?]) => {
        mod $story {
            #[test]
            $(#[$needs])?
            fn simulated() {
                crate::snapshot(stringify!($story), &crate::stories::simulated(super::$story).0);
            }

            #[test]
            #[ignore = "needs the test bed"]
            fn real() {
                crate::stories::real(super::$story);
            }
        }
        crate::stories::stories!($(#[$needs])? [$($more),*]);
    };
    ($(#[$needs:meta])? []) => {};
}
pub(crate) use stories;

pub fn simulated(story: impl AsyncFn(&mut Scenario)) -> (String, Vec<String>) {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(
        async {
            let mut scenario = Scenario::simulated().await;
            scenario.script(LIKE_THE_BED);
            story(&mut scenario).await;
            (scenario.brief(), scenario.outcomes())
        },
    )
}

pub fn real(story: impl AsyncFn(&mut Scenario)) {
    let bed = PathBuf::from(
        std::env::var_os("PHASELINE_TEST_BED").expect("PHASELINE_TEST_BED must name a running test bed"),
    );
    renew_pod_files();
    let (transcript, outcomes) = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let config = Config::from_custom_kubeconfig(
            Kubeconfig::read_from(bed.join("kubeconfig")).unwrap(),
            &Default::default(),
        )
        .await;
        let cluster = KubeCluster::new(config.unwrap().try_into().unwrap());
        let namespace = format!("t{}", &uuid::Uuid::new_v4().simple().to_string()[..8]);
        let mut scenario = Scenario::on(cluster, &namespace, Duration::from_secs(120)).await;
        make_namespace(scenario.cluster(), &namespace).await;
        story(&mut scenario).await;
        (scenario.brief(), scenario.outcomes())
    });
    let expected = simulated(story).1;
    let outcomes = without_chance_deletions(outcomes, &expected, &transcript);
    let first = outcomes.iter().zip(&expected).find(|(real, simulated)| real != simulated);
    assert!(outcomes == expected, "the clusters differ, first in (real, simulated) {first:?}:\n{transcript}");
}

/// Now and then, a real StatefulSet without `rollingUpdate` brings a pod back at its old revision, because it goes by
/// a status that is out of date. The engine rightly deletes that pod, and the simulated cluster never has one.
fn without_chance_deletions(mut outcomes: Vec<String>, expected: &[String], transcript: &str) -> Vec<String> {
    let mut matched = 0;
    outcomes.retain(|line| {
        let is_expected = expected.get(matched) == Some(line);
        matched += usize::from(is_expected);
        let deleted_pod = line.trim().strip_prefix("cluster: delete Pod ");
        let was_outdated = |pod| transcript.contains(&format!("deleted Pod {pod}, which was outdated"));
        is_expected || !deleted_pod.is_some_and(was_outdated)
    });
    outcomes
}

/// The bed's pods run nothing, so this is what makes the next Pipe's files differ from the last's.
pub fn renew_pod_files() {
    for folder in std::env::var_os("PHASELINE_TEST_BED")
        .map(|bed| PathBuf::from(bed).join("podfs/tmp"))
        .iter()
        .filter(|f| f.parent().unwrap().exists())
    {
        std::fs::create_dir_all(folder).unwrap();
        for file in ["tls.key", "tls.crt"] {
            std::fs::write(folder.join(file), uuid::Uuid::new_v4().to_string()).unwrap();
        }
    }
}

pub async fn make_namespace(cluster: &dyn Cluster, name: &str) {
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}), "test", None)
        .await
        .unwrap();
}

pub async fn live(s: &Scenario, api_version: &str, kind: &str, name: &str) -> Option<Value> {
    s.cluster().get(&ObjectRef::new(api_version, kind, Some(&s.id("").namespace), name)).await.unwrap()
}

/// The name and UID of each of an instance's pods that is not on its way out.
pub async fn pods(s: &Scenario, instance: &str) -> Vec<(String, String)> {
    let scope = Scope::of(&ObjectRef::new("v1", "Pod", Some(&s.id("").namespace), ""));
    let pods = s.cluster().list(&scope, ("kudo.dev/instance", instance)).await.unwrap();
    let staying =
        pods.iter().map(|pod| &pod["metadata"]).filter(|metadata| metadata["deletionTimestamp"].is_null());
    staying.map(|metadata| (metadata["name"].as_str().unwrap().into(), metadata["uid"].to_string())).collect()
}

pub async fn note_survivors(s: &Scenario, instance: &str, before: &[(String, String)]) {
    let now = pods(s, instance).await;
    let same = now.iter().filter(|pod| before.contains(pod)).count();
    s.note(format!("{instance} has {} pods, of which {same} were there before", now.len()));
}

pub async fn note_history(s: &Scenario, instance: &str) {
    let history = s.engine().history(&s.id(instance)).await.unwrap();
    let runs: Vec<_> =
        history.iter().map(|run| format!("{} {} {} ({})", run.id, run.plan, run.status, run.cause)).collect();
    s.note(format!("history of {instance}: {}", runs.join(", ")));
}

pub async fn note_instances(s: &Scenario) {
    let instances = s.engine().instances(None).await.unwrap();
    let described = instances.iter().map(|status| {
        let leftovers =
            status.leftover_objects.iter().map(ToString::to_string).chain(status.leftover_children.clone());
        let asides = status.owed.iter().map(|plan| format!(", owes {plan}"));
        let asides = asides.chain(status.queued.iter().map(|plan| format!(", has {plan} queued")));
        let asides: String = asides.chain(leftovers.map(|name| format!(", has {name} left over"))).collect();
        format!("{} {}{asides}", status.instance, status.operator_version)
    });
    s.note(format!("instances: [{}]", described.collect::<Vec<_>>().join("; ")));
}
