//! Gathers the timeline of a run and of what its children did meanwhile.

use phaseline::status::{RunSummary, Span, Timeline};
use phaseline::{Engine, InstanceId};

use crate::failure::Failure;
use crate::wire::TimelineTree;

pub async fn of(engine: &Engine, id: &InstanceId, run: Option<u64>) -> Result<TimelineTree, Failure> {
    let found = engine
        .timelines(id)
        .await?
        .into_iter()
        .rfind(|timeline| run.is_none_or(|run| run == timeline.run.id));
    let timeline =
        found.ok_or_else(|| Failure::refused(format!("the history of {} has no such run", id.name)))?;
    Ok(with_children(engine, id, timeline).await)
}

async fn with_children(engine: &Engine, id: &InstanceId, timeline: Timeline) -> TimelineTree {
    let mut children = Vec::new();
    for (step_index, step) in timeline.steps.iter().enumerate() {
        for child in step.children.iter().map(|name| id.sibling(name)) {
            // Another instance may have taken the name since.
            let is_our_child =
                engine.status(&child).await.is_ok_and(|status| status.parent.as_ref() == Some(&id.name));
            if !is_our_child {
                continue;
            }
            for of_child in engine.timelines(&child).await.unwrap_or_default() {
                if ran_during(&of_child.run, step) {
                    children.push((step_index, Box::pin(with_children(engine, &child, of_child)).await));
                }
            }
        }
    }
    TimelineTree { instance: id.name.clone(), timeline, children }
}

fn ran_during(run: &RunSummary, step: &Span) -> bool {
    run.started_at >= step.started_at
        && step.finished_at.is_none_or(|step_end| run.finished_at.is_some_and(|end| end <= step_end))
}
