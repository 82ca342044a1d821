//! Finds the workloads whose pods must restart because a ConfigMap or a Secret that they read has
//! changed, anywhere in the instance's tree.
//!
//! A workload that the run has yet to apply is left alone, so that it restarts once and not twice.

use std::collections::BTreeSet;

use phaseline_plans::instance::{Cause, Instance, Recorded};
use phaseline_plans::names::{ObjectKey, ObjectRef};
use phaseline_plans::operator::TaskSpec;
use phaseline_plans::run::Run;

use super::tree::{descendants, members, relatives};
use super::{TaskContext, TaskError};
use crate::base::sync::lock;
use crate::objects::{Awaited, Manner, kinds};

/// Restarts the readers of the objects that a task has just applied, and gives their rollouts.
pub(super) async fn after_apply(
    context: &TaskContext,
    applied: &BTreeSet<ObjectKey>,
) -> Result<Vec<Awaited>, TaskError> {
    if !applied.iter().any(kinds::is_configuration) {
        return Ok(Vec::new());
    }
    let _alone = context.instance_cache.coordination.hashes.write().await;
    restart_settled_readers(context, applied, None).await
}

/// Sees to it that the readers of objects that a task is about to remove restart when they are next applied.
/// They are not restarted now, because a pod that needs the data would not come back.
pub(super) async fn before_removal(
    context: &TaskContext,
    going: &[ObjectRef],
    manner: Manner,
) -> Result<(), TaskError> {
    let latest = context.latest();
    let mut lost: BTreeSet<_> = going.iter().map(ObjectRef::key).filter(kinds::is_configuration).collect();
    lost.retain(|key| latest.inventory.get(key).is_some());
    if lost.is_empty() {
        return Ok(());
    }
    let objects = context.objects()?;
    let run = latest.current().map_or(&context.assignment.record.run, |record| &record.run);
    for instance in &members(context).await? {
        let readers: Vec<_> = instance.inventory.notable().filter(|entry| reads(entry, &lost)).collect();
        for reader in readers.into_iter().filter(|reader| !going.contains(&reader.object)) {
            objects.note_loss_of_data(&reader.object, &context.toolbox.owner(instance)).await?;
            if matches!(manner, Manner::SwitchOff) && !is_to_come(run, &reader.task) {
                let caveat = "its pods keep the data that is switched off until a plan next applies it";
                objects.warn(format!("{}: {caveat}", reader.object));
            }
        }
    }
    Ok(())
}

/// The same as [`after_apply`], after a task has changed a child, whose family may read the rest of the tree's
/// configuration, and the other way round. It also waits for the rollouts.
pub(super) async fn after_child(
    context: &TaskContext,
    child: &str,
    child_ran: bool,
) -> Result<(), TaskError> {
    let assignment = &context.assignment;
    if context.toolbox.cluster.is_none() {
        return Ok(());
    }
    let mut awaited = Vec::new();
    {
        let _alone = context.instance_cache.coordination.hashes.write().await;
        let ticket = assignment.ticket;
        lock(&context.instance_cache.checked_for_restarts).retain(|(run, _)| *run == ticket.run);
        lock(&context.instance_cache.checked_for_restarts).insert((ticket.run, ticket.slot));

        let subtree = descendants(context, vec![child.to_owned()]).await?;
        let own = configuration(&subtree);
        let mut consumed = subtree.iter().flat_map(|it| it.inventory.notable()).flat_map(|it| &it.consumes);
        if consumed.any(|(_, keys)| keys.iter().any(|key| !own.contains(key))) {
            let latest = context.latest();
            let mut family = descendants(context, latest.head.children.clone()).await?;
            family.push(latest);
            let others = &configuration(&family) - &own;
            for instance in &subtree {
                awaited.extend(restart(context, instance, |entry| reads(entry, &others)).await?);
            }
        }
        // In a new family, pods wait for the child's configuration, so they start with the right data.
        let is_new = assignment.record.cause == Cause::Install && !assignment.record.permissions.adopt;
        if child_ran && !is_new && !own.is_empty() {
            awaited.extend(restart_settled_readers(context, &own, Some(child)).await?);
        }
    }
    Ok(context.objects()?.until_healthy(awaited).await?)
}

