//! Foresees whether an obligation's run would be disruptive, in its own instance or in a descendant.
//!
//! A run that is foreseen to be waits before it starts, and so holds up nothing. What is not foreseen is caught by the
//! child, which then waits for the window in the middle of its parent's run.

use super::{Cause, Instance, Obligation, Work};
use crate::operator::{CLEANUP, DEPLOY, TaskSpec};
use crate::plan::Plan;
use crate::spec::Tree;

impl Instance {
    pub(super) fn is_disruptive(&self, obligation: &Obligation) -> bool {
        let revision = self.revision_for(obligation);
        let converged = self.converged();
        let member = Member {
            tree: &revision.spec.tree,
            before: converged.as_ref().map(|converged| &*converged.spec.tree),
            may_get_new_values: converged
                .as_ref()
                .is_none_or(|converged| converged.number != revision.number),
        };
        let runs_cleanups = !obligation.permissions.skip_cleanup && !obligation.permissions.keep_objects;
        if obligation.cause == Cause::Uninstall
            && runs_cleanups
            && has_a_child_with_a_disruptive_cleanup(member.tree)
        {
            return true;
        }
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
}

fn has_a_child_with_a_disruptive_cleanup(tree: &Tree) -> bool {
    tree.children.values().any(|child| {
        child.operator.plans.get(CLEANUP).is_some_and(|plan| plan.is_disruptive)
            || has_a_child_with_a_disruptive_cleanup(child)
    })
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
