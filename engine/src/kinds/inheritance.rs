//! Whether an uninstall leaves the generated values to the next instance of its name. It must if any
//! data stays, since that may be locked with one of them.

use phaseline_plans::instance::Inheritance;
use phaseline_plans::names::ObjectRef;

use super::{TaskContext, TaskError, seed, surviving_data};
use crate::objects::kinds;

/// What becomes of the objects that hold generated values.
pub(super) enum GeneratedValues {
    /// They are left to the next instance of this name.
    Stay,
    /// They are deleted or unmarked, as the instance's other objects were.
    GoWithTheRest,
}

/// `objects` are those that hold the generated values. If they are to stay and only the store has the
/// seed, it is written and added.
pub(super) async fn prepare(
    context: &TaskContext,
    objects: &mut Vec<ObjectRef>,
) -> Result<GeneratedValues, TaskError> {
    let assignment = &context.assignment;
    let generates = assignment.spec().tree.generates_values();
    if context.toolbox.cluster.is_none() || (objects.is_empty() && !generates) {
        return Ok(GeneratedValues::GoWithTheRest);
    }
    let permissions = assignment.record.permissions;
    let is_inheriting = assignment.instance.head.inheritance == Inheritance::Fresh && !permissions.purge;
    let fate = if permissions.keep_objects {
        GeneratedValues::GoWithTheRest
    } else if has_kept_data(context)
        || (!objects.is_empty() && (surviving_data::exists(context).await? || is_inheriting))
    {
        GeneratedValues::Stay
    } else {
        return Ok(GeneratedValues::GoWithTheRest);
    };

    // Somebody may have deleted the Secret, and an instance that has not run since release 0.1 never had one.
    if generates {
        match seed::save_unless_there(context, objects).await {
            Ok(()) => {}
            Err(error) if error.is_outage() => return Err(error),
            Err(error) => context.warn(format!("the generated values could not be kept: {error}")),
        }
    }
    Ok(fate)
}

/// Whether this uninstall has kept data, here or in a descendant.
fn has_kept_data(context: &TaskContext) -> bool {
    let assignment = &context.assignment;
    let obligation = assignment.instance.head.obligation(assignment.record.obligation);
    let mut kept = obligation.iter().flat_map(|obligation| &obligation.kept);
    kept.any(|object| !kinds::is_container(&object.key()))
}
