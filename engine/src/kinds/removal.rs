//! The steps of the engine's own plans, `uninstall` and `prune`.
//!
//! Most objects go first, and then the children. Namespaces and CRDs go last, since the children's objects
//! may be in them, and volumes too. So do an uninstall's generated values, since only then is it known whether any data stays.
//! If a child has a custom resource with a finalizer, the instance's workloads wait for the children too.

use std::collections::BTreeSet;

use phaseline_plans::instance::{Action, Cause, Note, Permissions, Refusal, Request, Work};
use phaseline_plans::names::ObjectRef;
use phaseline_plans::operator::Removal;

use super::inheritance::{self, GeneratedValues};
use super::parent::{ask, outcome, refused_by, withdraw_from_all};
use super::{TaskContext, TaskError, TaskKind, finalizers, kept_by_children, replacements};
use crate::base::sync::heavy;
use crate::objects::kinds::Wave;
use crate::objects::{Manner, generated, helm, kinds};

pub(super) struct RemovalKind;

impl TaskKind for RemovalKind {
    type Spec = Removal;

    async fn run(&self, step: &Removal, context: &TaskContext) -> Result<(), TaskError> {
        match step {
            Removal::Objects => {
                warn_of_unfinished_adoption(context);
                let mut objects = ordinary_objects(context);
                if !uninstalls(context) {
                    replacements::spare_the_needed(context, &mut objects).await?;
                }
                if !objects.is_empty() && must_outlast_the_children(context).await? {
                    objects.retain(|object| kinds::wave(&object.key()) >= Wave::Custom);
                }
                remove(context, objects, manner(context)).await
            }
            Removal::Children => {
                remove_children(context).await?;
                remove_what_outlasted_the_children(context).await?;
                report_what_children_left_earlier(context).await
            }
            Removal::Namespaces => {
                if uninstalls(context) {
                    let mut objects = unwanted(context);
                    objects.retain(|object| waits_for_the_data(context, object));
                    let manner = match inheritance::prepare(context, &mut objects).await? {
                        GeneratedValues::Stay => Manner::Bequeath,
                        GeneratedValues::GoWithTheRest => manner(context),
                    };
                    remove(context, objects, manner).await?;
                    remove(context, hooks_that_stay(context), Manner::Bequeath).await?;
                    settle_helms_records(context).await?;
                }
                let mut containers = unwanted(context);
                containers.retain(|object| kinds::is_container(&object.key()));
                let occupied = take_occupied(context, &mut containers).await?;
                remove(context, containers, manner(context)).await?;
                if uninstalls(context) {
                    remove(context, occupied, Manner::Bequeath).await
                } else {
                    context.supervisor.tell(Note::Kept(occupied));
                    Ok(())
                }
            }
        }
    }

    async fn stop(&self, step: &Removal, context: &TaskContext) -> Result<(), TaskError> {
        if *step == Removal::Children { withdraw_from_all(context).await } else { Ok(()) }
    }
}

fn uninstalls(context: &TaskContext) -> bool {
    // A chart's `cleanup` removes the objects itself, between its hooks.
    let record = &context.assignment.record;
    record.work == Work::Uninstall || (record.cause == Cause::Uninstall && record.work != Work::Prune)
}

fn warn_of_unfinished_adoption(context: &TaskContext) {
    if context.assignment.instance.head.has_dropped_adoption && manner(context) != Manner::Unmark {
        context.warn(
            "the adoption had not finished, and whatever it had not reached stays in the cluster; \
             to remove that, run install --adopt to its end and uninstall again",
        );
    }
}

fn manner(context: &TaskContext) -> Manner {
    let Permissions { purge, keep_objects, .. } = context.assignment.record.permissions;
    match uninstalls(context) {
        true if keep_objects => Manner::Unmark,
        true => Manner::Uninstall { purge },
        false => Manner::Prune { purge },
    }
}

/// Everything, for an uninstall; what is left over, for a prune.
fn unwanted(context: &TaskContext) -> Vec<ObjectRef> {
    let instance = &context.assignment.instance;
    let mut objects: Vec<_> =
        instance.inventory.in_order().into_iter().map(|entry| entry.object.clone()).collect();
    if !uninstalls(context) {
        let leftovers = heavy(|| instance.leftovers(context.assignment.spec()));
        objects.retain(|object| leftovers.contains(&object.key()));
    }
    let staying = hooks_that_stay(context);
    objects.retain(|object| !staying.contains(object));
    objects
}

/// As with Helm, a chart's hooks outlast it unless their own policies have deleted them.
fn hooks_that_stay(context: &TaskContext) -> Vec<ObjectRef> {
    let assignment = &context.assignment;
    let operator = assignment.spec().operator();
    if operator.chart.is_none() || manner(context) != (Manner::Uninstall { purge: false }) {
        return Vec::new();
    }
    let hooks = assignment.instance.inventory.entries().filter(|entry| operator.is_hook(&entry.task));
    hooks.map(|entry| entry.object.clone()).collect()
}

