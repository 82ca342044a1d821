//! Whether an uninstall leaves the generated values to the next instance of its name. It must if any
//! data stays, since that may be locked with one of them.

use phaseline_plans::instance::Note;
use phaseline_plans::names::{InstanceId, ObjectRef};
use phaseline_plans::spec::Tree;

use super::{TaskContext, TaskError, seed};
use crate::objects::kinds;

/// What becomes of the objects that hold generated values.
pub(super) enum Fate {
    Bequeathed,
    /// They are deleted or unmarked, as the instance's other objects were.
    AsTheRest,
}

/// `objects` are those that hold the generated values. If they are to stay and only the store has the
/// seed, it is written and added.
pub(super) async fn prepare(context: &TaskContext, objects: &mut Vec<ObjectRef>) -> Result<Fate, TaskError> {
    let assignment = &context.assignment;
    let generates = assignment.spec().tree.generates_values();
    if context.toolbox.cluster.is_none() || (objects.is_empty() && !generates) {
        return Ok(Fate::AsTheRest);
    }
    let permissions = assignment.record.permissions;
    let is_inheriting = assignment.instance.head.is_inheriting && !permissions.purge;
    let fate = if permissions.keep_objects {
        Fate::AsTheRest
    } else if has_kept_data(context)
        || (!objects.is_empty() && (claims_may_need_them(context).await? || is_inheriting))
    {
        Fate::Bequeathed
    } else {
        return Ok(Fate::AsTheRest);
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

/// Looks for claims that this uninstall has not come across. Those of an earlier instance of this name, and
/// of children that were removed before, are reported as kept. Those of the rest of the tree count too,
/// since a child may make the password for its parent's data.
async fn claims_may_need_them(context: &TaskContext) -> Result<bool, TaskError> {
    let claims = match context.objects()?.labelled_claims().await {
        Ok(claims) => claims,
        Err(error) if error.is_transient() => return Err(error.into()),
        Err(error) => {
            context.warn(format!("the generated values stay, since a claim may still need them: {error}"));
            return Ok(true);
        }
    };
    let id = context.instance();
    let installed = context.family.instances_in(&id.namespace).await.map_err(TaskError::outage)?;
    let older = claims_of_family(&claims, id, &context.assignment.spec().tree, &installed);
    if !older.is_empty() {
        context.supervisor.tell(Note::Kept(older));
        return Ok(true);
    }
    // A purge was asked to remove this instance's values, and may have yet to reach its siblings' claims.
    if context.assignment.record.permissions.purge {
        return Ok(false);
    }
    let Some(root) = context.assignment.instance.head.lineage.first() else { return Ok(false) };
    let root = context.family.snapshot(&id.sibling(root)).await.map_err(TaskError::outage)?;
    let Some(root) = root else { return Ok(false) };
    Ok(!claims_of_family(&claims, &root.head.id, &root.head.spec().tree, &installed).is_empty())
}

/// Those of the labelled `claims` that belong to an instance or to one of its descendants.
fn claims_of_family(
    claims: &[(String, ObjectRef)],
    id: &InstanceId,
    tree: &Tree,
    installed: &[InstanceId],
) -> Vec<ObjectRef> {
    let family = tree.family(id);
    let is_of_the_family = |name: &str| {
        // A child that only an earlier version had is known by nothing but its default name.
        let may_be_a_child =
            name.starts_with(&format!("{}-", id.name)) && !installed.contains(&id.sibling(name));
        may_be_a_child || family.iter().any(|(member, _)| member.name == name)
    };
    claims.iter().filter(|(name, _)| is_of_the_family(name)).map(|(_, claim)| claim.clone()).collect()
}
