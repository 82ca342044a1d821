//! Waits until objects are healthy, or gone, and keeps the task's wait reason current.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::try_join_all;
use phaseline_plans::names::{ObjectRef, items};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::follow::{Follower, Seen};
use super::health::{Health, health};
use super::json::{name, uid, version};
use super::watches::{Topic, Watches};
use super::{kinds, own, pods};
use crate::cluster::Scope;
use crate::scheduler::lock;
use crate::task::{TaskContext, TaskError};

/// What each of a task's objects waits for. The first speaks for all.
struct Reasons<'a> {
    context: &'a TaskContext,
    open: Mutex<BTreeMap<usize, Option<String>>>,
}

impl<'a> Reasons<'a> {
    fn new(context: &'a TaskContext, objects: usize) -> Self {
        Self { context, open: Mutex::new((0..objects).map(|index| (index, None)).collect()) }
    }

    fn set(&self, index: usize, reason: Option<String>) {
        let mut open = lock(&self.open);
        match reason {
            Some(reason) => open.insert(index, Some(reason)),
            None => open.remove(&index),
        };
        match (open.values().next(), open.len()) {
            (Some(Some(first)), 1) => self.context.waiting(first),
            (Some(Some(first)), count) => self.context.waiting(format!("{first}; and {} more", count - 1)),
            _ => {}
        }
    }
}

pub async fn until_healthy(context: &TaskContext, mut objects: Vec<Value>) -> Result<(), TaskError> {
    objects.retain(|live| health(live) != Health::Healthy && !context.scheduler.settings.previews);
    let reasons = Reasons::new(context, objects.len());
    try_join_all(objects.into_iter().enumerate().map(|(index, live)| healthy(&reasons, index, live)))
        .await
        .map(drop)
}

async fn healthy(reasons: &Reasons<'_>, index: usize, live: Value) -> Result<(), TaskError> {
    let (context, cluster) = (reasons.context, reasons.context.cluster()?);
    let mut follower = Follower::new(context, live)?;
    let object = follower.object.clone();
    let mut feed = kinds::pod_template(&object.key()).map(|_| {
        let topic = Topic::Instance(context.instance().name.clone());
        Watches::follow(&context.scheduler, cluster, Scope::of(&own(context, "v1", "Pod", "")), topic)
    });
    let (mut seen, mut evictions) = (Seen::Changed, Evictions::default());
    loop {
        let mut pods = feed.as_mut().map(|feed| feed.objects()).unwrap_or_default();
        pods.retain(|pod| pods::belongs_to(pod, &follower.live));
        let blocker = pods::blocker(pods.iter().map(|pod| &**pod))
            .map_or(String::new(), |blocker| format!("; {blocker}"));
        let reason = match (health(&follower.live), &seen) {
            (Health::Healthy, _) => break,
            (Health::Failed(why), _) => {
                return Err(TaskError::fatal(format!("{why}{blocker}")).about(&object));
            }
            (_, Seen::Gone) => {
                return Err(TaskError::outage("it was deleted before it became healthy").about(&object));
            }
            (_, Seen::Outage(error)) => format!("{object}: {error}"),
            (Health::Waiting(why), Seen::Changed) => format!("{object}: {why}{blocker}"),
        };
        reasons.set(index, Some(reason));

        let mut due = None;
        for pod in pods.iter().filter(|pod| pods::is_stuck(pod, &follower.live)) {
            due = due.into_iter().chain(evictions.evict(context, pod).await?).min();
        }
        tokio::select! {
            biased;
            next = follower.next() => seen = next?,
            Some(()) = futures::future::OptionFuture::from(feed.as_mut().map(|feed| feed.changed())) => {}
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
        }
    }
    reasons.set(index, None);
    Ok(())
}

/// For each stuck pod by name: the last one deleted, when another may be, and the pause before that.
/// A StatefulSet may bring a pod back at its old revision, and that one must get time to start.
#[derive(Default)]
struct Evictions(BTreeMap<String, (String, Instant, Duration)>);

impl Evictions {
    /// Deletes the pod, or tells when it is due.
    async fn evict(&mut self, context: &TaskContext, pod: &Value) -> Result<Option<Instant>, TaskError> {
        let pause = match self.0.get(name(pod)) {
            Some((deleted, ..)) if deleted == uid(pod) => return Ok(None),
            Some((_, due, _)) if *due > Instant::now() => return Ok(Some(*due)),
            Some((.., pause)) => (*pause * 2).min(Duration::from_secs(600)),
            None => Duration::from_secs(1),
        };
        let object = ObjectRef::of(pod);
        match context.delete(&object, uid(pod), Some(version(pod))).await {
            // It has changed, perhaps to ready, and the watch will say so.
            Err(error) if error.is_conflict => return Ok(None),
            deleted => deleted.map_err(|error| error.about(&object))?,
        }
        context.warn(format!(
            "deleted {object}, which was outdated and not ready, so that the rollout can go on"
        ));
        self.0.insert(object.name, (uid(pod).to_owned(), Instant::now() + pause, pause));
        Ok(None)
    }
}

/// Waits for objects whose deletion has been accepted.
pub async fn until_gone(context: &TaskContext, objects: Vec<Value>) -> Result<(), TaskError> {
    let reasons = Reasons::new(context, objects.len());
    try_join_all(objects.into_iter().enumerate().map(|(index, live)| gone(&reasons, index, live)))
        .await
        .map(drop)
}

async fn gone(reasons: &Reasons<'_>, index: usize, deleted: Value) -> Result<(), TaskError> {
    // Most objects go at once, and need no watch.
    let live = reasons.context.cluster()?.get(&ObjectRef::of(&deleted)).await?;
    if let Some(live) = live.filter(|live| uid(live) == uid(&deleted)) {
        let (mut follower, mut seen) = (Follower::new(reasons.context, live)?, Seen::Changed);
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
