//! Starts what has its turn: phases, the batches of a loop, steps and tasks. Each `when` is decided here.

use super::Part;
use super::advance::Advance;
use super::group::{Group, Outcome, Step, Tally};
use super::task::TaskState;
use crate::plan::{PhaseIx, SlotIx, StepIx, Strategy};

impl Advance<'_, '_> {
    /// Opens them all or, in a serial plan, as far as the first that has work to do.
    pub fn open_phases(&mut self, phases: impl Iterator<Item = PhaseIx>) {
        for phase in phases {
            if !self.is_active() {
                return;
            }
            let has_ended = self.run.phases[phase.0].is_complete() || self.open_phase(phase);
            if !has_ended && self.plan.strategy == Strategy::Serial {
                return;
            }
        }
    }

    /// Tells whether the phase has ended at once.
    fn open_phase(&mut self, phase: PhaseIx) -> bool {
        let opening = self.plan[phase].opening.filter(|step| !self.run.steps[step.0].group().is_complete());
        if let Some(outcome) = opening.and_then(|opening| self.pass_over(opening)) {
            self.set_phase(phase, Group::Finished(outcome));
            return true;
        }
        self.set_phase(phase, Group::Active(Tally::default()));
        if opening.is_none_or(|opening| self.start_step(opening)) {
            self.open_body(phase);
        }
        self.close_phase(phase)
    }

    /// Opens what comes after a step of a main phase.
    pub fn open_after(&mut self, finished: StepIx) {
        let phase = self.plan[finished].phase;
        if self.plan.is_opening(finished) {
            return self.open_body(phase);
        }
        if self.plan[phase].strategy == Strategy::Serial {
            self.open_steps(phase, self.plan.steps_after(finished));
        }
        if let Some((turn, repetition)) = self.plan[finished].turn.zip(self.plan[phase].repetition.as_ref()) {
            self.open_batches(phase, turn / repetition.batch + 1);
        }
    }

    fn open_body(&mut self, phase: PhaseIx) {
        match self.plan[phase].repetition {
            Some(_) => self.open_batches(phase, 0),
            None => self.open_steps(phase, self.plan[phase].steps()),
        }
    }

    /// Opens batch after batch, for as long as no step of the loop is open.
    fn open_batches(&mut self, phase: PhaseIx, first: usize) {
        let size = self.plan[phase].repetition.as_ref().map_or(1, |repetition| repetition.batch);
        let count = self.plan[phase].items().len();
        for start in (first * size..count).step_by(size) {
            if !self.is_active() || self.run.phases[phase.0].outcome_if_done().is_none() {
                return;
            }
            for turn in start..count.min(start + size) {
                self.open_steps(phase, self.plan[phase].steps_of_turn(turn));
            }
        }
    }

    fn open_steps(&mut self, phase: PhaseIx, steps: impl Iterator<Item = StepIx>) {
        for step in steps {
            if !self.is_active() {
                return;
            }
            let has_ended = self.run.steps[step.0].group().is_complete() || self.open_step(step);
            if !has_ended && self.plan[phase].strategy == Strategy::Serial {
                return;
            }
        }
    }

    /// Tells whether the step has ended at once.
    pub fn open_step(&mut self, step: StepIx) -> bool {
        self.pass_over(step).is_some() || self.start_step(step)
    }

    /// Ends the step unstarted, if its `when` is false or cannot be decided.
    fn pass_over(&mut self, step: StepIx) -> Option<Outcome> {
        if self.plan[step].when.is_none() || self.run.steps[step.0] == Step::Due {
            return None;
        }
        let fault = match (self.decide)(&self.plan, step) {
            Ok(true) => return None,
            Ok(false) => None,
            Err(cause) => Some(cause),
        };
        let outcome = if fault.is_some() { Outcome::Failed } else { Outcome::Skipped };
        self.set_step(step, Step::unstarted(outcome, self.now));
        if let Some(cause) = fault {
            let part = if self.plan.is_opening(step) {
                Part::Phase(self.plan[step].phase)
            } else {
                Part::Step(step)
            };
            self.fail(step, part, &cause);
        }
        Some(outcome)
    }

    fn start_step(&mut self, step: StepIx) -> bool {
        self.set_step(step, Step::active(self.now, 1, None));
        self.output.effects.extend(self.run.step_effect(step));
        self.open_task(self.plan[step].slots());
        self.close_step(step)
    }

    /// Starts the first of these that is not complete, unless it has started or must wait for those before it.
    pub fn open_task(&mut self, mut slots: impl Iterator<Item = SlotIx>) {
        let is_complete = |slot: &SlotIx| self.run.tasks[slot.0] == TaskState::Complete;
        let Some(slot) = slots.find(|slot| !is_complete(slot)) else { return };
        let mut earlier = self.plan[self.plan[slot].step].slots().take_while(|earlier| *earlier < slot);
        let must_wait =
            self.run.task(slot).waits_for_earlier_tasks() && !earlier.all(|slot| is_complete(&slot));
        if self.run.tasks[slot.0] == TaskState::Pending && !must_wait {
            self.set_task(slot, TaskState::STARTED);
        }
    }
}
