//! Waits until all the objects of a task are healthy, and its workloads are so at the same time.

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::names::{ObjectKey, ObjectRef};
use tokio::time::{Duration, Instant};

use super::health::Health;
use super::health::custom::has_status;
use super::reasons::Reasons;
use super::verdict::{Verdict, judge};
use super::wait::Wait;
use super::{Awaited, CALLS_AT_ONCE, Objects, edits, kinds, partition, ttl};
use crate::base::cluster::{ClusterError, ClusterErrorKind};
use crate::base::json::{is_terminating, uid};

/// A workload that was last seen healthy longer ago than this is read again before its task completes.
const TIME_OF_TRUST: Duration = Duration::from_secs(1);

/// A workload, and when it was last seen to be healthy.
struct Sighting {
    awaited: Awaited,
    at: Instant,
}

impl Objects<'_> {
    /// Waits for all of the objects at once. The first that fails ends the wait.
    pub async fn until_healthy(&self, objects: Vec<Awaited>) -> Result<(), ClusterError> {
        if !self.waits_for_health {
            return Ok(());
        }
        let held_jobs: Vec<_> =
            objects.iter().filter(|it| ttl::is_held(&it.live)).map(|it| it.live.clone()).collect();
        let outcome = self.healthy_together(objects).await;
        // After any other error the task is tried again, and must find its Jobs.
        if outcome.as_ref().err().is_none_or(|error| error.kind == ClusterErrorKind::Fatal) {
            self.release_finished_jobs(&held_jobs).await;
        }
        outcome
    }

    /// A workload may crash while the others are still waited for, so each must be healthy at the end too.
    async fn healthy_together(&self, objects: Vec<Awaited>) -> Result<(), ClusterError> {
        let (healthy, unready): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|awaited| self.is_healthy_already(awaited));
        let mut workloads: Vec<_> = healthy.into_iter().filter_map(Sighting::of).collect();
        // The controller that is to write a status may be among the others, and must be up first.
        let (without_status, others) =
            unready.into_iter().partition(|awaited| awaited.expects_status && !has_status(&awaited.live));
        workloads.extend(self.all_healthy(others).await?);
        workloads.extend(self.all_healthy(without_status).await?);
        loop {
            let outdated: Vec<_> = workloads.extract_if(.., |it| it.at.elapsed() > TIME_OF_TRUST).collect();
            let reads = stream::iter(outdated).map(|sighting| self.read_again(sighting.awaited));
            let current: Vec<_> = reads.buffered(CALLS_AT_ONCE).try_collect().await?;
            let (healthy, relapsed): (Vec<_>, Vec<_>) = current
                .into_iter()
                .flatten()
                .partition(|awaited| matches!(self.owner.health(&awaited.live), Health::Healthy));
            if relapsed.is_empty() {
                return Ok(());
            }
            workloads.extend(healthy.into_iter().filter_map(Sighting::of));
            workloads.extend(self.all_healthy(relapsed).await?);
        }
    }

    /// The workload as it is now. It is `None` if another of the instance's tasks has applied or deleted
    /// it since, because that task then answers for it.
    async fn read_again(&self, awaited: Awaited) -> Result<Option<Awaited>, ClusterError> {
        let object = ObjectRef::of(&awaited.live);
        let key = object.key();
        let live = self.cluster.get(&object).await.map_err(|error| error.about(&object))?;
        if awaited.writes != self.coordination.writes_begun(&key)
            || self.journal.inventory().get(&key).is_none()
        {
            return Ok(None);
        }
        let Some(live) = live.filter(|live| uid(live) == uid(&awaited.live) && !is_terminating(live)) else {
            return Err(
                ClusterError::outage("it was deleted before the others became healthy").about(&object)
            );
        };
        if edits::has_lost_its_template(&awaited.spec, &awaited.live, &live) {
            let why = "somebody else changed it before the others became healthy, so what runs is not what was applied";
            return Err(ClusterError::fatal(why).about(&object));
        }
        Ok(Some(Awaited { live, ..awaited }))
    }

    fn is_healthy_already(&self, awaited: &Awaited) -> bool {
        let verdict = judge(&self.owner, awaited, &awaited.live, Duration::ZERO);
        matches!(verdict, Verdict::Healthy) && !partition::has_one(&awaited.live)
    }

    /// Whether [`until_healthy`](Self::until_healthy) has nothing to do for the object, so that it need not be kept.
    pub(super) fn needs_no_wait(&self, awaited: &Awaited) -> bool {
        let is_a_workload = kinds::rolls(&ObjectKey::of(&awaited.live));
        !is_a_workload && self.is_healthy_already(awaited) && !ttl::is_held(&awaited.live)
    }

    /// Waits until each object has been healthy once, and gives the workloads among them.
    async fn all_healthy(&self, objects: Vec<Awaited>) -> Result<Vec<Sighting>, ClusterError> {
        let reasons = &Reasons::new(self.journal, objects.len());
        let waits = objects.into_iter().enumerate().map(|(index, awaited)| async move {
            let object = ObjectRef::of(&awaited.live);
            let show = |reason| reasons.set(index, Some(format!("{object}: {reason}")));
            let mut wait = Wait::new(self, awaited);
            wait.until_healthy(show).await?;
            reasons.set(index, None);
            Ok::<_, ClusterError>(Sighting::of(wait.awaited))
        });
        Ok(try_join_all(waits).await?.into_iter().flatten().collect())
    }
}

impl Sighting {
    /// Notes that the object is healthy now, if it is a workload.
    fn of(awaited: Awaited) -> Option<Self> {
        kinds::rolls(&ObjectKey::of(&awaited.live)).then(|| Self { awaited, at: Instant::now() })
    }
}
