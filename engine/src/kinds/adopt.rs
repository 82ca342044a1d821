//! The engine's own plan `adopt`: looks for all that the package's plans would have made.

use std::collections::BTreeSet;

use phaseline_plans::foresight::{Prospect, foresee, stand_ins};
use phaseline_plans::instance::{Note, Role, Work};
use phaseline_plans::names::{ObjectKey, ObjectRef, honour_namespace};
use phaseline_plans::operator::{DEPLOY, TaskSpec, UPDATE, UPGRADE};
use phaseline_plans::plan::MAX_ITEMS;
use phaseline_plans::variables::Variables;
use phaseline_plans::wants::{ChildCall, Inputs, Wants, wants};
use serde_json::{Value, json};

use super::context::basis;
use super::parent::{converge, outcome, withdraw_from_all};
use super::{Assignment, TaskContext, TaskError, TaskKind, pipe};
use crate::base::sync::heavy;
use crate::objects::{ManifestSource, generated};

pub(super) struct AdoptKind;

impl TaskKind for AdoptKind {
    type Spec = ();

    async fn run(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        if context.assignment.spec().operator().chart.is_some() {
            return Box::pin(super::chart::adopt(context)).await;
        }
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
    for Prospect { place, task, variables, .. } in all_uses(assignment) {
        // What does not render was never applied either.
        let inputs = Inputs { variables: &variables, ..assignment.inputs() };
        let manifests = match heavy(|| wants(&inputs, place, task)) {
            Ok(Wants::Applied(manifests)) => manifests,
            Ok(Wants::SwitchedOff(objects)) => {
                objects.iter().map(|it| bare_manifest(it, &context.instance().namespace)).collect()
            }
            Ok(Wants::Piped { outputs, .. }) => {
                found_any |= adopt_outputs(context, &task.name, outputs).await?;
                continue;
            }
            Ok(Wants::Deleted(_) | Wants::Child(_) | Wants::Operation(_) | Wants::Nothing) | Err(_) => {
                continue;
            }
        };
        let basis = basis(task, &variables);
        let mut objects = context.objects_of(&task.name)?;
        objects.author.source = ManifestSource::Templates(basis.as_ref());
        for manifest in manifests {
            if seen.insert(ObjectKey::of(&manifest)) {
                found_any |= objects.adopt(&manifest, false).await?;
            }
        }
    }
    Ok(found_any)
}

/// Each use of a task, and in a loop whose list is known, each turn of it.
fn all_uses(assignment: &Assignment) -> Vec<Prospect<'_>> {
    let operator = assignment.spec().operator();
    let variables = stand_ins(operator, assignment.variables.clone());
    let outside_loops = operator.uses().filter(|(place, _)| place.lister.is_none());
    let prospect = |(place, task)| Prospect {
        place,
        task,
        variables: Variables { item: None, ..variables.clone() },
        is_certain: false,
    };
    let mut all: Vec<_> = outside_loops.map(prospect).collect();
    for plan in operator.plans.values() {
        let prospects = heavy(|| foresee(&assignment.inputs(), plan, MAX_ITEMS)).prospects;
        all.extend(prospects.into_iter().filter(|prospect| prospect.place.lister.is_some()));
    }
    all
}

fn bare_manifest(object: &ObjectRef, home: &str) -> Value {
    let mut manifest =
        json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": {"name": object.name}});
    if let Some(namespace) = object.key().namespace {
        manifest["metadata"]["namespace"] = namespace.into();
        _ = honour_namespace(&mut manifest, home);
    }
    manifest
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
        if place.is_conditional || task.reads.depends_on_other_tasks() {
            context.warn(format!(
                "the child of task {} is not adopted, since only a run can tell what it is to be",
                task.name
            ));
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
