//! The cluster store, as this process sees it: its place, and the election of who may write to it.

use std::time::Duration;

use phaseline::{Cluster, ObjectRef};
use phaseline_kube::{ClusterStore, Election, KubeCluster, Lease};
use serde_json::json;
use tokio::time::Instant;

use crate::args::{Share, Storage};
use crate::failure::Failure;

pub struct Seat {
    client: kube::Client,
    namespace: String,
    name: String,
    election: Election,
    duration: Duration,
    waiting_since: Instant,
    pub lease: Option<Lease>,
}

impl Seat {
    pub const ASK_EVERY: Duration = Election::ASK_EVERY;

    pub fn new(client: kube::Client, storage: &Storage, share: Option<&Share>) -> Result<Self, Failure> {
        let shard = storage.shard.clone().or(share.and_then(Share::shard)).unwrap_or("default".into());
        let namespace = storage.store_namespace.clone();
        let name = format!("phaseline-{shard}");
        phaseline_plans::names::check_label(&name)
            .map_err(|why| Failure::refused(format!("--shard: {why}")))?;
        let election = Election::new(client.clone(), &namespace, &name, storage.lease_duration);

        Ok(Self {
            client,
            namespace,
            name,
            election,
            duration: storage.lease_duration,
            waiting_since: Instant::now(),
            lease: None,
        })
    }

    /// `NAMESPACE/NAME` of the Lease.
    pub fn place(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Whether the leader may yet turn out to be dead.
    pub fn is_patient(&self) -> bool {
        self.waiting_since.elapsed() < self.duration + Duration::from_secs(5)
    }

    pub fn renew_patience(&mut self) {
        self.waiting_since = Instant::now();
    }

    pub fn leader(&self) -> Option<&str> {
        self.election.leader()
    }

    pub async fn snapshot(&self) -> Result<ClusterStore, Failure> {
        ClusterStore::snapshot(&self.client, &self.namespace, &self.name).await.map_err(Failure::refused)
    }

    /// Whoever may not see namespaces is told by the election if this one is missing.
    pub async fn make_namespace(&self) {
        let cluster = KubeCluster::new(self.client.clone());
        if let Ok(None) = cluster.get(&ObjectRef::new("v1", "Namespace", None, &self.namespace)).await {
            let namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
            _ = cluster.apply(&namespace, "phaseline", None).await;
        }
    }

    /// Tells whether this process now leads. During an outage it does not.
    pub async fn try_win(&mut self) -> Result<bool, Failure> {
        self.lease = self.election.win_within(Duration::ZERO).await.map_err(|error| {
            Failure::refused(format!("the Lease {} cannot be had: {error}", self.place()))
                .help("--store-namespace names a namespace in which you may write Leases and Secrets")
        })?;
        Ok(self.lease.is_some())
    }
}
