//! The store in the cluster, and its election.

#[path = "../../../store/tests/common/mod.rs"]
mod common;

use std::io::Write;
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use common::{commit, contract};
use kube::config::{Config, Kubeconfig};
use phaseline::cluster::Scope;
use phaseline::store::{Commit, Record, Store, StoreError, Table};
use phaseline::{Cluster, Engine, InstanceId, ObjectRef, Package, Request};
use phaseline_kube::{ClusterStore, Election, KubeCluster, Lease, NotJoined, SharedStore};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const PART: &str = "phaseline.dev/part";

/// A store of its own, in the namespace `default`.
struct Place {
    client: kube::Client,
    name: String,
}

impl Place {
    async fn new() -> Self {
        let bed =
            std::env::var("PHASELINE_TEST_BED").expect("PHASELINE_TEST_BED must name a running test bed");
        let kubeconfig = Kubeconfig::read_from(format!("{bed}/kubeconfig")).unwrap();
        let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
        let name = format!("s{}", &uuid::Uuid::new_v4().simple().to_string()[..8]);
        Self { client: phaseline_kube::build_client(config).unwrap(), name }
    }

    fn cluster(&self) -> KubeCluster {
        KubeCluster::new(self.client.clone())
    }

    fn election(&self, seconds: u64) -> Election {
        Election::new(self.client.clone(), "default", &self.name, Duration::from_secs(seconds))
    }

    async fn lead(&self) -> (Lease, ClusterStore) {
        let lease = self.election(600).try_win().await.unwrap().unwrap();
        (lease.clone(), ClusterStore::open(lease).await.unwrap())
    }

    async fn join(&self) -> Result<(Lease, SharedStore), NotJoined> {
        let lease = Lease::of_a_command(self.client.clone(), "default", &self.name, Duration::from_secs(600))
            .await
            .unwrap();
        Ok((lease.clone(), SharedStore::join(lease, &self.name, Duration::from_millis(300)).await?))
    }

    /// Frees the Lease without its holder's knowledge.
    async fn depose(&self) {
        let lease = ObjectRef::new("coordination.k8s.io/v1", "Lease", Some("default"), &self.name);
        self.cluster().patch(&lease, &json!({"spec": {"holderIdentity": null}})).await.unwrap();
    }

    async fn snapshot(&self) -> ClusterStore {
        ClusterStore::snapshot(&self.client, "default", &self.name).await.unwrap()
    }

    async fn owners(&self) -> Vec<String> {
        self.snapshot().await.owners(Table::Run, "", 10).await.unwrap()
    }

    async fn secrets(&self) -> Vec<Value> {
        let scope = Scope::new("v1", "Secret", Some("default"));
        self.cluster().list(&scope, ("phaseline.dev/store", &self.name)).await.unwrap()
    }

    async fn parts(&self) -> Vec<Value> {
        self.secrets().await.into_iter().filter(|secret| secret["type"] == PART).collect()
    }
}

/// Text that holds this many random bytes, so that no compression can make it smaller than that.
fn noise(bytes: usize) -> String {
    let seed = uuid::Uuid::new_v4();
    let blocks = (0..bytes.div_ceil(32)).flat_map(|block| Sha256::digest(format!("{seed}{block}")));
    BASE64_STANDARD.encode(blocks.collect::<Vec<_>>())
}

