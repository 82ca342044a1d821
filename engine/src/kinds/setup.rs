//! The engine's own objects, which are put in place before a run's first task does anything else: the
//! instance's namespace, and the Secret of its generated values. The values that come from Secrets are read then too.

use phaseline_plans::instance::{Cause, Note, Work};
use phaseline_plans::names::ObjectRef;
use tokio::sync::MutexGuard;

use super::{Assignment, TaskContext, TaskError, seed};
use crate::base::sync::{heavy, lock};
use crate::objects::{ApplyOptions, Ownership, secret_values};

pub(crate) async fn set_up(context: &TaskContext) -> Result<(), TaskError> {
    let assignment = &context.assignment;
    let record = &assignment.record;
    if record.work.is_repair() {
        return Ok(());
    }
    if secret_values::are_needed_for(&record.work, &assignment.instance) {
        read_secret_values(context).await?;
    }
    let applies_its_revision = matches!(record.work, Work::Plan(_) | Work::Adopt | Work::MoveChildren);
    let generates = applies_its_revision && assignment.spec().tree.generates_values();
    if context.toolbox.cluster.is_none() || !(generates || assignment.instance.head.create_namespace) {
        return Ok(());
    }
    let turn = match context.instance_cache.set_up_for.try_lock() {
        Ok(turn) => turn,
        Err(_) => {
            // The task whose turn it is may need this one's worker in order to finish.
            context.supervisor.release_worker();
            context.instance_cache.set_up_for.lock().await
        }
    };
    // This future is large, and without the box every attempt would carry room for it.
    Box::pin(set_up_once(context, generates, turn)).await?;
    context.supervisor.acquire_worker().await;
    Ok(())
}

/// A plan that applies a revision must apply that revision's values. Any other, such as a backup, works with
/// what the Secret holds now. So does a clean-up step, which must run however its plan has ended.
async fn read_secret_values(context: &TaskContext) -> Result<(), TaskError> {
    let Assignment { record, instance, .. } = &context.assignment;
    let spec = context.assignment.spec();
    // A value may be a long list, and looking through it for every item of its loop would be quadratic.
    let run = record.run.id();
    if *lock(&context.instance_cache.run_without_seals) == Some(run) {
        return Ok(());
    }
    if spec.seals().is_empty() {
        *lock(&context.instance_cache.run_without_seals) = Some(run);
        return Ok(());
    }
    let cluster = &**context.cluster()?;
    let changed = Box::pin(secret_values::unseal(cluster, &instance.head.id.namespace, spec)).await?;
    context.latest().learn(&spec.secret_texts);
    match changed {
        Some(seal) if record.by_name || record.is_undo() => {
            context.warn(format!("{} has changed, and this plan uses its new text", seal.source));
            Ok(())
        }
        Some(seal) if context.assignment.is_clean_up() => {
            context.warn(format!("{} has changed, and the clean-up uses its new text", seal.source));
            Ok(())
        }
        Some(seal) => Err(TaskError::fatal(secret_values::describe_change(&seal))),
        None => Ok(()),
    }
}

async fn set_up_once(
    context: &TaskContext,
    generates: bool,
    mut set_up_for: MutexGuard<'_, Option<(u64, u32)>>,
) -> Result<(), TaskError> {
    let Assignment { record, ticket, .. } = &context.assignment;
    let this_round = Some((ticket.run, ticket.round));
    if *set_up_for == this_round {
        return Ok(());
    }
    if context.latest().head.create_namespace {
        create_namespace(context).await?;
    }
    if generates {
        seed::check(context).await?;
        if record.cause != Cause::Uninstall {
            seed::save(context).await?;
        }
    }
    *set_up_for = this_round;
    Ok(())
}

async fn create_namespace(context: &TaskContext) -> Result<(), TaskError> {
    let manifest = heavy(|| context.assignment.inputs().namespace())?;
    let objects = context.objects_of("")?;
    let live = objects.cluster.get(&ObjectRef::of(&manifest)).await?;
    // A namespace that somebody else made gets neither our labels nor the package's.
    let is_an_instances =
        |live| objects.owner.ownership(live) != Ownership::Unmarked || !objects.owner.others(live).is_empty();
    if live.as_ref().is_none_or(is_an_instances) {
        let adopts = context.assignment.record.work == Work::Adopt && objects.adopt(&manifest, true).await?;
        if !adopts {
            let options = ApplyOptions { takeover: context.assignment.takeover(), ..ApplyOptions::default() };
            objects.until_healthy(objects.apply(vec![manifest], options).await?).await?;
        }
    }
    context.supervisor.commit(Note::NamespaceCreated).await
}
