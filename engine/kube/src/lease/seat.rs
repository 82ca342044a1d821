//! The Lease object on the server, and one candidate's reads and writes of it.

use std::time::{Duration, SystemTime};

use http::Method;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::errors::Fault;
use crate::transport::{self, JSON, encode};

/// Where the Lease is, and under which identity this process stands for it.
#[derive(Clone)]
pub(crate) struct Seat {
    pub client: kube::Client,
    pub namespace: String,
    pub name: String,
    pub identity: String,
    pub duration: Duration,
    pub purpose: Purpose,
}

/// What holding the Lease gives a process.
#[derive(Clone)]
pub(crate) enum Purpose {
    /// It has the store of the Lease's name to itself.
    LeadAlone,
    /// It leads, and commands may write to the store beside it. `share` says which Instances it looks after.
    LeadBesideCommands { share: Option<String> },
    /// It only shows that a command on this store is alive.
    Command { store: String },
}

/// The label of a command's Lease. Its value names the store.
pub(super) const PROCESS_LABEL: &str = "phaseline.dev/command-on";
/// The annotation by which a leader says that it shares the store. Its value is the leader's identity and not `true`,
/// because a later leader that does not share leaves the annotation in place.
const SHARED_BY: &str = "phaseline.dev/shared-by";
/// The annotation that says which Instances a controller looks after.
pub(crate) const SHARE: &str = "phaseline.dev/share";

/// Whether the holder of a store's Lease lets commands write beside it.
pub(crate) fn shares_the_store(lease: &Value) -> bool {
    holder(lease).is_some_and(|holder| lease["metadata"]["annotations"][SHARED_BY] == holder)
}

pub(super) fn whole_seconds(duration: Duration) -> Duration {
    Duration::from_secs(duration.as_secs().clamp(2, 3600))
}

/// When a claim lapses. It has two clocks, because the steady one stands still while a machine is suspended.
#[derive(Clone, Copy)]
pub(super) struct Expiry {
    pub steady: Instant,
    wall: SystemTime,
}

impl Expiry {
    fn after(span: Duration) -> Self {
        Self { steady: Instant::now() + span, wall: SystemTime::now() + span }
    }

    pub fn has_passed(self) -> bool {
        Instant::now() >= self.steady || SystemTime::now() >= self.wall
    }
}

pub(super) fn holder(lease: &Value) -> Option<&str> {
    lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
}

/// Each term has its own identity, so that nothing which an earlier one sent can pass for the present one's.
pub(super) fn new_identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or("phaseline".into());
    format!("{host}_{}_{}", std::process::id(), &uuid::Uuid::new_v4().simple().to_string()[..8])
}

impl Seat {
    /// Another Lease of the same namespace.
    pub fn named(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    pub(super) fn collection(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", encode(&self.namespace))
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection(), encode(&self.name))
    }

    pub(super) fn holds(&self, lease: &Value) -> bool {
        holder(lease) == Some(&self.identity)
    }

    pub async fn read(&self) -> Result<Option<Value>, Fault> {
        transport::get(&self.client, &self.path()).await
    }

    /// Writes the Lease as ours, unless it has changed since `old` was read.
    pub(super) async fn claim(&self, old: Option<Value>) -> Result<Expiry, Fault> {
        // The margin is for clocks that run at different rates.
        let expiry = Expiry::after(self.duration * 4 / 5);
        let now = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let mut lease = json!({"metadata": {"name": self.name}, "spec": {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.duration.as_secs(),
            "leaseTransitions": 0,
            "acquireTime": now,
            "renewTime": now,
        }});
        if let Some(old) = &old {
            lease["metadata"] = old["metadata"].clone();
        }
        self.mark_purpose(&mut lease["metadata"]);
        let Some(old) = old else {
            transport::send(&self.client, Method::POST, &self.collection(), Some((JSON, &lease))).await?;
            return Ok(expiry);
        };
        let transitions = old["spec"]["leaseTransitions"].as_i64().unwrap_or(0);
        if self.holds(&old) {
            lease["spec"]["leaseTransitions"] = transitions.into();
            lease["spec"]["acquireTime"] = old["spec"]["acquireTime"].clone();
        } else {
            lease["spec"]["leaseTransitions"] = (transitions + 1).into();
        }
        self.replace(&lease).await?;
        Ok(expiry)
    }

    fn mark_purpose(&self, metadata: &mut Value) {
        match &self.purpose {
            Purpose::LeadAlone => {}
            Purpose::LeadBesideCommands { share } => {
                metadata["annotations"][SHARED_BY] = self.identity.as_str().into();
                metadata["annotations"][SHARE] = share.as_deref().unwrap_or("").into();
            }
            Purpose::Command { store } => metadata["labels"][PROCESS_LABEL] = store.as_str().into(),
        }
    }

    /// Deletes the Lease of a command that is known to be gone, so that nobody else has to wait for it.
    pub(super) async fn clear_away(&self, lease: &Value) {
        if lease["metadata"]["labels"][PROCESS_LABEL].is_string() {
            _ = self.delete().await;
        }
    }

    async fn delete(&self) -> Result<(), Fault> {
        transport::send(&self.client, Method::DELETE, &self.path(), None).await.map(drop)
    }

    /// Clears the holder, if that is still us. A command's Lease goes altogether, if the account may delete it.
    pub(super) async fn vacate(&self) -> Result<(), Fault> {
        if matches!(self.purpose, Purpose::Command { .. }) && self.delete().await.is_ok() {
            return Ok(());
        }
        match self.read().await? {
            Some(mut lease) if self.holds(&lease) => {
                lease["spec"]["holderIdentity"] = Value::Null;
                self.replace(&lease).await
            }
            _ => Ok(()),
        }
    }

    async fn replace(&self, lease: &Value) -> Result<(), Fault> {
        transport::send(&self.client, Method::PUT, &self.path(), Some((JSON, lease))).await.map(drop)
    }
}
