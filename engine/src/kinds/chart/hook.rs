//! Runs one hook of a chart, and carries out the deletion policies.
//!
//! A policy may delete the very Job that shows how the hook has ended. So the outcome goes into the task's note
//! first, and an attempt that finds the note after a crash only finishes the deletions.

use phaseline_plans::chart::{Event, Hook};
use phaseline_plans::evaluate::number_items;
use phaseline_plans::names::{ObjectKey, ObjectRef, text};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{first_of, inputs};
use crate::base::sync::heavy;
use crate::kinds::{TaskContext, TaskError};
use crate::objects::{ApplyOptions, Manner, Repetition, kinds, locate};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Outcome {
    Succeeded,
    /// It counts only in its round, since `plan retry` runs the hook again.
    Failed {
        round: u32,
        cause: String,
    },
}

fn hooks(context: &TaskContext, event: Event) -> Result<Vec<Hook>, TaskError> {
    let inputs = inputs(context)?;
    heavy(|| inputs.hooks(event)).map_err(first_of)
}

pub(super) fn list(context: &TaskContext, event: Event) -> Result<(), TaskError> {
    let item =
        |hook: &Hook| json!({"name": format!("{} {}", text(&hook.manifest.object, "/kind"), hook.name())});
    let hooks = hooks(context, event)?;
    if hooks.is_empty() && event == Event::Test {
        context.warn("the chart has no tests, so nothing was tested");
    }
    context.give_items(number_items(hooks.iter().map(item).collect()).map_err(TaskError::fatal)?);
    Ok(())
}

/// The task's own hook, among those of its event.
struct Turn {
    earlier: Vec<Hook>,
    own: Hook,
    is_last: bool,
}

impl Turn {
    fn of(context: &TaskContext, event: Event) -> Result<Self, TaskError> {
        let mut earlier = hooks(context, event)?;
        let count = earlier.len();
        let index = context.item().map_or(count, |(index, _)| index);
        let own = earlier.drain(index.min(count)..).next();
        let own = own.ok_or_else(|| TaskError::fatal("the chart no longer renders this hook"))?;
        Ok(Self { earlier, own, is_last: index + 1 == count })
    }

    /// The earlier hooks that go when the event has ended, the latest first.
    fn spent(&self) -> impl DoubleEndedIterator<Item = &Hook> {
        self.earlier.iter().rev().filter(|hook| hook.is_deleted_on_success)
    }

    async fn delete_after_success(&self, context: &TaskContext) -> Result<(), TaskError> {
        let own = Some(&self.own).filter(|hook| hook.is_deleted_on_success);
        delete(context, own.into_iter().chain(self.spent()).collect()).await
    }

    async fn delete_after_failure(&self, context: &TaskContext) -> Result<(), TaskError> {
        let own = Some(&self.own).filter(|hook| hook.is_deleted_on_failure);
        delete(context, own.into_iter().chain(self.spent()).collect()).await
    }
}

pub(super) async fn run(context: &TaskContext, event: Event) -> Result<(), TaskError> {
    let turn = Turn::of(context, event)?;
    let round = context.round();
    let outcome = match context.note()? {
        Some(Outcome::Succeeded) => Outcome::Succeeded,
        Some(Outcome::Failed { round: failed_in, cause }) if failed_in == round => {
            Outcome::Failed { round, cause }
        }
        _ => {
            let outcome = match carry_out(context, &turn).await {
                Ok(()) if !turn.is_last => return Ok(()),
                Ok(()) => Outcome::Succeeded,
                Err(error) if error.is_fatal() => Outcome::Failed { round, cause: error.to_string() },
                Err(error) => return Err(error),
            };
            context.keep_note(&outcome).await?;
            outcome
        }
    };
    match outcome {
        Outcome::Succeeded => turn.delete_after_success(context).await,
        Outcome::Failed { cause, .. } => {
            turn.delete_after_failure(context).await?;
            Err(TaskError::fatal(cause))
        }
    }
}

/// A hook that is cancelled, or that runs out of time, counts as failed.
pub(super) async fn stop(context: &TaskContext, event: Event) -> Result<(), TaskError> {
    let turn = Turn::of(context, event)?;
    let objects = context.objects()?;
    if turn.own.runs() {
        let own = ObjectRef::of(&turn.own.manifest.object);
        let own = locate::reference(objects.cluster, &context.instance().namespace, &own).await?;
        objects.abandon(own.into_iter().collect(), Repetition::Hook).await?;
    }
    turn.delete_after_failure(context).await
}

async fn carry_out(context: &TaskContext, turn: &Turn) -> Result<(), TaskError> {
    if context.round() > 0 {
        // The failure has deleted what the earlier hooks had made for this one, such as its ServiceAccount.
        for hook in turn.spent().rev().filter(|hook| !hook.runs()) {
            apply(context, hook).await?;
        }
    }
    apply(context, &turn.own).await
}

async fn apply(context: &TaskContext, hook: &Hook) -> Result<(), TaskError> {
    let key = ObjectKey::of(&hook.manifest.object);
    // A Job or a Pod must run, whatever its policy says. What holds data is never deleted to make room.
    let is_made_anew = hook.runs() || (hook.is_deleted_before && !kinds::holds_data(&key));
    let options = ApplyOptions {
        takeover: context.assignment.takeover(),
        repetition: if is_made_anew { Repetition::Hook } else { Repetition::Once },
        outlive: true,
        ..ApplyOptions::default()
    };
    let objects = context.objects()?;
    let awaited = objects.apply(vec![hook.manifest.object.clone()], options).await?;
    if hook.runs() || kinds::is_container(&key) {
        objects.until_healthy(awaited).await?;
    }
    Ok(())
}

/// One after the other, as in Helm, which never deletes a CRD either.
async fn delete(context: &TaskContext, hooks: Vec<&Hook>) -> Result<(), TaskError> {
    for object in hooks.into_iter().map(|hook| ObjectRef::of(&hook.manifest.object)) {
        if !kinds::is_definition(&object.key()) && context.latest().inventory.get(&object.key()).is_some() {
            context.objects()?.remove(vec![object], Manner::Delete).await?;
        }
    }
    Ok(())
}
