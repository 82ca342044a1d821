//! The store in the cluster, and its election.

#[path = "../../../store/tests/common/mod.rs"]
mod common;

use std::time::{Duration, Instant};

use common::{commit, contract};
use kube::config::{Config, Kubeconfig};
use phaseline::store::{Commit, Record, Store, StoreError, Table};
use phaseline::{Cluster, ObjectRef};
use phaseline_kube::{ClusterStore, Election, KubeCluster, Lease};
use serde_json::json;

struct Place(kube::Client, String);

impl Place {
    async fn new() -> Self {
        let bed =
            std::env::var("PHASELINE_TEST_BED").expect("PHASELINE_TEST_BED must name a running test bed");
        let kubeconfig = Kubeconfig::read_from(format!("{bed}/kubeconfig")).unwrap();
        let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
        Self(config.try_into().unwrap(), format!("s{}", &uuid::Uuid::new_v4().simple().to_string()[..8]))
    }

    fn election(&self, seconds: u64) -> Election {
        Election::new(self.0.clone(), "default", &self.1, Duration::from_secs(seconds))
    }

    async fn lead(&self) -> (Lease, ClusterStore) {
        let lease = self.election(600).try_win().await.unwrap().unwrap();
        (lease.clone(), ClusterStore::open(lease).await.unwrap())
    }

    async fn owners(&self) -> Vec<String> {
        ClusterStore::snapshot(&self.0, "default", &self.1)
            .await
            .unwrap()
            .owners(Table::Run, "", 10)
            .await
            .unwrap()
    }
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn it_keeps_the_contract_and_hands_everything_to_the_next_leader() {
    let place = Place::new().await;
    let (lease, store) = place.lead().await;
    contract(&store).await;
    assert!(place.election(600).try_win().await.unwrap().is_none());
    lease.release().await;
    let (_lease, next) = place.lead().await;
    for owner in ["n/a", "n/a-b", "m/z"] {
        assert_eq!(next.read(owner, Table::ALL).await.unwrap(), store.read(owner, Table::ALL).await.unwrap());
    }
}

/// Its own clock still tells it that it leads, so only the server can stop it.
#[tokio::test]
#[ignore = "needs the test bed"]
async fn a_deposed_leader_can_neither_change_nor_create_nor_delete() {
    for (owner, value) in [("n/old", Some("late")), ("n/new", Some("late")), ("n/old", None)] {
        let place = Place::new().await;
        let (lease, deposed) = place.lead().await;
        deposed.commit(commit("n/old", &[(Table::Run, "", Some("early"))])).await.unwrap();
        let at = ObjectRef::new("coordination.k8s.io/v1", "Lease", Some("default"), &place.1);
        KubeCluster::new(place.0.clone())
            .patch(&at, &json!({"spec": {"holderIdentity": null}}))
            .await
            .unwrap();
        let (_lease, _next) = place.lead().await;

        assert!(lease.is_held());
        assert!(deposed.commit(commit(owner, &[(Table::Run, "", value)])).await.is_err());
        assert!(!lease.is_held());
        let stored = ClusterStore::snapshot(&place.0, "default", &place.1).await.unwrap();
        assert_eq!(stored.read("n/old", &[Table::Run]).await.unwrap()[0].value, b"early");
        assert_eq!(place.owners().await, ["n/old"]);
    }
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn a_lease_that_is_not_renewed_passes_on_after_its_time() {
    let place = Place::new().await;
    drop(place.election(2).try_win().await.unwrap().unwrap());
    let (mut election, start) = (place.election(2), Instant::now());
    while election.try_win().await.unwrap().is_none() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn what_is_too_large_is_refused_and_others_go_on() {
    let place = Place::new().await;
    let (_lease, store) = place.lead().await;
    let noise: String = (0..80_000).map(|_| uuid::Uuid::new_v4().to_string()).collect();
    let refusal = store.commit(commit("n/big", &[(Table::Run, "", Some(&noise))])).await.unwrap_err();
    assert!(
        matches!(&refusal, StoreError::TooLarge(why) if why.contains("n/big") && why.contains("1000000"))
    );
    store.commit(commit("n/small", &[(Table::Run, "", Some("x"))])).await.unwrap();
    assert_eq!(place.owners().await, ["n/small"]);
}
