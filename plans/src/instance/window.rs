//! Which obligations wait for a window, and what runs in the meantime.
//!
//! A window decides only whether a run starts. One that has started goes on to its end, in its children too.

use super::agenda::Agenda;
use super::{Cause, Delta, Instance, Obligation, ObligationEvent, Progress, RevisionSpec, Role, Work};
use crate::operator::{DEPLOY, TaskSpec};
use crate::plan::Plan;
use crate::spec::Tree;
use crate::time::Time;

/// How an obligation stands to its instance's windows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timing {
    /// It needs a window if its plan is disruptive.
    #[default]
    Ordinary,
    /// It is part of an upgrade that nobody has asked for, so it needs one whatever its plan is.
    Automatic,
    /// It needs none. A person has said so, or it is part of a parent's run.
    Now,
}

impl Timing {
    /// The leave to start at once is for one try at one revision. After a failure, it is a person who goes on.
    pub(super) fn after(self, event: &ObligationEvent) -> Self {
        match (self, event) {
            (_, ObligationEvent::Fail { .. } | ObligationEvent::Abandon { .. })
            | (Self::Now, ObligationEvent::Restart) => Self::Ordinary,
            _ => self,
        }
    }
}

/// A tree of packages, and how it is about to change.
#[derive(Clone, Copy)]
struct Member<'a> {
    tree: &'a Tree,
    /// As it last converged. It is `None` if it has yet to be installed.
    before: Option<&'a Tree>,
    may_get_new_values: bool,
}

impl Member<'_> {
    /// Whether the plan is disruptive, or may have a descendant run one that is. What a child's values will be is
    /// not known before they are rendered, so any that come from a `parameterFile` may be new.
    fn is_disrupted_by(self, plan: &Plan) -> bool {
        let operator = &self.tree.operator;
        plan.is_disruptive
            || operator.uses_in(plan).any(|(_, task)| match &task.spec {
                TaskSpec::Child(call) => self.child(&task.name).is_some_and(|child| {
                    child.is_disrupted_by_a_change()
                        || call.plan.as_deref().is_some_and(|it| child.is_disrupted_by_name(it))
                }),
                TaskSpec::MoveChildren => self.has_a_disrupted_child(),
                _ => false,
            })
    }

    fn is_disrupted_by_name(self, plan: &str) -> bool {
        self.tree.operator.plans.get(plan).is_some_and(|plan| self.is_disrupted_by(plan))
    }

    fn has_a_disrupted_child(self) -> bool {
        self.tree.children.keys().filter_map(|task| self.child(task)).any(Member::is_disrupted_by_a_change)
    }

    fn is_disrupted_by_a_change(self) -> bool {
        let operator = &self.tree.operator;
        let Some(before) = self.before else { return self.is_disrupted_by_name(DEPLOY) };
        let moves = before != self.tree;
        let mut plans = Vec::new();
        if moves {
            plans.push(operator.upgrade_plan());
        }
        if moves || self.may_get_new_values {
            plans.push(operator.update_plan());
            plans.extend(operator.parameters.iter().filter_map(|parameter| parameter.trigger.as_deref()));
        }
        plans.into_iter().any(|plan| self.is_disrupted_by_name(plan))
            || (moves && self.has_a_disrupted_child())
            || self.tree.via.iter().any(|hop| Member { tree: hop, ..self }.is_disrupted_by_a_change())
    }

    fn child(&self, task: &str) -> Option<Self> {
        let Some(TaskSpec::Child(call)) = self.tree.operator.task(task).map(|task| &task.spec) else {
            return None;
        };
        // A parameter may enable the child, which is then installed.
        let may_be_new = self.may_get_new_values && call.enabling_parameter.is_some();
        let tree = self.tree.children.get(task)?;
        let before = self.before.and_then(|before| before.children.get(task)).map(|before| &**before);
        let child = Self {
            tree,
            before,
            may_get_new_values: self.may_get_new_values && call.parameter_file.is_some(),
        };
        Some(if may_be_new && child.is_disrupted_by_name(DEPLOY) {
            Self { before: None, ..child }
        } else {
            child
        })
    }
}

