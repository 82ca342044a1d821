//! The kinds that act on what is running. Each has a file, and uses the context that an embedder's kind gets.

mod approval;
mod evict;
mod exec;
mod http;
mod patch;
mod wait;

use std::collections::BTreeMap;
use std::time::Duration;

use phaseline_plans::backoff::Backoff;
use phaseline_plans::expression::{Expression, Fault};
use phaseline_plans::names::ObjectRef;
use phaseline_plans::operation::{self, Operation, OperationKind};
use phaseline_plans::wants::Wants;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::task_kind::{Method, Working, call};
use super::{TaskContext, TaskError};
use crate::base::sync::heavy;

/// The pauses of a kind that has to ask again and again, since no watch would tell it.
const POLLS: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(5) };

pub(super) fn dispatch<'a>(spec: &'a Operation, context: &'a TaskContext, method: Method) -> Working<'a> {
    match spec.kind {
        OperationKind::Approval => call(&approval::ApprovalKind, spec, context, method),
        OperationKind::Wait => call(&wait::WaitKind, spec, context, method),
        OperationKind::Exec => call(&exec::ExecKind, spec, context, method),
        OperationKind::Http => call(&http::HttpKind, spec, context, method),
        OperationKind::Evict => call(&evict::EvictKind, spec, context, method),
        OperationKind::Patch => call(&patch::PatchKind, spec, context, method),
    }
}

/// The task's spec, with its templates rendered.
fn rendered<T: DeserializeOwned>(context: &TaskContext) -> Result<T, TaskError> {
    match context.assignment.wants()? {
        Wants::Operation(spec) => operation::read(&spec).map_err(TaskError::fatal),
        _ => Err(TaskError::fatal("the task has no spec of its kind")),
    }
}

/// The object that a task acts on. If it is missing, the task is retried for a while.
async fn read_target(context: &TaskContext, object: &ObjectRef) -> Result<Value, TaskError> {
    context.cluster()?.get(object).await?.ok_or_else(|| TaskError::may_clear("it is not there"))
}

fn holds(
    context: &TaskContext,
    condition: &Expression,
    locals: &BTreeMap<String, Value>,
) -> Result<bool, Fault> {
    heavy(|| context.assignment.inputs().holds(condition, locals))
}

/// The error for a command or a Service that has answered with a failure. It is fatal, unless the step has `retry`.
fn failure_unless_retried(context: &TaskContext, cause: String) -> TaskError {
    let run = &context.assignment.record.run;
    let step = &run.plan[run.plan[context.assignment.ticket.slot].step];
    if step.limits.has_retry { TaskError::outage(cause) } else { TaskError::fatal(cause) }
}

/// For a dry run, which leaves out what the task would do.
fn only_describe(context: &TaskContext, action: impl std::fmt::Display) {
    let [.., task] = context.path();
    context.cannot_preview(format_args!(
        "task {task} would {action}; how that ends is not known, and it is taken to complete"
    ));
}
