//! Which obligations wait for a window, and what runs in the meantime.
//!
//! A window decides only whether a run starts. One that has started goes on to its end, in its children too.

use std::collections::BTreeSet;

use super::agenda::Agenda;
use super::{Cause, Delta, Instance, Obligation, ObligationEvent, Progress, RevisionSpec, Role, Work};
use crate::operator::{Task, TaskSpec};
use crate::time::Time;
use crate::unattended::Unattended;

/// How an obligation stands to its instance's windows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timing {
    /// It needs a window if its plan is disruptive.
    #[default]
    Ordinary,
    /// It is part of an upgrade that nobody has asked for, so it needs one whatever its plan is.
    Automatic,
    /// It needs none: a person has said so, or its run or its parent's has started within one.
    Now,
}

impl Timing {
    /// The timing after an event. `--now` holds for one try at one revision, so a failure or a restart ends
    /// it. An automatic upgrade that has failed is no longer automatic, since only a person can retry it.
    pub(super) fn after(self, event: &ObligationEvent) -> Self {
        match (self, event) {
            (_, ObligationEvent::Fail { .. } | ObligationEvent::Abandon { .. })
            | (Self::Now, ObligationEvent::Restart) => Self::Ordinary,
            _ => self,
        }
    }
}

impl Instance {
    /// Whether the obligation may start only within a window, should the instance have any.
    pub(super) fn needs_a_window(&self, obligation: &Obligation) -> bool {
        match obligation.timing {
            _ if self.ignores_windows(obligation) || matches!(obligation.work, Work::Follow(_)) => false,
            Timing::Automatic => self.has_windows(),
            Timing::Ordinary | Timing::Now => self.is_disruptive(obligation),
        }
    }

    fn has_windows(&self) -> bool {
        !self.head.policy.unattended.windows.is_empty()
    }

    /// Whether the obligation may start at any time. A rollback's plan may, unless a later change has it run
    /// on other values.
    fn ignores_windows(&self, obligation: &Obligation) -> bool {
        let rolls_back = obligation.rollback.is_some() && self.head.revision.cause == Cause::Rollback;
        obligation.timing == Timing::Now
            || rolls_back
            || matches!(obligation.work, Work::Undo(_) | Work::Remedy)
    }

    /// Whether a run may have the instance's children start disruptive plans at any time.
    pub fn frees_children_from_windows(&self, obligation: u64) -> bool {
        !self.has_windows() || self.head.obligation(obligation).is_none_or(|it| self.ignores_windows(it))
    }

    /// The plans of the desired revision that need a window, and have not begun on it.
    fn changes_needing_a_window(&self) -> impl Iterator<Item = &Obligation> {
        let has_not_begun = |it: &Obligation| match &it.begun_on {
            Some(revision) => revision.number != self.head.revision.number && !it.is_running(),
            None => it.progress.run().is_none(),
        };
        self.head.required().filter(move |it| {
            self.has_windows() && !it.is_hop() && has_not_begun(it) && self.needs_a_window(it)
        })
    }

    /// While a change needs a window: the latest revision that has reached the cluster, in whole or in part.
    pub(super) fn revision_before_the_window(&self) -> Option<RevisionSpec> {
        self.changes_needing_a_window().next()?;
        let begun = self.head.required().filter_map(|it| it.begun_on.clone());
        begun.chain(self.converged()).max_by_key(|revision| revision.number)
    }

    /// Whether the instance has windows, and owes an upgrade whose plan has never started on the desired version.
    pub(super) fn has_an_unstarted_upgrade_and_windows(&self) -> bool {
        let has_started = |it: &Obligation| {
            let is_of_this_version = |revision: &RevisionSpec| revision.spec.tree == self.head.spec().tree;
            it.progress.run().is_some() || it.begun_on.as_ref().is_some_and(is_of_this_version)
        };
        let is_an_upgrades_plan = |it: &Obligation| {
            it.role == Role::Upgrade && it.rollback.is_none() && matches!(it.work, Work::Plan(_))
        };
        self.has_windows()
            && self.head.required().any(|it| it.is_owed() && is_an_upgrades_plan(it) && !has_started(it))
    }

