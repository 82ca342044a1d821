//! Gathers the timeline of a run and of what its children did meanwhile.

use phaseline::status::Timeline;
use phaseline::{Engine, InstanceId};

use crate::failure::Failure;
use crate::wire::Chart;

pub async fn of(engine: &Engine, id: &InstanceId, run: Option<u64>) -> Result<Chart, Failure> {
    let found = engine
        .timelines(id)
        .await?
        .into_iter()
        .rfind(|timeline| run.is_none_or(|run| run == timeline.run.id));
    let timeline =
        found.ok_or_else(|| Failure::refused(format!("the history of {} has no such run", id.name)))?;
    Ok(with_children(engine, id, timeline).await)
}

async fn with_children(engine: &Engine, id: &InstanceId, timeline: Timeline) -> Chart {
    let mut children = Vec::new();
    for (place, step) in timeline.steps.iter().enumerate() {
        for child in step.children.iter().map(|name| id.sibling(name)) {
            let is_ours =
                engine.status(&child).await.is_ok_and(|status| status.parent.as_ref() == Some(&id.name));
            let is_during = |its: &Timeline| {
                its.run.started_at >= step.started_at
                    && step.finished_at.is_none_or(|end| its.run.finished_at.is_some_and(|own| own <= end))
            };
            for its in engine
                .timelines(&child)
                .await
                .unwrap_or_default()
                .into_iter()
                .filter(|its| is_ours && is_during(its))
            {
                children.push((place, Box::pin(with_children(engine, &child, its)).await));
            }
        }
    }
    Chart { instance: id.name.clone(), timeline, children }
}
