//! Takes on the objects of a chart that are there already: those of a Helm release, or of an instance whose store is lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::chart::record::Record;
use phaseline_plans::chart::{Event, Hook, Manifest};
use phaseline_plans::chart_wants::ChartInputs;
use phaseline_plans::instance::Note;
use phaseline_plans::names::{ObjectKey, ObjectRef};
use phaseline_plans::operator::ChartTask;
use serde_json::Value;

use super::{first_of, inputs, manifests, render};
use crate::base::sync::heavy;
use crate::kinds::{TaskContext, TaskError};
use crate::objects::health::Health;
use crate::objects::{ApplyOptions, CALLS_AT_ONCE, Evidence, compare, helm, kinds, locate};

/// More would bury the other warnings.
const NAMED_OBJECTS: usize = 5;

pub(in crate::kinds) async fn adopt(context: &TaskContext) -> Result<(), TaskError> {
    let assignment = &context.assignment;
    let head = &assignment.instance.head;
    let has_a_plan_to_come =
        head.obligations.iter().any(|it| it.id != assignment.record.obligation && it.is_owed());
    if let Some(revision) = assignment.spec().seed.inherited.helm_revision.filter(|_| !has_a_plan_to_come)
        && let Some(history) = helm::history(&**context.cluster()?, context.instance(), true).await?
    {
        return from_helm(context, revision, history).await;
    }
    from_an_instance(context).await
}

/// Gives the manifests whose objects were not there to be taken.
async fn adopt_all(
    context: &TaskContext,
    task: &str,
    manifests: Vec<Value>,
    evidence: Evidence,
) -> Result<Vec<Value>, TaskError> {
    let objects = &context.objects_of(task)?;
    let calls = stream::iter(manifests).map(|manifest| async move {
        let is_ours = objects.adopt_on(evidence, &manifest, task == ChartTask::HOOK).await?;
        Ok::<_, TaskError>((!is_ours).then_some(manifest))
    });
    let missing: Vec<_> = calls.buffered(CALLS_AT_ONCE).try_collect().await?;
    Ok(missing.into_iter().flatten().collect())
}

async fn from_an_instance(context: &TaskContext) -> Result<(), TaskError> {
    let assignment = &context.assignment;
    let release =
        assignment.instance.new_release(assignment.record.revision.number, true, assignment.inputs().now);
    let release = Arc::new(render::survey(context, release).await?);
    context.supervisor.commit(Note::Release(release.clone())).await?;
    let inputs = ChartInputs { release: Some(&release), ..inputs(context)? };
    let objects = heavy(|| inputs.manifests(ChartTask::Objects, None)).map_err(first_of)?;
    let hooks =
        inputs.rendering().map_err(first_of)?.hooks.iter().map(|hook| hook.manifest.object.clone()).collect();

    adopt_all(context, ChartTask::DEFINITIONS, manifests(context, ChartTask::Definitions)?, Evidence::Label)
        .await?;
    adopt_all(context, ChartTask::HOOK, usable(&inputs, hooks), Evidence::Label).await?;
    let count_of_running =
        |all: &[Value]| all.iter().filter(|it| !kinds::holds_data(&ObjectKey::of(it))).count();
    let wanted = count_of_running(&objects);
    let missing = adopt_all(context, ChartTask::OBJECTS, objects, Evidence::Label).await?;
    let note = if count_of_running(&missing) < wanted && !owes_a_hook(context, &inputs).await? {
        Note::ChartAdopted
    } else {
        Note::NothingAdopted
    };
    context.supervisor.commit(note).await
}

/// Whether the earlier instance's install has stopped at a hook, as far as the cluster shows it.
async fn owes_a_hook(context: &TaskContext, inputs: &ChartInputs<'_>) -> Result<bool, TaskError> {
    let objects = context.objects()?;
    for hook in inputs.hooks(Event::PostInstall).map_err(first_of)?.into_iter().filter(Hook::runs) {
        let object = locate::reference(
            objects.cluster,
            &context.instance().namespace,
            &ObjectRef::of(&hook.manifest.object),
        )
        .await?;
        let Some(object) = object else { continue };
        match objects.cluster.get(&object).await? {
            Some(live) if !matches!(objects.owner.health(&live), Health::Healthy) => return Ok(true),
            Some(_) => {}
            None => context.warn(format!(
                "nothing shows whether the post-install hook {object} has run; `plan trigger --name deploy` runs the hooks of an install"
            )),
        }
    }
    Ok(false)
}

/// Those of some manifests that can be told apart in the inventory.
fn usable(inputs: &ChartInputs, manifests: Vec<Value>) -> Vec<Value> {
    let admit = |object| inputs.admit_all(vec![Manifest { object, file: String::new(), line: 0 }]).ok();
    let by_key: BTreeMap<_, _> =
        manifests.into_iter().filter_map(admit).flatten().map(|it| (ObjectKey::of(&it), it)).collect();
    by_key.into_values().collect()
}

