//! Which of the processes that share a store are alive.
//!
//! Each holds a Lease: a leader the one that it was elected by, and a command one of its own. A process's name
//! says which Lease that is, so anybody can find out whether it is still held.

use std::time::{Duration, SystemTime};

use phaseline::cluster::ClusterError;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::seat::{PROCESS_LABEL, Purpose, Seat, holder, new_identity, whole_seconds};
use super::{Election, Lease};
use crate::errors::Fault;
use crate::transport::{self, JSON};

/// Allows for API servers whose clocks differ.
const CLOCK_MARGIN: Duration = Duration::from_secs(60);

impl Lease {
    /// Makes a Lease for this process alone, beside that of `store`. Releasing it deletes it.
    #[doc(hidden)]
    pub async fn of_a_command(
        client: kube::Client,
        namespace: &str,
        store: &str,
        duration: Duration,
    ) -> Result<Self, ClusterError> {
        let identity = new_identity();
        let unique = identity.rsplit('_').next().unwrap_or_default();
        let seat = Seat {
            client,
            namespace: namespace.into(),
            name: format!("{store}.{unique}"),
            identity,
            duration: whole_seconds(duration),
            purpose: Purpose::Command { store: store.into() },
        };
        // The name is new for each try, so this cannot conflict with an earlier one whose answer was lost.
        let expiry = seat.claim(None).await?;
        Ok(Self::begin(seat, expiry))
    }

    /// The name by which other processes know this one.
    pub(crate) fn process(&self) -> String {
        process_name(&self.seat().identity, &self.seat().name)
    }

    /// Returns once that process no longer holds its Lease. It outlasts outages.
    pub(crate) async fn wait_until_gone(&self, process: &str) {
        let Some((identity, seat)) = self.seat_of(process) else { return };
        if self.knows_to_be_gone(process).await {
            return;
        }
        let mut seen: Option<(Value, Instant)> = None;
        loop {
            match seat.read().await {
                Ok(Some(lease)) if holder(&lease) == Some(identity) => match &seen {
                    Some((same, since)) if same["spec"] == lease["spec"] => {
                        if since.elapsed() >= duration_of(&lease) {
                            return seat.clear_away(&lease).await;
                        }
                    }
                    _ => seen = Some((lease, Instant::now())),
                },
                Ok(_) => return,
                Err(_) => {}
            }
            sleep(Election::ASK_EVERY / 2).await;
        }
    }

    /// Whether that process has released its Lease, or has left it to lapse long ago.
    pub(crate) async fn knows_to_be_gone(&self, process: &str) -> bool {
        let Some((identity, seat)) = self.seat_of(process) else { return true };
        // Ours is read first, so that its time is no later than the moment at which the other is read.
        let now = self.server_time().await;
        match seat.read().await {
            Ok(Some(lease)) if holder(&lease) == Some(identity) => has_lapsed_long_ago(&lease, now),
            Ok(_) => true,
            Err(_) => false,
        }
    }

    /// The commands that use a store, or did when they were killed.
    pub(crate) async fn commands(&self, store: &str) -> Result<Vec<String>, Fault> {
        let leases = self.others(&format!("{PROCESS_LABEL}={store}")).await?;
        Ok(leases.iter().filter_map(process_of).collect())
    }

    /// Deletes the Leases that killed commands have left.
    pub(crate) async fn sweep(&self, store: &str) -> Result<(), Fault> {
        let now = self.server_time().await;
        for lease in self.others(&format!("{PROCESS_LABEL}={store}")).await? {
            if holder(&lease).is_none() || has_lapsed_long_ago(&lease, now) {
                self.seat().named(name_of(&lease)).clear_away(&lease).await;
            }
        }
        Ok(())
    }

    /// The other Leases of the namespace that have these labels.
    pub(crate) async fn others(&self, selector: &str) -> Result<Vec<Value>, Fault> {
        let seat = self.seat();
        let mut leases = transport::list(&seat.client, &seat.collection(), selector, JSON).await?;
        leases.retain(|lease| name_of(lease) != seat.name);
        Ok(leases)
    }

    fn seat_of<'a>(&self, process: &'a str) -> Option<(&'a str, Seat)> {
        let (identity, lease) = process.rsplit_once('@')?;
        Some((identity, self.seat().named(lease)))
    }

    /// When this Lease was last renewed, by the server's clock.
    async fn server_time(&self) -> Option<SystemTime> {
        written_at(&self.seat().read().await.ok()??)
    }
}

/// The name of the process that holds a Lease.
pub(crate) fn process_of(lease: &Value) -> Option<String> {
    Some(process_name(holder(lease)?, name_of(lease)))
}

fn process_name(identity: &str, lease: &str) -> String {
    format!("{identity}@{lease}")
}

fn name_of(lease: &Value) -> &str {
    lease["metadata"]["name"].as_str().unwrap_or("")
}

fn duration_of(lease: &Value) -> Duration {
    Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0).min(u32::MAX.into()))
}

/// The holder writes `renewTime` by its own clock, which may be wrong. The server writes this time.
fn written_at(lease: &Value) -> Option<SystemTime> {
    let entries = lease["metadata"]["managedFields"].as_array()?;
    entries.iter().filter_map(|entry| humantime::parse_rfc3339(entry["time"].as_str()?).ok()).max()
}

fn has_lapsed_long_ago(lease: &Value, now: Option<SystemTime>) -> bool {
    let age = now.zip(written_at(lease)).and_then(|(now, then)| now.duration_since(then).ok());
    age.is_some_and(|age| age > duration_of(lease) + CLOCK_MARGIN)
}
