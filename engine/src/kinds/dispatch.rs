//! Finds the kind that carries out a task, and decides what a dry run does in its place.

use std::sync::Arc;

use futures::FutureExt;
use phaseline_plans::operator::{Dummy, Task, TaskSpec};

use super::task_kind::{Method, Working, call};
use super::{
    TaskContext, TaskError, adopt, chart, child, dummy, follow, items, operations, pipe, remedy, removal,
    repair, resources,
};

pub(crate) fn dispatch(context: &TaskContext, method: Method) -> Working<'_> {
    let task = context.assignment.task();
    let method = match method {
        Method::Run if context.is_dry_run() => {
            if let Some(earlier) = context.assignment.variables.unknown_among(&task.reads) {
                pass_over(task, earlier, context);
                return std::future::ready(Ok(())).boxed();
            }
            // The other kinds do all their work through the cluster, which in a dry run only pretends to write.
            let has_a_preview = matches!(
                task.spec,
                TaskSpec::Custom { .. }
                    | TaskSpec::Dummy(Dummy::Wait)
                    | TaskSpec::Operation(_)
                    | TaskSpec::ListItems(_)
                    | TaskSpec::Remedy
            );
            if has_a_preview { Method::Preview } else { Method::Run }
        }
        Method::Stop if context.is_dry_run() && matches!(task.spec, TaskSpec::Custom { .. }) => {
            return std::future::ready(Ok(())).boxed();
        }
        method => method,
    };
    match &task.spec {
        TaskSpec::Operation(spec) => operations::dispatch(spec, context, method),
        TaskSpec::ListItems(source) => call(&items::ItemsKind, source, context, method),
        TaskSpec::Repair => call(&repair::RepairKind, &(), context, method),
        TaskSpec::Remedy => call(&remedy::RemedyKind, &(), context, method),
        TaskSpec::Apply(_) | TaskSpec::Delete(_) | TaskSpec::Toggle(_) => {
            call(&resources::ResourcesKind, &(), context, method)
        }
        TaskSpec::MoveChildren => call(&child::MoveChildrenKind, &(), context, method),
        TaskSpec::Dummy(spec) => call(&dummy::DummyKind, spec, context, method),
        TaskSpec::Pipe(spec) => call(&pipe::PipeKind, spec, context, method),
        TaskSpec::Child(spec) => call(&child::ChildKind, spec, context, method),
        TaskSpec::Chart(spec) => call(&chart::ChartKind, spec, context, method),
        TaskSpec::Remove(spec) => call(&removal::RemovalKind, spec, context, method),
        TaskSpec::Follow => call(&follow::FollowKind, &(), context, method),
        TaskSpec::Adopt => call(&adopt::AdoptKind, &(), context, method),
        TaskSpec::Custom { kind, spec } => match context.toolbox.kinds.get(kind) {
            Some(registered) => registered.call(spec, context, method),
            None if method == Method::Preview => call(&dummy::DummyKind, &Dummy::Wait, context, method),
            None => async move { Err(TaskError::may_clear(format!("this program has no task kind {kind}"))) }
                .boxed(),
        },
    }
}

/// In a dry run, a task that reads what an `earlier` one would give cannot be rendered.
fn pass_over(task: &Task, earlier: &str, context: &TaskContext) {
    if matches!(task.spec, TaskSpec::ListItems(_)) {
        let [_, phase, ..] = context.path();
        context.warn(format!("the items of phase {phase} are not known until task {earlier} has run"));
        context.give_items(Arc::default());
    } else {
        context.cannot_preview(format_args!(
            "what task {} does is not known until task {earlier} has run",
            task.name
        ));
    }
}