async fn from_helm(context: &TaskContext, revision: u64, history: helm::History) -> Result<(), TaskError> {
    let cluster = &**context.cluster()?;
    let changed = || {
        TaskError::fatal(
            "Helm has changed the release since it was read; run uninstall --keep-objects, and adopt it again",
        )
    };
    let record = history.records().find(|record| record.revision == revision).ok_or_else(changed)?;
    let release = Arc::new(render::survey(context, record.release(context.assignment.inputs().now)).await?);
    context.supervisor.commit(Note::Release(release.clone())).await?;
    helm::take_records(cluster, context.instance()).await?;

    let inputs = ChartInputs { release: Some(&release), ..inputs(context)? };
    let objects = heavy(|| inputs.manifests(ChartTask::Objects, None)).map_err(first_of)?;
    warn_of_differences(context, &objects, usable(&inputs, record.objects.clone()));
    let of_helm = |part: fn(&Record) -> &Vec<Value>| {
        usable(&inputs, history.records().flat_map(part).cloned().collect())
    };
    // The next upgrade deletes these, as Helm's would have.
    let mut dropped = of_helm(|record| &record.objects);
    dropped.retain(|old| objects.iter().all(|new| ObjectKey::of(new) != ObjectKey::of(old)));

    let workloads: Vec<_> = objects.iter().map(ObjectRef::of).filter(|it| kinds::rolls(&it.key())).collect();

    let definitions = manifests(context, ChartTask::Definitions)?;
    adopt_all(context, ChartTask::DEFINITIONS, definitions, Evidence::WrittenByHelm).await?;
    adopt_all(context, ChartTask::HOOK, of_helm(|record| &record.hooks), Evidence::WrittenByHelm).await?;
    adopt_all(context, ChartTask::OBJECTS, dropped, Evidence::HelmsMarks).await?;
    let mut missing = adopt_all(context, ChartTask::OBJECTS, objects, Evidence::HelmsMarks).await?;
    if !history.has_been_deployed {
        return context.supervisor.commit(Note::NothingAdopted).await;
    }
    if history.latest.status != "deployed" {
        context.warn(format!(
            "Helm's revision {} is {}. The objects are nearest to revision {revision}, so its values were taken. \
             No hook has run; `plan trigger --name upgrade` applies every object and runs the hooks",
            history.latest.revision, history.latest.status
        ));
    }
    warn_of_unhealthy_workloads(context, &workloads).await?;
    // A Job or a Pod that has gone has most likely done its work.
    missing.retain(|manifest| !matches!(manifest["kind"].as_str(), Some("Job" | "Pod")));
    for manifest in &missing {
        context.warn(format!("{} was not found as the release's, so it is applied", ObjectKey::of(manifest)));
    }
    let objects = context.objects_of(ChartTask::OBJECTS)?;
    let options = ApplyOptions { takeover: context.assignment.takeover(), ..ApplyOptions::default() };
    Ok(objects.until_healthy(objects.apply(missing, options).await?).await?)
}

/// An adoption does not wait for them, because people adopt a broken release in order to mend it.
async fn warn_of_unhealthy_workloads(
    context: &TaskContext,
    workloads: &[ObjectRef],
) -> Result<(), TaskError> {
    let objects = context.objects()?;
    for workload in workloads {
        let Some(live) = compare::read(objects.cluster, &objects.owner, workload).await? else { continue };
        if let Health::Waiting(why) | Health::Failed(why) = objects.owner.health(&live) {
            context.warn(format!("{workload} is adopted, but it is not healthy: {why}"));
        }
    }
    Ok(())
}

fn warn_of_differences(context: &TaskContext, ours: &[Value], helms: Vec<Value>) {
    let helms: BTreeMap<_, _> =
        helms.into_iter().map(|manifest| (ObjectKey::of(&manifest), manifest)).collect();
    let differs =
        |manifest: &&Value| helms.get(&ObjectKey::of(manifest)).is_some_and(|helms| helms != *manifest);
    let names: Vec<_> =
        ours.iter().filter(differs).map(|manifest| ObjectKey::of(manifest).to_string()).collect();
    if !names.is_empty() {
        let more = if names.len() > NAMED_OBJECTS { " and others" } else { "" };
        context.warn(format!(
            "{}{more} would now render differently than for Helm. They stay as they are until you run \
             `plan trigger --name upgrade` or change the instance, and `get objects --drift` shows how",
            names[..names.len().min(NAMED_OBJECTS)].join(", ")
        ));
    }
}
