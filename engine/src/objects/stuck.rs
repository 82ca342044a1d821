//! Deletes the pods that block a StatefulSet's corrected rollout, and no others.
//!
//! A StatefulSet replaces a pod only once it is ready, so one that a bad template has broken blocks the
//! corrected template for ever (kubernetes/kubernetes#67250). But a deleted pod may come back on the newest
//! template. If that is the bad one, deleting a good pod turns a moment's trouble into an outage.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use phaseline_plans::backoff::Backoff;
use phaseline_plans::names::{ObjectKey, ObjectRef, text};
use serde_json::Value;
use tokio::time::Instant;

use super::{Objects, kinds, partition};
use crate::base::cluster::{ClusterError, ClusterErrorKind};
use crate::base::json::{condition, is_terminating, label, number, uid, version};
use crate::base::pods::{self, CRASH_LOOP, REVISION, is_ready};

/// A StatefulSet may bring a pod back at its old revision, and that one must get time to start.
const BETWEEN_DELETIONS: Backoff =
    Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(600) };
/// How long a pod that may be sound is given to become ready again.
const TIME_TO_RECOVER: Duration = Duration::from_secs(60);

/// What one wait knows of a StatefulSet's outdated pods.
#[derive(Default)]
pub struct StuckPods {
    /// By name.
    deletions: BTreeMap<String, Deletion>,
    /// Since when each pod has blocked the rollout without a break, by UID.
    blocking_since: BTreeMap<String, Instant>,
}

struct Deletion {
    uid: String,
    /// How many pods of this name have been deleted.
    count: u32,
    next_allowed: Instant,
}

impl StuckPods {
    /// Deletes those of the set's `pods` whose time has come, and tells when the next one's will.
    pub async fn clear(
        &mut self,
        objects: &Objects<'_>,
        set: &Value,
        pods: &[Arc<Value>],
    ) -> Result<Option<Instant>, ClusterError> {
        let blocking: Vec<_> = pods.iter().filter_map(|pod| Some((pod, patience(pod, set, pods)?))).collect();
        self.blocking_since.retain(|known, _| blocking.iter().any(|(pod, _)| uid(pod) == known));
        let mut due = Vec::new();
        for (pod, patience) in blocking {
            let since = *self.blocking_since.entry(uid(pod).to_owned()).or_insert_with(Instant::now);
            if since.elapsed() < patience {
                due.push(since + patience);
            } else {
                due.extend(self.delete(objects, pod).await?);
            }
        }
        Ok(due.into_iter().min())
    }

    /// Deletes the pod, or tells when it may be deleted.
    async fn delete(&mut self, objects: &Objects<'_>, pod: &Value) -> Result<Option<Instant>, ClusterError> {
        let object = ObjectRef::of(pod);
        let count = match self.deletions.get(&object.name) {
            Some(last) if last.uid == uid(pod) => return Ok(None),
            Some(last) if last.next_allowed > Instant::now() => return Ok(Some(last.next_allowed)),
            Some(last) => last.count.saturating_add(1),
            None => 1,
        };
        match objects.cluster.delete(&object, uid(pod), Some(version(pod))).await {
            // It has changed, perhaps to ready, and the watch will say so.
            Err(error) if error.kind == ClusterErrorKind::Conflict => return Ok(None),
            Err(error) if error.kind == ClusterErrorKind::MayClear => {
                objects.warn(format!("{object} blocks the rollout, and could not be deleted: {error}"));
                return Ok(Some(Instant::now() + Backoff::default().longest));
            }
            deleted => deleted.map_err(|error| error.about(&object))?,
        }
        objects.warn(format!(
            "deleted {object}, which was outdated and not ready, so that the rollout can go on"
        ));
        let next_allowed = Instant::now() + BETWEEN_DELETIONS.exact_pause(count);
        self.deletions.insert(object.name, Deletion { uid: uid(pod).to_owned(), count, next_allowed });
        Ok(None)
    }
}

