//! What a run remembers for its tasks: their notes, their signals and their outputs.

use std::sync::Arc;

use serde_json::Value;

use super::{Delta, Instance, RunRecord, Signal};
use crate::plan::{Plan, SlotIx, StepIx};
use crate::problem::Problem;
use crate::run::task::TaskState;
use crate::variables::{Outputs, OutputsByTask, Variables};
use crate::wants::Inputs;

/// What is kept for one use of a task, from attempt to attempt.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memo {
    /// What the task's kind has asked to have kept.
    pub note: Option<Arc<Value>>,
    /// The signals that it has been given in this round.
    pub signals: Vec<Signal>,
    /// The first round whose work still counts. A clean-up step has reversed what the task did in earlier ones.
    pub first_round: u32,
    /// In a loop: what it gave for its item, while the item's batch lasts.
    pub outputs: Option<Arc<Outputs>>,
}

impl RunRecord {
    pub fn memo(&self, slot: SlotIx) -> Memo {
        self.memos.get(&slot.number()).cloned().unwrap_or_default()
    }

    pub(super) fn edit_memo(&mut self, slot: usize, delta: &mut Delta, edit: impl FnOnce(&mut Memo)) {
        let before = self.memos.get(&slot).cloned().unwrap_or_default();
        let mut memo = before.clone();
        edit(&mut memo);
        if memo == before {
            return;
        }
        delta.memos.insert((self.run.id(), slot));
        if memo == Memo::default() {
            self.memos.remove_mut(&slot);
        } else {
            self.memos.insert_mut(slot, memo);
        }
    }

    /// The variables at a step. The run's own outputs hide those that other runs have left in `kept`, and
    /// an item's own hide those of other items.
    pub(super) fn variables_at(&self, kept: &OutputsByTask, plan: &Plan, step: StepIx) -> Variables {
        let mut variables = self.variables(kept);
        variables.item = plan.item(step).cloned();
        let siblings =
            plan[step].turn.into_iter().flat_map(|turn| plan[plan[step].phase].steps_of_turn(turn));
        for slot in siblings.flat_map(|sibling| plan[sibling].slots()) {
            let task = &self.run.spec.operator()[plan[slot].task].name;
            match self.memos.get(&slot.number()).and_then(|memo| memo.outputs.clone()) {
                Some(outputs) => _ = variables.outputs.insert(task.clone(), outputs),
                None if plan[slot].step < step && plan[plan[slot].step].when.is_some() => {
                    variables.outputs.remove(task);
                }
                None => {}
            }
        }
        variables
    }

    fn variables(&self, kept: &OutputsByTask) -> Variables {
        let mut outputs = kept.clone();
        outputs.extend(OutputsByTask::clone(&self.outputs));
        Variables { run: self.run.id(), previous: self.previous.clone(), outputs, item: None }
    }

    /// Lets go of what a task that has completed no longer needs, and of what the loop's earlier batches have left.
    pub(super) fn tidy_memos(&mut self, completed: SlotIx, delta: &mut Delta) {
        if self.memos.is_empty() || *self.run.task_state(completed) != TaskState::Complete {
            return;
        }
        self.edit_memo(completed.number(), delta, |memo| {
            *memo = Memo { outputs: memo.outputs.take(), ..Memo::default() }
        });
        let plan = self.run.plan.clone();
        let step = &plan[plan[completed].step];
        let phase = &plan[step.phase];
        let Some((turn, repetition)) = step.turn.zip(phase.repetition.as_ref()) else { return };
        let first_slot = |turn| phase.steps_of_turn(turn).find_map(|step| plan[step].slots().next());
        if let Some((first, present)) = first_slot(0).zip(first_slot(turn - turn % repetition.batch)) {
            let earlier: Vec<_> =
                self.memos.range(first.number()..present.number()).map(|(slot, _)| *slot).collect();
            for slot in earlier {
                self.edit_memo(slot, delta, |memo| *memo = Memo::default());
            }
        }
    }
}

impl Instance {
    /// What the templates and expressions of a step see.
    pub fn variables_at(&self, record: &RunRecord, step: StepIx) -> Variables {
        record.variables_at(&self.outputs, &record.run.plan, step)
    }

    /// What a run's steps see outside its loops.
    pub fn variables_of(&self, record: &RunRecord) -> Variables {
        record.variables(&self.outputs)
    }

    /// What a run would see, were it to start now.
    pub fn variables_for_a_new_run(&self) -> Variables {
        let outputs = OutputsByTask::clone(&self.outputs);
        Variables {
            run: self.head.next_run,
            previous: self.previous_for(self.head.spec()),
            outputs,
            item: None,
        }
    }

    /// The outputs that the desired revision's package declares.
    pub fn package_outputs(&self) -> Result<Outputs, Problem> {
        let spec = self.head.spec();
        let variables = self.variables_for_a_new_run();
        Inputs { variables: &variables, ..Inputs::new(&self.head.id, spec, spec.seed.born) }
            .outputs_of_package()
    }

    /// Every secret output that the instance still has anywhere.
    pub fn secret_outputs(&self) -> impl Iterator<Item = &Outputs> {
        let of_runs = self.recent_runs.iter().flat_map(|record| {
            let of_items = record.memos.values().filter_map(|memo| memo.outputs.as_ref());
            record.outputs.values().chain(of_items)
        });
        self.outputs.values().chain(of_runs).map(Arc::as_ref).filter(|outputs| !outputs.secret.is_empty())
    }

    /// The secret outputs that its objects were rendered with, which may be older.
    pub fn secret_outputs_in_objects(&self) -> impl Iterator<Item = &Outputs> {
        let variables = self.inventory.entries().filter_map(|entry| entry.writer.as_ref()?.variables());
        variables
            .flat_map(|it| it.outputs.values())
            .map(Arc::as_ref)
            .filter(|outputs| !outputs.secret.is_empty())
    }

    /// Keeps what a task has given: for its item, for its run, and for later runs.
    pub(super) fn keep_outputs(
        &mut self,
        place: usize,
        slot: SlotIx,
        outputs: &Arc<Outputs>,
        delta: &mut Delta,
    ) {
        let record = &mut self.recent_runs[place];
        let task = record.run.task(slot).name.clone();
        if record.run.plan[record.run.plan[slot].step].turn.is_some() {
            record.edit_memo(slot.number(), delta, |memo| memo.outputs = Some(outputs.clone()));
        }
        Arc::make_mut(&mut record.outputs).insert(task.clone(), outputs.clone());
        delta.outputs.insert((Some(record.run.id()), task.clone()));
        Arc::make_mut(&mut self.outputs).insert(task.clone(), outputs.clone());
        delta.outputs.insert((None, task));
    }
}
