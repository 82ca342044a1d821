//! Opens the cluster store: as a snapshot for a query, beside other processes for a command, or as the leader.

use std::time::Duration;

use phaseline::cluster::{ClusterError, ClusterErrorKind};
use phaseline::{Cluster, ObjectRef};
use phaseline_kube::{ClusterStore, Election, KubeCluster, Lease, NotJoined, SharedStore};
use serde_json::json;
use tokio::time::sleep;

use crate::args::{Share, Storage};
use crate::failure::Failure;
use crate::http::Pulse;
use crate::output::Printer;

/// How often a command tries to make its Lease during an outage.
const TRIES: u32 = 10;

pub struct ClusterStoreAccess {
    client: kube::Client,
    namespace: String,
    name: String,
    duration: Duration,
    /// Set once it is held, so that the session can release it when the command ends.
    pub lease: Option<Lease>,
}

impl ClusterStoreAccess {
    pub fn new(client: kube::Client, storage: &Storage, share: Option<&Share>) -> Result<Self, Failure> {
        let shard = storage.shard_for(share).unwrap_or("default".into());
        let name = format!("phaseline-{shard}");
        phaseline_plans::names::check_label(&name)
            .map_err(|why| Failure::refused(format!("--shard: {why}")))?;
        Ok(Self {
            client,
            namespace: storage.store_namespace.clone(),
            name,
            duration: storage.lease_duration,
            lease: None,
        })
    }

    /// `NAMESPACE/NAME` of the Lease.
    pub fn lease_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub async fn snapshot(&self) -> Result<ClusterStore, Failure> {
        ClusterStore::snapshot(&self.client, &self.namespace, &self.name).await.map_err(Failure::refused)
    }

    /// Creates the store's namespace if it is missing. Errors are ignored: the user may lack the right to see
    /// namespaces, and taking the Lease then reports one that is missing.
    pub async fn make_namespace(&self) {
        let cluster = KubeCluster::new(self.client.clone());
        if let Ok(None) = cluster.get(&ObjectRef::new("v1", "Namespace", None, &self.namespace)).await {
            let namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
            _ = cluster.apply(&namespace, "phaseline", None).await;
        }
    }

    /// For a command. It waits for no other command, and for no controller.
    pub async fn join(&mut self) -> Result<(Lease, SharedStore), Failure> {
        let mut tries = 1;
        let lease = loop {
            match Lease::of_a_command(self.client.clone(), &self.namespace, &self.name, self.duration).await {
                Err(error) if is_transient(&error) && tries < TRIES => tries += 1,
                lease => break lease.map_err(|error| self.no_lease(&error))?,
            }
            sleep(Election::ASK_EVERY).await;
        };
        self.open(lease).await
    }

    /// For a process that stays up. It stands by while another does. `share` is a controller's.
    pub async fn lead(
        &mut self,
        share: Option<String>,
        pulse: &Pulse,
        printer: &Printer,
    ) -> Result<(Lease, SharedStore), Failure> {
        let mut election =
            Election::new(self.client.clone(), &self.namespace, &self.name, self.duration).sharing(share);
        let mut announced_leader = None;
        let lease = loop {
            match election.try_win().await {
                Ok(Some(lease)) => break lease,
                Ok(None) => {
                    pulse.beat();
                    let leader = election.leader().unwrap_or("Another process").to_owned();
                    if announced_leader.replace(leader.clone()).as_ref() != Some(&leader) {
                        printer.tell(&format!(
                            "{leader} holds the cluster store {}; standing by to take over.",
                            self.lease_name()
                        ));
                    }
                }
                Err(error) if is_transient(&error) => {}
                Err(error) => return Err(self.no_lease(&error)),
            }
            sleep(Election::ASK_EVERY).await;
        };
        self.open(lease).await
    }

    async fn open(&mut self, lease: Lease) -> Result<(Lease, SharedStore), Failure> {
        self.lease = Some(lease.clone());
        // A leader that was killed is noticed only once its Lease has lapsed.
        match SharedStore::join(lease.clone(), &self.name, self.duration + Duration::from_secs(5)).await {
            Ok(store) => Ok((lease, store)),
            Err(NotJoined::Store(error)) => Err(Failure::refused(error)),
            Err(NotJoined::Exclusive(process)) => {
                Err(Failure::refused(format!("{process} holds the cluster store {}, and does not share it", self.lease_name()))
                    .help("that is release 0.1, or a program that embeds the engine; upgrade it, stop it, or edit the Instance"))
            }
        }
    }

    fn no_lease(&self, error: &ClusterError) -> Failure {
        Failure::refused(format!("the Lease {} cannot be had: {error}", self.lease_name()))
            .help("--store-namespace names a namespace in which you may write Leases and Secrets")
    }
}

fn is_transient(error: &ClusterError) -> bool {
    matches!(error.kind, ClusterErrorKind::Outage | ClusterErrorKind::Conflict)
}