impl Instance {
    /// Whether the obligation may start only within a window, should the instance have any.
    pub(super) fn needs_a_window(&self, obligation: &Obligation) -> bool {
        let is_a_rollback = obligation.cause == Cause::Rollback || obligation.rollback.is_some();
        match obligation.timing {
            _ if is_a_rollback || matches!(obligation.work, Work::Follow(_)) => false,
            Timing::Now => false,
            Timing::Automatic => !self.head.policy.unattended.windows.is_empty(),
            Timing::Ordinary => self.is_disruptive(obligation),
        }
    }

    fn is_disruptive(&self, obligation: &Obligation) -> bool {
        let revision = self.revision_for(obligation);
        let converged = self.converged();
        let member = Member {
            tree: &revision.spec.tree,
            before: converged.as_ref().map(|converged| &*converged.spec.tree),
            may_get_new_values: converged
                .as_ref()
                .is_none_or(|converged| converged.number != revision.number),
        };
        let operator = revision.spec.operator();
        match obligation.work.plan(operator) {
            Some(plan) => member.is_disrupted_by(plan),
            // A required plan that the version lacks gives way to the plan for an update.
            None => {
                matches!(obligation.work, Work::Plan(_))
                    && member.is_disrupted_by_name(operator.update_plan())
            }
        }
    }

    /// Whether the desired revision has yet to be applied, because a plan for it needs a window.
    fn is_kept_from_its_revision(&self, other_than: &Obligation) -> bool {
        let has_not_begun =
            |it: &&Obligation| it.id != other_than.id && !it.is_hop() && it.progress.run().is_none();
        !self.head.policy.unattended.windows.is_empty()
            && self.head.required().filter(has_not_begun).any(|it| self.needs_a_window(it))
    }

    /// The obligation as it may start now, or `None` if it must wait for a window.
    ///
    /// A plan such as a backup goes past one that waits. It then runs on the last converged revision, so that it
    /// applies nothing of the change that has to wait.
    pub(super) fn within_the_windows(&self, obligation: &Obligation, now: Time) -> Option<Obligation> {
        let policy = &self.head.policy.unattended;
        let mut starting = obligation.clone();
        let is_named =
            obligation.role == Role::Named && obligation.work.is_history() && obligation.pinned.is_none();
        if is_named && self.is_kept_from_its_revision(obligation) {
            let has_the_plan =
                |converged: &RevisionSpec| obligation.work.plan(converged.spec.operator()).is_some();
            starting.pinned = self.converged().filter(has_the_plan);
            if starting.pinned.is_none() && obligation.timing != Timing::Now && !policy.is_open(now) {
                return None;
            }
        }
        let may_start = policy.windows.is_empty() || !self.needs_a_window(&starting) || policy.is_open(now);
        may_start.then_some(starting)
    }

    /// The obligations whose turn has come, and that wait for a window.
    pub fn waiting_for_a_window(&self, now: Time) -> impl Iterator<Item = &Obligation> {
        let has_windows = !self.head.policy.unattended.windows.is_empty();
        self.head
            .ready()
            .filter(move |obligation| has_windows && self.within_the_windows(obligation, now).is_none())
    }

    /// Once an automatic upgrade has begun, its other plans do not stop halfway for the window's closing.
    pub(super) fn go_on_with_the_upgrade(&mut self, delta: &mut Delta) {
        let obligations = self.head_mut(delta).obligations.iter_mut();
        for obligation in obligations.filter(|it| it.timing == Timing::Automatic && !it.is_hop()) {
            obligation.timing = Timing::Ordinary;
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
        let callers = self.caller.requests.clone();
        let first = self.caller.first_obligation;
        let is_concerned = |it: &Obligation| {
            let is_awaited = it.requests.iter().any(|number| callers.contains(number));
            match timing {
                Timing::Ordinary => false,
                Timing::Automatic => it.id >= first || it.role == Role::Upgrade,
                Timing::Now => it.id >= first || is_awaited,
            }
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
        let ends_the_route = !self.find(|it| it.is_hop() && waiting.contains(&it.id)).is_empty();
        self.drop_where(|it| {
            if it.is_hop() { ends_the_route } else { waiting.contains(&it.id) && !it.is_required() }
        });
        let known_from = self.instance.head.next_receipt;
        for id in self.find(|it| waiting.contains(&it.id) && matches!(it.progress, Progress::Queued { .. })) {
            self.edit(id, |it| it.on(ObligationEvent::Fail { shortfall: it.cancellation(), known_from }));
        }
    }
}