/// The items and values of the revisions of `n/a`.
async fn revisions(store: &ClusterStore) -> Vec<(String, String)> {
    let records = store.read("n/a", &[Table::Revision]).await.unwrap();
    records.into_iter().map(|record| (record.item, String::from_utf8(record.value).unwrap())).collect()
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
async fn a_label_on_the_state_deposes_nobody_and_stays() {
    let place = Place::new().await;
    let (lease, store) = place.lead().await;
    store.commit(commit("n/a", &[(Table::Run, "", Some("1"))])).await.unwrap();
    let secret = ObjectRef::of(&place.secrets().await[0]);
    place.cluster().patch(&secret, &json!({"metadata": {"labels": {"backup": "yes"}}})).await.unwrap();
    store.commit(commit("n/a", &[(Table::Run, "", Some("2"))])).await.unwrap();
    assert!(lease.is_held());
    assert_eq!(place.secrets().await[0]["metadata"]["labels"]["backup"], "yes");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the test bed"]
async fn processes_that_share_it_keep_the_contract_and_lose_no_commit() {
    let place = Place::new().await;
    contract(&place.join().await.unwrap().1).await;
    // Each adds one to a count, and a large record with it, so that parts come and go too.
    let count_up = async |(_, store): (Lease, SharedStore)| {
        let mut landed = 0;
        while landed < 10 {
            let version = store.sharing().unwrap().version("n/count");
            let records = store.read("n/count", &[Table::Run]).await.unwrap();
            let count = records.first().map_or(0, |record| record.value[0]);
            let mut commit = Commit::new("n/count");
            commit.expects = Some(version);
            commit.write(Table::Run, "", Some(vec![count + 1]));
            commit.write(Table::Revision, "", Some(noise(20_000).into_bytes()));
            match store.commit(commit).await {
                Ok(()) => landed += 1,
                Err(error) => assert_eq!(error, StoreError::Overtaken),
            }
        }
    };
    let stores = futures::future::try_join_all([place.join(), place.join(), place.join()]).await.unwrap();
    futures::future::join_all(stores.into_iter().map(count_up)).await;
    assert_eq!(place.snapshot().await.read("n/count", &[Table::Run]).await.unwrap()[0].value, [30]);
    let is_of_the_count = |part: &&Value| part["metadata"]["annotations"]["phaseline.dev/owner"] == "n/count";
    assert_eq!(place.parts().await.iter().filter(is_of_the_count).count(), 1);
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn a_leader_that_does_not_share_waits_for_commands_and_then_keeps_them_out() {
    let place = Place::new().await;
    let (command, _store) = place.join().await.unwrap();
    let mut leading = std::pin::pin!(place.lead());
    assert!(tokio::time::timeout(Duration::from_secs(1), &mut leading).await.is_err());
    command.release().await;
    let _leader = leading.await;
    assert!(matches!(place.join().await, Err(NotJoined::Exclusive(_))));
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn a_deposed_leader_can_neither_change_nor_create_nor_delete() {
    for (owner, value) in [("n/old", Some("late")), ("n/new", Some("late")), ("n/old", None)] {
        let place = Place::new().await;
        let (lease, deposed) = place.lead().await;
        deposed.commit(commit("n/old", &[(Table::Run, "", Some("early"))])).await.unwrap();
        place.depose().await;
        let (_lease, _next) = place.lead().await;

        assert!(lease.is_held());
        assert!(deposed.commit(commit(owner, &[(Table::Run, "", value)])).await.is_err());
        assert!(!lease.is_held());
        let stored = place.snapshot().await;
        assert_eq!(stored.read("n/old", &[Table::Run]).await.unwrap()[0].value, b"early");
        assert_eq!(place.owners().await, ["n/old"]);
    }
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn a_lease_that_is_not_renewed_passes_on_after_its_time() {
    let place = Place::new().await;
    drop(place.election(2).try_win().await.unwrap().unwrap());
    let mut election = place.election(2);
    let start = Instant::now();
    assert!(election.try_win().await.unwrap().is_none());
    assert!(election.leader().is_some());
    assert!(election.win().await.unwrap().is_held());
    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn what_is_too_large_is_refused_and_others_go_on() {
    let place = Place::new().await;
    let (_lease, store) = place.lead().await;
    let noise = noise(1_100_000);
    let writes = [(Table::Run, "", Some(&*noise)), (Table::Revision, "1", Some(&*noise))];
    let refusal = store.commit(commit("n/big", &writes)).await.unwrap_err();
    assert!(
        matches!(&refusal, StoreError::TooLarge(why) if why.contains("n/big") && why.contains("1000000"))
    );
    store.commit(commit("n/small", &[(Table::Run, "", Some("x"))])).await.unwrap();
    assert_eq!(place.owners().await, ["n/small"]);
    assert_eq!(place.secrets().await.len(), 1);
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn work_stops_when_the_lease_is_lost_and_resigning_hands_over_at_once() {
    let place = Place::new().await;
    let lease = place.election(2).win().await.unwrap();
    assert_eq!(lease.while_held(async { 7 }).await, Some(7));
    place.depose().await;
    assert_eq!(lease.while_held(std::future::pending::<()>()).await, None);

    let (lease, store) = place.lead().await;
    let engine = Engine::builder(store).start().await.unwrap();
    lease.resign(&engine, Duration::from_secs(10)).await;
    assert!(!lease.is_held());
    assert!(place.election(600).try_win().await.unwrap().is_some());
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn twelve_updates_of_a_large_value_fit_and_an_uninstall_leaves_nothing() {
    let place = Place::new().await;
    let (lease, store) = place.lead().await;
    let engine = Engine::builder(store).start().await.unwrap();
    let operator = "{name: db, operatorVersion: 1.0.0, tasks: [{name: t, kind: Dummy, spec: {done: true}}], \
        plans: {deploy: {phases: [{name: p, steps: [{name: s, tasks: [t]}]}]}}}";
    let package =
        Package::from_files([("operator.yaml", operator), ("params.yaml", "parameters: [{name: BLOB}]")]);
    let id = InstanceId::new("default", "db");
    let values: Vec<_> = (0..13).map(|_| noise(300_000)).collect();
    let install = Request::install(id.clone(), package).set("BLOB", &values[0]);
    engine.submit(install).await.unwrap().wait().await.unwrap();
    for value in &values[1..] {
        engine.submit(Request::update(id.clone()).set("BLOB", value)).await.unwrap().wait().await.unwrap();
    }
    lease.resign(&engine, Duration::from_secs(10)).await;

    let (_lease, store) = place.lead().await;
    let engine = Engine::builder(store).start().await.unwrap();
    assert_eq!(engine.status(&id).await.unwrap().converged_revision, Some(13));
    assert!(engine.params_at(&id, 5).await.unwrap()["BLOB"] == values[4]);
    assert_eq!(place.parts().await.len(), 9);
    engine.submit(Request::uninstall(id)).await.unwrap().wait().await.unwrap();
    engine.gc().await.unwrap();
    assert_eq!(place.secrets().await.len(), 0);
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn small_revisions_stay_inline_up_to_a_limit_and_a_huge_one_is_split() {
    let place = Place::new().await;
    let (_lease, store) = place.lead().await;
    let small = "x".repeat(16 << 10);
    for number in 0..14 {
        let item = format!("{number:02}");
        store.commit(commit("n/a", &[(Table::Revision, &item, Some(&small))])).await.unwrap();
        assert_eq!(place.parts().await.len(), usize::saturating_sub(number, 11));
    }
    store.commit(commit("n/a", &[(Table::Revision, "13", Some(&noise(1_100_000)))])).await.unwrap();
    assert_eq!(place.parts().await.len(), 3);
    assert!(revisions(&place.snapshot().await).await == revisions(&store).await);
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn a_deposed_leader_harms_no_part_and_the_next_sweeps_what_it_leaves() {
    let place = Place::new().await;
    let kept = noise(20_000);
    let (_lease, deposed) = place.lead().await;
    deposed.commit(commit("n/a", &[(Table::Revision, "1", Some(&kept))])).await.unwrap();
    place.depose().await;
    let (lease, _next) = place.lead().await;

    // It gets as far as a leader that is killed between the part and the owner's Secret.
    let orphan = noise(20_000);
    let late = [(Table::Revision, "1", None), (Table::Revision, "2", Some(&*orphan))];
    assert!(deposed.commit(commit("n/a", &late)).await.is_err());
    assert_eq!(place.parts().await.len(), 2);
    let expected = [("1".to_owned(), kept)];
    assert!(revisions(&place.snapshot().await).await == expected);

    lease.release().await;
    let (_lease, last) = place.lead().await;
    assert_eq!(place.parts().await.len(), 1);
    assert!(revisions(&last).await == expected);
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn a_snapshot_shows_whole_commits_while_parts_come_and_go() {
    let place = Place::new().await;
    let (_lease, store) = place.lead().await;
    let write = async |number: usize| {
        let old = number.to_string();
        let new = (number + 1).to_string();
        let value = new.repeat(20_000);
        let writes = [(Table::Revision, &*old, None), (Table::Revision, &*new, Some(&*value))];
        store.commit(commit("n/a", &writes)).await.unwrap();
    };
    write(0).await;
    let writer = async {
        for number in 1..40 {
            write(number).await;
        }
    };
    let reader = async {
        loop {
            let seen = revisions(&place.snapshot().await).await;
            assert!(matches!(&seen[..], [(item, value)] if *value == item.repeat(20_000)));
            if seen[0].0 == "40" {
                break;
            }
        }
    };
    tokio::join!(writer, reader);
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn a_missing_part_is_reported_as_damage() {
    let place = Place::new().await;
    let (lease, store) = place.lead().await;
    store.commit(commit("n/a", &[(Table::Revision, "1", Some(&noise(20_000)))])).await.unwrap();
    let part = place.parts().await.remove(0);
    let at = ObjectRef::of(&part);
    place.cluster().delete(&at, part["metadata"]["uid"].as_str().unwrap(), None).await.unwrap();
    let error = ClusterStore::open(lease).await.err().unwrap();
    assert!(matches!(&error, StoreError::Damaged(why) if why.contains(&at.name)), "{error}");
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn format_1_opens_and_is_written_as_2_and_format_3_is_refused() {
    let place = Place::new().await;
    let mut zip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    zip.write_all(br#"{"owner": "n/a", "records": [["run", "", "old"]]}"#).unwrap();
    let name = format!("{}-{}", place.name, &hex::encode(Sha256::digest("n/a"))[..32]);
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "phaseline.dev/state",
        "metadata": {"name": name, "namespace": "default", "labels": {"phaseline.dev/store": place.name}},
        "data": {"format": BASE64_STANDARD.encode("1"), "records": BASE64_STANDARD.encode(zip.finish().unwrap())},
    });
    place.cluster().apply(&secret, "test", None).await.unwrap();

    let (lease, store) = place.lead().await;
    store.commit(commit("n/a", &[(Table::Step, "", Some("new"))])).await.unwrap();
    assert_eq!(place.secrets().await[0]["data"]["format"], BASE64_STANDARD.encode("2"));
    assert_eq!(place.snapshot().await.read("n/a", &[Table::Run]).await.unwrap()[0].value, b"old");

    let newer = json!({"data": {"format": BASE64_STANDARD.encode("3")}});
    let before = place.cluster().patch(&ObjectRef::of(&secret), &newer).await.unwrap();
    assert_eq!(ClusterStore::open(lease).await.err(), Some(StoreError::NewerFormat(3)));
    assert_eq!(
        place.secrets().await[0]["metadata"]["resourceVersion"],
        before["metadata"]["resourceVersion"]
    );
}