/// How long the pod must stay as it is before it is deleted; `None` if it must not be.
fn patience(pod: &Value, set: &Value, all: &[Arc<Value>]) -> Option<Duration> {
    if !is_outdated_and_unready(pod, set) {
        return None;
    }
    let has_revision = |pod: &Value, which| label(pod, REVISION) == Some(text(set, which));
    let is_of_an_abandoned_rollout = !has_revision(pod, "/status/currentRevision");
    let has_never_worked = !has_been_ready(pod);
    let new_template_is_unproven =
        all.iter().any(|other| has_revision(other, "/status/updateRevision") && !is_ready(other));
    if !new_template_is_unproven {
        let is_crashing =
            pods::containers(pod).any(|container| pods::waiting_reason(container) == CRASH_LOOP);
        let is_broken = is_of_an_abandoned_rollout || has_never_worked || is_crashing;
        return Some(if is_broken { Duration::ZERO } else { TIME_TO_RECOVER });
    }
    if has_never_worked && is_of_an_abandoned_rollout {
        return Some(Duration::ZERO);
    }
    // Members of a quorum become ready only together, so the new one may be waiting for this one.
    let has_nothing_to_lose = has_never_worked && !all.iter().any(|other| is_ready(other));
    (has_nothing_to_lose && set["spec"]["podManagementPolicy"] == "Parallel").then_some(TIME_TO_RECOVER)
}

/// Whether the pod is one that the rollout would replace, if only it were ready.
fn is_outdated_and_unready(pod: &Value, set: &Value) -> bool {
    let wanted = text(set, "/status/updateRevision");
    kinds::is_stateful_set(&ObjectKey::of(set))
        && number(set, "/status/observedGeneration") >= number(set, "/metadata/generation")
        && text(set, "/spec/updateStrategy/type") != "OnDelete"
        && partition::includes(set, pod)
        && !is_ready(pod)
        && !is_terminating(pod)
        && label(pod, REVISION).is_some_and(|revision| !wanted.is_empty() && revision != wanted)
}

/// A pod starts out unready. So if that condition has changed since the start, the pod was ready between.
/// The kubelet may note the two a second apart.
fn has_been_ready(pod: &Value) -> bool {
    let time = |text: &str| humantime::parse_rfc3339(text).ok();
    let changed_at = condition(pod, "Ready").and_then(|ready| time(text(ready, "/lastTransitionTime")));
    let since_start = changed_at.zip(time(text(pod, "/status/startTime")));
    since_start.is_some_and(|(changed_at, started_at)| changed_at > started_at + Duration::from_secs(1))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Clone, Copy)]
    enum Is {
        Ready,
        NeverReady,
        NoLongerReady,
    }

    /// The patience in seconds for each pod, of a set whose last finished rollout was to `current`.
    fn patience_for(strategy: Value, current: &str, pods: &[(&str, Is)]) -> Vec<Option<u64>> {
        let status = json!({"currentRevision": current, "updateRevision": "new"});
        let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": {"updateStrategy": strategy}, "status": status});
        let pod = |(ordinal, (revision, state)): (usize, &(&str, Is))| {
            let (ready, since) = match state {
                Is::Ready => ("True", "2026-01-01T00:00:05Z"),
                Is::NeverReady => ("False", "2026-01-01T00:00:00Z"),
                Is::NoLongerReady => ("False", "2026-01-01T00:09:00Z"),
            };
            let conditions = json!([{"type": "Ready", "status": ready, "lastTransitionTime": since}]);
            Arc::new(json!({
                "metadata": {"name": format!("db-{ordinal}"), "labels": {REVISION: revision}},
                "status": {"startTime": "2026-01-01T00:00:00Z", "conditions": conditions},
            }))
        };
        let pods: Vec<_> = pods.iter().enumerate().map(pod).collect();
        pods.iter().map(|pod| patience(pod, &set, &pods).map(|time| time.as_secs())).collect()
    }

    #[test]
    fn a_good_pod_stays_while_the_rollout_is_stuck_on_a_bad_template() {
        for state in [Is::NoLongerReady, Is::NeverReady] {
            assert_eq!(
                patience_for(json!({}), "good", &[("good", state), ("new", Is::NeverReady)]),
                [None; 2]
            );
        }
    }

    #[test]
    fn a_corrected_rollout_loses_the_bad_pod_at_once_and_gives_a_good_one_time() {
        let pods = [("good", Is::NoLongerReady), ("good", Is::Ready), ("bad", Is::NeverReady)];
        assert_eq!(patience_for(json!({}), "good", &pods), [Some(60), None, Some(0)]);
        assert_eq!(patience_for(json!({}), "bad", &[("bad", Is::NeverReady)]), [Some(0)]);
    }

    #[test]
    fn a_pod_that_would_not_be_rolled_stays() {
        let pods = [("bad", Is::NeverReady); 2];
        assert_eq!(patience_for(json!({"rollingUpdate": {"partition": 1}}), "bad", &pods), [None, Some(0)]);
        assert_eq!(patience_for(json!({"type": "OnDelete"}), "bad", &pods), [None; 2]);
    }
}
