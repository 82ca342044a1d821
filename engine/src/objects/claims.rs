//! The PersistentVolumeClaims that a StatefulSet makes. Nobody applies them, so they get their marks
//! and their place in the inventory only when they, or their StatefulSet, are to be removed.

use std::collections::BTreeSet;

use phaseline_plans::instance::{Note, Recorded};
use phaseline_plans::names::{ObjectKey, ObjectRef, items};
use serde_json::Value;

use super::labels::INSTANCE;
use super::{Manner, Objects, Owner, Ownership, kinds, marks};
use crate::base::cluster::{ClusterError, Scope, WATCHED_LABEL};
use crate::base::json::{annotate, annotation, is_terminating, label, name, uid};

/// On a claim that an uninstall has kept: `ROOT/PARENT/INSTANCE`, or the instance's name alone for a root.
const KEPT_BY: &str = "phaseline.dev/kept-by";

/// How the names of a StatefulSet's claims begin. An ordinal follows.
pub fn prefixes(manifest: &Value) -> Vec<String> {
    if !kinds::is_stateful_set(&ObjectKey::of(manifest)) {
        return Vec::new();
    }
    let templates = items(manifest, "/spec/volumeClaimTemplates").iter();
    templates.map(|template| format!("{}-{}-", name(template), name(manifest))).collect()
}

pub(super) fn made(set: &Recorded, claim: &ObjectKey) -> bool {
    has_one_of(&set.claims, &claim.name) && set.object.key().namespace == claim.namespace
}

fn has_one_of(prefixes: &[String], claim: &str) -> bool {
    let mut ordinals = prefixes.iter().filter_map(|prefix| claim.strip_prefix(prefix));
    ordinals.any(|ordinal| ordinal.parse::<u32>().is_ok())
}

/// Under the retention policy `whenDeleted: Delete`, Kubernetes makes the StatefulSet the claim's owner.
fn is_collected_with(claim: &Value, set: &Value) -> bool {
    matches!(items(claim, "/metadata/ownerReferences"), [only] if only["uid"] == uid(set))
}

/// A claim that is labelled for some instance.
pub struct LabelledClaim {
    pub object: ObjectRef,
    /// The name of that instance, which may be gone by now.
    pub instance: String,
    /// That instance's ancestors and the instance itself, if an uninstall has noted them on the claim.
    pub keeper: Option<Vec<String>>,
}

/// Has a patch note whose uninstall keeps the claim. Its label names only the instance, so without this
/// an ancestor could not tell that the claim was a descendant's.
pub(super) fn name_keeper(patch: &mut Value, live: &Value, owner: &Owner) {
    let mut names = owner.ancestors.clone();
    names.push(owner.id.name.clone());
    let keeper = names.join("/");
    if annotation(live, KEPT_BY) != Some(&keeper) {
        annotate(patch, KEPT_BY, keeper);
    }
}

