//! The engine's own task that applies objects again which somebody else has edited or deleted.
//!
//! It looks at each object afresh, and never fails or retries: it notes what went wrong, and whoever watches for
//! drift decides when to try again.

use phaseline_plans::instance::{Drifted, Note, Recorded, Repair, Work};

use super::{Comparison, Repairability, TaskContext, TaskError, TaskKind};
use crate::base::cluster::ClusterError;
use crate::objects::{Objects, kinds};

pub(super) struct RepairKind;

impl TaskKind for RepairKind {
    type Spec = ();

    async fn run(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        let instance = &context.assignment.instance;
        let Work::Repair(wanted) = &context.assignment.record.work else { return Ok(()) };
        if context.is_dry_run() || instance.obstacle_to_repair().is_some() {
            return Ok(());
        }
        let mut entries: Vec<_> =
            wanted.iter().filter_map(|object| instance.inventory.get(&object.key())).collect();
        entries.retain(|entry| instance.maintains(entry));
        entries.sort_by_key(|entry| (kinds::wave(&entry.object.key()), entry.sequence));

        let objects = context.objects()?;
        let comparison =
            Comparison::new(objects.cluster, &*context.family, objects.owner.clone(), instance).await;
        for entry in entries {
            let outcome = match &comparison {
                Ok(comparison) => repair(&objects, comparison, entry).await.map_err(|error| error.message),
                Err(error) => Err(error.to_string()),
            };
            let (has_succeeded, message) = match outcome {
                Ok(None) => continue,
                Ok(Some(what_had_happened)) => (true, what_had_happened),
                Err(why) => (false, context.hide_secrets(why)),
            };
            let at = context.toolbox.clock.now();
            context.supervisor.tell(Note::Repaired(Repair {
                at,
                object: entry.object.clone(),
                has_succeeded,
                message,
            }));
        }
        Ok(())
    }
}

/// Tells what had become of the object, unless there is nothing to be done for it any more.
async fn repair(
    objects: &Objects<'_>,
    comparison: &Comparison<'_>,
    entry: &Recorded,
) -> Result<Option<String>, ClusterError> {
    let compared = comparison.object(entry).await?;
    let Some(divergence) = compared.divergence else { return Ok(None) };
    let manifest = match comparison.repairability(entry, compared.live.as_ref(), &divergence).await? {
        Repairability::Repairable(manifest) => manifest,
        Repairability::LeftAlone(_) => return Ok(None),
    };
    objects.restore(manifest, compared.live.as_ref()).await?;
    // A webhook may put an edit straight back. An object that was created anew needs no second look.
    if divergence.drift == Drifted::Edited {
        let afterwards = comparison.object(entry).await?.divergence;
        if afterwards.is_some_and(|afterwards| afterwards.is_the_same_edit_as(&divergence)) {
            return Err(ClusterError::fatal("it still differs after it has been applied again"));
        }
    }
    Ok(Some(divergence.describe()))
}
