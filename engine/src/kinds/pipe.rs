//! The `Pipe` kind: run a pod, and keep its files as Secrets or ConfigMaps.
//!
//! An output may be a password that data depends on, so one that is there is made again only for a
//! reason that [`must_remake_all`] names.

use phaseline_plans::instance::{Note, PipeRecord};
use phaseline_plans::names::{ObjectKey, ObjectRef};
use phaseline_plans::operator::{Pipe, PipeOutput, Repeat};
use phaseline_plans::pipe::{self, MAX_FILE_BYTES, WAITER};
use phaseline_plans::spec::Spec;
use phaseline_plans::wants::{Inputs, Wants, pipe_outputs, wants};
use serde_json::Value;

use super::{Assignment, TaskContext, TaskError, TaskKind, restarts};
use crate::base::json::is_terminating;
use crate::base::sync::heavy;
use crate::objects::{ApplyOptions, Manner, Objects, Ownership, Repetition, generated};

pub(super) struct PipeKind;

/// One output, and what is known of it.
struct Output<'a> {
    spec: &'a PipeOutput,
    object: ObjectRef,
    /// The object, if an instance of this name has made it.
    live: Option<Value>,
    record: Option<&'a PipeRecord>,
}

impl TaskKind for PipeKind {
    type Spec = Pipe;

    async fn run(&self, spec: &Pipe, context: &TaskContext) -> Result<(), TaskError> {
        let objects = context.objects()?;
        let outputs = look_up(context, &objects, spec).await?;
        let keys = outputs.iter().map(|output| output.object.key()).collect();
        let remakes_all = must_remake_all(&context.assignment, &outputs);
        let (to_make, to_keep): (Vec<_>, Vec<_>) =
            outputs.into_iter().partition(|it| remakes_all || !it.is_usable());
        keep(context, &objects, &to_keep).await?;

        let earlier = to_keep.iter().map(|output| output.record.and_then(|record| record.run));
        let earlier = earlier.filter(|run| *run != Some(context.assignment.ticket.run)).max();
        if !to_make.is_empty() {
            make(context, &objects, &to_make).await?;
            if earlier.is_some() {
                let new: Vec<_> = to_make.iter().map(|output| &*output.spec.key).collect();
                context.warn(format!(
                    "only {} was made, and the Pipe's other outputs stay as they were",
                    new.join(", ")
                ));
            }
        } else if let Some(run) = earlier {
            context.supervisor.tell(Note::Reused(run));
        }
        let is_from_this_run = !to_make.is_empty() || earlier.is_none();
        let restarted =
            if is_from_this_run { restarts::after_apply(context, &keys).await? } else { Vec::new() };
        objects.remove(vec![pod(context, &objects)], Manner::Delete).await?;
        Ok(objects.until_healthy(restarted).await?)
    }

    async fn stop(&self, _: &Pipe, context: &TaskContext) -> Result<(), TaskError> {
        let objects = context.objects()?;
        Ok(objects.abandon(vec![pod(context, &objects)], Repetition::EveryRound).await?)
    }
}

impl Output<'_> {
    fn is_usable(&self) -> bool {
        self.live.is_some() && self.record.is_none_or(|record| record.is_whole)
    }
}

fn pod(context: &TaskContext, objects: &Objects) -> ObjectRef {
    let assignment = &context.assignment;
    let name = pipe::pod_name(
        assignment.id(),
        &assignment.spec().pipes,
        assignment.place(),
        &assignment.task().name,
    );
    objects.in_namespace("v1", "Pod", &name)
}

/// Fails if an output is somebody else's, before any pod has run.
async fn look_up<'a>(
    context: &'a TaskContext,
    objects: &Objects<'_>,
    spec: &'a Pipe,
) -> Result<Vec<Output<'a>>, TaskError> {
    let assignment = &context.assignment;
    let owner = &objects.owner;
    let mut outputs = Vec::new();
    for (output, object) in spec.outputs.iter().zip(pipe_outputs(assignment.id(), assignment.spec(), spec)) {
        let live = objects.cluster.get(&object).await?.filter(|live| !is_terminating(live));
        if let Some(foreign) = live.as_ref().filter(|live| !owner.may_change(live))
            && !assignment.record.permissions.take_ownership
        {
            let holder = owner.describe_holder(foreign);
            let advice =
                if owner.others(foreign).iter().any(|other| pipe::are_twins(&other.name, &owner.id.name)) {
                    "uninstall this instance and install it again, and its outputs get other names"
                } else {
                    "--take-ownership takes it over"
                };
            return Err(TaskError::fatal(format!("it exists and {holder}; {advice}")).about(&object));
        }
        let live = live
            .filter(|live| owner.ownership(live) != Ownership::Unmarked || owner.is_in_the_label_of(live));
        outputs.push(Output {
            spec: output,
            live,
            record: assignment.instance.pipes.get(&object.key()),
            object,
        });
    }
    Ok(outputs)
}