/// If the instance began as a Helm release, Helm gets its records back with the objects, or they go with them.
async fn settle_helms_records(context: &TaskContext) -> Result<(), TaskError> {
    let head = &context.assignment.instance.head;
    if head.spec().seed.inherited.helm_revision.is_none() {
        return Ok(());
    }
    let cluster = &**context.cluster()?;
    if manner(context) == Manner::Unmark {
        Ok(helm::return_records(cluster, &head.id, head.revision.number > 1).await?)
    } else {
        Ok(helm::delete_records(cluster, &head.id).await?)
    }
}

/// Those that need not wait for the last step.
fn ordinary_objects(context: &TaskContext) -> Vec<ObjectRef> {
    let mut objects = unwanted(context);
    objects.retain(|object| !kinds::is_container(&object.key()) && !waits_for_the_data(context, object));
    objects
}

async fn must_outlast_the_children(context: &TaskContext) -> Result<bool, TaskError> {
    let assignment = &context.assignment;
    let head = &assignment.instance.head;
    let leaving = match manner(context) {
        Manner::Unmark => return Ok(false),
        Manner::Uninstall { .. } => head.children.clone(),
        _ => head.dropped_children(assignment.spec()).into_iter().collect(),
    };
    finalizers::any_goes_with_the_children(context, leaving).await
}

/// Removes the ordinary objects that the first step has left in place for the children's sake. Those that it
/// has reported as kept stay.
async fn remove_what_outlasted_the_children(context: &TaskContext) -> Result<(), TaskError> {
    let kept: BTreeSet<_> =
        kept_by_children::kept_so_far(context, &context.latest()).iter().map(ObjectRef::key).collect();
    let mut objects = ordinary_objects(context);
    objects.retain(|object| !kept.contains(&object.key()));
    remove(context, objects, manner(context)).await
}

/// Whether the object holds generated values that an uninstall must keep if it keeps any data.
fn waits_for_the_data(context: &TaskContext, object: &ObjectRef) -> bool {
    let key = object.key();
    let assignment = &context.assignment;
    // An output that is taken over from an earlier instance is in the inventory before it has a record.
    let has_an_outputs_name =
        kinds::is_configuration(&key) && assignment.spec().pipes.values().any(|name| *name == key.name);
    let is_output = has_an_outputs_name || assignment.instance.pipes.contains_key(&key);
    let is_seed = key == generated::reference(context.instance()).key();
    (is_output || is_seed) && uninstalls(context)
}

async fn remove(context: &TaskContext, objects: Vec<ObjectRef>, manner: Manner) -> Result<(), TaskError> {
    if objects.is_empty() {
        return Ok(());
    }
    Ok(context.objects()?.remove(objects, manner).await?)
}

/// One at a time, since a child may need another in order to clean up.
async fn remove_children(context: &TaskContext) -> Result<(), TaskError> {
    let assignment = &context.assignment;
    let head = &assignment.instance.head;
    let dropped = head.dropped_children(assignment.spec());
    let Permissions { purge, skip_cleanup, keep_objects, take_ownership, .. } = assignment.record.permissions;
    let permissions =
        Permissions { purge, skip_cleanup, keep_objects, take_ownership, ..Permissions::default() };
    for name in &finalizers::children_in_order(context).await? {
        let child = head.id.sibling(name);
        let leaves = uninstalls(context) || dropped.contains(name);
        let purpose = if leaves { "uninstall" } else { "prune" };
        let action = if leaves { Action::Uninstall } else { Action::Prune };
        let forecast =
            if leaves { kept_by_children::forecast(context, name).await? } else { BTreeSet::new() };
        match ask(context, &child, Some(purpose), Request { permissions, ..Request::by_user(action) }).await?
        {
            Ok(asked) => kept_by_children::correct(context, forecast, outcome(context, asked).await?.kept),
            Err(Refusal::NotFound(_) | Refusal::NameTaken { .. }) => {}
            Err(refusal) => return Err(refused_by(&child, refusal)),
        }
        if leaves {
            context.supervisor.commit(Note::ChildRemoved(name.clone())).await?;
        }
    }
    Ok(())
}

/// A child that was pruned may have left data, which outlasts this instance whatever its uninstall allows.
async fn report_what_children_left_earlier(context: &TaskContext) -> Result<(), TaskError> {
    if !matches!(manner(context), Manner::Uninstall { .. }) {
        return Ok(());
    }
    let latest = context.latest();
    let mut earlier = latest.head.left_behind.clone();
    for object in kept_by_children::kept_so_far(context, &latest) {
        earlier.remove(&object);
    }
    if !earlier.is_empty() {
        context.supervisor.tell(Note::Kept(context.objects()?.data_among(earlier).await?));
    }
    Ok(())
}

/// Takes out the namespaces in which this store has another instance, even one with no objects yet.
async fn take_occupied(
    context: &TaskContext,
    containers: &mut Vec<ObjectRef>,
) -> Result<Vec<ObjectRef>, TaskError> {
    let mut occupied = Vec::new();
    if manner(context) == Manner::Unmark {
        return Ok(occupied);
    }
    for object in containers.iter().filter(|object| kinds::is_namespace(&object.key())) {
        let tenants = context.family.instances_in(&object.name).await.map_err(TaskError::outage)?;
        if tenants.iter().any(|tenant| tenant != context.instance()) {
            occupied.push(object.clone());
        }
    }
    containers.retain(|object| !occupied.contains(object));
    Ok(occupied)
}
