//! Applies a set of objects: recorded first, then in waves, each of them concurrently.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::instance::{Basis, Inventory, Note, Recorded, Writer};
use phaseline_plans::names::{ObjectKey, ObjectRef};
use serde_json::Value;

use super::kinds::{self, Wave};
use super::prepared::{ApplyOptions, Prepared};
use super::put::Outcome;
use super::{Awaited, CALLS_AT_ONCE, ManifestSource, Objects, claims, dependencies_hash, labels, operated};
use crate::base::cluster::{ClusterError, Scope};

/// A CRD can take megabytes, and a call holds several copies of it.
const DEFINITIONS_AT_ONCE: usize = 2;

impl Objects<'_> {
    /// Enters the objects in the inventory, and then writes them. It waits for Namespaces and CRDs, which the
    /// others need. It gives the objects whose health is still to be waited for.
    pub async fn apply(
        &self,
        mut manifests: Vec<Value>,
        options: ApplyOptions,
    ) -> Result<Vec<Awaited>, ClusterError> {
        // A request with two manifests for one object is refused, but release 0.1 may have recorded one.
        // The later manifest then stands.
        let mut keys = BTreeSet::new();
        manifests.reverse();
        manifests.retain(|manifest| keys.insert(ObjectKey::of(manifest)));
        manifests.reverse();

        // The kinds of the others may not exist until these are there.
        let first =
            manifests.extract_if(.., |manifest| kinds::wave(&ObjectKey::of(manifest)) == Wave::Foundation);
        let mut applied = self.apply_in_waves(first.collect(), options).await?;
        if !manifests.is_empty() {
            self.until_healthy(applied).await?;
            self.journal.resume().await;
            applied = self.apply_in_waves(manifests, options).await?;
        }
        Ok(applied)
    }

    pub(super) async fn prepare(&self, manifest: Value) -> Result<Prepared, ClusterError> {
        let basis = match self.author.source {
            ManifestSource::Templates(variables) => variables.cloned(),
            ManifestSource::Code => Some(Arc::new(Basis::Manifest(manifest.clone()))),
        };
        let prepared =
            Prepared::new(self.cluster, &self.owner, manifest, |warning| self.warn(warning)).await?;
        Ok(Prepared { basis, ..prepared })
    }

    async fn apply_in_waves(
        &self,
        manifests: Vec<Value>,
        options: ApplyOptions,
    ) -> Result<Vec<Awaited>, ClusterError> {
        if manifests.is_empty() {
            return Ok(Vec::new());
        }
        let inventory = self.journal.inventory();
        let mut waves = BTreeMap::<Wave, (Vec<Prepared>, Vec<Recorded>)>::new();
        let mut beforehand = Vec::new();
        let autoscaled: BTreeSet<_> = manifests.iter().filter_map(operated::target).collect();
        for manifest in manifests {
            let mut prepared = self.prepare(manifest).await?;
            prepared.comes_with_autoscaler = autoscaled.contains(&ObjectKey::of(&prepared.manifest));
            let entry = self.entry(&prepared, &inventory);
            let old = inventory.get(&entry.object.key());
            let (wave, afterwards) = waves.entry(kinds::wave(&entry.object.key())).or_default();
            wave.push(prepared);
            // An object must be in the inventory before it can be in the cluster. But where its
            // content came from changes only once the write has been acknowledged.
            let Some(old) = old else {
                beforehand.push(entry);
                continue;
            };
            let announced =
                Recorded { writer: old.writer.clone(), successor: old.successor.clone(), ..entry.clone() };
            if announced != *old {
                beforehand.push(announced);
            }
            if entry.writer != old.writer {
                afterwards.push(entry);
            }
        }
        if !beforehand.is_empty() {
            self.journal.commit(Note::Record(beforehand)).await?;
        }
        let mut applied = Vec::new();
        for (wave, mut afterwards) in waves.into_values() {
            let mut seen = self.list_where_cheaper(&wave).await;
            let is_a_definition = |it: &Prepared| kinds::is_definition(&ObjectKey::of(&it.manifest));
            let at_once = if wave.iter().any(is_a_definition) { DEFINITIONS_AT_ONCE } else { CALLS_AT_ONCE };
            let calls = stream::iter(wave).map(|prepared| {
                let live = seen.remove(&ObjectKey::of(&prepared.manifest));
                self.put(prepared, live, options)
            });
            let mut outcomes = calls.buffered(at_once);
            while let Some(outcome) = outcomes.try_next().await? {
                match outcome {
                    Outcome::Applied(awaited) if self.needs_no_wait(&awaited) => {}
                    Outcome::Applied(awaited) => applied.push(awaited),
                    // The inventory goes on naming the run that did write it, so no repair puts the older one back.
                    Outcome::LaterOneStays(key) => afterwards.retain(|entry| entry.object.key() != key),
                }
            }
            if !afterwards.is_empty() {
                self.journal.tell(Note::Record(afterwards));
            }
        }
        Ok(applied)
    }

    /// The live objects of each kind of which so many are applied again that one list costs less than
    /// reading each. It only saves reads, so a list that fails is passed over.
    async fn list_where_cheaper(&self, wave: &[Prepared]) -> BTreeMap<ObjectKey, Value> {
        const FEWEST: usize = 8;
        let inventory = &self.owner.inventory;
        let mut counts = BTreeMap::<Scope, usize>::new();
        for object in wave.iter().map(|prepared| ObjectRef::of(&prepared.manifest)) {
            // A list of CRDs would have all of them in memory at once.
            if inventory.get(&object.key()).is_some() && !kinds::is_definition(&object.key()) {
                *counts.entry(Scope::of(&object)).or_default() += 1;
            }
        }
        let mut seen = BTreeMap::new();
        // A list gives the owner's other objects too, so these must be a fair share of them.
        for (scope, _) in
            counts.iter().filter(|(_, count)| **count >= FEWEST && **count * 4 >= inventory.size())
        {
            let listed = self.cluster.list(scope, (labels::INSTANCE, &self.owner.id.name)).await;
            seen.extend(listed.into_iter().flatten().map(|live| (ObjectKey::of(&live), live)));
        }
        seen
    }

    /// What the inventory is to say once the manifest has been applied.
    pub(super) fn entry(
        &self,
        Prepared { manifest, hash, basis, .. }: &Prepared,
        inventory: &Inventory,
    ) -> Recorded {
        let mut entry = Recorded::new(ObjectRef::of(manifest), self.author.name);
        let consumed = dependencies_hash::consumed(manifest);
        // As with Helm, a chart's pods restart only when their template changes.
        entry.consumes =
            (!consumed.is_empty() && !self.owner.is_a_chart()).then_some((self.author.run, consumed));
        entry.claims = claims::prefixes(manifest);
        entry.writer = Some(Writer {
            revision: self.author.revision,
            run: self.author.run,
            hash: hash.clone(),
            basis: basis.clone(),
        });
        if let Some(old) = inventory.get(&entry.object.key()) {
            entry.sequence = old.sequence;
            entry.predates_uid = old.predates_uid;
            // The earlier run's inputs give the same manifest, so applying it again need store nothing.
            let is_as_good = |writer: &Writer| {
                writer.revision == self.author.revision && writer.hash == *hash && writer.basis.is_none()
            };
            if basis.is_none()
                && old.task == entry.task
                && !old.leftover
                && old.writer.as_ref().is_some_and(is_as_good)
            {
                entry.writer.clone_from(&old.writer);
            }
        }
        entry
    }
}
