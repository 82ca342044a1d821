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
    fn collection(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", encode(&self.namespace))
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection(), encode(&self.name))
    }

    pub(super) fn holds(&self, lease: &Value) -> bool {
        holder(lease) == Some(&self.identity)
    }

    pub(super) async fn read(&self) -> Result<Option<Value>, Fault> {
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
        let Some(old) = old else {
            transport::send(&self.client, Method::POST, &self.collection(), Some((JSON, &lease))).await?;
            return Ok(expiry);
        };
        lease["metadata"] = old["metadata"].clone();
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

    /// Clears the holder, if that is still us.
    pub(super) async fn vacate(&self) -> Result<(), Fault> {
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
