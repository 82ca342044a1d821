//! The view of one instance.

use std::collections::BTreeMap;
use std::time::SystemTime;

use phaseline::status::{PhaseStatus, StatusTree, StepStatus};
use phaseline::{Engine, Error, Health, InstanceId, Status};
use serde_json::{Value, json};

use super::fields;
use crate::board::Row;

/// Of a longer loop, the page gets this many items from just before the first that is not done.
const MOST_ITEMS: usize = 8;

pub async fn whole(engine: &Engine, id: &InstanceId) -> Result<Value, Error> {
    let tree = engine.tree(id).await?;
    let overview = engine.overview(id).await?;
    let is_abandoned = overview.as_ref().is_some_and(|overview| overview.is_abandoned);
    let has_missed_a_slot = overview.as_ref().is_some_and(|overview| overview.has_missed_a_slot);
    let failing_plans = Vec::from_iter(overview.iter().flat_map(|overview| overview.failing_plans.clone()));
    let row = overview.map(Row::of);
    let timelines = engine.timelines(id).await?;
    let latest_run = tree.status.run.as_ref().map(|run| run.id);
    Ok(json!({
        "tree": member(tree),
        "history": Vec::from_iter(timelines.iter().map(|timeline| &timeline.run)),
        "timeline": timelines.iter().find(|timeline| Some(timeline.run.id) == latest_run),
        "revisions": engine.revisions(id).await?,
        "isAbandoned": is_abandoned,
        "hasMissedASlot": has_missed_a_slot,
        "failingPlans": failing_plans,
        "needs": Vec::from_iter(row.iter().flat_map(|row| row.needs(SystemTime::now()))),
        "proposal": row.and_then(|row| row.proposal),
    }))
}

fn member(StatusTree { mut status, plans, children, .. }: StatusTree) -> Value {
    let phases = status.run.as_mut().map(|run| std::mem::take(&mut run.phases)).unwrap_or_default();
    json!({
        "status": status,
        "phases": Vec::from_iter(phases.iter().map(phase)),
        "plans": Vec::from_iter(plans.iter().map(|plan| &plan.name)),
        "children": Vec::from_iter(children.into_iter().map(member)),
    })
}

fn phase(phase: &PhaseStatus) -> Value {
    let mut by_item = BTreeMap::<usize, Vec<&StepStatus>>::new();
    let mut steps = Vec::new();
    for step in &phase.steps {
        match step.index {
            Some(index) => by_item.entry(index).or_default().push(step),
            None => steps.push(step),
        }
    }
    let is_done = |steps: &&Vec<&StepStatus>| {
        steps.iter().all(|step| matches!(step.status, Status::Complete | Status::Skipped))
    };
    let before_the_first_open = by_item.values().take_while(is_done).count().saturating_sub(2);
    let skipped = before_the_first_open.min(by_item.len().saturating_sub(MOST_ITEMS));
    let item = |steps: &Vec<&StepStatus>| {
        let label = steps.first().and_then(|first| {
            Some(first.label().strip_prefix(&first.name)?.strip_prefix('[')?.strip_suffix(']')?.to_owned())
        });
        json!({"label": label, "steps": Vec::from_iter(steps.iter().copied().map(step))})
    };
    json!({
        "name": phase.name,
        "status": phase.status,
        "strategy": phase.strategy,
        "steps": Vec::from_iter(steps.into_iter().map(step)),
        "items": Vec::from_iter(by_item.values().skip(skipped).take(MOST_ITEMS).map(item)),
        "itemCount": by_item.len(),
        "itemsDone": by_item.values().filter(is_done).count(),
        "itemsSkipped": skipped,
    })
}

/// Its item is given only by its label.
fn step(step: &StepStatus) -> Value {
    json!({"name": step.name, "label": step.label(), "status": step.status, "message": step.message, "attempts": step.attempts, "tasks": step.tasks})
}

/// The health of the first object that is not healthy, or else `healthy`. It is null if there is no object.
pub async fn health(engine: &Engine, id: &InstanceId) -> Result<Value, Error> {
    let objects = engine.health(id).await?;
    let unhealthy = objects.iter().find(|object| object.health != Health::Healthy);
    Ok(json!({"health": unhealthy.or(objects.first()).map(|object| object.health)}))
}

pub async fn objects(engine: &Engine, id: &InstanceId) -> Result<Value, Error> {
    let (health, drift) = futures::try_join!(engine.health(id), engine.drift(id))?;
    let drift: BTreeMap<_, _> = drift.iter().map(|found| ((&found.instance, &found.object), found)).collect();
    let objects = health.iter().map(|object| {
        let found = drift.get(&(&object.instance, &object.object));
        let mut shown = json!(object);
        shown["drift"] = json!(found.map(|found| found.drift));
        shown["driftReason"] = json!(found.and_then(|found| found.reason.as_ref()));
        shown["fields"] =
            json!(found.map_or(Vec::new(), |found| fields::changed(&found.applied, &found.live)));
        shown
    });
    Ok(objects.collect())
}
