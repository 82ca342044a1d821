//! Holds an upgrade back until that of the instance which it depends on has completed.

use phaseline_plans::instance::{Instance, Work};
use phaseline_plans::version::relations::objection;

use super::{TaskContext, TaskError, TaskKind};

pub(super) struct FollowKind;

impl TaskKind for FollowKind {
    type Spec = ();

    async fn run(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        let Work::Follow(leader) = &context.entry.order.work else { return Ok(()) };
        context.waiting(format!("instance {leader} is upgraded first"));
        let own = &context.instance.head.destination().operator().listing;
        let verdict = |instance: Option<&Instance>| match instance {
            None => Some(Some("has gone".to_owned())),
            Some(instance) if !instance.head.is_moving() => {
                let other = &instance.head.spec.operator().listing;
                Some(
                    objection(own, other)
                        .map(|rule| format!("has stopped at {}, and {own} {rule}", other.version)),
                )
            }
            Some(instance) => (!instance.has_work())
                .then(|| Some("has not completed its upgrade; retry that first".to_owned())),
        };
        let mut view =
            context.scheduler.drive(&context.instance().sibling(leader)).await.map_err(TaskError::outage)?;
        match view.until(verdict).await.map_err(TaskError::outage)? {
            Some(None) => Ok(()),
            Some(Some(why)) => Err(TaskError::fatal(format!("instance {leader} {why}"))),
            None => Err(TaskError::outage(format!("instance {leader} has stopped running"))),
        }
    }
}
