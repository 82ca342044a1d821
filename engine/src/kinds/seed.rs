//! Writes the Secret of an instance's generated values, and never over other ones unless that was asked for.

use phaseline_plans::instance::{Cause, Work};
use phaseline_plans::names::ObjectRef;
use phaseline_plans::template::Seed;
use serde_json::Value;

use super::{Assignment, TaskContext, TaskError};
use crate::objects::{ApplyOptions, Owner, Ownership, Takeover, generated};

const HOW_TO_KEEP_THEM: &str = "to go on with them, run uninstall --keep-objects and then install --adopt";

/// The seed must be in the cluster before any value that is made from it. Since this write checks
/// ownership, it also stops a run of an instance that another store has adopted.
pub(super) async fn save(context: &TaskContext) -> Result<(), TaskError> {
    let record = &context.assignment.record;
    let takes_over = record.work == Work::Adopt || record.permissions.take_ownership;
    let takeover = if takes_over { Takeover::Any } else { Takeover::None };
    let manifest = generated::manifest(context.instance(), record.revision.spec.generated());
    let options = ApplyOptions { takeover, outlive: true, ..ApplyOptions::default() };
    context.objects_of("")?.apply(vec![manifest], options).await?;
    Ok(())
}

/// For an uninstall that leaves the generated values: puts the Secret in place if it is missing, or
/// if it has this instance's seed and is not among the `recorded` objects. It is then added to them.
pub(super) async fn save_unless_there(
    context: &TaskContext,
    recorded: &mut Vec<ObjectRef>,
) -> Result<(), TaskError> {
    let secret = generated::reference(context.instance());
    let is_recorded = recorded.contains(&secret);
    let live = context.objects_of("")?.cluster.get(&secret).await?;
    if live.is_some_and(|live| is_recorded || other_seed(&context.assignment, &live).is_some()) {
        return Ok(());
    }
    save(context).await?;
    if !is_recorded {
        recorded.push(secret);
    }
    Ok(())
}

/// Stops a run that must not go on with the generated values that its store has.
pub(super) async fn check(context: &TaskContext) -> Result<(), TaskError> {
    let objects = context.objects_of("")?;
    let secret = generated::reference(context.instance());
    let Some(live) = objects.cluster.get(&secret).await? else { return Ok(()) };
    match objection(&context.assignment, &objects.owner, &live) {
        Some(objection) => Err(TaskError::fatal(format!("{secret} {objection}"))),
        None => Ok(()),
    }
}

fn objection(assignment: &Assignment, owner: &Owner, live: &Value) -> Option<String> {
    let record = &assignment.record;
    let ownership = owner.ownership(live);
    if record.permissions.take_ownership && ownership != Ownership::Ours {
        return None;
    }
    // A `cleanup` plan must not run against an instance that another store has adopted.
    if record.cause == Cause::Uninstall && ownership == Ownership::OtherStore {
        let holder = owner.describe_holder(live);
        return Some(format!("{holder}; uninstall --skip-cleanup forgets this one, and changes nothing"));
    }

    let theirs = other_seed(assignment, live)?;
    let own = &assignment.spec().seed;
    // An export may hold a request to regenerate that is older than what the cluster has by now.
    if record.permissions.regenerate && theirs.generation <= own.generation {
        return None;
    }
    match ownership {
        Ownership::Ours if theirs.generation < own.generation || owner.has_recorded(live) => None,
        Ownership::Ours => Some(format!(
            "has newer generated values than this store, as after the import of an older export; \
             {HOW_TO_KEEP_THEM}"
        )),
        // An uninstall writes no seed, so it cannot replace this one.
        _ if record.cause == Cause::Uninstall => None,
        // An adoption reads the seed when it is asked for, and somebody may have replaced it since.
        _ if record.work == Work::Adopt => {
            Some("has changed since the adoption was asked for; run install --adopt again".to_owned())
        }
        Ownership::OtherStore => Some(format!(
            "{}, and has other generated values than this store; {HOW_TO_KEEP_THEM}. --take-ownership \
             replaces them",
            owner.describe_holder(live)
        )),
        Ownership::Released | Ownership::Unmarked => Some(format!(
            "was left by an uninstall, and has other generated values than this store; {HOW_TO_KEEP_THEM}. \
             --take-ownership replaces them"
        )),
    }
}

/// The seed that the live Secret holds, unless it is the run's own.
fn other_seed(assignment: &Assignment, live: &Value) -> Option<Seed> {
    // Taking over a Helm release again may add to what the same seed has inherited.
    let own = &assignment.spec().seed;
    let theirs = generated::read(live)?.seed;
    (Seed { inherited: own.inherited.clone(), ..theirs.clone() } != *own).then_some(theirs)
}
