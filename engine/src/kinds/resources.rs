//! The kinds that work on a list of templates: `Apply`, `Delete` and `Toggle`.

use phaseline_plans::names::{ObjectKey, ObjectRef};
use phaseline_plans::wants::Wants;

use super::{TaskContext, TaskError, TaskKind};
use crate::objects::{Manner, kinds};

/// The three differ only in what they want.
pub(super) struct ResourcesKind;

impl TaskKind for ResourcesKind {
    type Spec = ();

    async fn run(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        match context.assignment.wants()? {
            Wants::Applied(manifests) => {
                let rollout = context.apply(manifests).await?;
                context.written();
                context.until_healthy(rollout).await
            }
            Wants::Deleted(objects) => context.remove(objects, Manner::Delete).await,
            Wants::SwitchedOff(objects) => {
                let objects = applied_while_on(context).into_iter().chain(objects).collect();
                context.remove(objects, Manner::SwitchOff).await
            }
            Wants::Piped { .. } | Wants::Child(_) | Wants::Operation(_) | Wants::Nothing => Ok(()),
        }
    }

    async fn stop(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        let Wants::Applied(manifests) = context.assignment.wants()? else { return Ok(()) };
        let objects = context.objects()?;
        // A StatefulSet whose volumes are growing must not stay deleted.
        for manifest in &manifests {
            Box::pin(objects.create_successor(&ObjectKey::of(manifest))).await?;
        }
        let jobs = manifests.iter().map(ObjectKey::of).filter(kinds::is_job).map(|job| objects.job(&job));
        Ok(objects.abandon(jobs.collect(), context.repetition()).await?)
    }
}

/// With the switch off, a template may render nothing, or other names than it did when on.
fn applied_while_on(context: &TaskContext) -> Vec<ObjectRef> {
    let assignment = &context.assignment;
    let entries = assignment.instance.inventory.notable();
    let own = entries.filter(|entry| entry.leftover && entry.task == assignment.task().name);
    own.map(|entry| entry.object.clone()).filter(|object| !kinds::holds_data(&object.key())).collect()
}
