//! The tasks of a chart's plans: its CRDs, its rendering, its hooks and its objects.

mod adopt;
mod hook;
mod render;

use std::collections::BTreeSet;

use phaseline_plans::chart_wants::ChartInputs;
use phaseline_plans::instance::{Note, Recorded};
use phaseline_plans::names::ObjectKey;
use phaseline_plans::operator::ChartTask;
use phaseline_plans::problem::Problem;
use serde_json::Value;

pub(super) use self::adopt::adopt;
use super::resources::ResourcesKind;
use super::{TaskContext, TaskError, TaskKind};
use crate::base::sync::heavy;
use crate::objects::{ApplyOptions, Manner, kinds};

pub(super) struct ChartKind;

impl TaskKind for ChartKind {
    type Spec = ChartTask;

    async fn run(&self, task: &ChartTask, context: &TaskContext) -> Result<(), TaskError> {
        // These futures are large, and without the boxes every attempt would carry room for them.
        match *task {
            ChartTask::Definitions => Box::pin(apply_definitions(context)).await,
            ChartTask::Render => Box::pin(render::run(context)).await,
            ChartTask::ListHooks(event) => hook::list(context, event),
            ChartTask::Hook(event) => Box::pin(hook::run(context, event)).await,
            ChartTask::Objects => Box::pin(apply_objects(context)).await,
        }
    }

    async fn stop(&self, task: &ChartTask, context: &TaskContext) -> Result<(), TaskError> {
        match *task {
            ChartTask::Hook(event) => Box::pin(hook::stop(context, event)).await,
            ChartTask::Objects => ResourcesKind.stop(&(), context).await,
            ChartTask::Definitions | ChartTask::Render | ChartTask::ListHooks(_) => Ok(()),
        }
    }
}

fn inputs(context: &TaskContext) -> Result<ChartInputs<'_>, TaskError> {
    context.assignment.inputs().for_a_chart().ok_or_else(|| TaskError::fatal("the package is not a chart"))
}

fn first_of(problems: Vec<Problem>) -> TaskError {
    problems.into_iter().next().map_or_else(|| TaskError::fatal("the chart does not render"), TaskError::from)
}

fn manifests(context: &TaskContext, task: ChartTask) -> Result<Vec<Value>, TaskError> {
    let inputs = inputs(context)?;
    heavy(|| inputs.manifests(task, None)).map_err(first_of)
}

/// Many charts bring the same CRDs, so one that is somebody else's is left as it is. So is one from a later version.
async fn apply_definitions(context: &TaskContext) -> Result<(), TaskError> {
    let definitions = manifests(context, ChartTask::Definitions)?;
    if definitions.is_empty() {
        return Ok(());
    }
    let objects = context.objects()?;
    let options =
        ApplyOptions { takeover: context.assignment.takeover(), gives_way: true, ..ApplyOptions::default() };
    Ok(objects.until_healthy(objects.apply(definitions, options).await?).await?)
}

/// As in Helm, what the chart has dropped goes before the wait. It may hold a port or a volume that its successor needs.
async fn apply_objects(context: &TaskContext) -> Result<(), TaskError> {
    // Without its release the chart would render nothing, and every object would count as dropped.
    if inputs(context)?.release.is_none() {
        return Err(TaskError::fatal("the run has lost what it rendered the chart with"));
    }
    let manifests = manifests(context, ChartTask::Objects)?;
    let wanted: BTreeSet<_> = manifests.iter().map(ObjectKey::of).collect();
    let rollout = context.apply(manifests).await?;

    let inventory = context.latest().inventory;
    let is_dropped =
        |entry: &&Recorded| entry.task == ChartTask::OBJECTS && !wanted.contains(&entry.object.key());
    let dropped: Vec<_> =
        inventory.entries().filter(is_dropped).map(|it| Recorded { leftover: true, ..it.clone() }).collect();
    if !dropped.is_empty() {
        let mut going: Vec<_> = dropped.iter().map(|entry| entry.object.clone()).collect();
        context.supervisor.commit(Note::Record(dropped)).await?;
        for object in going.extract_if(.., |object| kinds::holds_data(&object.key())) {
            context.warn(format!("{object} is no longer in the chart, and stays since it may hold data"));
        }
        context.objects()?.remove(going, Manner::Prune { purge: false }).await?;
    }
    context.until_healthy(rollout).await
}
