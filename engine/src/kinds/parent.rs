//! How a parent speaks to a child: by requests that bear a key, so that asking again after a crash does
//! nothing twice.

use std::sync::Arc;

use phaseline_plans::instance::{Action, Adoption, Note, Origin, Permissions, Refusal, Request, Work};
use phaseline_plans::names::InstanceId;
use phaseline_plans::params::Values;
use phaseline_plans::pipe::are_twins;
use phaseline_plans::spec::{Generated, Tree};

use super::{Asked, TaskContext, TaskError};
use crate::base::error::Error;
use crate::base::request::Completion;
use crate::objects::{predecessor, twins};

/// Makes or changes a child. Its name is noted first, so that no crash leaves it unknown.
pub(super) async fn converge(
    context: &TaskContext,
    child: &InstanceId,
    tree: Arc<Tree>,
    values: Values,
) -> Result<Asked, TaskError> {
    let record = &context.assignment.record;
    let is_new = !context.assignment.instance.head.children.contains(&child.name);
    if is_new {
        context.supervisor.commit(Note::ChildAdded(child.name.clone())).await?;
    }
    let Permissions { take_ownership, adopt, regenerate, .. } = record.permissions;
    // An adoption applies nothing, so the child must get its new seed from the plan that follows.
    let regenerate = regenerate && record.work != Work::Adopt;
    let adoption = match record.work {
        Work::Adopt => Adoption::InsteadOfDeploy,
        _ if adopt => Adoption::BeforeDeploy,
        _ => Adoption::No,
    };
    let inherited = inheritance(context, child, &tree).await?;
    let request = Request {
        needs_own_output_names: needs_own_output_names(context, child, &tree, inherited.as_ref()).await?,
        permissions: Permissions { take_ownership, adopt, regenerate, ..Permissions::default() },
        adoption,
        new_seed: regenerate.then(|| record.revision.spec.seed.for_child(&child.name)),
        inherited,
        ..Request::by_user(Action::Converge {
            tree,
            values,
            rollback: if record.is_undo() { None } else { record.rollback },
        })
    };
    let purpose = if record.work == Work::Adopt { "adopt" } else { "converge" };
    let answer = ask(context, child, Some(purpose), request).await?;
    if is_new && matches!(answer, Err(Refusal::NameTaken { .. } | Refusal::BadName { .. })) {
        context.supervisor.tell(Note::ChildRemoved(child.name.clone()));
    }
    answer.map_err(|refusal| refused_by(child, refusal))
}

/// For a child that has no generated values yet: those that an earlier one of its name has left.
async fn inheritance(
    context: &TaskContext,
    child: &InstanceId,
    tree: &Tree,
) -> Result<Option<Generated>, TaskError> {
    let Some(cluster) = &context.toolbox.cluster else { return Ok(None) };
    Ok(match context.family.snapshot(child).await.map_err(TaskError::outage)? {
        Some(existing) => predecessor::values_to_take_up(&**cluster, &existing, tree).await?,
        None if tree.generates_values() => predecessor::find(&**cluster, child, true, &[]).await?.generated,
        None => None,
    })
}

/// Whether the child's Pipe outputs need other names than KUDO's, because a [twin](are_twins) would get the
/// same. The twin may not exist yet: this tree, or the tree of the root's twin, may be about to make it.
async fn needs_own_output_names(
    context: &TaskContext,
    child: &InstanceId,
    tree: &Tree,
    inherited: Option<&Generated>,
) -> Result<bool, TaskError> {
    let Some(cluster) = &context.toolbox.cluster else { return Ok(false) };
    if !tree.has_pipes() {
        return Ok(false);
    }
    let existing = context.family.snapshot(child).await.map_err(TaskError::outage)?;
    if existing.is_some_and(|existing| !existing.head.spec().pipes.is_empty()) {
        return Ok(false);
    }
    let root = context.assignment.instance.head.lineage.first().unwrap_or(&context.instance().name);
    let mut neighbours = Vec::from_iter(super::tree::tree_members(context).await?.names);
    for InstanceId { name, .. } in
        context.family.instances_in(&child.namespace).await.map_err(TaskError::outage)?
    {
        if are_twins(&name, root) {
            neighbours.push(child.name.replacen(root, &name, 1));
        }
        neighbours.push(name);
    }
    Ok(twins::needs_own_names(&**cluster, child, &tree.operator, inherited, &neighbours).await?)
}

/// Hands a child a request. Asking again for the same `purpose` in this task gives the same receipt.
pub(super) async fn ask(
    context: &TaskContext,
    child: &InstanceId,
    purpose: Option<&str>,
    request: Request,
) -> Result<Result<Asked, Refusal>, TaskError> {
    let head = &context.assignment.instance.head;
    let ticket = context.assignment.ticket;
    let lineage = head.lineage.iter().chain([&head.id.name]).cloned().collect();
    let request = Request {
        origin: Origin::Parent {
            lineage,
            run: ticket.run,
            round: ticket.round,
            revision: context.assignment.record.revision.number,
            controller: head.policy.controller().cloned(),
        },
        now: context.assignment.instance.frees_children_from_windows(context.assignment.record.obligation),
        root_policy: Some(head.policy.unattended.clone()),
        secret_texts: context.assignment.spec().secret_texts.clone(),
        key: purpose.map(|purpose| format!("{}/{purpose}", context.idempotency_key())),
        by: Some(format!("parent {}", head.id.name)),
        ..request
    };
    context.family.ask(child, request).await.map_err(|error| failure(child, error))
}

pub(super) async fn outcome(context: &TaskContext, asked: Asked) -> Result<Completion, TaskError> {
    let Asked { instance, plans, outcome } = asked;
    if !plans.is_empty() {
        context.waiting(format!("child {} is running {}", instance.name, plans.join(", then ")));
    }
    outcome.await.map_err(|error| failure(&instance, error))
}

/// Stops what this task has asked of the child, and waits until it has stopped.
pub(super) async fn withdraw(context: &TaskContext, child: &InstanceId) -> Result<(), TaskError> {
    let prefix = format!("{}/", context.idempotency_key());
    match ask(context, child, None, Request::by_user(Action::Withdraw { prefix })).await? {
        Ok(asked) => asked.outcome.await.map(drop).map_err(|error| failure(child, error)),
        Err(_) => Ok(()),
    }
}

pub(super) async fn withdraw_from_all(context: &TaskContext) -> Result<(), TaskError> {
    for name in &context.latest().head.children {
        withdraw(context, &context.instance().sibling(name)).await?;
    }
    Ok(())
}

pub(super) fn refused_by(child: &InstanceId, refusal: Refusal) -> TaskError {
    TaskError::fatal(refusal).about(format_args!("child {}", child.name))
}

fn failure(child: &InstanceId, error: Error) -> TaskError {
    let failure = match &error {
        Error::Refused(_)
        | Error::Failed { .. }
        | Error::Cancelled { .. }
        | Error::Held { .. }
        | Error::Unknown => TaskError::fatal(&error),
        Error::Store(_) | Error::Cluster(_) | Error::Stopped => TaskError::outage(&error),
    };
    failure.about(format_args!("child {}", child.name)).with_source(error)
}
