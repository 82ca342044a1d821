//! Finds the objects that a converged instance has lost since, so that `apply` does not call it done.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::names::{InstanceId, ObjectRef};
use phaseline_plans::operator::{DEPLOY, UPGRADE};

use crate::base::cluster::ClusterError;
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::base::json::is_terminating;
use crate::objects::kinds::is_job;
use crate::objects::{CALLS_AT_ONCE, compare};
use crate::scheduler::Scheduler;

const MOST_NAMED: usize = 5;

/// Fails if an object that `deploy` applies is gone, is going or is somebody else's, in the instance or in a
/// descendant. It repairs nothing, since a database that came back on a new and empty claim would pass for healthy.
pub(super) async fn check_for_losses(scheduler: &Scheduler, id: &InstanceId) -> Result<(), Error> {
    let mut lost = Vec::new();
    let mut remedy = None;
    for instance in scheduler.family(id).await? {
        let Some(cluster) = scheduler.cluster_of(&instance) else { continue };
        let owner = scheduler.toolbox.owner(&instance);
        let operator = instance.head.spec().operator();
        let deployed: BTreeSet<&str> = operator.tasks_of_deploy().map(|task| &*task.name).collect();
        let if_lost = async |object: ObjectRef| {
            let live = compare::read(&*cluster, &owner, &object).await?;
            Ok::<_, ClusterError>(match live {
                None => Some(object.to_string()),
                Some(live) if !owner.may_change(&live) => Some(format!(
                    "{object} (one of that name is there, and {})",
                    owner.describe_holder(&live)
                )),
                Some(live) if is_terminating(&live) => Some(format!("{object} (it is being deleted)")),
                Some(_) => None,
            })
        };
        let mut looks = Vec::new();
        for entry in instance.inventory.in_order() {
            if instance.maintains(entry) && deployed.contains(&*entry.task) && !is_job(&entry.object.key()) {
                looks.push(if_lost(entry.object.clone()));
            }
        }
        let found: Vec<_> = stream::iter(looks).buffered(CALLS_AT_ONCE).try_collect().await?;
        lost.extend(found.into_iter().flatten());
        if !lost.is_empty() && remedy.is_none() {
            let plan = if operator.chart.is_some() { UPGRADE } else { DEPLOY };
            remedy =
                Some(format!("plan trigger {} -n {} --name {plan}", instance.head.id.name, id.namespace));
        }
    }
    let Some(remedy) = remedy else { return Ok(()) };
    if lost.len() > MOST_NAMED {
        let others = lost.split_off(MOST_NAMED).len();
        lost.push(format!("and {others} more"));
    }
    let message =
        format!("objects have gone from the cluster: {}; `{remedy}` applies them again", lost.join(", "));
    Err(Refusal::new(RefusalKind::Other, message).into())
}
