//! Applies a task's objects: recorded first, then in waves, each of them concurrently.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::instance::{Note, Recorded};
use phaseline_plans::names::{InstanceId, ObjectKey, ObjectRef};
use serde_json::Value;

use super::kinds::{self, Wave};
use super::put::put;
use super::{CALLS_AT_ONCE, claims, dependencies, labels, locate, until_healthy};
use crate::cluster::{Cluster, Scope};
use crate::task::{TaskContext, TaskError};

/// Gives the live objects whose health the task should wait for.
pub async fn apply(context: &TaskContext, mut manifests: Vec<Value>) -> Result<Vec<Value>, TaskError> {
    // Of two manifests for one object, the later stands.
    let mut keys = BTreeSet::new();
    manifests.reverse();
    manifests.retain(|manifest| keys.insert(ObjectKey::of(manifest)));
    manifests.reverse();

    // The kinds of the others may not exist until these are there.
    let first = manifests
        .extract_if(.., |manifest| kinds::wave(&ObjectKey::of(manifest)) == Wave::Foundation)
        .collect();
    let mut applied = in_waves(context, first, &context.task().name).await?;
    if !manifests.is_empty() {
        until_healthy(context, applied).await?;
        context.back_to_work().await;
        applied = in_waves(context, manifests, &context.task().name).await?;
    }
    applied.extend(dependencies::restart_consumers(context, &keys).await?);
    Ok(applied)
}

pub(super) async fn in_waves(
    context: &TaskContext,
    manifests: Vec<Value>,
    task: &str,
) -> Result<Vec<Value>, TaskError> {
    let (mut waves, mut records) = (BTreeMap::<Wave, Vec<Value>>::new(), Vec::new());
    for manifest in manifests {
        let manifest = prepare(context, manifest).await?;
        records.extend(record(context, &manifest, task));
        waves.entry(kinds::wave(&ObjectKey::of(&manifest))).or_default().push(manifest);
    }
    if !records.is_empty() {
        context.note(Note::Record(records)).await?;
    }
    let mut applied = Vec::new();
    for manifests in waves.into_values() {
        let mut seen = listed(context, &manifests).await?;
        let calls = stream::iter(manifests)
            .map(|manifest| put(context, seen.remove(&ObjectKey::of(&manifest)), manifest))
            .buffered(CALLS_AT_ONCE);
        applied.extend(calls.try_collect::<Vec<_>>().await?);
    }
    Ok(applied)
}

/// The live objects of each kind of which so many are applied again that one list costs less than
/// reading each. It only saves reads, so a list that fails is passed over.
async fn listed(context: &TaskContext, manifests: &[Value]) -> Result<BTreeMap<ObjectKey, Value>, TaskError> {
    const FEWEST: usize = 8;
    let (inventory, mut counts, mut seen) =
        (&context.instance.inventory, BTreeMap::<_, usize>::new(), BTreeMap::new());
    for object in manifests.iter().map(ObjectRef::of).filter(|object| inventory.get(&object.key()).is_some())
    {
        *counts.entry(Scope::of(&object)).or_default() += 1;
    }
    // A list gives the objects of the instance's other tasks too, so this one must have a fair share.
    for (scope, _) in counts.iter().filter(|(_, count)| **count >= FEWEST && **count * 4 >= inventory.size())
    {
        let live = context.cluster()?.list(scope, (labels::INSTANCE, &context.instance().name)).await;
        seen.extend(live.into_iter().flatten().map(|live| (ObjectKey::of(&live), live)));
    }
    Ok(seen)
}

pub(super) async fn prepare(context: &TaskContext, manifest: Value) -> Result<Value, TaskError> {
    let operator = &context.spec().operator().listing.name;
    prepare_for(&**context.cluster()?, context.instance(), operator, manifest, |warning| {
        context.warn(warning)
    })
    .await
}

pub(super) async fn prepare_for(
    cluster: &dyn Cluster,
    id: &InstanceId,
    operator: &str,
    manifest: Value,
    warn: impl Fn(String),
) -> Result<Value, TaskError> {
    let mut manifest = locate::manifest(cluster, &id.namespace, manifest, warn).await?;
    labels::tidy(&mut manifest);
    labels::add(&mut manifest, operator, &id.name);
    Ok(manifest)
}

/// `None` if the inventory says this already.
pub(super) fn record(context: &TaskContext, manifest: &Value, task: &str) -> Option<Recorded> {
    let (object, consumed) = (ObjectRef::of(manifest), dependencies::consumed(manifest));
    let inventory = context.latest().inventory;
    let old = inventory.get(&object.key());
    let new = Recorded {
        object,
        task: task.to_owned(),
        sequence: old.map_or(0, |old| old.sequence),
        leftover: false,
        consumes: (!consumed.is_empty()).then_some((context.ticket.run, consumed)),
        claims: claims::prefixes(manifest),
    };
    (old != Some(&new)).then_some(new)
}
