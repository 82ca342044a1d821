//! Leader election by a Lease. The clocks of the replicas need not agree: a follower counts from
//! when it last saw the Lease change, and the leader from before it last asked to renew it.
//!
//! The crates for this tell who leads, and not until when, which is what a fence needs.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use http::Method;
use phaseline::cluster::ClusterError;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::errors::Fault;
use crate::transport::{self, JSON, encode};

/// One replica's part in choosing who may write to a [`ClusterStore`](crate::ClusterStore).
pub struct Election {
    seat: Seat,
    /// The Lease as it was last read, and since when it has been so.
    seen: Option<(Value, Instant)>,
}

#[derive(Clone)]
pub(crate) struct Seat {
    pub client: kube::Client,
    pub namespace: String,
    pub name: String,
    pub identity: String,
    duration: Duration,
}

/// The right to lead. It renews itself for as long as a clone of it lives, and once it has lapsed
/// it never holds again.
#[derive(Clone)]
pub struct Lease(Arc<Term>);

struct Term {
    seat: Seat,
    /// By two clocks, since the steady one stands still while a machine is suspended.
    until: Mutex<(Instant, SystemTime)>,
    lost: CancellationToken,
}

fn holder(lease: &Value) -> Option<&str> {
    lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
}

/// Each term has its own, so that nothing which an earlier one sent can pass for the present one's.
fn identity() -> String {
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

    async fn read(&self) -> Result<Option<Value>, Fault> {
        transport::get(&self.client, &self.path()).await
    }

    /// Writes the Lease as ours, unless it has changed since it was read, and tells until when.
    async fn claim(&self, old: Option<Value>) -> Result<(Instant, SystemTime), Fault> {
        // The margin is for clocks that run at different rates.
        let span = self.duration * 4 / 5;
        let until = (Instant::now() + span, SystemTime::now() + span);
        let (method, path) =
            if old.is_some() { (Method::PUT, self.path()) } else { (Method::POST, self.collection()) };
        let now = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let old = old.unwrap_or_else(|| json!({"metadata": {"name": self.name}}));
        let (is_renewal, terms) =
            (holder(&old) == Some(&self.identity), old["spec"]["leaseTransitions"].as_i64());
        let lease = json!({"metadata": old["metadata"], "spec": {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.duration.as_secs(),
            "leaseTransitions": terms.map_or(0, |terms| terms + i64::from(!is_renewal)),
            "acquireTime": old["spec"]["acquireTime"].as_str().filter(|_| is_renewal).unwrap_or(&now),
            "renewTime": now,
        }});
        transport::send(&self.client, method, &path, Some((JSON, &lease))).await.map(|_| until)
    }
}

impl Election {
    /// Stands for the Lease `name` in `namespace`, which must exist. If the leader dies, another
    /// takes over after `duration`, which is taken in whole seconds, from 2 to 3,600.
    pub fn new(client: kube::Client, namespace: &str, name: &str, duration: Duration) -> Self {
        let identity = identity();
        let duration = Duration::from_secs(duration.as_secs().clamp(2, 3600));
        Self {
            seat: Seat { client, namespace: namespace.into(), name: name.into(), identity, duration },
            seen: None,
        }
    }

    /// Who led when the Lease was last read.
    pub fn leader(&self) -> Option<&str> {
        holder(&self.seen.as_ref()?.0)
    }

    /// Takes the Lease if it is free or has lapsed. Call it about twice a second.
    pub async fn try_win(&mut self) -> Result<Option<Lease>, ClusterError> {
        let current = self.seat.read().await?;
        if let Some(lease) =
            current.as_ref().filter(|lease| holder(lease).is_some_and(|it| it != self.seat.identity))
        {
            let since = self
                .seen
                .take()
                .filter(|(seen, _)| seen == lease)
                .map_or_else(Instant::now, |(_, since)| since);
            self.seen = Some((lease.clone(), since));
            if since.elapsed().as_secs() < lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0) {
                return Ok(None);
            }
        }
        let until = match self.seat.claim(current).await {
            Err(fault) if fault.is_conflict() => return Ok(None),
            until => Mutex::new(until?),
        };
        let term = Arc::new(Term { seat: self.seat.clone(), until, lost: CancellationToken::new() });
        self.seat.identity = identity();
        tokio::spawn(renew(Arc::downgrade(&term), self.seat.duration / 5));
        Ok(Some(Lease(term)))
    }
}

async fn renew(term: Weak<Term>, every: Duration) -> Option<()> {
    loop {
        sleep(every).await;
        let lease = Lease(term.upgrade()?);
        lease.check().ok()?;
        let renewal = async { lease.0.seat.claim(Some(lease.confirm().await?)).await };
        if let Ok(Ok(until)) = timeout(every * 2, renewal).await {
            lease.check().ok()?;
            *lease.0.until.lock().unwrap_or_else(PoisonError::into_inner) = until;
        }
    }
}

impl Lease {
    /// Whether no other replica can have taken over yet.
    pub fn is_held(&self) -> bool {
        let (steady, wall) = *self.0.until.lock().unwrap_or_else(PoisonError::into_inner);
        if Instant::now() >= steady || SystemTime::now() >= wall {
            self.0.lost.cancel();
        }
        !self.0.lost.is_cancelled()
    }

    /// Returns once it has lapsed, been taken, or been released.
    pub async fn lost(&self) {
        while self.is_held() {
            let (until, _) = *self.0.until.lock().unwrap_or_else(PoisonError::into_inner);
            _ = tokio::time::timeout_at(until, self.0.lost.cancelled()).await;
        }
    }

    /// Lets the next replica take over at once. Stop the engine first.
    pub async fn release(&self) {
        self.0.lost.cancel();
        let seat = &self.0.seat;
        // A renewal that is still on its way makes the first try conflict.
        for _ in 0..2 {
            let Ok(Some(mut lease)) = seat.read().await else { return };
            if holder(&lease) != Some(&seat.identity) {
                return;
            }
            lease["spec"]["holderIdentity"] = Value::Null;
            if transport::send(&seat.client, Method::PUT, &seat.path(), Some((JSON, &lease))).await.is_ok() {
                return;
            }
        }
    }

    pub(crate) fn seat(&self) -> &Seat {
        &self.0.seat
    }

    pub(crate) fn check(&self) -> Result<(), Fault> {
        self.is_held().then_some(()).ok_or_else(|| self.depose())
    }

    /// Asks the server, and gives the Lease if it is still ours.
    pub(crate) async fn confirm(&self) -> Result<Value, Fault> {
        let current = self.0.seat.read().await?;
        current.filter(|lease| holder(lease) == Some(&self.0.seat.identity)).ok_or_else(|| self.depose())
    }

    pub(crate) fn depose(&self) -> Fault {
        self.0.lost.cancel();
        Fault::answer(503, b"this process no longer holds the lease", None)
    }
}
