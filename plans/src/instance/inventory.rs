//! What an instance has put in the cluster, and which of that it no longer wants.

use std::collections::BTreeSet;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;

use super::{Changes, Instance, News};
use crate::names::{ObjectKey, ObjectRef};
use crate::operator::TaskSpec;
use crate::render::Renderer;
use crate::run::{Part, Ticket};
use crate::spec::Settings;

const MAX_WARNINGS: usize = 100;

/// An object that was applied, or was about to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recorded {
    pub object: ObjectRef,
    /// Empty for the namespace of `--create-namespace`, which no task renders.
    pub task: String,
    /// Its place in the order of first application.
    pub sequence: u64,
    /// No task renders it any more.
    pub leftover: bool,
    /// For a workload: the run that last applied it, and the ConfigMaps and Secrets that it reads.
    pub consumes: Option<(u64, Vec<ObjectKey>)>,
    /// For a StatefulSet: how the names of its PersistentVolumeClaims begin.
    pub claims: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    entries: RedBlackTreeMapSync<ObjectKey, Recorded>,
    /// The entries that most tasks have to look through, so that they need not look through all.
    notable: RedBlackTreeMapSync<u64, ObjectKey>,
    next_sequence: u64,
}

impl Inventory {
    pub fn get(&self, key: &ObjectKey) -> Option<&Recorded> {
        self.entries.get(key)
    }

    /// In the order of first application.
    pub fn in_order(&self) -> Vec<&Recorded> {
        let mut entries: Vec<_> = self.entries.values().collect();
        entries.sort_by_key(|entry| entry.sequence);
        entries
    }

    pub fn size(&self) -> usize {
        self.entries.size()
    }

    /// Those that are left over, consume anything or have claims, in the same order.
    pub fn notable(&self) -> impl Iterator<Item = &Recorded> {
        self.notable.values().filter_map(|key| self.get(key))
    }

    fn remove(&mut self, key: &ObjectKey) -> bool {
        self.entries.get(key).into_iter().for_each(|entry| _ = self.notable.remove_mut(&entry.sequence));
        self.entries.remove_mut(key)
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
        entries.into_iter().for_each(|entry| inventory.insert(entry));
        inventory
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PipeRecord {
    pub run: u64,
    pub settings: Settings,
}

/// Something that a running task needs on disk, beside its own state.
#[derive(Clone, Debug)]
pub enum Note {
    /// These are about to be applied. Their `sequence` is given here.
    Record(Vec<Recorded>),
    /// These are gone, or not ours.
    Forget(Vec<ObjectKey>),
    /// This task's outputs were made from this. `None` while they are being replaced.
    Pipe(String, Option<PipeRecord>),
    ChildAdded(String),
    ChildRemoved(String),
    NamespaceCreated,
    Warning(String),
    Removed(ObjectRef),
    Kept(Vec<ObjectRef>),
}

impl Instance {
    /// Takes a note from an attempt, and tells whether that attempt still counts.
    pub fn note(&mut self, ticket: Ticket, note: Note, changes: &mut Changes) -> bool {
        let Some(entry) = self.shelf.last_mut().filter(|entry| entry.run.is_running(ticket)) else {
            return false;
        };
        let part = Part::Task(ticket.slot);
        match note {
            Note::Record(entries) => entries.into_iter().for_each(|entry| self.record(entry, changes)),
            Note::Forget(keys) => {
                changes.objects.extend(keys.into_iter().filter(|key| self.inventory.remove(key)))
            }
            Note::Pipe(task, record) => {
                match record {
                    Some(record) => self.pipes.insert_mut(task.clone(), record),
                    None => drop(self.pipes.remove_mut(&task)),
                }
                changes.pipes.insert(task);
            }
            Note::ChildAdded(name) if self.head.children.contains(&name) => {}
            Note::ChildAdded(name) => self.head_mut(changes).children.push(name),
            Note::ChildRemoved(name) => self.head_mut(changes).children.retain(|child| *child != name),
            Note::NamespaceCreated => self.head_mut(changes).create_namespace = false,
            Note::Warning(text) if entry.warnings.contains(&text) || entry.warnings.len() >= MAX_WARNINGS => {
            }
            Note::Warning(text) => {
                Arc::make_mut(&mut entry.warnings).push(text.clone());
                changes.parts.insert((ticket.run, Part::Plan));
                changes.notices.push(entry.notice(part, News::Warning(text)));
            }
            Note::Removed(object) => changes.notices.push(entry.notice(part, News::Removed(object))),
            Note::Kept(objects) if objects.is_empty() => {}
            Note::Kept(objects) => {
                let order = entry.order.clone();
                for receipt in
                    self.head_mut(changes).receipts.iter_mut().filter(|r| order.receipts.contains(&r.number))
                {
                    receipt.kept.extend(objects.iter().cloned());
                    receipt.kept.sort();
                    receipt.kept.dedup();
                }
            }
        }
        true
    }

    fn record(&mut self, mut entry: Recorded, changes: &mut Changes) {
        let key = entry.object.key();
        let old = self.inventory.get(&key);
        entry.sequence = old.map_or(self.inventory.next_sequence, |old| old.sequence);
        if old != Some(&entry) {
            self.inventory.insert(entry);
            changes.objects.insert(key);
        }
    }

    /// The objects that no task of any plan renders under the instance's spec. Those of a task
    /// that does not render at all are given the benefit of the doubt.
    pub fn leftovers(&self) -> BTreeSet<ObjectKey> {
        let (spec, mut unwanted) = (&self.head.spec, self.inventory.entries.clone());
        let mut doubtful = BTreeSet::from([""]);
        for plan in spec.operator().plans.values().filter(|_| !self.inventory.entries.is_empty()) {
            for slot in plan.slots() {
                let task = &spec.operator()[plan[slot].task];
                if !matches!(task.spec, TaskSpec::Apply(_) | TaskSpec::Toggle(_) | TaskSpec::Pipe(_)) {
                    continue;
                }
                match Renderer::new(&self.head.id, spec, plan.place(slot)).rehearse(task) {
                    Ok(keys) => keys.iter().for_each(|key| _ = unwanted.remove_mut(key)),
                    Err(_) => _ = doubtful.insert(&task.name),
                }
            }
        }
        unwanted
            .iter()
            .filter(|(_, entry)| !doubtful.contains(&*entry.task))
            .map(|(key, _)| key.clone())
            .collect()
    }

    pub(super) fn mark_leftovers(&mut self, changes: &mut Changes) {
        let (leftovers, entries) = (self.leftovers(), self.inventory.entries.clone());
        for (key, entry) in &entries {
            self.record(Recorded { leftover: leftovers.contains(key), ..entry.clone() }, changes);
        }
    }

    /// The children that the spec has dropped or disabled.
    pub fn dropped_children(&self) -> Vec<String> {
        let spec = &self.head.spec;
        let wanted = spec.operator().children().filter(|(task, child)| {
            spec.enables(child) != Ok(false) && spec.tree.manager(&self.head.id, task, child).is_none()
        });
        let wanted: Vec<_> =
            wanted.filter_map(|(task, child)| Some(spec.tree.child(&self.head.id, task, child)?.0)).collect();
        self.head.children.iter().filter(|name| !wanted.contains(name)).cloned().collect()
    }
}
