//! Deletes objects, in the reverse of the order in which they are applied. Every deletion of an
//! instance's objects goes through here, and so checks the owner's marks.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::instance::{Note, Recorded};
use phaseline_plans::names::{ObjectKey, ObjectRef};
use phaseline_plans::operator::ChartTask;
use serde_json::Value;

use super::kinds::{self, Wave};
use super::{
    CALLS_AT_ONCE, Objects, Ownership, claims, despite_conflicts, helm_marks, locate, managers, marks, ttl,
};
use crate::base::cluster::ClusterError;
use crate::base::json::{annotation, is_terminating, set, uid, version};

/// Why objects are removed, which decides what is spared. In every manner, a Namespace or a CRD is
/// spared if it holds what is not ours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// The package names them. Only a Namespace or a CRD can be spared by the annotation `keep`.
    Delete,
    /// A switch is off. Whatever is annotated `keep` is spared.
    SwitchOff,
    /// Unless it purges, it spares what holds data and what is annotated `keep`.
    Prune { purge: bool },
    /// It spares the same, and leaves that to the next instance of the same name.
    Uninstall { purge: bool },
    /// An uninstall leaves all of these to the next instance of the same name.
    Bequeath,
    /// An uninstall takes off its marks, and deletes nothing.
    Unmark,
}

impl Manner {
    /// Whether the engine has chosen the objects, rather than the package.
    pub(super) fn is_sweep(self) -> bool {
        !matches!(self, Self::Delete | Self::SwitchOff)
    }

    pub(super) fn purges(self) -> bool {
        matches!(self, Self::Prune { purge: true } | Self::Uninstall { purge: true })
    }

    fn with_purge(self) -> Self {
        match self {
            Self::Prune { .. } => Self::Prune { purge: true },
            Self::Uninstall { .. } => Self::Uninstall { purge: true },
            other => other,
        }
    }

    fn spares(self, live: &Value) -> bool {
        let key = ObjectKey::of(live);
        match self {
            Self::Delete => kinds::is_container(&key) && marks::is_kept(live),
            Self::SwitchOff => marks::is_kept(live),
            Self::Prune { purge } | Self::Uninstall { purge } => {
                !purge && (kinds::holds_data(&key) || marks::is_kept(live))
            }
            Self::Bequeath | Self::Unmark => true,
        }
    }
}

enum Outcome {
    /// It is gone already, or no longer ours.
    Absent,
    Going(Value),
    Kept,
}

