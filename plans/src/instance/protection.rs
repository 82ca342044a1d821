//! Which run a later change must not stop: that of a plan with `supersede: false`, or one that may be waiting
//! for such a plan in a descendant. The change then queues behind it, as a hop.

use super::{Instance, RunRecord};
use crate::operator::{DEPLOY, TaskSpec};
use crate::run::{Ending, RunState};
use crate::spec::Tree;

impl Instance {
    /// The run of a plan with `supersede: false` that has begun, and that later changes queue behind.
    pub fn protected_run(&self) -> Option<&RunRecord> {
        self.unfinished_runs().find(|record| {
            let header = record.run.header();
            let goes_on = match header.state {
                RunState::Pending => header.round > 0,
                RunState::Active | RunState::CleaningUp(Ending::Complete) => true,
                RunState::Stopping(_) | RunState::CleaningUp(_) | RunState::Finished { .. } => false,
            };
            goes_on && (record.run.plan.is_protected || self.may_wait_for_a_protected_child(record))
        })
    }

    /// Whether an open task of the run drives a child that may run such a plan. Stopping the run would stop
    /// that plan too.
    fn may_wait_for_a_protected_child(&self, record: &RunRecord) -> bool {
        let tree = &record.run.spec.tree;
        let is_new = self.head.converged_revision.is_none();
        record.run.open_slots().map(|slot| record.run.task(slot)).any(|task| match &task.spec {
            TaskSpec::Child(call) => tree
                .children
                .get(&task.name)
                .is_some_and(|child| may_run_protected(child, is_new, call.plan.as_deref())),
            TaskSpec::MoveChildren => {
                tree.children.values().any(|child| may_run_protected(child, is_new, None))
            }
            _ => false,
        })
    }
}

/// Whether a child, or one of its descendants, may run a plan with `supersede: false`. The child is installed
/// if it `is_new`, and otherwise changed. It is then asked for the plan `triggered`, if there is one.
fn may_run_protected(tree: &Tree, is_new: bool, triggered: Option<&str>) -> bool {
    let operator = &tree.operator;
    let mut names = Vec::from_iter(triggered);
    if is_new {
        names.push(DEPLOY);
    } else {
        names.extend([operator.upgrade_plan(), operator.update_plan()]);
        names.extend(operator.parameters.iter().filter_map(|parameter| parameter.trigger.as_deref()));
    }
    names.into_iter().any(|name| operator.plans.get(name).is_some_and(|plan| plan.is_protected))
        || tree.children.values().any(|child| may_run_protected(child, is_new, None))
}
