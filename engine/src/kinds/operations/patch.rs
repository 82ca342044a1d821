//! The `Patch` kind: a merge patch to any object.

use phaseline_plans::operation::{Operation, Patch};

use super::{only_describe, rendered};
use crate::base::cluster::ClusterErrorKind;
use crate::base::json::contains;
use crate::kinds::{TaskContext, TaskError, TaskKind};

pub(super) struct PatchKind;

impl TaskKind for PatchKind {
    type Spec = Operation;

    async fn run(&self, _: &Operation, context: &TaskContext) -> Result<(), TaskError> {
        let Patch { object, patch } = rendered(context)?;
        let object = context.locate(&object.0).await?;
        let patched = match context.cluster()?.patch_strictly(&object, &patch).await {
            // The object is missing, or the patch has a precondition that does not hold.
            Err(error) if error.kind == ClusterErrorKind::Conflict => Err(TaskError::may_clear(error)),
            answer => answer.map_err(TaskError::from),
        };
        let patched = patched.map_err(|error| error.about(&object))?;
        if !contains(&patched["status"], &patch["status"]) {
            return Err(TaskError::fatal("the server has ignored the patch of its status").about(&object));
        }
        context.output("self", patched);
        Ok(())
    }

    /// In a dry run, the cluster only pretends to write.
    async fn preview(&self, spec: &Operation, context: &TaskContext) -> Result<(), TaskError> {
        let object = context.locate(&rendered::<Patch>(context)?.object.0).await?;
        if context.cluster()?.get(&object).await?.is_some() {
            return self.run(spec, context).await;
        }
        only_describe(context, format_args!("patch {object}, which is not there now"));
        Ok(())
    }
}
