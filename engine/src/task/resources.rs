//! The kinds that work on a list of templates: `Apply`, `Delete` and `Toggle`.

use phaseline_plans::names::ObjectRef;
use phaseline_plans::operator::{Resources, Toggle};

use super::{TaskContext, TaskError, TaskKind};
use crate::objects::{self, Manner};

pub(super) struct ApplyKind;

impl TaskKind for ApplyKind {
    type Spec = Resources;

    async fn run(&self, spec: &Resources, context: &TaskContext) -> Result<(), TaskError> {
        let applied = objects::apply(context, context.render(|renderer| renderer.objects(spec))?).await?;
        context.written();
        objects::until_healthy(context, applied).await
    }

    async fn stop(&self, spec: &Resources, context: &TaskContext) -> Result<(), TaskError> {
        let rendered = rendered(spec, context)?;
        let jobs = rendered.iter().filter(|object| objects::is_job(&object.key()));
        objects::abandon(context, jobs.map(|job| objects::own(context, "batch/v1", "Job", &job.name))).await
    }
}

pub(super) struct DeleteKind;

impl TaskKind for DeleteKind {
    type Spec = Resources;

    async fn run(&self, spec: &Resources, context: &TaskContext) -> Result<(), TaskError> {
        objects::remove(context, rendered(spec, context)?, Manner::Task).await
    }
}

pub(super) struct ToggleKind;

impl TaskKind for ToggleKind {
    type Spec = Toggle;

    async fn run(&self, spec: &Toggle, context: &TaskContext) -> Result<(), TaskError> {
        if is_on(spec, context)? {
            return ApplyKind.run(&spec.resources, context).await;
        }
        // With the switch off, a template may render nothing, or other names than it did when on.
        let recorded = context.instance.inventory.notable();
        let earlier = recorded.filter(|entry| entry.leftover && entry.task == context.task().name);
        let earlier =
            earlier.map(|entry| entry.object.clone()).filter(|object| !objects::holds_data(&object.key()));
        objects::remove(context, earlier.chain(rendered(&spec.resources, context)?).collect(), Manner::Task)
            .await
    }

    async fn stop(&self, spec: &Toggle, context: &TaskContext) -> Result<(), TaskError> {
        if is_on(spec, context)? { ApplyKind.stop(&spec.resources, context).await } else { Ok(()) }
    }
}

fn is_on(spec: &Toggle, context: &TaskContext) -> Result<bool, TaskError> {
    context.spec().switch(spec.parameter).map_err(TaskError::fatal)
}

fn rendered(spec: &Resources, context: &TaskContext) -> Result<Vec<ObjectRef>, TaskError> {
    Ok(context.render(|renderer| renderer.objects(spec))?.iter().map(ObjectRef::of).collect())
}