impl Objects<'_> {
    /// Prepares the removal of `objects`, by marking the claims of the StatefulSets among them and entering
    /// those in the inventory.
    ///
    /// In a [sweep](Manner::is_sweep), it adds to `objects` the claims of StatefulSets that go, and takes out
    /// those of StatefulSets that stay. It gives the claims that cannot be spared, because Kubernetes deletes
    /// them along with their StatefulSet.
    pub(super) async fn account_for_claims(
        &self,
        objects: &mut Vec<ObjectRef>,
        manner: Manner,
    ) -> Result<BTreeSet<ObjectKey>, ClusterError> {
        self.give_up_claims_in_foreign_use(objects).await?;
        let keys: BTreeSet<_> = objects.iter().map(ObjectRef::key).collect();
        let sets = self.owner.inventory.notable().filter(|entry| !entry.claims.is_empty());
        let (mut concerned, staying): (Vec<_>, Vec<_>) =
            sets.partition(|set| keys.contains(&set.object.key()));
        let going = concerned.clone();
        let is_in_use = |key: &ObjectKey| kinds::is_claim(key) && staying.iter().any(|set| made(set, key));
        if manner.is_sweep() {
            let in_use = objects.extract_if(.., |object| is_in_use(&object.key()));
            self.journal.tell(Note::Forget(in_use.map(|claim| claim.key()).collect()));
        } else if keys.iter().any(is_in_use) {
            concerned.extend(&staying);
        }
        let concerned = self.without_foreign_sets(concerned).await?;
        let mut doomed = BTreeSet::new();
        if concerned.is_empty() {
            return Ok(doomed);
        }
        let namespaces: BTreeSet<_> =
            concerned.iter().map(|(set, _)| set.object.namespace.as_deref()).collect();
        let mut claims = Vec::new();
        for namespace in namespaces {
            let scope = Scope::new("v1", "PersistentVolumeClaim", namespace);
            // A chart's claims have no label of ours, so only their names tell.
            claims.extend(match self.owner.is_a_chart() {
                true => self.cluster.list_all(&scope).await?,
                false => self.cluster.list(&scope, (INSTANCE, &self.owner.id.name)).await?,
            });
        }
        let mut records = Vec::new();
        for claim in claims {
            let object = ObjectRef::of(&claim).seen_from(&self.owner.id.namespace);
            let Some((set, live_set)) = concerned.iter().find(|(set, _)| made(set, &object.key())) else {
                continue;
            };
            let ownership = self.owner.ownership(&claim);
            let is_asked_for = going.contains(set) || keys.contains(&object.key());
            // An instance that has adopted a StatefulSet has its claims too, whichever store marked them.
            let is_foreign = ownership == Ownership::OtherStore && live_set.is_none();
            if !is_asked_for || is_foreign || !self.owner.others(&claim).is_empty() {
                continue;
            }
            let is_collected = live_set.as_ref().is_some_and(|set| is_collected_with(&claim, set));
            if is_collected && going.contains(set) && !manner.purges() {
                self.announce_loss(&claim, &set.object)?;
                if !manner.is_sweep() && !keys.contains(&object.key()) {
                    continue;
                }
                doomed.insert(object.key());
            }
            if matches!(ownership, Ownership::Unmarked | Ownership::OtherStore) {
                let mut patch = marks::empty_patch(&claim);
                self.owner.mark(&mut patch, "");
                self.cluster.patch(&object, &patch).await?;
            }
            if manner.is_sweep() {
                objects.push(object.clone());
            }
            records.push(Recorded { leftover: true, ..Recorded::new(object, &set.task) });
        }
        self.journal.commit(Note::Record(records)).await?;
        Ok(doomed)
    }

    /// Kubernetes deletes the claim along with the StatefulSet, which must not happen to one that is to be kept.
    fn announce_loss(&self, claim: &Value, set: &ObjectRef) -> Result<(), ClusterError> {
        let object = ObjectRef::of(claim);
        let reason = format!("the persistentVolumeClaimRetentionPolicy of {set} has whenDeleted: Delete");
        if marks::is_kept(claim) {
            let advice = "change that policy or remove the annotation, and then run plan retry";
            let message = format!("it is annotated to be kept, but {reason}; {advice}");
            return Err(ClusterError::fatal(message).about(&object));
        }
        self.warn(format!("{object} is deleted too, since {reason}"));
        Ok(())
    }

    /// The claims in the namespace that are labelled for any instance.
    pub async fn labelled_claims(&self) -> Result<Vec<LabelledClaim>, ClusterError> {
        let scope = Scope::new("v1", "PersistentVolumeClaim", Some(&self.owner.id.namespace));
        let claims = self.cluster.list(&scope, WATCHED_LABEL).await?;
        let staying = claims.iter().filter(|claim| !is_terminating(claim));
        let labelled = staying.filter_map(|claim| {
            let instance = label(claim, INSTANCE)?.to_owned();
            let keeper = annotation(claim, KEPT_BY).map(|path| path.split('/').map(str::to_owned).collect());
            Some(LabelledClaim { object: ObjectRef::of(claim), instance, keeper })
        });
        Ok(labelled.collect())
    }

    /// A claim that has outlasted our StatefulSet may since have been mounted by one of the same name
    /// that another store has made. It then holds that one's data.
    async fn give_up_claims_in_foreign_use(&self, objects: &mut Vec<ObjectRef>) -> Result<(), ClusterError> {
        let is_from_a_set = |object: &ObjectRef| {
            let entry = self.owner.inventory.get(&object.key());
            let was_never_applied = entry.is_some_and(|entry| entry.leftover && entry.writer.is_none());
            let has_ordinal = object.name.ends_with(|last: char| last.is_ascii_digit());
            kinds::is_claim(&object.key()) && was_never_applied && has_ordinal
        };
        if !objects.iter().any(is_from_a_set) {
            return Ok(());
        }
        let scope = Scope::new("apps/v1", "StatefulSet", Some(&self.owner.id.namespace));
        let sets = self.cluster.list(&scope, (INSTANCE, &self.owner.id.name)).await?;
        for set in sets.iter().filter(|set| !self.owner.may_change(set)) {
            let prefixes = prefixes(set);
            let is_its =
                |object: &mut ObjectRef| is_from_a_set(object) && has_one_of(&prefixes, &object.name);
            for claim in objects.extract_if(.., is_its) {
                let holder = self.owner.describe_holder(set);
                self.warn(format!("{claim} was left alone: {} uses it, and {holder}", ObjectRef::of(set)));
                self.journal.tell(Note::Forget(vec![claim.key()]));
            }
        }
        Ok(())
    }

    /// A claim bears only a label, so it is ours only as far as its StatefulSet is. Each that is
    /// left comes with the live object, if that is still there.
    async fn without_foreign_sets<'e>(
        &self,
        sets: Vec<&'e Recorded>,
    ) -> Result<Vec<(&'e Recorded, Option<Value>)>, ClusterError> {
        let mut ours = Vec::new();
        for set in sets {
            let live = self.cluster.get(&set.object).await?;
            if live.as_ref().is_none_or(|live| self.owner.may_change(live)) {
                ours.push((set, live));
            }
        }
        Ok(ours)
    }
}
