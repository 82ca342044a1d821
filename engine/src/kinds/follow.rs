//! Holds an upgrade back until that of the instance which it depends on has completed.

use phaseline_plans::instance::{Instance, Leader, Life, State, Work};
use phaseline_plans::version::Listing;
use phaseline_plans::version::relations::objection;

use super::{TaskContext, TaskError, TaskKind};

pub(super) struct FollowKind;

impl TaskKind for FollowKind {
    type Spec = ();

    async fn run(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        let Work::Follow(leader) = &context.assignment.record.work else { return Ok(()) };
        context.waiting(format!("instance {} is upgraded first", leader.name));
        let id = context.instance().sibling(&leader.name);
        let ended = context.family.run_until(&id, |instance| instance.head.convergence().is_some()).await;
        let own = &context.assignment.instance.head.destination().operator().listing;
        match reason_not_to_follow(leader, ended.map_err(TaskError::outage)?, own) {
            None => Ok(()),
            Some(reason) => Err(TaskError::fatal(format!("instance {} {reason}", leader.name))),
        }
    }
}

fn reason_not_to_follow(leader: &Leader, instance: Option<Instance>, own: &Listing) -> Option<String> {
    let Some(Instance { head, .. }) = instance.filter(|instance| instance.head.life == Life::Installed)
    else {
        return Some("has gone".into());
    };
    if head.state() != State::Converged {
        return Some("has not completed its upgrade; retry that first".into());
    }
    let reached = &head.spec().operator().listing;
    if let Some(rule) = objection(own, reached) {
        return Some(format!("has stopped at {}, and {own} {rule}", reached.version));
    }
    let has_stayed = leader.leaves.as_ref() == Some(&head.spec().tree.digest());
    has_stayed.then(|| format!("has stayed at {}", reached.version))
}
