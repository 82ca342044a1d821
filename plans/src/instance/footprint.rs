//! How far a plan's runs have got on one revision, as far as a rollback has to know.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Delta, Instance, RevisionSpec, RunRecord, Work};
use crate::params::Values;
use crate::plan::{PhaseIx, StepIx};
use crate::run::Part;
use crate::variables::{Item, OutputsByTask, Previous};

/// A revision's number and a plan's name.
pub type FootprintKey = (u64, String);

/// Which steps of one plan have started on one revision. Later runs of that plan on that revision add to it.
#[derive(Clone, Debug)]
pub struct Footprint {
    pub revision: RevisionSpec,
    pub plan: String,
    /// The latest of the runs. The next three are its inputs, which the `undo` tasks get too.
    pub run: u64,
    pub overrides: Values,
    pub previous: Option<Arc<Previous>>,
    pub outputs: OutputsByTask,
    /// The numbers of the steps outside loops that have `undo` and have started.
    pub steps: BTreeSet<usize>,
    /// For each loop, by the number of its phase: the items on which such steps have started, in order.
    pub visits: BTreeMap<usize, Vec<Visit>>,
    /// The path to an irreversible step that has started.
    pub irreversible: Option<String>,
}

/// One item of a loop, with the steps that have started on it.
#[derive(Clone, Debug)]
pub struct Visit {
    pub item: Item,
    /// The numbers of the steps as they were written.
    pub steps: BTreeSet<usize>,
}

impl Footprint {
    /// Why an undo fails without its footprint. It would otherwise complete, with nothing undone.
    pub const LOST: &str =
        "the record of the steps to undo is lost; undo them by hand, and roll back with --skip-undo";

    pub fn key(&self) -> FootprintKey {
        (self.revision.number, self.plan.clone())
    }

    pub fn has_steps_to_undo(&self) -> bool {
        !self.steps.is_empty() || !self.visits.is_empty()
    }

    /// The items whose steps are to be undone, last first.
    pub fn items_to_undo(&self, phase: PhaseIx) -> Arc<[Item]> {
        self.visits.get(&phase.number()).into_iter().flatten().rev().map(|visit| visit.item.clone()).collect()
    }

    /// `turn` is a place among the [items to undo](Self::items_to_undo).
    pub(super) fn has_started(&self, step: StepIx, turn: Option<usize>) -> bool {
        let Some(turn) = turn else { return self.steps.contains(&step.number()) };
        let mut visits = self.visits.values().filter_map(|visits| visits.iter().rev().nth(turn));
        visits.any(|visit| visit.steps.contains(&step.number()))
    }

    fn add(&mut self, record: &RunRecord) {
        let run = &record.run;
        let plan = &run.plan;
        for phase in plan.main_phases() {
            let mut visits = self.visits.remove(&phase.number()).unwrap_or_default();
            let identity = |item: &Item| (item.index, item.value.to_string());
            let mut places: BTreeMap<_, _> =
                visits.iter().map(|visit| identity(&visit.item)).zip(0..).collect();
            for step in plan[phase].steps().filter(|step| run.step(*step).has_started()) {
                if plan[step].is_irreversible && self.irreversible.is_none() {
                    self.irreversible =
                        Some(format!("{}/{}", plan.name, run.path(Part::Step(step)).join("/")));
                }
                let steps = match plan.item(step) {
                    _ if plan[step].undo.is_empty() => continue,
                    None => &mut self.steps,
                    Some(item) => {
                        let place = *places.entry(identity(item)).or_insert(visits.len());
                        if place == visits.len() {
                            visits.push(Visit { item: item.clone(), steps: BTreeSet::new() });
                        }
                        &mut visits[place].steps
                    }
                };
                steps.insert(plan.pattern_of(step).number());
            }
            if !visits.is_empty() {
                self.visits.insert(phase.number(), visits);
            }
        }
    }
}

impl Instance {
    /// The footprint of a run's plan and revision, with that run in it. `None` if there is nothing in it.
    fn footprint_with(&self, record: &RunRecord) -> Option<Footprint> {
        let Work::Plan(plan) = &record.work else { return None };
        if !record.work.plan(record.revision.spec.operator())?.matters_to_a_rollback() {
            return None;
        }
        let earlier = self.footprints.get(&(record.revision.number, plan.clone()));
        let mut footprint = Footprint {
            revision: record.revision.clone(),
            plan: plan.clone(),
            run: record.run.id(),
            overrides: Values::clone(&record.overrides),
            previous: record.previous.clone(),
            outputs: earlier.map(|it| it.outputs.clone()).unwrap_or_default(),
            steps: earlier.map(|it| it.steps.clone()).unwrap_or_default(),
            visits: earlier.map(|it| it.visits.clone()).unwrap_or_default(),
            irreversible: earlier.and_then(|it| it.irreversible.clone()),
        };
        footprint.outputs.extend(OutputsByTask::clone(&record.outputs));
        footprint.add(record);
        (footprint.has_steps_to_undo() || footprint.irreversible.is_some()).then_some(footprint)
    }

    pub(super) fn leave_footprint(&mut self, record: &RunRecord, delta: &mut Delta) {
        if let Some(footprint) = self.footprint_with(record) {
            delta.footprints.insert(footprint.key());
            Arc::make_mut(&mut self.footprints).insert(footprint.key(), Arc::new(footprint));
        }
    }

    /// What has started on the revisions after this one, unfinished runs included, with the latest first.
    pub fn footprints_since(&self, revision: u64) -> Vec<Arc<Footprint>> {
        let mut all = BTreeMap::clone(&self.footprints);
        let unfinished = self.unfinished_runs().filter_map(|record| self.footprint_with(record));
        all.extend(unfinished.map(|footprint| (footprint.key(), Arc::new(footprint))));
        let mut since: Vec<_> = all.into_values().filter(|it| it.revision.number > revision).collect();
        since.sort_by_key(|footprint| std::cmp::Reverse(footprint.run));
        since
    }

    /// What a run undoes, if that is its work.
    pub fn footprint_for(&self, work: &Work) -> Option<&Arc<Footprint>> {
        let Work::Undo(undone) = work else { return None };
        self.footprints.get(&(undone.revision, undone.plan.clone()))
    }

    pub(super) fn forget_footprints(
        &mut self,
        is_unneeded: impl Fn(&FootprintKey) -> bool,
        delta: &mut Delta,
    ) {
        let unneeded: Vec<_> = self.footprints.keys().filter(|key| is_unneeded(key)).cloned().collect();
        for key in unneeded {
            Arc::make_mut(&mut self.footprints).remove(&key);
            delta.footprints.insert(key);
        }
    }
}
