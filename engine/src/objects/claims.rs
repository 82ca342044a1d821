//! The PersistentVolumeClaims that a StatefulSet makes. No task applies them, so they get their
//! mark and their place in the inventory only when they, or their StatefulSet, are to be removed.

use std::collections::BTreeSet;

use phaseline_plans::instance::{Note, Recorded};
use phaseline_plans::names::{ObjectKey, ObjectRef, items};
use serde_json::{Value, json};

use super::json::{name, version};
use super::labels::INSTANCE;
use super::remove::Manner;
use super::{kinds, marks, own};
use crate::cluster::Scope;
use crate::task::{TaskContext, TaskError};

/// How the names of a StatefulSet's claims begin. An ordinal follows.
pub fn prefixes(manifest: &Value) -> Vec<String> {
    let templates = items(manifest, "/spec/volumeClaimTemplates").iter();
    let templates = templates.filter(|_| kinds::is_stateful_set(&ObjectKey::of(manifest)));
    templates.map(|template| format!("{}-{}-", name(template), name(manifest))).collect()
}

fn made(set: &Recorded, claim: &str) -> bool {
    set.claims
        .iter()
        .filter_map(|prefix| claim.strip_prefix(prefix))
        .any(|ordinal| ordinal.parse::<u32>().is_ok())
}

/// Takes on the claims that concern these `objects`. A sweep also gets those of the StatefulSets
/// that go, and loses those of StatefulSets that stay.
pub async fn account_for(
    context: &TaskContext,
    objects: &mut Vec<ObjectRef>,
    manner: Manner,
) -> Result<(), TaskError> {
    let (keys, id): (BTreeSet<_>, _) = (objects.iter().map(ObjectRef::key).collect(), context.instance());
    let sets = context.instance.inventory.notable().filter(|entry| !entry.claims.is_empty());
    let (going, staying): (Vec<_>, Vec<_>) = sets.partition(|set| keys.contains(&set.object.key()));
    if manner != Manner::Task {
        let in_use = objects.extract_if(.., |object| {
            kinds::is_claim(&object.key()) && staying.iter().any(|set| made(set, &object.name))
        });
        context.tell(Note::Forget(in_use.map(|claim| claim.key()).collect()));
    }
    if going.is_empty() && (manner != Manner::Task || !keys.iter().any(kinds::is_claim)) {
        return Ok(());
    }
    let (cluster, mut records) = (context.cluster()?, Vec::new());
    for claim in cluster
        .list(&Scope::of(&own(context, "v1", "PersistentVolumeClaim", "")), (INSTANCE, &id.name))
        .await?
    {
        let object = ObjectRef::of(&claim);
        let named = staying.iter().filter(|_| manner == Manner::Task && keys.contains(&object.key()));
        let set = going.iter().chain(named).find(|set| made(set, &object.name));
        if let Some(set) = set.filter(|_| marks::other_owners(&claim, id).is_empty()) {
            if !marks::is_ours(&claim, id) {
                let metadata =
                    json!({"resourceVersion": version(&claim), "annotations": {marks::key(id): ""}});
                context.patch(&object, json!({"metadata": metadata})).await?;
            }
            objects.extend((manner != Manner::Task).then(|| object.clone()));
            records.push(Recorded {
                object,
                task: set.task.clone(),
                sequence: 0,
                leftover: true,
                consumes: None,
                claims: Vec::new(),
            });
        }
    }
    context.note(Note::Record(records)).await
}
