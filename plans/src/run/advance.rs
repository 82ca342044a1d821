//! Carries an event through a run: down to the task that it concerns, and back up through the
//! step, the phase and the plan, each of which may start what comes next.

use std::mem::discriminant;
use std::sync::Arc;

use humantime::format_duration;

use super::group::{Group, Outcome, Step, Tally};
use super::task::TaskState;
use super::{Ending, Event, Output, Part, Report, Run, RunState, Shown, Ticket};
use crate::plan::{PhaseIx, Plan, SlotIx, StepIx, Strategy};
use crate::time::Time;

impl Run {
    /// The transition function. An event that is late, repeated or stale gives an empty output.
    pub fn on(&mut self, event: Event, now: Time) -> Output {
        let mut advance = Advance { plan: self.plan.clone(), run: self, now, output: Output::default() };
        advance.on(event);
        advance.output
    }
}

struct Advance<'a> {
    run: &'a mut Run,
    plan: Arc<Plan>,
    now: Time,
    output: Output,
}

impl Advance<'_> {
    fn on(&mut self, event: Event) {
        match (&self.run.header.state, event) {
            (RunState::Pending, Event::Start) => self.start(),
            (RunState::Pending, Event::Halt(ending)) => {
                self.set_state(RunState::Finished { ending, at: self.now })
            }
            (RunState::Active, Event::Halt(ending)) => self.halt(ending),
            (RunState::Active, Event::Deadline { run, round, step }) => {
                if (run, round) == (self.run.header.id, self.run.header.round) {
                    self.time_out(step);
                }
            }
            (RunState::Active | RunState::Stopping(_), Event::Task(ticket, report)) => {
                self.report(ticket, report)
            }
            (RunState::Finished { ending: Ending::Complete, .. }, Event::Resume) => {}
            (RunState::Finished { .. }, Event::Resume) => self.resume(),
            (RunState::Active | RunState::Stopping(_) | RunState::Finished { .. }, Event::Start)
            | (RunState::Stopping(_) | RunState::Finished { .. }, Event::Halt(_))
            | (
                RunState::Pending | RunState::Stopping(_) | RunState::Finished { .. },
                Event::Deadline { .. },
            )
            | (RunState::Pending | RunState::Finished { .. }, Event::Task(..))
            | (RunState::Pending | RunState::Active | RunState::Stopping(_), Event::Resume) => {}
        }
    }

    fn start(&mut self) {
        self.set_state(RunState::Active);
        self.run.whole = Group::Active(Tally::default());
        self.open_phases(self.plan.phases());
        self.close_plan();
    }

    fn report(&mut self, ticket: Ticket, report: Report) {
        if !self.run.owns(ticket) {
            return;
        }
        let slot = ticket.slot;
        let step = self.plan[ticket.slot].step;
        if matches!(report, Report::Written) && self.run.is_running(ticket) {
            return self.open_task(self.plan.slots_after(slot));
        }
        let seed = self.run.seed ^ (ticket.run << 32) ^ slot.0 as u64;
        let next = self.run.tasks[slot.0].on(ticket.attempt, report, &self.plan[step].limits, seed, self.now);
        let Some(next) = next else { return };
        self.set_task(slot, next.clone());
        match next {
            TaskState::Complete => self.open_task(self.plan.slots_after(slot)),
            TaskState::Failed { cause } if self.run.header.state == RunState::Active => {
                self.fail(Part::Task(slot), &cause)
            }
            _ => {}
        }
        self.climb(step);
    }

    /// Finishes the step if it has no open task, and lets the levels above go on.
    fn climb(&mut self, step: StepIx) {
        let phase = self.plan[step].phase;
        let going = self.run.header.state == RunState::Active;
        if !self.close_step(step) {
            return;
        }
        if going && self.plan[phase].strategy == Strategy::Serial {
            self.open_steps(phase, self.plan.steps_after(step));
        }
        if !self.close_phase(phase) {
            return;
        }
        if going && self.plan.strategy == Strategy::Serial {
            self.open_phases(self.plan.phases_after(phase));
        }
        self.close_plan();
    }

    /// Opens them all or, in a serial plan, as far as the first that has work to do.
    fn open_phases(&mut self, phases: impl Iterator<Item = PhaseIx>) {
        for phase in phases {
            if self.run.phases[phase.0].is_complete() {
                continue;
            }
            self.set_phase(phase, Group::Active(Tally::default()));
            self.open_steps(phase, self.plan[phase].steps());
            if !self.close_phase(phase) && self.plan.strategy == Strategy::Serial {
                return;
            }
        }
    }

    fn open_steps(&mut self, phase: PhaseIx, steps: impl Iterator<Item = StepIx>) {
        for step in steps {
            if self.run.steps[step.0].group().is_complete() {
                continue;
            }
            self.set_step(step, Step::active(self.now, 1, None));
            self.output.effects.extend(self.run.step_effect(step));
            self.open_task(self.plan[step].slots());
            if !self.close_step(step) && self.plan[phase].strategy == Strategy::Serial {
                return;
            }
        }
    }

    /// Starts the first of these that is not complete, unless it has started.
    fn open_task(&mut self, mut slots: impl Iterator<Item = SlotIx>) {
        let next = slots.find(|slot| self.run.tasks[slot.0] != TaskState::Complete);
        if let Some(slot) = next.filter(|slot| self.run.tasks[slot.0] == TaskState::Pending) {
            self.set_task(slot, TaskState::STARTED);
        }
    }

    fn close_step(&mut self, step: StepIx) -> bool {
        let state = &self.run.steps[step.0];
        let (&Step::Active { started_at, attempts, retried_at, .. }, Some(outcome)) =
            (state, state.group().drained())
        else {
            return false;
        };
        self.set_step(
            step,
            Step::Finished { outcome, started_at, finished_at: self.now, attempts, retried_at },
        );
        true
    }

    fn close_phase(&mut self, phase: PhaseIx) -> bool {
        let outcome = self.run.phases[phase.0].drained();
        outcome.inspect(|&outcome| self.set_phase(phase, Group::Finished(outcome))).is_some()
    }

    fn close_plan(&mut self) {
        let Some(outcome) = self.run.whole.drained() else { return };
        self.run.whole = Group::Finished(outcome);
        let ending = match &self.run.header.state {
            RunState::Stopping(ending) => ending.clone(),
            RunState::Pending | RunState::Active | RunState::Finished { .. } => Ending::Complete,
        };
        self.set_state(RunState::Finished { ending, at: self.now });
    }

    fn time_out(&mut self, step: StepIx) {
        let (Step::Active { .. }, Some(timeout)) = (&self.run.steps[step.0], self.plan[step].limits.timeout)
        else {
            return;
        };
        let explain = |message: Option<&str>| {
            format!(
                "timed out after {}{}",
                format_duration(timeout),
                message.map_or(String::new(), |m| format!(": {m}"))
            )
        };
        let cause = explain(self.run.message(Part::Step(step)).as_deref());
        self.run.header.state = RunState::Stopping(Ending::Failed(cause.clone()));
        for slot in self.plan[step].slots() {
            let task = &self.run.tasks[slot.0];
            if task.is_live() {
                self.set_task(
                    slot,
                    TaskState::Stopping { cause: Some(explain(task.message())), reason: None },
                );
            }
        }
        self.fail(Part::Step(step), &cause);
    }

    fn fail(&mut self, part: Part, cause: &str) {
        self.halt(Ending::Failed(format!("{}: {cause}", self.run.path(part).join("/"))));
    }

    fn halt(&mut self, ending: Ending) {
        // Nobody is shown this state: what stops says so itself, and often nothing has to.
        self.run.header.state = RunState::Stopping(ending);
        self.output.changed.push(Part::Plan);
        for slot in self.plan.slots() {
            if self.run.tasks[slot.0].is_live() {
                self.set_task(slot, TaskState::Stopping { cause: None, reason: None });
            }
        }
    }

    fn resume(&mut self) {
        let unfinished = |group| matches!(group, Group::Finished(Outcome::Cancelled | Outcome::Failed));
        for slot in self.plan.slots() {
            if unfinished(Group::of_task(&self.run.tasks[slot.0])) {
                self.run.tasks[slot.0] = TaskState::Pending;
                self.output.changed.push(Part::Task(slot));
            }
        }
        for step in self.plan.steps() {
            if unfinished(self.run.steps[step.0].group()) {
                self.run.steps[step.0] = Step::Pending;
                self.output.changed.push(Part::Step(step));
            }
        }
        for phase in self.plan.phases() {
            if unfinished(self.run.phases[phase.0]) {
                self.run.phases[phase.0] = Group::Pending;
            }
        }
        self.run.header.round += 1;
        self.set_state(RunState::Pending);
    }

    fn set_task(&mut self, slot: SlotIx, state: TaskState) {
        let step = self.plan[slot].step;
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

    fn set_step(&mut self, step: StepIx, state: Step) {
        let new = state.group();
        let old = std::mem::replace(&mut self.run.steps[step.0], state);
        self.run.phases[self.plan[step].phase.0].count(old.group(), new);
        self.note(Part::Step(step), None);
    }

    fn set_phase(&mut self, phase: PhaseIx, state: Group) {
        let old = std::mem::replace(&mut self.run.phases[phase.0], state);
        self.run.whole.count(old, state);
        self.note(Part::Phase(phase), None);
    }

    fn set_state(&mut self, state: RunState) {
        self.run.header.state = state;
        self.note(Part::Plan, self.run.message(Part::Plan));
    }

    fn note(&mut self, part: Part, message: Option<String>) {
        self.output.changed.push(part);
        self.output.shown.push(Shown { part, status: self.run.status(part), message });
    }
}
