//! `phaseline-kube`.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use phaseline::store::Commit;
use phaseline::{Cluster, Engine, Error, InstanceId, MemoryStore, ObjectRef, Request, Store};
use phaseline_kube::controller::{Controller, definitions};
use phaseline_kube::{ClusterStore, Election, KubeCluster, Lease};
use serde_json::json;

use crate::packages::{db, run};

/// Only compiled, because it never returns.
fn _serve(cluster: KubeCluster) -> impl Future<Output = Result<(), Error>> + Send {
    let controller = Controller::new(cluster).namespace("shop").selector("team=a");
    let builder = controller.prepare(Engine::builder(MemoryStore::new()));
    async move { controller.run(builder.start().await?).await }
}

#[test]
fn the_controller_defines_kudos_resources() {
    let names: Vec<_> =
        definitions().iter().map(|definition| definition["metadata"]["name"].clone()).collect();
    for name in ["operators.kudo.dev", "operatorversions.kudo.dev", "instances.kudo.dev"] {
        assert!(names.contains(&json!(name)), "{names:?}");
    }
}

async fn client() -> kube::Client {
    let bed =
        std::env::var_os("PHASELINE_TEST_BED").expect("PHASELINE_TEST_BED must name a running test bed");
    let kubeconfig = Kubeconfig::read_from(PathBuf::from(bed).join("kubeconfig")).unwrap();
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    kube::Client::try_from(config).unwrap()
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn a_leader_keeps_its_state_in_the_cluster_and_hands_it_over() {
    let client = client().await;
    let cluster = KubeCluster::new(client.clone());
    let namespace = format!("program-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis());
    let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
    let made = cluster.apply(&manifest, "program", None).await.unwrap().object;
    let election = || Election::new(client.clone(), &namespace, "program", Duration::from_secs(30));
    let lease: Lease = election().try_win().await.unwrap().unwrap();
    let mut rival = election();
    assert!(rival.try_win().await.unwrap().is_none());
    assert!(lease.is_held() && rival.leader().is_some());

    let builder = Engine::builder(ClusterStore::open(lease.clone()).await.unwrap());
    let leader = builder.cluster(cluster.clone().fenced(lease.clone())).start().await.unwrap();
    let id = InstanceId::new(&namespace, "db");
    run(&leader, Request::install(id.clone(), db("1.0.0"))).await.unwrap();
    let snapshot = ClusterStore::snapshot(&client, &namespace, "program").await.unwrap();
    assert!(snapshot.commit(Commit::new("anybody")).await.is_err());
    let reader = Engine::builder(snapshot).resume(false).start().await.unwrap();
    assert_eq!(reader.status(&id).await.unwrap(), leader.status(&id).await.unwrap());

    leader.shutdown().await;
    lease.release().await;
    lease.lost().await;
    assert!(!lease.is_held());
    rival.try_win().await.unwrap().unwrap().release().await;
    cluster.delete(&ObjectRef::of(&made), made["metadata"]["uid"].as_str().unwrap(), None).await.unwrap();
}
