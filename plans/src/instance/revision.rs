//! Revisions and run inputs: the record of what was asked for, and of what was applied.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Cause, Delta, Instance, Obligation, State, Work};
use crate::chart::Release;
use crate::names::InstanceId;
use crate::params::Values;
use crate::spec::Spec;
use crate::time::Time;
use crate::wants::Inputs;

/// This many of the latest revisions are always kept.
pub const KEPT_REVISIONS: u64 = 10;

/// One accepted change: the packages and the values. It never changes.
#[derive(Debug)]
pub struct Revision {
    pub number: u64,
    pub spec: Arc<Spec>,
    pub cause: Cause,
    /// Who asked for it, if they said.
    pub by: Option<String>,
    pub created_at: Time,
    /// The parameters that were set, changed or unset.
    pub changed: Vec<String>,
}

/// As much of a revision as a run needs.
#[derive(Clone, Debug)]
pub struct RevisionSpec {
    pub number: u64,
    pub spec: Arc<Spec>,
}

/// How a revision stands, or how it stood when a later one replaced it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum RevisionState {
    /// All its plans completed.
    Converged,
    /// One of its plans failed or was cancelled.
    Failed,
    /// It is the desired revision, and its plans have yet to complete.
    InProgress,
    /// A later revision replaced it before its plans had ended.
    Superseded,
}

/// What a run rendered with, beside its revision.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunInputs {
    pub revision: u64,
    pub started_at: Time,
    pub overrides: Values,
    /// The run ended without completing, so an object that it has recorded may never have been made.
    pub was_cut_short: bool,
    /// For a chart: what it has read from the cluster.
    pub release: Option<Arc<Release>>,
}

impl RunInputs {
    /// `spec` is that of the run's revision.
    pub fn with<'a>(&'a self, id: &'a InstanceId, spec: &'a Spec) -> Inputs<'a> {
        Inputs {
            overrides: &self.overrides,
            release: self.release.as_deref(),
            ..Inputs::new(id, spec, self.started_at)
        }
    }
}

impl Revision {
    pub fn numbered_spec(&self) -> RevisionSpec {
        RevisionSpec { number: self.number, spec: self.spec.clone() }
    }
}

impl RevisionSpec {
    /// The spec that a run with these one-run values sees.
    pub fn with(&self, overrides: &Values) -> Arc<Spec> {
        if overrides.is_empty() { self.spec.clone() } else { Arc::new(self.spec.with(overrides)) }
    }
}

impl From<State> for RevisionState {
    fn from(state: State) -> Self {
        match state {
            State::Converged => Self::Converged,
            State::Failed => Self::Failed,
            State::InProgress => Self::InProgress,
        }
    }
}

impl Instance {
    /// Makes `spec` the desired revision.
    pub(super) fn add_revision(
        &mut self,
        spec: Arc<Spec>,
        cause: Cause,
        by: Option<String>,
        now: Time,
        delta: &mut Delta,
    ) {
        self.add_revision_and_keep_all(spec, cause, by, now, delta);
        self.forget_what_is_unused(delta);
    }

    /// For a caller that has yet to queue work which needs something of the oldest revision.
    pub(super) fn add_revision_and_keep_all(
        &mut self,
        spec: Arc<Spec>,
        cause: Cause,
        by: Option<String>,
        now: Time,
        delta: &mut Delta,
    ) {
        let old = self.head.revision.clone();
        let ended_as = match self.head.state() {
            _ if self.head.converged_revision == Some(old.number) => RevisionState::Converged,
            State::Failed => RevisionState::Failed,
            State::Converged | State::InProgress => RevisionState::Superseded,
        };
        if ended_as == RevisionState::Converged {
            self.last_converged = Some(old.numbered_spec());
        }
        let changed = spec.edited_since(&old.spec.settings().set);
        let head = self.head_mut(delta);
        head.earlier_revisions.push(old.number);
        head.rolled_back = None;
        head.revision =
            Arc::new(Revision { number: old.number + 1, spec, cause, by, created_at: now, changed });
        delta.replaced_revisions.push((old, ended_as));
    }

    /// Whether `get revisions` shows a revision. Others are kept only because an object came from them.
    pub fn lists_revision(&self, number: u64) -> bool {
        number.saturating_add(KEPT_REVISIONS) > self.head.revision.number
            || self.head.converged_revision == Some(number)
    }

    /// Lets go of the inputs that no inventory entry names, and of the revisions that nothing needs.
    pub(super) fn forget_what_is_unused(&mut self, delta: &mut Delta) {
        let writers = self.inventory.entries().filter_map(|entry| entry.writer.as_ref());
        let mut named: BTreeSet<u64> = writers.map(|writer| writer.run).collect();
        // A chart's run can go on only with the release that it has rendered.
        named.extend(
            self.recent_runs.iter().filter(|record| record.release.is_some()).map(|record| record.run.id()),
        );
        let unused: Vec<u64> = self.inputs.keys().filter(|run| !named.contains(run)).copied().collect();
        for run in unused {
            Arc::make_mut(&mut self.inputs).remove(&run);
            delta.inputs.insert(run);
        }

        let mut needed: BTreeSet<u64> = self.inputs.values().map(|inputs| inputs.revision).collect();
        needed.extend(self.recent_runs.iter().map(|record| record.revision.number));
        needed.extend(self.head.obligations.iter().flat_map(Obligation::revisions).map(|it| it.number));
        let earlier = self.head.earlier_revisions.iter().copied();
        let (kept, forgotten): (Vec<_>, Vec<_>) =
            earlier.partition(|number| self.lists_revision(*number) || needed.contains(number));
        if !forgotten.is_empty() {
            self.head_mut(delta).earlier_revisions = kept;
            delta.forgotten_revisions.extend(forgotten);
        }
        self.forget_what_no_rollback_needs(delta);
    }

    /// No rollback can go to a revision before the first that is listed. A child's goes by its parent's.
    fn forget_what_no_rollback_needs(&mut self, delta: &mut Delta) {
        let head = self.head.clone();
        let own = head.earlier_revisions.iter().copied().find(|number| self.lists_revision(*number));
        let for_parent = head.parent_revisions.first().map(|(_, first_own)| first_own.saturating_sub(1));
        let first = for_parent.or(own).unwrap_or(head.revision.number);
        let is_being_undone = |revision: u64| {
            head.obligations
                .iter()
                .any(|it| matches!(&it.work, Work::Undo(undone) if undone.revision == revision))
        };
        self.forget_footprints(|(revision, _)| *revision <= first && !is_being_undone(*revision), delta);

        if head.converged_revision == Some(head.revision.number) && self.footprints.is_empty() {
            let operator = head.spec().operator();
            let dropped: Vec<_> =
                self.outputs.keys().filter(|task| operator.task(task).is_none()).cloned().collect();
            for task in dropped {
                Arc::make_mut(&mut self.outputs).remove(&task);
                delta.outputs.insert((None, task));
            }
        }
    }
}
