//! Makes a run that has failed or was cancelled ready for another round.
//!
//! Whatever has not completed is done again. So is completed work that a clean-up step has reversed: once
//! `finally` has started the balancer again, the task that stopped it no longer counts as done.

use std::collections::BTreeSet;

use super::advance::Advance;
use super::group::{Group, Outcome, Step};
use super::task::TaskState;
use super::{Part, Run, RunState};
use crate::operator::{Task, TaskSpec};
use crate::plan::{Plan, Section, SlotIx, StepIx, TaskIx};

/// What some clean-up steps may have reversed.
#[derive(Default)]
struct Reversal {
    /// The tasks that their `reverses` name.
    named: BTreeSet<TaskIx>,
    /// A `finally` step has no `reverses`, so it may have reversed any task that can be repeated.
    is_open_ended: bool,
}

impl Reversal {
    fn by(plan: &Plan, steps: impl Iterator<Item = StepIx>) -> Self {
        let mut reversal = Self::default();
        for step in steps {
            match &plan[step].reverses {
                Some(tasks) => reversal.named.extend(tasks),
                None => reversal.is_open_ended |= plan[plan[step].phase].section == Section::Finally,
            }
        }
        reversal
    }
}

fn clean_up_steps(plan: &Plan) -> impl Iterator<Item = StepIx> {
    plan.clean_up_phases().flat_map(|phase| plan[phase].steps())
}

fn is_never_repeated(task: &Task) -> bool {
    match &task.spec {
        TaskSpec::Operation(operation) => operation.is_never_repeated(),
        spec => matches!(spec, TaskSpec::ListItems(_)),
    }
}

impl Run {
    /// Whether the plan's clean-up may reverse the work of this task, so that no later run can count on it.
    pub fn may_be_reversed(&self, slot: SlotIx) -> bool {
        let reversal = Reversal::by(&self.plan, clean_up_steps(&self.plan));
        let is_irreversible = self.plan[self.plan[slot].step].is_irreversible;
        reversal.named.contains(&self.plan[slot].task) || (reversal.is_open_ended && !is_irreversible)
    }

    fn is_reversed(&self, slot: SlotIx, reversal: &Reversal) -> bool {
        let step = self.plan[slot].step;
        let phase = &self.plan[self.plan[step].phase];
        let is_complete = |step: StepIx| self.steps[step.0].group().is_complete();
        let is_settled = match self.plan[step].turn {
            Some(turn) if phase.steps_of_turn(turn).all(is_complete) => true,
            _ => self.plan[step].is_irreversible && is_complete(step),
        };
        let is_named = reversal.named.contains(&self.plan[slot].task);
        is_named || (reversal.is_open_ended && !is_settled && !is_never_repeated(self.task(slot)))
    }
}

impl Advance<'_, '_> {
    pub fn resume(&mut self) {
        let plan = self.plan.clone();
        // If only the clean-up has failed, what it reversed was meant to stay so.
        let repeats_work = !plan.main_phases().all(|phase| self.run.phases[phase.0].is_complete());
        let started =
            clean_up_steps(&plan).filter(|step| repeats_work && self.run.steps[step.0].has_started());
        let reversal = Reversal::by(&plan, started);
        let is_clean_up = |step: StepIx| plan[plan[step].phase].section != Section::Main;
        let no_longer_counts = |slot: &SlotIx| match is_clean_up(plan[*slot].step) {
            _ if self.run.tasks[slot.0] == TaskState::Pending => false,
            true => repeats_work,
            false => self.run.is_reversed(*slot, &reversal),
        };
        let reversed: BTreeSet<SlotIx> = plan.slots().filter(no_longer_counts).collect();

        let is_unfinished = |group| matches!(group, Group::Finished(Outcome::Cancelled | Outcome::Failed));
        for slot in plan.slots() {
            if reversed.contains(&slot) || is_unfinished(Group::of_task(&self.run.tasks[slot.0])) {
                self.run.tasks[slot.0] = TaskState::Pending;
                self.output.changed.push(Part::Task(slot));
            }
        }
        for step in plan.steps() {
            let state = &self.run.steps[step.0];
            let has_a_new_turn = repeats_work && is_clean_up(step) && *state != Step::Pending;
            if has_a_new_turn
                || is_unfinished(state.group())
                || plan[step].slots().any(|it| reversed.contains(&it))
            {
                let was_decided = plan[step].when.is_some() && state.has_started() && !has_a_new_turn;
                self.run.steps[step.0] = if was_decided { Step::Due } else { Step::Pending };
                self.run.phases[plan[step].phase.0] = Group::Pending;
                self.output.changed.push(Part::Step(step));
            }
        }
        self.output.reversed.extend(reversed);
        self.run.header.round += 1;
        self.set_state(RunState::Pending);
    }
}
