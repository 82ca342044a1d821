//! The objects and children that an instance has, and that a revision no longer wants.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Delta, Head, Instance, Permissions, Recorded, Rollback, Writer};
use crate::child::ManagedChild;
use crate::foresight::stand_ins;
use crate::names::{ObjectKey, ObjectRef};
use crate::operation::ItemSource;
use crate::operator::{DEPLOY, Task, TaskSpec};
use crate::plan::Place;
use crate::spec::Spec;
use crate::time::Time;
use crate::wants::{Inputs, Wants, wants};

/// Adding this to a time changes its year, month, day, hour, minute and second.
const MUCH_LATER: Duration = Duration::from_secs(400 * 86_400 + 3661);

/// The writes of one task that still count. Rendering the task as each of them did shows which objects it
/// wants.
struct Writes<'a> {
    /// Each with the start of its run, which is what `now` gave its templates.
    entries: Vec<(&'a Recorded, Time)>,
    /// They show all that the task wants. If not, the task is also rendered once with made-up inputs.
    are_complete: bool,
}

impl Instance {
    /// Whether the object is meant to be in the cluster as it was applied. A leftover is not, and nor is a chart's hook.
    pub fn maintains(&self, entry: &Recorded) -> bool {
        !entry.leftover && !self.head.spec().operator().is_hook(&entry.task)
    }

    /// The objects that no task of any plan wants under `spec`. When in doubt an object is wanted,
    /// as those of a task that does not render are.
    pub fn leftovers(&self, spec: &Spec) -> BTreeSet<ObjectKey> {
        // What a chart wants depends on the cluster, so only its runs can tell. They flag what they have dropped.
        if spec.operator().chart.is_some() {
            return self
                .inventory
                .notable()
                .filter(|entry| entry.leftover)
                .map(|entry| entry.object.key())
                .collect();
        }
        let of_tasks = self.inventory.entries().filter(|entry| !entry.task.is_empty());
        let mut unwanted: BTreeMap<ObjectKey, &Recorded> =
            of_tasks.map(|entry| (entry.object.key(), entry)).collect();
        let entries_by_task = self.entries_by_task();
        for (place, task) in spec.operator().uses() {
            if unwanted.is_empty() {
                break;
            }
            let entries = entries_by_task.get(&*task.name).map_or(&[][..], Vec::as_slice);
            let writes = match place.lister {
                Some(lister) => self.writes_for_listed_items(spec, &spec.operator()[lister], entries),
                None => self.latest_writes(entries),
            };
            let wanted = match task.spec {
                TaskSpec::Custom { .. } => {
                    Some(writes.entries.iter().map(|(entry, _)| entry.object.key()).collect())
                }
                TaskSpec::Apply(_) | TaskSpec::Toggle(_) | TaskSpec::Pipe(_) => {
                    self.wanted(spec, place, task, &writes)
                }
                _ => continue,
            };
            let Some(wanted) = wanted else {
                unwanted.retain(|_, entry| entry.task != task.name);
                continue;
            };
            unwanted.retain(|key, _| !wanted.contains(key));
            if !task.reads.is_empty() || matches!(task.spec, TaskSpec::Custom { .. }) {
                // An adopted object has no writer, so the variables that it was rendered with are not known.
                // It is kept.
                unwanted
                    .retain(|_, entry| entry.task != task.name || entry.writer.is_some() || entry.leftover);
            }
            // Release 0.1 did not record when it rendered, so a name that holds the time cannot be told from an old one.
            let is_unexplained = |entry: &Recorded| entry.task == task.name && entry.predates_uid;
            if !writes.are_complete
                && unwanted.values().any(|entry| is_unexplained(entry))
                && self.names_objects_by_the_time(spec, place, task)
            {
                unwanted.retain(|_, entry| !is_unexplained(entry));
            }
        }
        unwanted.into_keys().collect()
    }

    fn names_objects_by_the_time(&self, spec: &Spec, place: Place, task: &Task) -> bool {
        let wanted_at = |now| lasting(&Inputs::new(&self.head.id, spec, now), place, task);
        wanted_at(spec.seed.born + MUCH_LATER) != wanted_at(spec.seed.born)
    }

    /// The objects that `deploy` would leave in the cluster under `spec`, but for those that a completed
    /// run or release 0.1 has applied.
    pub fn not_surely_applied(&self, spec: &Spec) -> Vec<Recorded> {
        if spec.operator().chart.is_some() {
            return Vec::new();
        }
        let entries_by_task = self.entries_by_task();
        let mut wanted = BTreeMap::new();
        let deployed = spec.operator().uses().take_while(|(place, _)| place.plan == DEPLOY);
        for (place, task) in deployed.filter(|(place, _)| !place.is_conditional) {
            let writes = self.latest_writes(entries_by_task.get(&*task.name).map_or(&[], Vec::as_slice));
            let now = writes.entries.last().map_or(spec.seed.born, |(_, now)| *now);
            let objects = match wants(&Inputs::new(&self.head.id, spec, now), place, task) {
                Ok(Wants::Applied(manifests)) => manifests.iter().map(ObjectRef::of).collect(),
                Ok(Wants::Piped { outputs, .. }) => outputs,
                Ok(Wants::Deleted(objects)) => {
                    wanted.retain(|key, _| objects.iter().all(|object| object.key() != *key));
                    continue;
                }
                Ok(Wants::SwitchedOff(_) | Wants::Child(_) | Wants::Operation(_) | Wants::Nothing)
                | Err(_) => continue,
            };
            wanted
                .extend(objects.into_iter().map(|object| (object.key(), Recorded::new(object, &task.name))));
        }
        let was_cut_short =
            |writer: &Writer| self.inputs.get(&writer.run).is_some_and(|inputs| inputs.was_cut_short);
        wanted.retain(|key, _| {
            self.inventory.get(key).is_none_or(|entry| entry.writer.iter().any(was_cut_short))
        });
        wanted.into_values().collect()
    }

