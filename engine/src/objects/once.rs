//! Jobs and Pipe pods, which belong to a run: when one is used again, repeated or abandoned.

use phaseline_plans::names::ObjectRef;
use serde_json::Value;

use super::health::{Health, health};
use super::verdict::is_a_running_pod;
use super::{Objects, Ownership, kinds};
use crate::base::cluster::ClusterError;
use crate::base::json::{annotate, annotation, uid};

/// Holds the instance's UID, the run's id and the round that made the object.
pub const RUN: &str = "phaseline.dev/run";

/// When a Job, or a Pipe's pod, that is there already and renders the same counts as done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Repetition {
    /// Only a Job that this run made counts, in any of its rounds.
    #[default]
    EveryRun,
    /// A Job of an earlier run counts too.
    Once,
    /// The object is a Pipe's pod, which counts only in the round that made it. After a retry, what
    /// it left was evidently of no use.
    EveryRound,
    /// The object is a chart's hook. Whatever its kind, only one that this run made counts.
    Hook,
}

impl Repetition {
    pub(super) fn covers(self, object: &ObjectRef) -> bool {
        kinds::is_job(&object.key())
            || self == Self::Hook
            || (self == Self::EveryRound && object.kind == "Pod")
    }
}

impl Objects<'_> {
    pub(super) fn stamp_run(&self, manifest: &mut Value) {
        annotate(manifest, RUN, format!("{}/{}/{}", self.owner.uid, self.author.run, self.author.round));
    }

    /// The run and the round in which this instance made the object, if it did.
    pub(super) fn made_in(&self, live: &Value) -> Option<(u64, u32)> {
        let stamp = annotation(live, RUN)?.strip_prefix(&self.owner.uid)?.strip_prefix('/')?;
        let (run, round) = stamp.split_once('/')?;
        Some((run.parse().ok()?, round.parse().ok()?))
    }

    /// Whether a live object that renders the same counts as this run's, or must give way to a new one.
    pub(super) fn may_reuse(&self, live: &Value, repetition: Repetition) -> bool {
        let made_in = self.made_in(live);
        if made_in == Some((self.author.run, self.author.round)) {
            return true;
        }
        let has_failed = matches!(health(live), Health::Failed(_));
        let is_reversed = made_in.unwrap_or_default() < self.author.counts_from;
        match repetition {
            _ if has_failed || is_reversed => false,
            Repetition::EveryRun | Repetition::Hook => made_in.is_some_and(|(run, _)| run == self.author.run),
            Repetition::Once => true,
            Repetition::EveryRound => false,
        }
    }

    /// Deletes those of the objects that this run made and that still work, and waits for their pods.
    /// Nobody waits for the others any more, so they are free to remove themselves.
    pub async fn abandon(&self, objects: Vec<ObjectRef>, repetition: Repetition) -> Result<(), ClusterError> {
        let mut going = Vec::new();
        for object in objects {
            let Some(live) = self.cluster.get(&object).await? else { continue };
            let is_this_runs = self.made_in(&live).is_some_and(|(run, _)| run == self.author.run);
            let is_working = repetition == Repetition::EveryRound
                || is_a_running_pod(&live)
                || matches!(health(&live), Health::Waiting(_));
            if self.owner.ownership(&live) != Ownership::Ours {
                continue;
            }
            self.release_job(&live).await?;
            if is_this_runs && is_working {
                self.cluster.delete(&object, uid(&live), None).await?;
                going.push(live);
            }
        }
        self.until_gone(going).await
    }
}