    /// The tasks of the obligation's plan that write objects.
    fn writing_tasks(&self, obligation: &Obligation) -> BTreeSet<&str> {
        let operator = self.head.spec().operator();
        let tasks = obligation.work.plan(operator).into_iter().flat_map(|plan| operator.uses_in(plan));
        let writes = |task: &&Task| {
            matches!(
                task.spec,
                TaskSpec::Apply(_) | TaskSpec::Delete(_) | TaskSpec::Toggle(_) | TaskSpec::Child(_)
            )
        };
        tasks.map(|(_, task)| task).filter(writes).map(|task| task.name.as_str()).collect()
    }

    /// Whether the obligation's plan shares a task that writes objects with a plan that waits for a window.
    fn overlaps_a_change_needing_a_window(&self, obligation: &Obligation) -> bool {
        let own = self.writing_tasks(obligation);
        self.changes_needing_a_window().any(|other| !self.writing_tasks(other).is_disjoint(&own))
    }

    /// Whether the objects of the obligation's plan have the desired revision already, because another change
    /// has gone past the waiting one. Running the plan on an earlier revision would set them back.
    fn has_the_desired_revision_already(&self, obligation: &Obligation) -> bool {
        let tasks = self.writing_tasks(obligation);
        let mut entries = self.inventory.entries().filter(|entry| tasks.contains(&*entry.task));
        let desired = self.head.revision.number;
        entries.any(|entry| entry.writer.as_ref().is_some_and(|writer| writer.revision == desired))
            && !self.overlaps_a_change_needing_a_window(obligation)
    }

    /// Whether the obligation is for a plan such as a backup, which needs a pin so that it applies nothing of a
    /// change that waits for a window.
    pub(super) fn goes_past_a_waiting_change(&self, obligation: &Obligation) -> bool {
        !obligation.is_required()
            && obligation.work.is_in_history()
            && obligation.pinned.is_none()
            && self.changes_needing_a_window().next().is_some()
            && !self.has_the_desired_revision_already(obligation)
    }

    /// The revision to pin such an obligation to, unless that revision lacks its plan.
    pub(super) fn revision_to_go_past_on(&self, obligation: &Obligation) -> Option<RevisionSpec> {
        let has_the_plan = |earlier: &RevisionSpec| obligation.work.plan(earlier.spec.operator()).is_some();
        self.revision_before_the_window().filter(has_the_plan)
    }

    /// The obligation in the form in which it may start now, or `None` if it must wait for a window.
    ///
    /// A plan such as a backup goes past a change that waits. It is then pinned to an earlier revision, so that it
    /// applies nothing of that change.
    pub(super) fn as_it_may_start(&self, obligation: &Obligation, now: Time) -> Option<Obligation> {
        let mut starting = obligation.clone();
        if !self.has_windows() {
            return Some(starting);
        }
        let mut would_apply_too_much = false;
        if obligation.is_required() {
            would_apply_too_much = self.overlaps_a_change_needing_a_window(obligation);
        } else if self.goes_past_a_waiting_change(obligation) {
            starting.pinned = self.revision_to_go_past_on(obligation);
            would_apply_too_much = starting.pinned.is_none();
        }
        let must_wait =
            (would_apply_too_much && !self.ignores_windows(obligation)) || self.needs_a_window(&starting);
        (!must_wait || self.head.policy.unattended.is_open(now)).then_some(starting)
    }

    /// The obligations whose turn has come, and that wait for a window.
    pub fn waiting_for_a_window(&self, now: Time) -> impl Iterator<Item = &Obligation> {
        self.head
            .ready()
            .filter(move |obligation| self.has_windows() && self.as_it_may_start(obligation, now).is_none())
    }

