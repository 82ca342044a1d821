//! The objects and children that an instance has, and that a revision no longer wants.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Delta, Head, Instance, Recorded, Writer};
use crate::names::{ObjectKey, ObjectRef};
use crate::operator::{DEPLOY, Task, TaskSpec};
use crate::plan::Place;
use crate::spec::Spec;
use crate::time::Time;
use crate::wants::{Inputs, Wants, wants};

/// Adding this to a time changes its year, month, day, hour, minute and second.
const MUCH_LATER: Duration = Duration::from_secs(400 * 86_400 + 3661);

impl Instance {
    /// The objects that no task of any plan wants under `spec`. When in doubt an object is wanted,
    /// as those of a task that does not render are.
    pub fn leftovers(&self, spec: &Spec) -> BTreeSet<ObjectKey> {
        let of_tasks = self.inventory.entries().filter(|entry| !entry.task.is_empty());
        let mut unwanted: BTreeMap<ObjectKey, &Recorded> =
            of_tasks.map(|entry| (entry.object.key(), entry)).collect();
        let runs_by_task = self.runs_by_task();
        for (place, task) in spec.operator().uses() {
            let leaves_objects =
                matches!(task.spec, TaskSpec::Apply(_) | TaskSpec::Toggle(_) | TaskSpec::Pipe(_));
            if unwanted.is_empty() || !leaves_objects {
                continue;
            }
            let (mut times, is_known) = self.times_of_rendering(runs_by_task.get(&*task.name));
            if !is_known {
                times.push(spec.seed.born);
            }
            let renderings = times.iter().map(|now| self.lasting(spec, place, task, *now));
            let Some(wanted) = renderings.collect::<Option<Vec<_>>>() else {
                unwanted.retain(|_, entry| entry.task != task.name);
                continue;
            };
            let wanted: BTreeSet<_> = wanted.into_iter().flatten().collect();
            unwanted.retain(|key, _| !wanted.contains(key));
            // Release 0.1 did not record when it rendered, so a name that holds the time cannot be told from an old one.
            let is_unexplained = |entry: &Recorded| entry.task == task.name && entry.predates_uid;
            if !is_known
                && unwanted.values().any(|entry| is_unexplained(entry))
                && self.lasting(spec, place, task, spec.seed.born + MUCH_LATER)
                    != self.lasting(spec, place, task, spec.seed.born)
            {
                unwanted.retain(|_, entry| !is_unexplained(entry));
            }
        }
        unwanted.into_keys().collect()
    }

    /// The objects that `deploy` would leave in the cluster under `spec`, but for those that a completed
    /// run or release 0.1 has applied.
    pub fn not_surely_applied(&self, spec: &Spec) -> Vec<Recorded> {
        let runs_by_task = self.runs_by_task();
        let mut wanted = BTreeMap::new();
        for (place, task) in spec.operator().uses().take_while(|(place, _)| place.plan == DEPLOY) {
            let (times, _) = self.times_of_rendering(runs_by_task.get(&*task.name));
            let now = times.last().copied().unwrap_or(spec.seed.born);
            let objects = match wants(&Inputs::new(&self.head.id, spec, now), place, task) {
                Ok(Wants::Applied(manifests)) => manifests.iter().map(ObjectRef::of).collect(),
                Ok(Wants::Piped { outputs, .. }) => outputs,
                Ok(Wants::Deleted(objects)) => {
                    wanted.retain(|key, _| objects.iter().all(|object| object.key() != *key));
                    continue;
                }
                Ok(Wants::SwitchedOff(_) | Wants::Child(_) | Wants::Nothing) | Err(_) => continue,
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

    fn lasting(&self, spec: &Spec, place: Place, task: &Task, now: Time) -> Option<BTreeSet<ObjectKey>> {
        wants(&Inputs::new(&self.head.id, spec, now), place, task).ok().map(|wanted| wanted.lasting())
    }

    /// For each task, the runs that its objects come from.
    fn runs_by_task(&self) -> BTreeMap<&str, BTreeSet<u64>> {
        let mut runs = BTreeMap::<&str, BTreeSet<u64>>::new();
        for entry in self.inventory.entries() {
            if let Some(writer) = &entry.writer {
                runs.entry(&entry.task).or_default().insert(writer.run);
            }
        }
        runs
    }

    /// The values of `now` whose objects are still wanted. An object whose name uses `now` is wanted until
    /// a later run with the stored values has surely made the next one. It also tells whether any run has.
    fn times_of_rendering(&self, runs: Option<&BTreeSet<u64>>) -> (Vec<Time>, bool) {
        let mut times = Vec::new();
        for inputs in runs.into_iter().flatten().rev().filter_map(|run| self.inputs.get(run)) {
            times.push(inputs.started_at);
            if inputs.overrides.is_empty() && !inputs.was_cut_short {
                return (times, true);
            }
        }
        (times, false)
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

impl Head {
    /// The children that `spec` has dropped or disabled.
    pub fn dropped_children(&self, spec: &Spec) -> Vec<String> {
        let mut dropped = self.children.clone();
        for (task, child) in spec.operator().children() {
            let is_wanted =
                spec.enables(child) != Ok(false) && spec.tree.manager(&self.id, task, child).is_none();
            if is_wanted && let Some((name, _)) = spec.tree.child(&self.id, task, child) {
                dropped.retain(|other| *other != name);
            }
        }
        dropped
    }
}
