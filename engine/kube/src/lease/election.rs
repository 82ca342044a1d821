//! Waiting for the Lease, and taking it.

use std::time::Duration;

use phaseline::cluster::{ClusterError, ClusterErrorKind};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::seat::{Purpose, Seat, holder, new_identity, whole_seconds};
use super::term::Lease;

/// One replica's part in choosing who may write to a [`ClusterStore`](crate::ClusterStore).
///
/// A replica waits to [win](Self::win), works [while](Lease::while_held) it holds the lease, and then
/// [resigns](Lease::resign). It may stand again afterwards, with a new store and a new engine.
///
/// ```no_run
/// # async fn lead(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
/// # async fn work(_: &phaseline::Engine) {}
/// use std::time::Duration;
/// use phaseline_kube::{ClusterStore, Election, KubeCluster};
///
/// let mut election = Election::new(client.clone(), "my-system", "my-operator", Duration::from_secs(15));
/// let lease = election.win().await?;
/// let engine = phaseline::Engine::builder(ClusterStore::open(lease.clone()).await?)
///     .cluster(KubeCluster::new(client).fenced(lease.clone()))
///     .start()
///     .await?;
/// if lease.while_held(work(&engine)).await.is_none() {
///     eprintln!("another replica may lead now");
/// }
/// lease.resign(&engine, Duration::from_secs(10)).await;
/// # Ok(())
/// # }
/// ```
pub struct Election {
    seat: Seat,
    /// Another's Lease as it was last read, and since when it has been so.
    seen: Option<(Value, Instant)>,
}

impl Election {
    /// How often a replica that stands by reads the Lease.
    #[doc(hidden)]
    pub const ASK_EVERY: Duration = Duration::from_millis(500);

    /// Stands for the Lease `name` in `namespace`, which must exist. If the leader dies, another
    /// takes over after `duration`, which is taken in whole seconds, from 2 to 3,600.
    pub fn new(client: kube::Client, namespace: &str, name: &str, duration: Duration) -> Self {
        let seat = Seat {
            client,
            namespace: namespace.into(),
            name: name.into(),
            identity: new_identity(),
            duration: whole_seconds(duration),
            purpose: Purpose::LeadAlone,
        };
        Self { seat, seen: None }
    }

    /// Says that the winner lets commands write beside it, and so will use a `SharedStore`. A controller gives its `share`.
    #[doc(hidden)]
    pub fn sharing(mut self, share: Option<String>) -> Self {
        self.seat.purpose = Purpose::LeadBesideCommands { share };
        self
    }

    /// Who led when the Lease was last read.
    pub fn leader(&self) -> Option<&str> {
        holder(&self.seen.as_ref()?.0)
    }

    /// Stands by until this replica leads, however long that takes. It outlasts outages.
    ///
    /// # Errors
    ///
    /// It fails if the server refuses, as when the namespace or the right to write Leases is missing.
    pub async fn win(&mut self) -> Result<Lease, ClusterError> {
        loop {
            match self.try_win().await {
                Ok(Some(lease)) => return Ok(lease),
                Err(error) if error.kind != ClusterErrorKind::Outage => return Err(error),
                Ok(None) | Err(_) => sleep(Self::ASK_EVERY).await,
            }
        }
    }

    /// Asks once, and takes the Lease if it is free or has lapsed. Here an outage is an error.
    pub async fn try_win(&mut self) -> Result<Option<Lease>, ClusterError> {
        let current = self.seat.read().await?;
        if let Some(lease) = &current
            && holder(lease).is_some()
            && !self.seat.holds(lease)
            && !self.has_lapsed(lease)
        {
            return Ok(None);
        }
        let expiry = match self.seat.claim(current).await {
            Err(fault) if fault.is_conflict() => return Ok(None),
            expiry => expiry?,
        };
        let lease = Lease::begin(self.seat.clone(), expiry);
        self.seat.identity = new_identity();
        Ok(Some(lease))
    }

    /// Notes another's Lease, and tells whether it has stayed unchanged for its whole duration.
    fn has_lapsed(&mut self, lease: &Value) -> bool {
        let since = match &self.seen {
            Some((seen, since)) if seen == lease => *since,
            _ => Instant::now(),
        };
        self.seen = Some((lease.clone(), since));
        since.elapsed().as_secs() >= lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0)
    }
}
