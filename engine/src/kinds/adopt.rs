//! The engine's own plan `adopt`: looks for all that the package's plans would have made.

use std::collections::BTreeSet;

use phaseline_plans::instance::{Note, Role, Work};
use phaseline_plans::names::{ObjectKey, ObjectRef};
use phaseline_plans::operator::{DEPLOY, TaskSpec, UPDATE, UPGRADE};
use phaseline_plans::wants::{ChildCall, Wants};
use serde_json::{Value, json};

use super::parent::{converge, outcome, withdraw_from_all};
use super::{TaskContext, TaskError, TaskKind, pipe};
use crate::objects::generated;

pub(super) struct AdoptKind;

impl TaskKind for AdoptKind {
    type Spec = ();

    async fn run(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        let found_any = context.toolbox.cluster.is_some() && adopt_objects(context).await?;
        let mut obligations = context.assignment.instance.head.obligations.iter();
        if obligations.any(|it| it.role == Role::Install && matches!(it.work, Work::Plan(_))) {
            // The `deploy` that follows makes the children, and each then adopts for itself.
            Ok(())
        } else if found_any {
            adopt_children(context).await
        } else {
            context.supervisor.commit(Note::NothingAdopted).await
        }
    }

    async fn stop(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        withdraw_from_all(context).await
    }
}

/// Tells whether there were any.
async fn adopt_objects(context: &TaskContext) -> Result<bool, TaskError> {
    let assignment = &context.assignment;
    let mut seen = BTreeSet::new();
    let mut found_any = false;
    for (place, task) in assignment.spec().operator().uses() {
        // What does not render was never applied either.
        let manifests = match assignment.wants_of(place, task) {
            Ok(Wants::Applied(manifests)) => manifests,
            Ok(Wants::SwitchedOff(objects)) => objects.iter().map(bare_manifest).collect(),
            Ok(Wants::Piped { outputs, .. }) => {
                found_any |= adopt_outputs(context, &task.name, outputs).await?;
                continue;
            }
            Ok(Wants::Deleted(_) | Wants::Child(_) | Wants::Nothing) | Err(_) => continue,
        };
        let objects = context.objects_of(&task.name)?;
        for manifest in manifests {
            if seen.insert(ObjectKey::of(&manifest)) {
                found_any |= objects.adopt(&manifest, false).await?;
            }
        }
    }
    Ok(found_any)
}

fn bare_manifest(object: &ObjectRef) -> Value {
    json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": {"name": object.name}})
}

async fn adopt_outputs(
    context: &TaskContext,
    task: &str,
    outputs: Vec<ObjectRef>,
) -> Result<bool, TaskError> {
    let objects = context.objects_of(task)?;
    let mut adopted = Vec::new();
    for output in outputs {
        if let Some(live) = objects.cluster.get(&output).await?
            && objects.adopt(&generated::pipe_output_as_it_is(&live), true).await?
        {
            adopted.push(output.key());
        }
    }
    let found_any = !adopted.is_empty();
    let mut record = pipe::made_by(&context.assignment, None);
    if context.assignment.record.permissions.regenerate {
        // They are from before the new seed, so the Pipe must make them again.
        record.seed.clear();
    }
    context.supervisor.commit(Note::Pipe(adopted, record)).await?;
    Ok(found_any)
}

async fn adopt_children(context: &TaskContext) -> Result<(), TaskError> {
    let assignment = &context.assignment;
    for (place, task) in assignment.spec().operator().uses() {
        if !matches!(task.spec, TaskSpec::Child(_)) || ![DEPLOY, UPDATE, UPGRADE].contains(&place.plan) {
            continue;
        }
        if let Wants::Child(ChildCall { child, spec: Some((tree, values)), .. }) =
            assignment.wants_of(place, task)?
        {
            outcome(context, converge(context, &child, tree, values).await?).await?;
        }
    }
    Ok(())
}