impl Objects<'_> {
    /// Deletes those of the objects that are ours and that the `manner` does not spare. It waits for each
    /// wave to be gone before it begins the next, and takes what has gone out of the inventory.
    pub async fn remove(&self, mut objects: Vec<ObjectRef>, manner: Manner) -> Result<(), ClusterError> {
        let doomed = match manner {
            Manner::Unmark => &BTreeSet::new(),
            _ => &self.account_for_claims(&mut objects, manner).await?,
        };
        let mut waves = BTreeMap::<Wave, BTreeMap<ObjectKey, ObjectRef>>::new();
        for object in objects {
            waves.entry(kinds::wave(&object.key())).or_default().insert(object.key(), object);
        }
        while let Some((_, wave)) = waves.pop_last() {
            self.journal.resume().await;
            let calls = stream::iter(wave.into_values()).map(|object| async move {
                let manner = if doomed.contains(&object.key()) { manner.with_purge() } else { manner };
                let outcome = self.remove_one(&object, manner).await.map_err(|error| error.about(&object))?;
                Ok::<_, ClusterError>((object, outcome))
            });
            let mut done = Vec::new();
            let mut going = Vec::new();
            let mut kept = Vec::new();
            for (object, outcome) in calls.buffered(CALLS_AT_ONCE).try_collect::<Vec<_>>().await? {
                match outcome {
                    Outcome::Kept => kept.push(object),
                    Outcome::Absent => done.push(object.key()),
                    Outcome::Going(live) => {
                        done.push(object.key());
                        going.push(live);
                    }
                }
            }
            if manner.is_sweep() {
                let removed: Vec<_> = going.iter().map(ObjectRef::of).collect();
                self.until_gone(going).await?;
                for object in removed {
                    self.journal.tell(Note::Removed(object));
                }
                self.journal.tell(Note::Forget(done));
                self.journal.tell(Note::Kept(kept));
            } else {
                // Whatever comes next may apply these again, and its record must be the later one.
                self.journal.tell(Note::Forget(done));
                if waves.is_empty() {
                    self.journal.written();
                }
                self.until_gone(going).await?;
            }
        }
        Ok(())
    }

    async fn remove_one(&self, object: &ObjectRef, manner: Manner) -> Result<Outcome, ClusterError> {
        // The pods of a StatefulSet that is being replaced have no owner, and would be left behind.
        Box::pin(self.finish_replacement(&object.key())).await?;
        let Some(object) = locate::reference(self.cluster, &self.owner.id.namespace, object).await? else {
            return Ok(Outcome::Absent);
        };
        match despite_conflicts(|| self.remove_once(&object, manner)).await {
            Err(error) if manner == Manner::Unmark && !error.is_transient() => {
                self.warn(format!("{object} keeps its marks: {error}"));
                Ok(Outcome::Absent)
            }
            outcome => outcome,
        }
    }

    async fn remove_once(&self, object: &ObjectRef, manner: Manner) -> Result<Outcome, ClusterError> {
        let Some(live) = self.cluster.get(object).await? else { return Ok(Outcome::Absent) };
        if !self.owner.may_change(&live) {
            self.warn(format!("{object} was left alone: it {}", self.owner.describe_holder(&live)));
            return Ok(Outcome::Absent);
        }
        if manner == Manner::Unmark {
            return self.unmark(object, &live).await;
        }
        if is_terminating(&live) {
            return Ok(Outcome::Going(live));
        }
        if let Some(why) = self.reason_to_leave_to_others(&live) {
            let outcome = self.unmark(object, &live).await?;
            self.warn(format!("{object} stays: {why}"));
            return Ok(outcome);
        }
        if manner.spares(&live) {
            if !manner.is_sweep() {
                self.warn(format!("{object} stays: it is annotated to be kept"));
            }
            return self.spare(object, &live, manner).await;
        }
        if kinds::is_container(&object.key())
            && let Some(why) = self.reason_to_keep(&live, manner.purges()).await?
        {
            self.warn(format!("{object} stays: {why}"));
            return self.spare(object, &live, manner).await;
        }
        // Another owner may be about to mark a shared object.
        let unchanged = object.namespace.is_none().then(|| version(&live));
        self.cluster.delete(object, uid(&live), unchanged).await?;
        Ok(Outcome::Going(live))
    }

    fn reason_to_leave_to_others(&self, live: &Value) -> Option<String> {
        if self.owner.others(live).is_empty() {
            annotation(live, marks::PREEXISTING).map(|_| "it was there before this instance".into())
        } else {
            Some(format!("it also {}", self.owner.describe_holder(live)))
        }
    }

    async fn unmark(&self, object: &ObjectRef, live: &Value) -> Result<Outcome, ClusterError> {
        let mut patch = marks::empty_patch(live);
        self.owner.unmark(&mut patch, live);
        ttl::release(&mut patch, live);
        self.drop_reference(&mut patch, live).await?;
        self.offer_to_helm(&mut patch, object, live);
        self.cluster.patch(object, &patch).await?;
        Ok(Outcome::Absent)
    }

    /// Has a patch make one of a chart's objects such that Helm takes it for its own, unless another instance has it too.
    fn offer_to_helm(&self, patch: &mut Value, object: &ObjectRef, live: &Value) {
        let owner = &self.owner;
        let is_rendered = |entry: &Recorded| entry.task == ChartTask::OBJECTS && entry.writer.is_some();
        let is_ours_alone = owner.others(live).is_empty() && annotation(live, marks::PREEXISTING).is_none();
        if owner.is_a_chart() && is_ours_alone && owner.inventory.get(&object.key()).is_some_and(is_rendered)
        {
            helm_marks::mark(patch, &owner.id);
            if let Some(entries) =
                managers::handed_to_helm(live, &owner.field_manager(object.namespace.is_some()))
            {
                set(patch, "/metadata", "managedFields", entries);
            }
        }
    }

    /// The object keeps the instance's name, so that an instance of this name can take it up again.
    async fn spare(&self, object: &ObjectRef, live: &Value, manner: Manner) -> Result<Outcome, ClusterError> {
        let mut patch = marks::empty_patch(live);
        self.drop_reference(&mut patch, live).await?;
        ttl::release(&mut patch, live);
        if matches!(manner, Manner::Uninstall { .. } | Manner::Bequeath)
            && self.owner.ownership(live) == Ownership::Ours
        {
            self.owner.release(&mut patch);
        }
        if matches!(manner, Manner::Uninstall { .. }) && kinds::is_claim(&object.key()) {
            claims::name_keeper(&mut patch, live, &self.owner);
        }
        if patch != marks::empty_patch(live) {
            self.cluster.patch(object, &patch).await?;
        }
        Ok(Outcome::Kept)
    }
}
