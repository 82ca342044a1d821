//! Waits until one object is healthy, and keeps the reason for the wait current.

use std::sync::Arc;

use futures::future::OptionFuture;
use phaseline_plans::names::ObjectKey;
use serde_json::Value;
use tokio::time::{Duration, Instant, sleep_until};

use super::diagnosis::Diagnosis;
use super::follow::{Follower, Seen};
use super::health::custom::has_status;
use super::stuck::StuckPods;
use super::verdict::{Verdict, has_a_malformed_image, judge};
use super::watches::{Feed, Topic};
use super::{Awaited, Objects, dependencies_hash, edits, explain, kinds, labels, partition};
use crate::base::cluster::{ClusterError, Scope};
use crate::base::json::{is_terminating, label, number};
use crate::base::pods;

/// Between two lists of a chart's pods.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// The wait for one object.
pub(super) struct Wait<'a> {
    objects: &'a Objects<'a>,
    pub(super) awaited: Awaited,
    follower: Follower<'a>,
    /// The instance's pods, if the object is a workload.
    pod_feed: Option<Feed>,
    /// No watch shows a chart's pods, so they are listed now and then. This is the last list, and when the next is due.
    listed_pods: Option<(Vec<Arc<Value>>, Instant)>,
    /// A Job may delete its pod when it gives up, so the last one that failed is remembered.
    last_failed_pod: Option<Value>,
    diagnosis: Diagnosis,
    started_at: Instant,
}

impl<'a> Wait<'a> {
    pub(super) fn new(objects: &'a Objects<'a>, awaited: Awaited) -> Self {
        let follower = Follower::new(objects, awaited.live.clone());
        let has_pods = kinds::pod_template(&follower.object.key()).is_some();
        let lists_pods = has_pods && objects.owner.is_a_chart();
        let pod_feed = (has_pods && !lists_pods).then(|| {
            let instance = label(&awaited.live, labels::INSTANCE).unwrap_or(&objects.owner.id.name);
            let pods = Scope::new("v1", "Pod", follower.object.namespace.as_deref());
            objects.watches.follow(pods, Topic::Instance(instance.to_owned()))
        });
        let diagnosis = Diagnosis::default();
        Self {
            objects,
            awaited,
            follower,
            pod_feed,
            listed_pods: lists_pods.then(|| (Vec::new(), Instant::now() + SHORTEST_PAUSE)),
            last_failed_pod: None,
            diagnosis,
            started_at: Instant::now(),
        }
    }

    pub(super) async fn until_healthy(&mut self, show: impl Fn(String)) -> Result<(), ClusterError> {
        let mut seen = Seen::Changed;
        let mut stuck = StuckPods::default();
        loop {
            let (why, until) = match self.verdict().await {
                Verdict::Healthy => return self.check_restart_hash().await,
                Verdict::Excused(why) if !matches!(seen, Seen::Gone) => {
                    self.objects.warn(format!("{}: {why}", self.follower.object));
                    return Ok(());
                }
                Verdict::Failed(why) => return Err(self.failure(&why).await),
                Verdict::Waiting { why, until } if !matches!(seen, Seen::Gone) => (why, until),
                Verdict::Waiting { .. } | Verdict::Excused(_) => {
                    let error = ClusterError::outage("it was deleted before it became healthy");
                    return Err(error.about(&self.follower.object));
                }
            };
            self.list_pods_if_due().await;
            let pods = self.pods();
            let explanation = self.explain(&why, &pods).await?;
            show(if let Seen::Outage(error) = &seen { error.to_string() } else { explanation });
            if is_terminating(&self.follower.live) {
                self.objects.release_job(&self.follower.live).await?;
            }

            let next_deletion = stuck.clear(self.objects, &self.follower.live, &pods).await?;
            let next_list = self.listed_pods.as_ref().map(|(_, due)| *due);
            let alarms = [
                next_deletion,
                next_list,
                self.diagnosis.next_look,
                until.map(|until| self.started_at + until),
            ];
            let alarm = alarms.into_iter().flatten().min();
            tokio::select! {
                biased;
                next = self.follower.next() => seen = next?,
                Some(()) = OptionFuture::from(self.pod_feed.as_mut().map(|feed| feed.changed())) => {}
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {
                    // A verdict that is given because time is up must not rest on a watch that lags.
                    if until.is_some_and(|until| self.started_at.elapsed() >= until) {
                        seen = self.follower.read_despite_outages().await?;
                    }
                }
            }
            if !self.is_still_ours() {
                let why =
                    "somebody else changed it before it became healthy, so what runs is not what was applied";
                return Err(ClusterError::fatal(why).about(&self.follower.object));
            }
        }
    }

