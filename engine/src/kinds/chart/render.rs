//! The step `render`. It asks the cluster what the chart needs to know, and stores the answers with the run.

use std::sync::Arc;

use phaseline_plans::chart::{Release, Subject};
use phaseline_plans::chart_wants::ChartInputs;
use phaseline_plans::instance::Note;
use phaseline_plans::operator::{CLEANUP, ChartTask, DEPLOY, TEST};

use super::{first_of, inputs, manifests};
use crate::base::sync::heavy;
use crate::kinds::{TaskContext, TaskError};
use crate::objects::survey::{self, Unrendered};

pub(super) async fn run(context: &TaskContext) -> Result<(), TaskError> {
    let assignment = &context.assignment;
    let revision = assignment.record.revision.number;
    let plan = assignment.place().plan;
    let release = match assignment.instance.latest_release() {
        // As in Helm, these plans have the hooks that came with the objects.
        Some((of, release)) if of == revision && [CLEANUP, TEST].contains(&plan) => release.clone(),
        _ => {
            let is_install =
                plan == DEPLOY || (plan == CLEANUP && assignment.instance.head.converged_revision.is_none());
            Arc::new(
                survey(
                    context,
                    assignment.instance.new_release(revision, is_install, assignment.inputs().now),
                )
                .await?,
            )
        }
    };
    if !assignment.instance.is_cleanup_without_hooks(&assignment.record.work) {
        let inputs = ChartInputs { release: Some(&release), ..inputs(context)? };
        heavy(|| inputs.check()).map_err(first_of)?;
        for warning in &inputs.rendering().map_err(first_of)?.warnings {
            context.warn(warning);
        }
    }
    context.supervisor.commit(Note::Release(release)).await
}

/// Completes a release with what the cluster says.
pub(super) async fn survey(context: &TaskContext, mut release: Release) -> Result<Release, TaskError> {
    let cluster = &**context.cluster()?;
    let ChartInputs { chart, id, spec, .. } = inputs(context)?;
    survey::describe(cluster, &mut release).await?;
    if context.is_dry_run() {
        for definition in manifests(context, ChartTask::Definitions)? {
            release.learn(&definition);
        }
    }
    let subject = Subject { id, values: &spec.chart_values().map_err(first_of)?, seed: &spec.seed };
    match survey::render(cluster, chart, subject, release, context.assignment.instance.earlier_lookups())
        .await
    {
        Ok(mut release) => {
            // A chart often looks up the very Secret that it has made from a value.
            let sealer = spec.sealer();
            release.answers.values_mut().for_each(|answer| sealer.seal_json(answer));
            let rendered = ChartInputs { chart, id, spec, release: Some(&release) };
            release.has_no_delete_hooks = heavy(|| rendered.has_no_delete_hooks());
            Ok(release)
        }
        Err(Unrendered::Cluster(error)) => Err(error.into()),
        Err(Unrendered::Chart(problems)) => Err(first_of(problems)),
    }
}