/// The outputs of one Pipe belong together, as a key and its certificate do, so any of these reasons
/// holds for all of them.
fn must_remake_all(assignment: &Assignment, outputs: &[Output]) -> bool {
    let run = &assignment.record;
    let repeat = assignment.task().repeat;
    let is_for_this_run = repeat.map_or(run.is_named_plan(), |repeat| repeat == Repeat::Always);
    outputs.iter().any(|output| match output.record {
        None => run.permissions.regenerate || is_for_this_run,
        Some(record) if !record.is_whole => false,
        Some(_) if output.live.is_none() => true,
        Some(record) if record.run == Some(assignment.ticket.run) => false,
        Some(record) => {
            is_for_this_run
                || record.seed != assignment.spec().seed.id()
                || (repeat != Some(Repeat::Once) && alters_pod(assignment, record))
        }
    })
}

/// Whether the values that have changed since the output was made give the Pipe another pod. It renders
/// today's template with the old values and with the new, so a new version of the package alone is no change.
/// Values for one run do not count either, since the output would outlast them.
fn alters_pod(assignment: &Assignment, record: &PipeRecord) -> bool {
    let spec = &*assignment.record.revision.spec;
    let old_value = |name: &String| Some((name.clone(), record.settings.effective.get(name)?.clone()));
    let reverted =
        spec.changed_since(&record.settings).filter_map(|parameter| old_value(&parameter.name)).collect();
    let pod = |spec: &Spec| {
        let inputs =
            Inputs { variables: &assignment.variables, ..Inputs::new(assignment.id(), spec, spec.seed.born) };
        match wants(&inputs, assignment.place(), assignment.task()) {
            Ok(Wants::Piped { pod, .. }) => Some(pod),
            _ => None,
        }
    };
    let before = spec.with(&reverted);
    before != *spec && heavy(|| pod(&before) != pod(spec))
}

fn options(context: &TaskContext) -> ApplyOptions {
    ApplyOptions { takeover: context.assignment.takeover(), outlive: true, ..ApplyOptions::default() }
}

/// Records that the outputs are from `run`, and stand for the values of this run's revision.
pub(super) fn made_by(assignment: &Assignment, run: Option<u64>) -> PipeRecord {
    let spec = &assignment.record.revision.spec;
    PipeRecord { run, seed: spec.seed.id(), settings: spec.settings(), is_whole: true }
}

/// Makes outputs this task's, with the data that they have.
async fn keep(context: &TaskContext, objects: &Objects<'_>, outputs: &[Output<'_>]) -> Result<(), TaskError> {
    let mut manifests = Vec::new();
    let mut unrecorded = Vec::new();
    for output in outputs {
        let Some(live) = &output.live else { continue };
        let key = output.object.key();
        let entry = objects.owner.inventory.get(&key);
        let is_this_tasks = entry.is_some_and(|entry| entry.task == objects.author.name && !entry.leftover);
        if !is_this_tasks || objects.owner.ownership(live) != Ownership::Ours {
            manifests.push(generated::pipe_output_as_it_is(live));
        }
        if output.record.is_none() {
            unrecorded.push(key);
        }
    }
    objects.apply(manifests, options(context)).await?;
    if !unrecorded.is_empty() {
        context.supervisor.commit(Note::Pipe(unrecorded, made_by(&context.assignment, None))).await?;
    }
    Ok(())
}

async fn make(context: &TaskContext, objects: &Objects<'_>, outputs: &[Output<'_>]) -> Result<(), TaskError> {
    let assignment = &context.assignment;
    let Wants::Piped { pod: mut manifest, .. } = assignment.wants()? else { return Ok(()) };
    pipe::set_waiter_image(&mut manifest, &context.toolbox.pipe_image);
    let pod_options = ApplyOptions { repetition: Repetition::EveryRound, outlive: false, ..options(context) };
    objects.until_healthy(objects.apply(vec![manifest], pod_options).await?).await?;
    context.supervisor.acquire_worker().await;

    let pod = pod(context, objects);
    let mut manifests = Vec::new();
    for Output { spec, object, .. } in outputs {
        let content = objects.cluster.read_file(&pod, WAITER, &spec.path, MAX_FILE_BYTES).await;
        let content =
            content.map_err(|error| error.about(format_args!("reading {} from {pod}", spec.path)))?;
        manifests.push(pipe::output_object(spec, &object.name, &content).map_err(TaskError::fatal)?);
    }
    // Without the first note, a crash between two writes could leave a key with another's certificate.
    let keys: Vec<ObjectKey> = outputs.iter().map(|output| output.object.key()).collect();
    let record = made_by(assignment, Some(assignment.ticket.run));
    context
        .supervisor
        .commit(Note::Pipe(keys.clone(), PipeRecord { is_whole: false, ..record.clone() }))
        .await?;
    objects.apply(manifests, options(context)).await?;
    context.supervisor.commit(Note::Pipe(keys, record)).await
}
