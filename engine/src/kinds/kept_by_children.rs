//! Works out which data a child's uninstall is going to keep, before the child is asked to uninstall.
//!
//! A child is forgotten as soon as its uninstall completes. If the parent's task is not running at that
//! moment, it never hears what the child has kept, and would delete generated values which that data needs.

use std::collections::BTreeSet;

use phaseline_plans::instance::{Instance, Note};
use phaseline_plans::names::ObjectRef;

use super::tree::descendants;
use super::{TaskContext, TaskError};
use crate::objects::{data, kinds};

/// Stores the forecast among what this removal has kept, and returns it.
pub(super) async fn forecast(context: &TaskContext, child: &str) -> Result<BTreeSet<ObjectRef>, TaskError> {
    if context.toolbox.cluster.is_none() {
        return Ok(BTreeSet::new());
    }
    let subtree = descendants(context, vec![child.to_owned()]).await?;
    let permissions = context.assignment.record.permissions;
    let mut forecast = BTreeSet::new();
    if !permissions.purge && !permissions.keep_objects {
        for instance in &subtree {
            forecast.extend(context.objects()?.data_of(&context.toolbox.owner(instance)).await?);
            forecast.extend(context.objects()?.data_among(instance.head.left_behind.clone()).await?);
        }
    }

    // An earlier uninstall, with other permissions, may have left a forecast that no longer holds.
    let mut outdated = kept_so_far(context, &context.latest());
    outdated.retain(|object| !forecast.contains(object) && is_data_of_any(object, &subtree));
    if !outdated.is_empty() {
        context.supervisor.commit(Note::NotKept(outdated)).await?;
    }
    if !forecast.is_empty() {
        context.supervisor.commit(Note::LeftByChild(forecast.iter().cloned().collect())).await?;
    }
    Ok(forecast)
}

/// Puts what the child says that it has `kept` in the place of the `forecast`.
pub(super) fn correct(context: &TaskContext, mut forecast: BTreeSet<ObjectRef>, kept: Vec<ObjectRef>) {
    for object in &kept {
        forecast.remove(object);
    }
    context.supervisor.tell(Note::LeftByChild(kept));
    context.supervisor.tell(Note::NotKept(forecast.into_iter().collect()));
}

/// What this task's removal has kept, according to the `latest` state of its instance.
pub(super) fn kept_so_far(context: &TaskContext, latest: &Instance) -> Vec<ObjectRef> {
    let obligation = latest.head.obligation(context.assignment.record.obligation);
    obligation.map(|obligation| obligation.kept.clone()).unwrap_or_default()
}

fn is_data_of_any(object: &ObjectRef, instances: &[Instance]) -> bool {
    let is_known_to = |instance: &Instance| data::is_known_to(object, &instance.inventory);
    !kinds::is_container(&object.key()) && instances.iter().any(is_known_to)
}
