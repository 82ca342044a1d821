//! The kinds that work on a list of templates: `Apply`, `Delete` and `Toggle`.

use phaseline_plans::names::{ObjectKey, ObjectRef};
use phaseline_plans::wants::Wants;
use serde_json::Value;

use super::{TaskContext, TaskError, TaskKind, restarts};
use crate::objects::{ApplyOptions, Manner, Repetition, kinds, ttl};

/// The three differ only in what they want.
pub(super) struct ResourcesKind;

impl TaskKind for ResourcesKind {
    type Spec = ();

    async fn run(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        match context.assignment.wants()? {
            Wants::Applied(manifests) => apply(context, manifests).await,
            Wants::Deleted(objects) => remove(context, objects, Manner::Delete).await,
            Wants::SwitchedOff(objects) => {
                let objects = applied_while_on(context).into_iter().chain(objects).collect();
                remove(context, objects, Manner::SwitchOff).await
            }
            Wants::Piped { .. } | Wants::Child(_) | Wants::Nothing => Ok(()),
        }
    }

    async fn stop(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        let Wants::Applied(manifests) = context.assignment.wants()? else { return Ok(()) };
        let objects = context.objects()?;
        let jobs = manifests.iter().map(ObjectKey::of).filter(kinds::is_job);
        let jobs = jobs.map(|job| objects.in_namespace("batch/v1", "Job", &job.name)).collect();
        Ok(objects.abandon(jobs, repetition(context)).await?)
    }
}

async fn apply(context: &TaskContext, mut manifests: Vec<Value>) -> Result<(), TaskError> {
    let assignment = &context.assignment;
    let overtaken = assignment.objects_of_later_tasks();
    manifests.retain(|manifest| !overtaken.contains(&ObjectKey::of(manifest)));
    if manifests.is_empty() {
        return Ok(());
    }
    let keys = manifests.iter().map(ObjectKey::of).collect();
    let options =
        ApplyOptions { takeover: assignment.takeover(), repetition: repetition(context), outlive: false };
    let objects = context.objects()?;
    let brief_jobs = manifests.iter().filter(|manifest| ttl::removes_itself(manifest)).map(ObjectKey::of);
    let brief_jobs = brief_jobs.map(|job| objects.in_namespace("batch/v1", "Job", &job.name)).collect();
    let write = async {
        let mut awaited = objects.apply(manifests, options).await?;
        awaited.extend(restarts::after_apply(context, &keys).await?);
        Ok::<_, TaskError>(awaited)
    };
    let awaited = match write.await {
        Err(error) if error.is_fatal() => {
            objects.release_jobs_of_a_failure(brief_jobs).await;
            return Err(error);
        }
        outcome => outcome?,
    };
    context.written();
    Ok(objects.until_healthy(awaited).await?)
}

async fn remove(context: &TaskContext, mut objects: Vec<ObjectRef>, manner: Manner) -> Result<(), TaskError> {
    let overtaken = context.assignment.objects_of_later_tasks();
    objects.retain(|object| !overtaken.contains(&object.key()));
    if objects.is_empty() {
        return Ok(());
    }
    restarts::before_removal(context, &objects, manner).await?;
    Ok(context.objects()?.remove(objects, manner).await?)
}

/// A Job of `deploy` sets something up once. Any other, such as an upgrade's backup, belongs to its run.
fn repetition(context: &TaskContext) -> Repetition {
    let assignment = &context.assignment;
    let is_in_deploy = assignment.spec().operator().deploy_uses(assignment.task());
    if is_in_deploy && !assignment.record.is_named_plan() { Repetition::Once } else { Repetition::EveryRun }
}

/// With the switch off, a template may render nothing, or other names than it did when on.
fn applied_while_on(context: &TaskContext) -> Vec<ObjectRef> {
    let assignment = &context.assignment;
    let entries = assignment.instance.inventory.notable();
    let own = entries.filter(|entry| entry.leftover && entry.task == assignment.task().name);
    own.map(|entry| entry.object.clone()).filter(|object| !kinds::holds_data(&object.key())).collect()
}
