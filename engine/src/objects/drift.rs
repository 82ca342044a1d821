//! Compares an instance's live objects with what it last applied.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::instance::Instance;
use phaseline_plans::names::{InstanceId, ObjectKey, ObjectRef};
use phaseline_plans::operator::TaskSpec;
use phaseline_plans::render::Renderer;
use serde_json::Value;

use super::json::{annotation, set, uid};
use super::{CALLS_AT_ONCE, apply, dependencies, marks, put, shown};
use crate::cluster::{Cluster, ClusterError};
use crate::preview::{Drift, Drifted};
use crate::scheduler::heavy;

/// All that any task renders for each object. The hash in the owner's mark tells which was applied.
fn renderings(Instance { head, shelf, .. }: &Instance) -> BTreeMap<ObjectKey, Vec<Value>> {
    let (mut all, operator) = (BTreeMap::<_, Vec<_>>::new(), head.spec.operator());
    let now = shelf.last().map_or(head.spec.seed.born, |entry| entry.run.header().started_at);
    for (plan, slot) in operator.plans.values().flat_map(|plan| plan.slots().map(move |slot| (plan, slot))) {
        let resources = match &operator[plan[slot].task].spec {
            TaskSpec::Apply(resources) => resources,
            TaskSpec::Toggle(toggle) => &toggle.resources,
            _ => continue,
        };
        for manifest in Renderer::new(&head.id, &head.spec, plan.place(slot))
            .at(now)
            .objects(resources)
            .unwrap_or_default()
        {
            let known = all.entry(ObjectKey::of(&manifest)).or_default();
            known.extend(Some(manifest).filter(|manifest| !known.contains(manifest)));
        }
    }
    all
}

pub async fn of(cluster: &dyn Cluster, instance: &Instance) -> Result<Vec<Drift>, ClusterError> {
    let (mut renderings, operator) =
        (heavy(|| renderings(instance)), &instance.head.spec.operator().listing.name);
    let wanted = instance
        .inventory
        .in_order()
        .into_iter()
        .filter(|entry| !entry.leftover)
        .map(|entry| entry.object.clone());
    let wanted: Vec<_> =
        wanted.map(|object| (renderings.remove(&object.key()).unwrap_or_default(), object)).collect();
    let compared = stream::iter(wanted)
        .map(|(renderings, object)| compare(cluster, &instance.head.id, operator, object, renderings));
    compared.buffered(CALLS_AT_ONCE).try_filter_map(|drift| std::future::ready(Ok(drift))).try_collect().await
}

async fn compare(
    cluster: &dyn Cluster,
    id: &InstanceId,
    operator: &str,
    object: ObjectRef,
    renderings: Vec<Value>,
) -> Result<Option<Drift>, ClusterError> {
    let drift = |drift, [applied, live]: [Option<Value>; 2]| {
        Ok(Some(Drift { object: object.clone(), drift, applied, live }))
    };
    let live = match cluster.kind(&object.key().group, None, &object.kind).await? {
        Some(served) => {
            cluster
                .get(&ObjectRef::new(
                    &served.api_version,
                    &object.kind,
                    object.namespace.as_deref(),
                    &object.name,
                ))
                .await?
        }
        None => None,
    };
    let Some(live) = live else { return drift(Drifted::Deleted, [None, None]) };
    let Some(hash) = annotation(&live, &marks::key(id)) else {
        return drift(Drifted::Unmarked, [None, None]);
    };
    for manifest in renderings {
        let prepared = apply::prepare_for(cluster, id, operator, manifest, drop).await;
        let Some(mut manifest) = prepared.ok().filter(|manifest| marks::hash(manifest) == hash) else {
            continue;
        };
        put::respect(id, &live, &mut manifest);
        if let Some(hash) = annotation(&live["spec"]["template"], dependencies::HASH) {
            set(&mut manifest, "/spec/template/metadata/annotations", dependencies::HASH, hash);
        }
        let applied = cluster
            .dry_run(&manifest, &marks::manager(id, object.namespace.is_some()), Some(uid(&live)))
            .await?
            .object;
        let live = if applied["apiVersion"] == live["apiVersion"] {
            Some(live)
        } else {
            cluster.get(&ObjectRef::of(&applied)).await?
        };
        let pair = shown::pair([Some(applied), live]);
        return if pair[0] == pair[1] { Ok(None) } else { drift(Drifted::Edited, pair) };
    }
    Ok(None)
}
