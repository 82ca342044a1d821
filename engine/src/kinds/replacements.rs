//! Keeps a prune from deleting what is still needed. A revision's plans may all complete without applying
//! everything that it wants, as an `upgrade` plan that only migrates does.

use phaseline_plans::instance::{Note, Recorded};
use phaseline_plans::names::{ObjectKey, ObjectRef};

use super::{TaskContext, TaskError};
use crate::base::sync::heavy;
use crate::objects::health::Health;
use crate::objects::{compare, kinds};

/// Takes out of `leftovers` those that must stay for now, and reports them as kept.
pub(super) async fn spare_the_needed(
    context: &TaskContext,
    leftovers: &mut Vec<ObjectRef>,
) -> Result<(), TaskError> {
    if leftovers.is_empty() {
        return Ok(());
    }
    let missing = missing_objects(context).await?;
    let inventory = &context.assignment.instance.inventory;
    let mut kept = Vec::new();
    let mut spare = |object: &ObjectRef, reason: String| {
        context.warn(format!("{object} stays: {reason}; trigger the plan deploy, and prune again"));
        kept.push(object.clone());
    };
    leftovers.retain(|leftover| {
        let Some(entry) = inventory.get(&leftover.key()) else { return true };
        let replacement = missing.iter().find(|wanted| may_replace(wanted, entry));
        if let Some(Recorded { object, .. }) = replacement {
            spare(leftover, format!("{object} may be its replacement, and no plan has put that in place"));
        }
        replacement.is_none()
    });

    let going: Vec<ObjectKey> = leftovers.iter().map(ObjectRef::key).collect();
    let staying: Vec<_> = inventory.notable().filter(|entry| !going.contains(&entry.object.key())).collect();
    leftovers.retain(|leftover| {
        let reads_it =
            |entry: &&&Recorded| entry.consumes.iter().any(|(_, keys)| keys.contains(&leftover.key()));
        let reader = staying.iter().find(reads_it);
        if let Some(Recorded { object, .. }) = reader {
            spare(leftover, format!("{object} still reads it"));
        }
        reader.is_none()
    });
    context.supervisor.tell(Note::Kept(kept));
    Ok(())
}

/// What `deploy` would leave in the cluster, and is not there or not healthy.
async fn missing_objects(context: &TaskContext) -> Result<Vec<Recorded>, TaskError> {
    let assignment = &context.assignment;
    let objects = context.objects()?;
    let mut missing = Vec::new();
    for wanted in heavy(|| assignment.instance.not_surely_applied(assignment.spec())) {
        // A Job or a pod that has done its work may be gone, and replaces nothing that serves.
        if kinds::is_job(&wanted.object.key()) || wanted.object.kind == "Pod" {
            continue;
        }
        let live = compare::read(objects.cluster, &objects.owner, &wanted.object).await?;
        if !live.is_some_and(|live| {
            objects.owner.may_change(&live) && objects.owner.health(&live) == Health::Healthy
        }) {
            missing.push(wanted);
        }
    }
    Ok(missing)
}

fn may_replace(wanted: &Recorded, leftover: &Recorded) -> bool {
    let both_roll = kinds::rolls(&wanted.object.key()) && kinds::rolls(&leftover.object.key());
    wanted.task == leftover.task || wanted.object.kind == leftover.object.kind || both_roll
}