/// Restarts the workloads of the tree that read one of the `changed` objects, except those that this run has
/// yet to apply or to reach. The caller holds the lock on the hashes.
async fn restart_settled_readers(
    context: &TaskContext,
    changed: &BTreeSet<ObjectKey>,
    except_child: Option<&str>,
) -> Result<Vec<Awaited>, TaskError> {
    let latest = context.latest();
    let run = latest.current().map_or(&context.assignment.record.run, |record| &record.run);
    let is_settled = |entry: &Recorded| {
        let was_applied = entry.consumes.as_ref().is_some_and(|(applied_by, _)| *applied_by == run.id());
        was_applied || !is_to_come(run, &entry.task)
    };
    let is_stale = |entry: &Recorded| {
        reads(entry, changed) && !changed.contains(&entry.object.key()) && is_settled(entry)
    };
    let mut awaited = restart(context, &latest, is_stale).await?;

    let mut children = latest.head.children.clone();
    if !children.is_empty() {
        let mut passed_over = children_to_come(context, run);
        passed_over.extend(latest.head.dropped_children(&run.spec));
        children.retain(|name| !passed_over.contains(name) && Some(&**name) != except_child);
    }
    let mut others = descendants(context, children).await?;
    if !is_awaited_by_the_parent(context) {
        others.extend(relatives(context).await?);
    }
    for instance in others {
        awaited.extend(restart(context, &instance, |entry| reads(entry, changed)).await?);
    }
    Ok(awaited)
}

/// A parent that has asked for the run sees to the rest of the tree afterwards, in [`after_child`].
fn is_awaited_by_the_parent(context: &TaskContext) -> bool {
    let head = &context.assignment.instance.head;
    let Some(obligation) = head.obligation(context.assignment.record.obligation) else { return false };
    let mut receipts = head.receipts.iter().filter(|receipt| obligation.requests.contains(&receipt.number));
    receipts.any(|receipt| receipt.parent_run.is_some())
}

fn is_to_come(run: &Run, task: &str) -> bool {
    run.plan.slots().any(|slot| run.task(slot).name == task && run.is_sure_to_come(slot))
}

/// The children for which a task of this run will yet call [`after_child`].
fn children_to_come(context: &TaskContext, run: &Run) -> BTreeSet<String> {
    let checked = lock(&context.instance_cache.checked_for_restarts);
    let mut names = BTreeSet::new();
    for slot in run.plan.slots() {
        let task = run.task(slot);
        let is_open = run.is_sure_to_come(slot) && !checked.contains(&(run.id(), slot));
        if is_open && let TaskSpec::Child(child) = &task.spec {
            names.extend(run.spec.tree.child(context.instance(), task, child).map(|(name, _)| name));
        }
    }
    names
}

fn reads(workload: &Recorded, objects: &BTreeSet<ObjectKey>) -> bool {
    let consumed = workload.consumes.iter().flat_map(|(_, keys)| keys);
    !workload.leftover && consumed.into_iter().any(|key| objects.contains(key))
}

fn configuration(instances: &[Instance]) -> BTreeSet<ObjectKey> {
    let entries = instances.iter().flat_map(|instance| instance.inventory.entries());
    entries.map(|entry| entry.object.key()).filter(kinds::is_configuration).collect()
}

async fn restart(
    context: &TaskContext,
    instance: &Instance,
    is_stale: impl Fn(&Recorded) -> bool,
) -> Result<Vec<Awaited>, TaskError> {
    let stale: Vec<_> = instance.inventory.notable().filter(|entry| is_stale(entry)).collect();
    let mut awaited = Vec::new();
    for entry in stale {
        awaited.extend(context.objects()?.restart(&entry.object, &context.toolbox.owner(instance)).await?);
    }
    Ok(awaited)
}
