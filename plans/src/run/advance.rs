//! Carries an event through a run: down to the task that it concerns, and back up through the
//! step, the phase and the plan, each of which may start what comes next.

use std::mem::discriminant;
use std::sync::Arc;

use humantime::format_duration;

use super::group::{Group, Outcome, Step, Tally};
use super::retry::{Class, Failure};
use super::task::TaskState;
use super::{Decide, Effect, Ending, Event, Output, Part, Report, Run, RunState, Shown, Ticket};
use crate::plan::{MAX_UNROLLED, PhaseIx, Plan, Section, SlotIx, StepIx, Strategy};
use crate::time::Time;
use crate::variables::Item;

impl Run {
    /// The transition function. An event that is late, repeated or stale gives an empty output.
    pub fn on(&mut self, event: Event, now: Time, decide: Decide) -> Output {
        let mut advance =
            Advance { plan: self.plan.clone(), run: self, now, decide, output: Output::default() };
        advance.on(event);
        advance.output
    }
}

/// A run in the middle of one transition, with what has come of it so far.
pub(super) struct Advance<'a, 'd> {
    pub run: &'a mut Run,
    pub plan: Arc<Plan>,
    pub now: Time,
    pub decide: Decide<'d>,
    pub output: Output,
}

impl Advance<'_, '_> {
    fn on(&mut self, event: Event) {
        use RunState::{Active, CleaningUp, Finished, Pending, Stopping};
        match (&self.run.header.state, event) {
            (Pending, Event::Start) => self.start(),
            (Pending, Event::Halt(ending)) => self.set_state(Finished { ending, at: self.now }),
            (Active, Event::Halt(ending)) => self.halt(ending),
            (Active | CleaningUp(_), Event::Deadline { run, round, step }) => {
                if (run, round) == (self.run.header.id, self.run.header.round) {
                    self.time_out(step);
                }
            }
            (Active | Stopping(_) | CleaningUp(_), Event::Task(ticket, report)) => {
                self.report(ticket, report)
            }
            (Finished { ending: Ending::Complete, .. }, Event::Resume) => {}
            (Finished { .. }, Event::Resume) => self.resume(),
            (Active | Stopping(_) | CleaningUp(_) | Finished { .. }, Event::Start)
            | (Stopping(_) | CleaningUp(_) | Finished { .. }, Event::Halt(_))
            | (Pending | Stopping(_) | Finished { .. }, Event::Deadline { .. })
            | (Pending | Finished { .. }, Event::Task(..))
            | (Pending | Active | Stopping(_) | CleaningUp(_), Event::Resume) => {}
        }
    }

    fn start(&mut self) {
        self.set_state(RunState::Active);
        self.run.whole = Group::Active(Tally::default());
        self.open_phases(self.plan.main_phases());
        self.close_main_phases();
    }

    pub fn is_active(&self) -> bool {
        self.run.header.state == RunState::Active
    }

    fn report(&mut self, ticket: Ticket, mut report: Report) {
        if !self.run.owns(ticket) {
            return;
        }
        let slot = ticket.slot;
        let step = self.plan[ticket.slot].step;
        if self.run.is_running(ticket) {
            match report {
                Report::Written => return self.open_task(self.plan.slots_after(slot)),
                Report::Listed(items) => report = self.unroll(self.plan[step].phase, items),
                _ => {}
            }
        }
        let seed = self.run.seed ^ (ticket.run << 32) ^ slot.0 as u64;
        let next = self.run.tasks[slot.0].on(ticket.attempt, report, &self.plan[step].limits, seed, self.now);
        let Some(next) = next else { return };
        let was_stopping = matches!(self.run.tasks[slot.0], TaskState::Stopping { .. });
        self.set_task(slot, next.clone());
        match next {
            TaskState::Complete => self.open_task(self.plan.slots_after(slot)),
            TaskState::Failed { cause } if !was_stopping => self.fail(step, Part::Task(slot), &cause),
            TaskState::Awaiting { .. } => self.output.effects.push(Effect::Suspend(ticket)),
            _ => {}
        }
        self.close_upwards(step);
    }

