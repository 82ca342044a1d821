//! The `Child` kind, which KUDO calls `KudoOperator`, and the engine's own step for the children that a request's plans do not reach.

use phaseline_plans::instance::{Action, Permissions, Request};
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::Child;
use phaseline_plans::wants::{ChildCall, Wants};

use super::parent::{ask, converge, outcome, refused_by, withdraw};
use super::{TaskContext, TaskError, TaskKind, restarts};
use crate::base::sync::heavy;

pub(super) struct ChildKind;

impl TaskKind for ChildKind {
    type Spec = Child;

    async fn run(&self, task_spec: &Child, context: &TaskContext) -> Result<(), TaskError> {
        let Wants::Child(ChildCall { child, spec, plan, overrides }) = context.assignment.wants()? else {
            let assignment = &context.assignment;
            if let Some((name, _)) =
                assignment.spec().tree.child(context.instance(), assignment.task(), task_spec)
            {
                warn_of_a_disabled_child(&name, task_spec.plan.as_deref(), context);
            }
            return Ok(());
        };
        let mut child_ran = plan.is_some();
        let exists = context.assignment.instance.head.children.contains(&child.name);
        // A run that waits for an approval may have moved the child on, and this run must not take it back.
        let may_have_moved_on = exists && context.assignment.is_behind_a_waiting_run();
        if !may_have_moved_on && let Some((tree, values)) = spec {
            let asked = converge(context, &child, tree, values).await?;
            child_ran |= !asked.plans.is_empty();
            if plan.is_none() {
                context.written();
            }
            outcome(context, asked).await?;
        }
        if let Some(plan) = plan {
            let take_ownership = context.assignment.record.permissions.take_ownership;
            let request = Request {
                permissions: Permissions { take_ownership, ..Permissions::default() },
                ..Request::by_user(Action::Trigger { plan, values: overrides })
            };
            let asked = ask(context, &child, Some("trigger"), request).await?;
            let asked = asked.map_err(|refusal| refused_by(&child, refusal))?;
            context.written();
            outcome(context, asked).await?;
        } else if !overrides.is_empty() {
            let names: Vec<_> = overrides.keys().map(String::as_str).collect();
            context.warn(format!(
                "child {} keeps its stored value of {}, since a value for one run must not outlast it",
                child.name,
                names.join(", ")
            ));
        }
        restarts::after_child(context, &child.name, child_ran).await?;
        take_outputs(context, &child).await
    }

    async fn stop(&self, spec: &Child, context: &TaskContext) -> Result<(), TaskError> {
        let assignment = &context.assignment;
        match assignment.spec().tree.child(context.instance(), assignment.task(), spec) {
            Some((name, _)) => withdraw(context, &context.instance().sibling(&name)).await,
            None => Ok(()),
        }
    }
}

/// The outputs of the child's package become the task's.
async fn take_outputs(context: &TaskContext, id: &InstanceId) -> Result<(), TaskError> {
    let assignment = &context.assignment;
    let tree = assignment.spec().tree.children.get(&assignment.task().name);
    if tree.is_none_or(|tree| tree.operator.outputs.is_empty()) {
        return Ok(());
    }
    let child = context.family.snapshot(id).await.map_err(TaskError::outage)?;
    let child = child.ok_or_else(|| TaskError::fatal(format!("child {} has gone", id.name)))?;
    let outputs = heavy(|| child.package_outputs()).map_err(TaskError::from);
    context.give_all(outputs.map_err(|error| error.about(format_args!("child {}", id.name)))?);
    Ok(())
}

/// A child that is disabled and not yet pruned still runs, and no plan reaches it.
/// `plan` is the one that would have been triggered in it.
fn warn_of_a_disabled_child(name: &str, plan: Option<&str>, context: &TaskContext) {
    let assignment = &context.assignment;
    let exists = assignment.instance.head.children.iter().any(|child| child == name);
    if !exists {
        return;
    }
    if assignment.record.permissions.regenerate {
        context.warn(format!("child {name} is disabled, so it keeps the generated values that it has"));
    }
    if let Some(plan) = plan {
        context.warn(format!("child {name} is disabled, so its plan {plan} is not triggered"));
    }
}

pub(super) struct MoveChildrenKind;

impl TaskKind for MoveChildrenKind {
    type Spec = ();

    async fn run(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        let assignment = &context.assignment;
        let record = &assignment.record;
        let head = &assignment.instance.head;
        for unreached in head.children_to_move(assignment.spec(), record.permissions, record.rollback) {
            let wants = assignment.wants_of(unreached.place, unreached.task)?;
            let Wants::Child(ChildCall { child, spec: Some((tree, values)), .. }) = wants else {
                warn_of_a_disabled_child(&unreached.name, None, context);
                continue;
            };
            let asked = converge(context, &child, tree, values).await?;
            let child_ran = !asked.plans.is_empty();
            outcome(context, asked).await?;
            restarts::after_child(context, &child.name, child_ran).await?;
        }
        Ok(())
    }

    async fn stop(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        super::parent::withdraw_from_all(context).await
    }
}