    /// What a task wants, given the times and the variables of its writes. `None` if it does not render.
    fn wanted(&self, spec: &Spec, place: Place, task: &Task, writes: &Writes) -> Option<BTreeSet<ObjectKey>> {
        let guessed =
            (!task.reads.is_empty()).then(|| stand_ins(spec.operator(), self.variables_for_a_new_run()));
        let mut renderings = BTreeMap::new();
        for (entry, now) in &writes.entries {
            let variables =
                entry.writer.as_ref().and_then(Writer::variables).filter(|_| !task.reads.is_empty());
            let item =
                variables.and_then(|it| it.item.as_ref()).map(|item| (item.index, item.value.to_string()));
            let known = renderings.entry((*now, item)).or_insert_with(Vec::new);
            if !known.contains(&variables) {
                known.push(variables);
            }
        }
        if !writes.are_complete {
            renderings.entry((spec.seed.born, None)).or_default().push(None);
        }
        let mut wanted = BTreeSet::new();
        for ((now, _), all_variables) in renderings {
            for variables in all_variables {
                let mut inputs = Inputs::new(&self.head.id, spec, now);
                inputs.variables = variables.or(guessed.as_ref()).unwrap_or(inputs.variables);
                wanted.extend(lasting(&inputs, place, task)?);
            }
        }
        Some(wanted)
    }

    /// A task's writes for the items that its loop would still list. If only a run could tell which those
    /// are, it gives all.
    fn writes_for_listed_items<'a>(
        &self,
        spec: &Spec,
        lister: &Task,
        entries: &[&'a Recorded],
    ) -> Writes<'a> {
        let listed = match &lister.spec {
            TaskSpec::ListItems(source)
                if let ItemSource::Expression(list) = &**source
                    && list.reads.is_empty() =>
            {
                Inputs::new(&self.head.id, spec, spec.seed.born).items(list).ok()
            }
            _ => None,
        };
        let listed: Option<BTreeSet<_>> =
            listed.map(|items| items.iter().map(|it| it.value.to_string()).collect());
        let write = |entry: &&'a Recorded| {
            let writer = entry.writer.as_ref()?;
            let item = writer.variables().and_then(|variables| variables.item.as_ref());
            let is_dropped =
                listed.as_ref().zip(item).is_some_and(|(all, item)| !all.contains(&item.value.to_string()));
            (!is_dropped).then_some((*entry, self.inputs.get(&writer.run)?.started_at))
        };
        Writes { entries: entries.iter().filter_map(write).collect(), are_complete: true }
    }

    fn entries_by_task(&self) -> BTreeMap<&str, Vec<&Recorded>> {
        let mut entries = BTreeMap::<&str, Vec<&Recorded>>::new();
        for entry in self.inventory.entries() {
            entries.entry(&entry.task).or_default().push(entry);
        }
        entries
    }

    /// A task's writes, newest first, back to the last run that completed without one-run values. So an
    /// object whose name has the time in it is wanted until a later run has surely made its successor.
    fn latest_writes<'a>(&self, entries: &[&'a Recorded]) -> Writes<'a> {
        let mut by_run = BTreeMap::<u64, Vec<&Recorded>>::new();
        for entry in entries {
            if let Some(writer) = &entry.writer {
                by_run.entry(writer.run).or_default().push(entry);
            }
        }
        let mut latest = Vec::new();
        for (run, entries) in by_run.into_iter().rev() {
            let Some(inputs) = self.inputs.get(&run) else { continue };
            latest.extend(entries.into_iter().map(|entry| (entry, inputs.started_at)));
            if inputs.overrides.is_empty() && !inputs.was_cut_short {
                return Writes { entries: latest, are_complete: true };
            }
        }
        Writes { entries: latest, are_complete: false }
    }

    /// Brings the inventory's `leftover` flags up to date with the desired revision.
    pub fn mark_leftovers(&mut self, delta: &mut Delta) {
        delta.recheck_leftovers = false;
        let leftovers = self.leftovers(self.head.spec());
        for entry in self.inventory.clone().entries() {
            let key = entry.object.key();
            let leftover = leftovers.contains(&key);
            if leftover != entry.leftover {
                self.inventory.record(Recorded { leftover, ..entry.clone() });
                delta.objects.insert(key);
            }
        }
    }
}

fn lasting(inputs: &Inputs, place: Place, task: &Task) -> Option<BTreeSet<ObjectKey>> {
    wants(inputs, place, task).ok().map(|wanted| wanted.lasting())
}

impl Head {
    /// The children that the plans of an upgrade, a rollback or a request to regenerate do not reach.
    pub fn children_to_move<'a>(
        &self,
        spec: &'a Spec,
        permissions: Permissions,
        rollback: Option<Rollback>,
    ) -> Vec<ManagedChild<'a>> {
        match rollback {
            Some(_) => spec.tree.children_outside_rollback(&self.id, &self.children),
            None => spec.tree.unreached_children(&self.id, &self.children, permissions.regenerate),
        }
    }

    /// The children that `spec` has dropped or disabled.
    pub fn dropped_children(&self, spec: &Spec) -> Vec<String> {
        let mut dropped = self.children.clone();
        for (task, child) in spec.operator().children() {
            let is_wanted =
                spec.enables(child) != Ok(false) && spec.tree.managing_task(&self.id, task, child).is_none();
            if is_wanted && let Some((name, _)) = spec.tree.child(&self.id, task, child) {
                dropped.retain(|other| *other != name);
            }
        }
        dropped
    }
}