    /// Gives the run the steps for a loop's items. The result is the report with which the task that listed
    /// them ends.
    fn unroll(&mut self, phase: PhaseIx, items: Arc<[Item]>) -> Report {
        let Some(plan) = self.plan.unrolled(phase, items) else {
            let cause = format!("with its loops, a run may have {MAX_UNROLLED} steps and tasks at most");
            return Report::Failed(Failure {
                class: Class::Fatal,
                cause,
                retry_after: None,
                is_fresh: false,
            });
        };
        self.run.steps.extend(plan.steps().skip(self.run.steps.len()).map(|_| Step::Pending));
        self.run.tasks.extend(plan.slots().skip(self.run.tasks.len()).map(|_| TaskState::Pending));
        self.plan = Arc::new(plan);
        self.run.plan = self.plan.clone();
        self.output.unrolled.push(phase);
        Report::Done
    }

    /// Finishes the step if it has no open task, and lets the levels above go on.
    fn close_upwards(&mut self, step: StepIx) {
        let phase = self.plan[step].phase;
        if !self.close_step(step) {
            return;
        }
        if self.plan[phase].section != Section::Main {
            return self.clean_up();
        }
        self.open_after(step);
        if !self.close_phase(phase) {
            return;
        }
        if self.plan.strategy == Strategy::Serial {
            self.open_phases(self.plan.main_phases_after(phase));
        }
        self.close_main_phases();
    }

    /// Finishes the step if it is active and has no open task, and tells whether it did.
    pub fn close_step(&mut self, step: StepIx) -> bool {
        let state = &self.run.steps[step.0];
        let (&Step::Active { started_at, attempts, retried_at, .. }, Some(outcome)) =
            (state, state.group().outcome_if_done())
        else {
            return false;
        };
        self.set_step(
            step,
            Step::Finished { outcome, started_at, finished_at: self.now, attempts, retried_at },
        );
        true
    }

    /// The same for a phase and its steps.
    pub fn close_phase(&mut self, phase: PhaseIx) -> bool {
        let Some(outcome) = self.run.phases[phase.0].outcome_if_done() else { return false };
        self.set_phase(phase, Group::Finished(outcome));
        true
    }

    fn close_main_phases(&mut self) {
        let Some(outcome) = self.run.whole.outcome_if_done() else { return };
        self.run.whole = Group::Finished(outcome);
        let ending = match &self.run.header.state {
            RunState::Stopping(ending) => ending.clone(),
            _ => Ending::Complete,
        };
        // This transition is not shown. The clean-up steps show their own, and most plans have none.
        self.run.header.state = RunState::CleaningUp(ending);
        self.output.changed.push(Part::Plan);
        self.clean_up();
    }

    /// Starts the next clean-up step, however those before it have ended. After the last, the run ends.
    fn clean_up(&mut self) {
        for phase in self.plan.clean_up_phases() {
            if matches!(self.run.phases[phase.0], Group::Finished(_)) || self.run.is_passed_over(phase) {
                continue;
            }
            if self.run.phases[phase.0] == Group::Pending {
                self.set_phase(phase, Group::Active(Tally::default()));
            }
            for step in self.plan[phase].steps() {
                if self.run.steps[step.0].group() == Group::Pending && !self.open_step(step) {
                    return;
                }
            }
            self.close_phase(phase);
        }
        if let RunState::CleaningUp(ending) = self.run.header.state.clone() {
            self.set_state(RunState::Finished { ending, at: self.now });
        }
    }

    fn time_out(&mut self, step: StepIx) {
        let is_working = self.plan[step].slots().any(|slot| self.run.tasks[slot.0].is_live());
        if !is_working {
            return;
        }
        let Some(timeout) = self.plan[step].limits.timeout else { return };
        let explain = |message: Option<&str>| {
            format!(
                "timed out after {}{}",
                format_duration(timeout),
                message.map_or(String::new(), |m| format!(": {m}"))
            )
        };
        let cause = explain(self.run.message(Part::Step(step)).as_deref());
        if self.is_active() {
            self.run.header.state = RunState::Stopping(Ending::Failed(cause.clone()));
        }
        for slot in self.plan[step].slots() {
            let task = &self.run.tasks[slot.0];
            if task.is_live() {
                self.set_task(
                    slot,
                    TaskState::Stopping { cause: Some(explain(task.message())), reason: None },
                );
            }
        }
        self.fail(step, Part::Step(step), &cause);
    }

