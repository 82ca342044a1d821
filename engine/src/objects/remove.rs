//! Deletes objects, in the reverse of the order in which they are applied. Every deletion of an
//! instance's objects goes through here, and so checks the owner's mark.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::instance::Note;
use phaseline_plans::names::{ObjectKey, ObjectRef};
use serde_json::Value;

use super::json::{annotation, is_terminating, uid, version};
use super::kinds::{self, Wave};
use super::wait::until_gone;
use super::{CALLS_AT_ONCE, claims, despite_conflicts, locate, marks, owner};
use crate::task::{TaskContext, TaskError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// The package names the objects, so none is spared.
    Task,
    /// An uninstall or a prune, which spares what holds data unless it purges.
    Sweep { purge: bool },
}

enum Fate {
    /// It is gone already, or no longer ours.
    Absent,
    Going(Value),
    Kept,
}

pub async fn remove(
    context: &TaskContext,
    mut objects: Vec<ObjectRef>,
    manner: Manner,
) -> Result<(), TaskError> {
    claims::account_for(context, &mut objects, manner).await?;
    let mut waves = BTreeMap::<Wave, BTreeMap<ObjectKey, ObjectRef>>::new();
    for object in objects {
        waves.entry(kinds::wave(&object.key())).or_default().insert(object.key(), object);
    }
    while let Some((_, wave)) = waves.pop_last() {
        context.back_to_work().await;
        let calls = stream::iter(wave.into_values()).map(|object| async move {
            let fate = release(context, &object, manner).await.map_err(|error| error.about(&object))?;
            Ok::<_, TaskError>((object, fate))
        });
        let (mut done, mut going, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        for (object, fate) in calls.buffered(CALLS_AT_ONCE).try_collect::<Vec<_>>().await? {
            match fate {
                Fate::Kept => kept.push(object),
                Fate::Absent => done.push(object.key()),
                Fate::Going(live) => {
                    done.push(object.key());
                    going.push(live);
                }
            }
        }
        let removed: Vec<_> = going.iter().map(ObjectRef::of).collect();
        if manner == Manner::Task {
            // The step's next task may apply these again, and its record must be the later one.
            context.tell(Note::Forget(done));
            if waves.is_empty() {
                context.written();
            }
            until_gone(context, going).await?;
        } else {
            until_gone(context, going).await?;
            removed.into_iter().for_each(|object| context.tell(Note::Removed(object)));
            context.tell(Note::Forget(done));
            context.tell(Note::Kept(kept));
        }
    }
    Ok(())
}

async fn release(context: &TaskContext, object: &ObjectRef, manner: Manner) -> Result<Fate, TaskError> {
    match locate::reference(context, object).await? {
        Some(object) => despite_conflicts(|| release_once(context, &object, manner)).await,
        None => Ok(Fate::Absent),
    }
}

async fn release_once(context: &TaskContext, object: &ObjectRef, manner: Manner) -> Result<Fate, TaskError> {
    let id = context.instance();
    let Some(live) = context.cluster()?.get(object).await? else { return Ok(Fate::Absent) };
    let spared = manner == Manner::Sweep { purge: false }
        && (kinds::holds_data(&object.key()) || marks::is_kept(&live));
    if !marks::is_ours(&live, id) {
        context.warn(format!("{object} was left alone: it {}", marks::describe_owner(&live, id)));
        Ok(Fate::Absent)
    } else if is_terminating(&live) {
        Ok(Fate::Going(live))
    } else if let Some(why) = reason_to_stay(&live, context) {
        context.patch(object, marks::removal(&live, id)).await?;
        context.warn(format!("{object} stays: {why}"));
        Ok(Fate::Absent)
    } else if spared {
        // It keeps its mark, so that an instance of this name can take it up again.
        if let Some(patch) = owner::removal(context, &live).await? {
            context.patch(object, patch).await?;
        }
        Ok(Fate::Kept)
    } else {
        // Another owner may be about to mark a shared object.
        let unchanged = object.namespace.is_none().then(|| version(&live));
        context.delete(object, uid(&live), unchanged).await?;
        Ok(Fate::Going(live))
    }
}

fn reason_to_stay(live: &Value, context: &TaskContext) -> Option<String> {
    if marks::other_owners(live, context.instance()).is_empty() {
        annotation(live, marks::PREEXISTING).map(|_| "it was there before this instance".into())
    } else {
        Some(format!("it also {}", marks::describe_owner(live, context.instance())))
    }
}