    /// Sees to it that the closing of the window stops nothing halfway: neither the children of a run that has
    /// just started, nor the other plans of its automatic upgrade.
    pub(super) fn note_start_for_the_windows(&mut self, started: &Obligation, now: Time, delta: &mut Delta) {
        if !self.has_windows() {
            return;
        }
        let is_open = self.head.policy.unattended.is_open(now);
        let revision = self.revision_for(started);
        let begins_an_upgrade = started.timing == Timing::Automatic && started.role == Role::Upgrade;
        // A plan that goes past a waiting change does not bring that change's values to the cluster.
        let brings_its_revision =
            self.is_disruptive(started) || self.changes_needing_a_window().all(|it| it.id == started.id);
        for obligation in &mut self.head_mut(delta).obligations {
            if begins_an_upgrade && obligation.timing == Timing::Automatic && !obligation.is_hop() {
                obligation.timing = Timing::Ordinary;
            }
            if obligation.id == started.id && is_open {
                obligation.timing = Timing::Now;
            }
            if obligation.id == started.id
                && brings_its_revision
                && obligation.is_required()
                && matches!(obligation.work, Work::Plan(_))
            {
                obligation.begun_on = Some(revision.clone());
            }
        }
    }

    /// Gives a child the windows of its root.
    pub(super) fn inherit_windows(&mut self, root: &Unattended, delta: &mut Delta) {
        let inherited = root.windows_alone();
        if inherited != self.head.policy.unattended {
            self.head_mut(delta).policy.unattended = inherited;
        }
    }

    /// For a dry run, which shows what would happen once a window is open.
    pub fn forget_windows(&mut self, delta: &mut Delta) {
        self.head_mut(delta).policy.unattended.windows.clear();
    }
}

impl Agenda<'_> {
    /// Gives the work that the caller waits for a timing. Only the caller's own upgrade becomes automatic.
    pub fn set_timing(&mut self, timing: Timing) {
        let first = self.caller.first_obligation;
        let is_concerned = |it: &Obligation| match timing {
            Timing::Ordinary => false,
            Timing::Automatic => it.id >= first || it.role == Role::Upgrade,
            Timing::Now => it.id >= first || self.caller.waits_for(it),
        };
        for id in self.find(|it| it.is_waiting() && it.timing != timing && is_concerned(it)) {
            self.edit(id, |obligation| obligation.timing = timing);
        }
    }

    /// Gives the plans that a hop has called for the timing of that hop. `first_new` is the id of the first of them.
    pub fn pass_on_the_timing(&mut self, timing: Timing, first_new: u64) {
        for id in self.find(|it| it.id >= first_new) {
            self.edit(id, |obligation| obligation.timing = timing);
        }
    }

    /// Whether a change that superseded a disruptive run would leave its work half done until the next window.
    pub fn would_leave_a_run_halfway(&self) -> bool {
        let instance = &*self.instance;
        let goes_on = |it: &Obligation| {
            instance
                .unfinished_runs()
                .any(|record| record.obligation == it.id && !record.run.is_failing_or_cancelled())
        };
        !self.caller.is_for_now
            && !instance.head.policy.unattended.is_open(self.now)
            && instance.head.required().any(|it| it.is_running() && goes_on(it) && instance.is_disruptive(it))
    }

    /// Cancels what waits for a window. Required work then stands failed, as after any cancel.
    pub fn cancel_what_waits_for_a_window(&mut self) {
        let waiting: Vec<u64> = self.instance.waiting_for_a_window(self.now).map(|it| it.id).collect();
        let ends_the_route = self.any(|it| it.is_hop() && waiting.contains(&it.id));
        self.drop_where(|it| {
            if it.is_hop() { ends_the_route } else { waiting.contains(&it.id) && !it.is_required() }
        });

        for id in self.find(|it| waiting.contains(&it.id) && matches!(it.progress, Progress::Queued { .. })) {
            self.fail_as_cancelled(id);
        }
    }
}
