//! The engine's own task that begins a rollback after a failure, under the policy `rollback`.
//!
//! The instance itself knows only its own irreversible steps. This task looks at those of its descendants
//! first, so that nothing is rolled back halfway.

use phaseline_plans::instance::{Instance, Note};

use super::tree::descendants;
use super::{TaskContext, TaskError, TaskKind};

pub(super) struct RemedyKind;

impl TaskKind for RemedyKind {
    type Spec = ();

    async fn run(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        let instance = &context.assignment.instance;
        let Some(target) = instance.head.converged_revision else { return Ok(()) };
        let family = descendants(context, instance.head.children.clone()).await?;
        let mut open: Vec<(&Instance, u64)> = vec![(instance, target)];
        while let Some((member, target)) = open.pop() {
            if let Err(refusal) = member.check_reversible(target) {
                return context.supervisor.commit(Note::NoRollback(refusal.to_string())).await;
            }
            let children = family.iter().filter(|child| child.head.parent() == Some(&member.head.id.name));
            open.extend(children.map(|child| (child, child.head.revision_under(target))));
        }
        context.supervisor.commit(Note::RollBack).await
    }

    async fn preview(&self, (): &(), _: &TaskContext) -> Result<(), TaskError> {
        Ok(())
    }
}
