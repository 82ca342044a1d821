//! Waits until objects are healthy, or gone, and keeps the reason for the wait current.

use std::collections::BTreeMap;
use std::sync::Mutex;

use futures::future::{OptionFuture, try_join_all};
use phaseline_plans::names::{ObjectKey, ObjectRef, items};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::follow::{Follower, Seen};
use super::health::{Health, health};
use super::stuck::StuckPods;
use super::watches::Topic;
use super::{Coordination, Journal, Objects, edits, kinds, labels, restart};
use crate::base::cluster::{ClusterError, Scope};
use crate::base::json::{label, uid};
use crate::base::pods;
use crate::base::sync::lock;

/// An object that we have written, and whose health we wait for.
pub struct Awaited {
    /// As our write left it.
    pub(super) live: Value,
    /// The `spec` that we applied. It is null if we only restarted a workload.
    pub(super) spec: Value,
    /// How many of this instance's writes to it had landed by then.
    pub(super) writes: u64,
}

impl Awaited {
    pub(super) fn restarted(live: Value, coordination: &Coordination) -> Self {
        Self { writes: coordination.writes_ended(&ObjectKey::of(&live)), spec: Value::Null, live }
    }
}

/// What each of several objects waits for. The first speaks for all.
struct Reasons<'a> {
    journal: &'a dyn Journal,
    open: Mutex<BTreeMap<usize, Option<String>>>,
}

impl<'a> Reasons<'a> {
    fn new(journal: &'a dyn Journal, objects: usize) -> Self {
        Self { journal, open: Mutex::new((0..objects).map(|index| (index, None)).collect()) }
    }

    fn set(&self, index: usize, reason: Option<String>) {
        let mut open = lock(&self.open);
        match reason {
            Some(reason) => open.insert(index, Some(reason)),
            None => open.remove(&index),
        };
        match (open.values().next(), open.len()) {
            (Some(Some(first)), 1) => self.journal.waiting(first.clone()),
            (Some(Some(first)), count) => self.journal.waiting(format!("{first}; and {} more", count - 1)),
            _ => {}
        }
    }
}

impl Objects<'_> {
    pub async fn until_healthy(&self, mut objects: Vec<Awaited>) -> Result<(), ClusterError> {
        objects.retain(|awaited| self.waits_for_health && health(&awaited.live) != Health::Healthy);
        let reasons = Reasons::new(self.journal, objects.len());
        let waits =
            objects.into_iter().enumerate().map(|(index, awaited)| self.healthy(&reasons, index, awaited));
        try_join_all(waits).await.map(drop)
    }

    async fn healthy(
        &self,
        reasons: &Reasons<'_>,
        index: usize,
        awaited: Awaited,
    ) -> Result<(), ClusterError> {
        let mut follower = Follower::new(self, awaited.live.clone());
        let object = follower.object.clone();
        let mut feed = kinds::pod_template(&object.key()).map(|_| {
            let instance = label(&awaited.live, labels::INSTANCE).unwrap_or(&self.owner.id.name);
            let pods = Scope::new("v1", "Pod", Some(&self.owner.id.namespace));
            self.watches.follow(pods, Topic::Instance(instance.to_owned()))
        });
        let mut seen = Seen::Changed;
        let mut stuck = StuckPods::default();
        loop {
            let mut pods = feed.as_mut().map(|feed| feed.objects()).unwrap_or_default();
            pods.retain(|pod| pods::belongs_to(pod, &follower.live));
            let blocker = pods::blocker(pods.iter().map(|pod| &**pod));
            let blocker = blocker.map_or(String::new(), |blocker| format!("; {blocker}"));
            let reason = match (health(&follower.live), &seen) {
                (Health::Healthy, _) => break,
                (Health::Failed(why), _) => {
                    return Err(ClusterError::fatal(format!("{why}{blocker}")).about(&object));
                }
                (_, Seen::Gone) => {
                    return Err(
                        ClusterError::outage("it was deleted before it became healthy").about(&object)
                    );
                }
                (_, Seen::Outage(error)) => format!("{object}: {error}"),
                (Health::Waiting(why), Seen::Changed) => format!("{object}: {why}{blocker}"),
            };
            reasons.set(index, Some(reason));

            let mut due = None;
            for pod in pods.iter().filter(|pod| pods::is_stuck(pod, &follower.live)) {
                due = due.into_iter().chain(stuck.delete(self, pod).await?).min();
            }
            tokio::select! {
                biased;
                next = follower.next() => seen = next?,
                Some(()) = OptionFuture::from(feed.as_mut().map(|feed| feed.changed())) => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
            if !self.is_still_ours(&awaited, &follower.live) {
                return Err(overruled(&object));
            }
        }
        reasons.set(index, None);
        // A new hash is a restart by the instance's family. Any other than the one that is due may be
        // an undo, and another attempt puts that right.
        let hash = restart::present_hash(&follower.live);
        if hash != restart::present_hash(&awaited.live)
            && hash != self.due_hash(&follower.live, Some(&follower.live)).await?.as_deref()
        {
            return Err(ClusterError::outage("its pods do not have the configuration that was applied")
                .about(&object));
        }
        Ok(())
    }

    /// Whether the health of the object, as it now is, says anything about our change. If the instance
    /// itself has applied it again, whoever did that answers for it.
    fn is_still_ours(&self, awaited: &Awaited, live: &Value) -> bool {
        !edits::overrule(&awaited.spec, &awaited.live, live)
            || awaited.writes != self.coordination.writes_begun(&ObjectKey::of(live))
    }

    /// Waits for objects whose deletion has been accepted.
    pub(super) async fn until_gone(&self, objects: Vec<Value>) -> Result<(), ClusterError> {
        let reasons = Reasons::new(self.journal, objects.len());
        let waits = objects.into_iter().enumerate().map(|(index, live)| self.gone(&reasons, index, live));
        try_join_all(waits).await.map(drop)
    }

    async fn gone(&self, reasons: &Reasons<'_>, index: usize, deleted: Value) -> Result<(), ClusterError> {
        // Most objects go at once, and need no watch.
        let live = self.cluster.get(&ObjectRef::of(&deleted)).await?;
        if let Some(live) = live.filter(|live| uid(live) == uid(&deleted)) {
            let mut follower = Follower::new(self, live);
            let mut seen = Seen::Changed;
            loop {
                let finalizers: Vec<_> =
                    items(&follower.live, "/metadata/finalizers").iter().filter_map(Value::as_str).collect();
                let reason = match (seen, &finalizers[..]) {
                    (Seen::Gone, _) => break,
                    (Seen::Outage(error), _) => error.message,
                    (Seen::Changed, []) => "it is being deleted".into(),
                    (Seen::Changed, ["foregroundDeletion"]) => "its pods are being deleted".into(),
                    (Seen::Changed, _) => {
                        format!("its deletion waits for the finalizer {}", finalizers.join(", "))
                    }
                };
                reasons.set(index, Some(format!("{}: {reason}", follower.object)));
                seen = follower.next().await?;
            }
        }
        reasons.set(index, None);
        Ok(())
    }
}

fn overruled(object: &ObjectRef) -> ClusterError {
    ClusterError::fatal(
        "somebody else changed it before it became healthy, so what runs is not what was applied",
    )
    .about(object)
}
