//! The `Pipe` kind: run a pod, and keep its files as Secrets or ConfigMaps.

use phaseline_plans::instance::{Note, PipeRecord};
use phaseline_plans::names::ObjectRef;
use phaseline_plans::operator::{Pipe, PipeOutput};
use phaseline_plans::pipe::{self, MAX_FILE_BYTES, WAITER};
use phaseline_plans::render::Renderer;

use super::{TaskContext, TaskError, TaskKind};
use crate::objects::{self, Manner};
use crate::scheduler::heavy;

pub(super) struct PipeKind;

impl TaskKind for PipeKind {
    type Spec = Pipe;

    async fn run(&self, spec: &Pipe, context: &TaskContext) -> Result<(), TaskError> {
        if !outputs_hold(spec, context).await? {
            produce(spec, context).await?;
        }
        objects::remove(context, vec![pod(context)], Manner::Task).await
    }

    async fn stop(&self, _: &Pipe, context: &TaskContext) -> Result<(), TaskError> {
        objects::abandon(context, [pod(context)].into_iter()).await
    }
}

fn pod(context: &TaskContext) -> ObjectRef {
    let name = pipe::name(context.instance(), context.place(), &context.task().name, pipe::POD_SUFFIX);
    objects::own(context, "v1", "Pod", &name)
}

pub(super) fn output(context: &TaskContext, output: &PipeOutput) -> ObjectRef {
    let name = context.spec().pipes.get(&output.key).map_or("", String::as_str);
    objects::own(context, "v1", output.kind.into(), name)
}

/// Whether the outputs are there, and are to be left as they are.
async fn outputs_hold(spec: &Pipe, context: &TaskContext) -> Result<bool, TaskError> {
    let mut there = 0;
    for object in spec.outputs.iter().map(|each| output(context, each)) {
        let live = context.cluster()?.get(&object).await?;
        there += usize::from(live.is_some_and(|live| !objects::is_terminating(&live)));
    }
    let Some(record) =
        context.instance.pipes.get(&context.task().name).filter(|_| there == spec.outputs.len())
    else {
        return Ok(false);
    };
    Ok(record.run == context.ticket.run
        || !(context.entry.order.repeats() || alters_pod(spec, record, context)))
}

/// Renders today's template with the old and the new values, so a new version alone alters nothing.
fn alters_pod(spec: &Pipe, record: &PipeRecord, context: &TaskContext) -> bool {
    let old = |name: &String| Some((name.clone(), record.settings.effective.get(name)?.clone()));
    let reverted =
        context.spec().changed_since(&record.settings).filter_map(|parameter| old(&parameter.name));
    let before = context.spec().with(&reverted.collect());
    let pod = |values| {
        Renderer::new(context.instance(), values, context.place()).pipe_pod(context.task(), spec, "")
    };
    heavy(|| pod(&before) != pod(context.spec()))
}

async fn produce(spec: &Pipe, context: &TaskContext) -> Result<(), TaskError> {
    let image = &context.scheduler.settings.pipe_image;
    let manifest = context.render(|renderer| renderer.pipe_pod(context.task(), spec, image))?;
    objects::until_healthy(context, objects::apply(context, vec![manifest]).await?).await?;
    context.back_to_work().await;

    let (pod, mut outputs) = (pod(context), Vec::new());
    for each in &spec.outputs {
        let content = context.cluster()?.read_file(&pod, WAITER, &each.path, MAX_FILE_BYTES).await;
        let content = content.map_err(|error| {
            TaskError::from(error).about(format_args!("reading {} from {pod}", each.path))
        })?;
        outputs.push(
            pipe::output_object(each, &output(context, each).name, &content).map_err(TaskError::fatal)?,
        );
    }
    // Without the record, a crash between two outputs cannot leave a key with another's certificate.
    context.note(Note::Pipe(context.task().name.clone(), None)).await?;
    objects::apply(context, outputs).await?;
    context
        .note(Note::Pipe(
            context.task().name.clone(),
            Some(PipeRecord { run: context.ticket.run, settings: context.spec().settings() }),
        ))
        .await
}
