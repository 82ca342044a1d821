//! What an instance has put in the cluster.

use std::sync::Arc;

use rpds::RedBlackTreeMapSync;
use serde_json::Value;

use crate::names::{ObjectKey, ObjectRef};
use crate::spec::Settings;
use crate::variables::Variables;

/// An object that was applied, or was about to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recorded {
    pub object: ObjectRef,
    /// Empty for what the engine makes by itself: the namespace, and the Secret of generated values.
    pub task: String,
    /// `None` for a StatefulSet's claim, and for what was last applied by release 0.1.
    pub writer: Option<Writer>,
    /// Release 0.1 applied it, so its mark counts as ours even without a UID.
    pub predates_uid: bool,
    /// Its place in the order of first application.
    pub sequence: u64,
    /// No task renders it any more.
    pub leftover: bool,
    /// For a workload: the run that last applied it, and the ConfigMaps and Secrets that it reads.
    pub consumes: Option<(u64, Vec<ObjectKey>)>,
    /// For a StatefulSet: how the names of its PersistentVolumeClaims begin.
    pub claims: Vec<String>,
    /// For a StatefulSet that is being replaced so that its volumes can grow: what is to take its place.
    pub successor: Option<Arc<Value>>,
}

/// Where an object's content came from. With the inputs of the run, it can be rendered again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Writer {
    pub revision: u64,
    pub run: u64,
    /// A hash of the manifest that was applied.
    pub hash: String,
    /// What is needed to render that manifest again, if the revision and the run's inputs are not enough.
    pub basis: Option<Arc<Basis>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Basis {
    /// What the task's templates have read of the run's variables.
    Variables(Variables),
    /// An embedder's kind has made the manifest, so no template gives it.
    Manifest(Value),
}

impl Writer {
    pub fn variables(&self) -> Option<&Variables> {
        match self.basis.as_deref()? {
            Basis::Variables(variables) => Some(variables),
            Basis::Manifest(_) => None,
        }
    }
}

/// What an output of a Pipe was made from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PipeRecord {
    /// The run that made it; `None` if it was taken over from an earlier instance.
    pub run: Option<u64>,
    /// The id of the seed that the instance had then. Regenerating changes the seed.
    pub seed: String,
    pub settings: Settings,
    /// It is false while the Pipe's outputs are being written, since they may not belong together yet.
    pub is_whole: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    entries: RedBlackTreeMapSync<ObjectKey, Recorded>,
    /// The entries that most tasks have to look through, so that they need not look through all.
    notable: RedBlackTreeMapSync<u64, ObjectKey>,
    next_sequence: u64,
}

impl Recorded {
    /// An entry that says no more than whose object it is.
    pub fn new(object: ObjectRef, task: &str) -> Self {
        Self {
            object,
            task: task.to_owned(),
            writer: None,
            predates_uid: false,
            sequence: 0,
            leftover: false,
            consumes: None,
            claims: Vec::new(),
            successor: None,
        }
    }
}

impl Inventory {
    pub fn get(&self, key: &ObjectKey) -> Option<&Recorded> {
        self.entries.get(key)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Recorded> {
        self.entries.values()
    }

    /// In the order of first application.
    pub fn in_order(&self) -> Vec<&Recorded> {
        let mut entries: Vec<_> = self.entries().collect();
        entries.sort_by_key(|entry| entry.sequence);
        entries
    }

    pub fn size(&self) -> usize {
        self.entries.size()
    }

    /// Those that are left over, consume anything or have claims, in the order of first application.
    pub fn notable(&self) -> impl Iterator<Item = &Recorded> {
        self.notable.values().filter_map(|key| self.get(key))
    }

    /// Tells whether the entry was there.
    pub(super) fn remove(&mut self, key: &ObjectKey) -> bool {
        if let Some(entry) = self.entries.get(key) {
            self.notable.remove_mut(&entry.sequence);
        }
        self.entries.remove_mut(key)
    }

    /// Adds or replaces an entry, which keeps its place, and tells whether that changed anything.
    pub(super) fn record(&mut self, mut entry: Recorded) -> bool {
        let old = self.get(&entry.object.key());
        entry.sequence = old.map_or(self.next_sequence, |old| old.sequence);
        entry.predates_uid = old.is_some_and(|old| old.predates_uid);
        let is_news = old != Some(&entry);
        if is_news {
            self.insert(entry);
        }
        is_news
    }

    fn insert(&mut self, entry: Recorded) {
        self.notable.remove_mut(&entry.sequence);
        if entry.leftover || entry.consumes.is_some() || !entry.claims.is_empty() {
            self.notable.insert_mut(entry.sequence, entry.object.key());
        }
        self.next_sequence = self.next_sequence.max(entry.sequence + 1);
        self.entries.insert_mut(entry.object.key(), entry);
    }
}

impl FromIterator<Recorded> for Inventory {
    fn from_iter<I: IntoIterator<Item = Recorded>>(entries: I) -> Self {
        let mut inventory = Self::default();
        for entry in entries {
            inventory.insert(entry);
        }
        inventory
    }
}
