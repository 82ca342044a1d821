//! Renders an instance's objects again, from the inputs of the runs that wrote them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use phaseline_plans::instance::{Basis, Instance, Recorded};
use phaseline_plans::names::ObjectKey;
use phaseline_plans::run::Ending;
use phaseline_plans::spec::Spec;
use phaseline_plans::wants::{Inputs, Wants, wants};
use serde_json::Value;

use crate::base::sync::heavy;
use crate::objects::generated;

/// A task may be used in several steps, so an object may have several renderings.
type Manifests = BTreeMap<ObjectKey, Vec<Value>>;

#[derive(Default)]
pub(super) struct Renderings {
    recorded: Manifests,
    unrecorded: Manifests,
}

impl Renderings {
    pub fn of(instance: &Instance, specs: &BTreeMap<u64, Arc<Spec>>) -> Self {
        heavy(|| Self { recorded: recorded(instance, specs), unrecorded: unrecorded(instance) })
    }

    /// What the run that the inventory names has rendered for the object.
    pub fn recorded(&self, key: &ObjectKey) -> &[Value] {
        self.recorded.get(key).map_or(&[], Vec::as_slice)
    }

    /// What may have been applied to the object without the inventory saying so.
    pub fn unrecorded(&self, key: &ObjectKey) -> &[Value] {
        self.unrecorded.get(key).map_or(&[], Vec::as_slice)
    }
}

fn recorded(instance: &Instance, specs: &BTreeMap<u64, Arc<Spec>>) -> Manifests {
    let mut by_run = BTreeMap::<u64, Vec<_>>::new();
    for entry in instance.inventory.entries().filter(|entry| instance.maintains(entry)) {
        if let Some(writer) = &entry.writer {
            by_run.entry(writer.run).or_default().push(entry);
        }
    }
    let mut manifests = Manifests::new();
    for (run, entries) in by_run {
        let Some(inputs) = instance.inputs.get(&run) else { continue };
        let Some(spec) = specs.get(&inputs.revision) else { continue };
        let (with_a_basis, entries): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| basis(entry).is_some());
        let inputs = inputs.with(&instance.head.id, spec);
        manifests.extend(from_bases(&inputs, &with_a_basis));
        let tasks: BTreeSet<_> = entries.iter().map(|entry| &*entry.task).collect();
        let mut rendered = Manifests::new();
        render(&inputs, |task| tasks.contains(task), &mut rendered);
        manifests.extend(entries.iter().filter_map(|entry| rendered.remove_entry(&entry.object.key())));
    }
    manifests
}

fn basis(entry: &Recorded) -> Option<&Basis> {
    entry.writer.as_ref()?.basis.as_deref()
}

/// The manifests of entries that keep their own variables, or their own manifest.
fn from_bases(inputs: &Inputs, entries: &[&Recorded]) -> Manifests {
    let mut manifests = Manifests::new();
    for entry in entries {
        let key = entry.object.key();
        let mut rendered = Manifests::new();
        match basis(entry) {
            Some(Basis::Variables(variables)) => {
                render(&Inputs { variables, ..*inputs }, |it| it == entry.task, &mut rendered)
            }
            Some(Basis::Manifest(manifest)) => _ = rendered.insert(key.clone(), vec![manifest.clone()]),
            None => {}
        }
        manifests.extend(rendered.remove_entry(&key));
    }
    manifests
}

/// A run that was cut short may have written an object and not yet recorded it. Release 0.1 recorded no
/// inputs at all, so for its objects those of any recent run are worth a try.
fn unrecorded(instance: &Instance) -> Manifests {
    let head = &instance.head;
    let has_old_entries = instance.inventory.entries().any(|entry| entry.writer.is_none() && !entry.leftover);
    let mut manifests = Manifests::new();
    for record in &instance.recent_runs {
        if has_old_entries || record.run.ending() != Some(&Ending::Complete) {
            render(&record.inputs(&head.id, &instance.variables_of(record)), |_| true, &mut manifests);
        }
    }
    if has_old_entries {
        render(&Inputs::new(&head.id, head.spec(), head.spec().seed.born), |_| true, &mut manifests);
    }
    manifests
}

/// The task with the empty name stands for the engine's own objects.
fn render(inputs: &Inputs, is_wanted: impl Fn(&str) -> bool, manifests: &mut Manifests) {
    let mut all = Vec::new();
    if is_wanted("") {
        all.extend(inputs.namespace());
        all.push(generated::manifest(inputs.id, inputs.spec.generated()));
    }
    for (place, task) in inputs.spec.operator().uses().filter(|(_, task)| is_wanted(&task.name)) {
        match wants(inputs, place, task) {
            Ok(Wants::Applied(applied)) => all.extend(applied),
            Ok(Wants::Piped { pod, .. }) => all.push(pod),
            _ => {}
        }
    }
    for manifest in all {
        let known = manifests.entry(ObjectKey::of(&manifest)).or_default();
        if !known.contains(&manifest) {
            known.push(manifest);
        }
    }
}