    /// Handles a failure in a step. `part` is what the cause is to name: the step, one of its tasks, or its
    /// phase.
    ///
    /// A step of a main phase stops the whole run. A clean-up step stops only its own tasks, and its cause is
    /// added to that of an earlier failure.
    pub fn fail(&mut self, step: StepIx, part: Part, cause: &str) {
        let cause = format!("{}: {cause}", self.run.path(part).join("/"));
        match &mut self.run.header.state {
            RunState::CleaningUp(ending @ Ending::Complete) => *ending = Ending::Failed(cause),
            RunState::CleaningUp(Ending::Failed(first)) => *first = format!("{first}; then at {cause}"),
            RunState::CleaningUp(Ending::Cancelled | Ending::Superseded) => {
                self.output.warnings.push((part, format!("the clean-up failed at {cause}")));
            }
            _ => return self.halt(Ending::Failed(cause)),
        }
        self.output.changed.push(Part::Plan);
        self.stop_tasks(self.plan[step].slots());
    }

    fn halt(&mut self, ending: Ending) {
        // This transition is not shown. Each task that has to stop shows its own.
        self.run.header.state = RunState::Stopping(ending);
        self.output.changed.push(Part::Plan);
        self.stop_tasks(self.run.open.clone().iter().copied());
    }

    fn stop_tasks(&mut self, slots: impl Iterator<Item = SlotIx>) {
        for slot in slots {
            if self.run.tasks[slot.0].is_live() {
                self.set_task(slot, TaskState::Stopping { cause: None, reason: None });
            }
        }
    }

    pub fn set_task(&mut self, slot: SlotIx, state: TaskState) {
        let step = self.plan[slot].step;
        if state.is_open() {
            self.run.open.insert_mut(slot);
        } else {
            self.run.open.remove_mut(&slot);
        }
        let old = std::mem::replace(&mut self.run.tasks[slot.0], state);
        let was = self.run.status(Part::Step(step));
        let attempts = self.run.steps[step.0].attempts();
        self.run.steps[step.0].count(&old, &self.run.tasks[slot.0]);

        if let Step::Active { attempts: made, retried_at, .. } = &mut self.run.steps[step.0]
            && *made != attempts
        {
            *retried_at = Some(self.now);
        }
        let new = &self.run.tasks[slot.0];
        let entered = discriminant(&old) != discriminant(new);
        let message = match new {
            TaskState::Running { attempt: attempt @ 2.., .. } if entered => {
                Some(format!("attempt {attempt}"))
            }
            TaskState::Retrying { cause, wake_at, .. } => {
                Some(format!("{cause}; next attempt in {}", format_duration(wake_at.since(self.now))))
            }
            _ => new.message().map(str::to_owned),
        };
        if entered {
            self.output.effects.extend(self.run.task_effect(slot));
        }
        self.note(Part::Task(slot), message);
        // A step whose last task has just finished is about to be closed, and is shown then.
        if self.run.status(Part::Step(step)) != was && self.run.tasks[slot.0].is_open() {
            self.note(Part::Step(step), None);
        } else if self.run.steps[step.0].attempts() != attempts {
            self.output.changed.push(Part::Step(step));
        }
    }

    pub fn set_step(&mut self, step: StepIx, state: Step) {
        let new = state.group();
        let old = std::mem::replace(&mut self.run.steps[step.0], state);
        self.run.phases[self.plan[step].phase.0].count(old.group(), new);
        let is_uneventful = !matches!(new, Group::Finished(Outcome::Failed | Outcome::Cancelled));
        if self.plan.is_opening(step) && is_uneventful {
            self.output.changed.push(Part::Step(step));
        } else {
            self.note(Part::Step(step), None);
        }
    }

    pub fn set_phase(&mut self, phase: PhaseIx, state: Group) {
        let old = std::mem::replace(&mut self.run.phases[phase.0], state);
        self.run.whole.count(old, state);
        self.note(Part::Phase(phase), None);
    }

    pub fn set_state(&mut self, state: RunState) {
        self.run.header.state = state;
        self.note(Part::Plan, self.run.message(Part::Plan));
    }

    fn note(&mut self, part: Part, message: Option<String>) {
        self.output.changed.push(part);
        self.output.shown.push(Shown { part, status: self.run.status(part), message });
    }
}