    async fn verdict(&mut self) -> Verdict {
        let live = &self.follower.live;
        let verdict = judge(&self.objects.owner, &self.awaited, live, self.started_at.elapsed());
        if matches!(verdict, Verdict::Healthy | Verdict::Excused(_)) && partition::has_one(live) {
            let pods = explain::pods_of(self.objects.cluster, live).await;
            if let Some(why) = partition::shortfall(live, &pods) {
                return Verdict::Waiting { why, until: None };
            }
        }
        verdict
    }

    /// The longer the wait has lasted, the longer the pause.
    async fn list_pods_if_due(&mut self) {
        if self.listed_pods.as_ref().is_some_and(|(_, due)| *due <= Instant::now()) {
            let pods = explain::pods_of(self.objects.cluster, &self.follower.live).await;
            let pause = (self.started_at.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            self.listed_pods = Some((pods.into_iter().map(Arc::new).collect(), Instant::now() + pause));
        }
    }

    fn pods(&mut self) -> Vec<Arc<Value>> {
        if let Some((pods, _)) = &self.listed_pods {
            return pods.clone();
        }
        let mut pods = self.pod_feed.as_mut().map(|feed| feed.objects()).unwrap_or_default();
        pods.retain(|pod| pods::belongs_to(pod, &self.follower.live));
        pods
    }

    /// The reason for the wait in full, or an error if what holds the object up cannot clear.
    async fn explain(&mut self, why: &str, pods: &[Arc<Value>]) -> Result<String, ClusterError> {
        let live = &self.follower.live;
        let suspect = explain::suspect(live, pods.iter().map(|pod| &**pod));
        self.diagnosis.look_at_events(self.objects, live, suspect).await;
        if let Some(pod) = suspect.filter(|pod| explain::failed_container(pod).is_some()) {
            self.diagnosis.show_crash(self.objects, pod, false).await;
            self.last_failed_pod = Some(pod.clone());
        }
        let explanation = explain::describe(why, live, suspect, self.diagnosis.latest_event.as_ref());
        let is_new = number(live, "/metadata/generation") == Some(1) && !has_status(&self.awaited.live);
        if self.diagnosis.finds_pods_denied(is_new)
            || suspect.is_some_and(|pod| has_a_malformed_image(pod, live))
        {
            return Err(ClusterError::fatal(explanation).about(&self.follower.object));
        }
        Ok(explanation)
    }

    /// The watch may not have shown the pod that failed yet, so the pods are read once more.
    async fn failure(&mut self, why: &str) -> ClusterError {
        let watched = self.pods();
        let live = &self.follower.live;
        let listed = explain::pods_of(self.objects.cluster, live).await;
        let suspect = explain::suspect(live, listed.iter())
            .or_else(|| pods::blocker(watched.iter().map(|pod| &**pod)))
            .or(self.last_failed_pod.as_ref());
        if let Some(pod) = suspect {
            self.diagnosis.show_crash(self.objects, pod, true).await;
        }
        let explanation = explain::describe(why, live, suspect, self.diagnosis.latest_event.as_ref());
        ClusterError::fatal(explanation).about(&self.follower.object)
    }

    /// Checks the dependencies hash of a workload that has become healthy. Another task of the tree may have
    /// changed it since our write, in order to restart the pods. Any other hash than the one that is due may
    /// come from `kubectl rollout undo`. The task is then retried, which puts it right.
    async fn check_restart_hash(&self) -> Result<(), ClusterError> {
        let live = &self.follower.live;
        let hash = dependencies_hash::present_hash(live);
        if hash != dependencies_hash::present_hash(&self.awaited.live)
            && hash != self.objects.due_hash(live, Some(live)).await?.as_deref()
        {
            let error = ClusterError::outage("its pods do not have the configuration that was applied");
            return Err(error.about(&self.follower.object));
        }
        Ok(())
    }

    /// Whether the health of the object, as it now is, says anything about our change. If the instance
    /// itself has applied it again, whoever did that answers for it.
    fn is_still_ours(&self) -> bool {
        let live = &self.follower.live;
        !edits::is_overruled(&self.awaited.spec, &self.awaited.live, live)
            || self.awaited.writes != self.objects.coordination.writes_begun(&ObjectKey::of(live))
    }
}
