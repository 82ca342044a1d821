//! One run of a plan, as four levels of state machine: plan, phase, step and task.
//!
//! | plan | `Start` | last phase complete | a task fails | `Halt` | last task stopped | last clean-up step ends | `Resume` |
//! |---|---|---|---|---|---|---|---|
//! | Pending | Active | | | Finished | | | |
//! | Active | | CleaningUp | Stopping | Stopping | | | |
//! | Stopping | | | | | CleaningUp | | |
//! | CleaningUp | | | the cause is added | | | Finished | |
//! | Finished | | | | | | | Pending, unless complete |
//!
//! An empty cell means that nothing changes. A plan without `onFailure` and `finally` passes through
//! CleaningUp at once. [`task`] has the table for tasks, and [`group`] the rules for steps and phases.

mod advance;
mod describe;
mod effects;
pub mod group;
mod open;
mod resume;
pub mod retry;
pub mod task;
pub mod timeline;

use std::sync::Arc;
use std::time::Duration;

use rpds::{RedBlackTreeSetSync, VectorSync};
use serde::{Deserialize, Serialize};

use self::group::{Group, Outcome, Step};
use self::retry::Failure;
use self::task::{Question, TaskState};
use crate::operator::Task;
use crate::plan::{PhaseIx, Plan, Section, SlotIx, StepIx, Strategy};
use crate::spec::Spec;
use crate::time::Time;
use crate::variables::{Item, Outputs};

/// Where a plan, phase, step or task stands.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum Status {
    /// The plan has had no run.
    NeverRun,
    /// Its turn has not come.
    Pending,
    /// It is working, or waiting for something.
    InProgress,
    /// An attempt failed and another will follow. Only steps and tasks show this.
    Error,
    /// It failed for good.
    FatalError,
    /// It is done.
    Complete,
    /// It was stopped before it was done.
    Cancelled,
    /// Its `when` was false, or it is `onFailure` and nothing has failed.
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunState {
    Pending,
    Active,
    Stopping(Ending),
    /// The main phases are over, and `onFailure` or `finally` is running.
    CleaningUp(Ending),
    Finished {
        ending: Ending,
        at: Time,
    },
}

/// How a run has ended, or is about to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Complete,
    /// With the path to the task, and its cause.
    Failed(String),
    Cancelled,
    /// A change called for the same plan, which runs again in its place.
    Superseded,
}

impl Ending {
    pub fn status(&self) -> Status {
        match self {
            Self::Complete => Status::Complete,
            Self::Failed(_) => Status::FatalError,
            Self::Cancelled | Self::Superseded => Status::Cancelled,
        }
    }
}

/// Names one attempt of one task. A result that bears any other ticket than the current is stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub run: u64,
    /// How often the run has been resumed. Attempts count from 1 again in each round.
    pub round: u32,
    pub slot: SlotIx,
    pub attempt: u32,
}

#[derive(Clone, Debug)]
pub enum Event {
    Start,
    /// Stop all that is running, and then end in this way.
    Halt(Ending),
    /// Go on with a run that failed or was cancelled, at its unfinished tasks.
    Resume,
    Task(Ticket, Report),
    /// The alarm of a step's `timeout`.
    Deadline {
        run: u64,
        round: u32,
        step: StepIx,
    },
}

/// What can happen to an attempt.
#[derive(Clone, Debug)]
pub enum Report {
    /// Its writes are acknowledged, so the step's next task may start.
    Written,
    Waiting(String),
    /// It can go on only when this signal has come.
    Awaiting(Question),
    Done,
    /// It is done, and these are its outputs.
    DoneWith(Arc<Outputs>),
    /// It is done, and these are its loop's items.
    Listed(Arc<[Item]>),
    Failed(Failure),
    /// Its backoff is over, or its signal has come.
    Woken,
    Stopped,
}

/// What the scheduler must do, once the state that calls for it is on disk.
#[derive(Clone, Debug)]
pub enum Effect {
    Run(Ticket),
    /// Drop the attempt, which awaits a signal.
    Suspend(Ticket),
    /// Abandon the attempt, clean up after it, and report `Stopped`. Cleaning up is given up after
    /// `patience`, so that a cluster that is down cannot keep a failed run from ending.
    Stop {
        ticket: Ticket,
        patience: Option<Duration>,
    },
    /// Deliver the event at that time. Should the clock be set back, wait no longer than `within`.
    Alarm {
        at: Time,
        within: Duration,
        event: Event,
    },
}

/// The run as a whole, or one of its phases, steps or tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Plan,
    Phase(PhaseIx),
    Step(StepIx),
    Task(SlotIx),
}

/// A transition as people see it.
#[derive(Clone, Debug)]
pub struct Shown {
    pub part: Part,
    pub status: Status,
    pub message: Option<String>,
}

/// All that came of an event.
#[derive(Debug, Default)]
pub struct Output {
    pub effects: Vec<Effect>,
    /// The parts whose state must be stored again.
    pub changed: Vec<Part>,
    pub shown: Vec<Shown>,
    /// The loops that have got their items.
    pub unrolled: Vec<PhaseIx>,
    /// The tasks whose earlier work no longer counts.
    pub reversed: Vec<SlotIx>,
    pub warnings: Vec<(Part, String)>,
}

/// Decides the `when` of a step. The error says why it cannot.
pub type Decide<'a> = &'a mut dyn FnMut(&Plan, StepIx) -> Result<bool, String>;

/// The part of a run's state that does not grow with its plan.
#[derive(Clone, Debug)]
pub struct Header {
    pub id: u64,
    pub round: u32,
    pub state: RunState,
    pub started_at: Time,
}

/// Cloning takes constant time, so every commit can publish a snapshot.
#[derive(Clone, Debug)]
pub struct Run {
    /// The version and values that the run started with.
    pub spec: Arc<Spec>,
    /// With the loops that have their items unrolled.
    pub plan: Arc<Plan>,
    /// Differs between instances, so that they do not all retry at the same moment.
    seed: u64,
    header: Header,
    /// The plan as a group of its main phases.
    whole: Group,
    phases: VectorSync<Group>,
    steps: VectorSync<Step>,
    tasks: VectorSync<TaskState>,
    /// The tasks that have started and not ended.
    open: RedBlackTreeSetSync<SlotIx>,
}

impl Run {
    pub fn new(id: u64, spec: Arc<Spec>, plan: Arc<Plan>, seed: u64, now: Time) -> Self {
        let header = Header { id, round: 0, state: RunState::Pending, started_at: now };
        Self::restore(header, spec, plan, seed, |_| None, |_| None)
    }

    /// Rebuilds a run from what was stored. What has no record is pending, and the counts and the
    /// states of phases follow from the rest.
    pub fn restore(
        header: Header,
        spec: Arc<Spec>,
        plan: Arc<Plan>,
        seed: u64,
        step: impl FnMut(StepIx) -> Option<Step>,
        task: impl FnMut(SlotIx) -> Option<TaskState>,
    ) -> Self {
        let tasks: VectorSync<_> = plan.slots().map(task).map(Option::unwrap_or_default).collect();
        let steps = plan.steps().map(step).zip(plan.steps());
        let steps: VectorSync<_> = steps
            .map(|(step, ix)| step.unwrap_or_default().recounted(plan[ix].slots().map(|slot| &tasks[slot.0])))
            .collect();
        let of_phase = |phase: PhaseIx| match plan[phase].opening.map(|opening| steps[opening.0].group()) {
            Some(skipped @ Group::Finished(Outcome::Skipped)) => skipped,
            _ => Group::of(plan[phase].members().map(|step| steps[step.0].group())),
        };
        let mut phases: Vec<_> = plan.phases().map(of_phase).collect();
        // A phase without steps has no record. It is complete if the run has gone past it.
        let mut is_reached = header.state != RunState::Pending;
        for (phase, ix) in phases.iter_mut().zip(plan.phases()) {
            if is_reached && plan[ix].members().next().is_none() {
                *phase = Group::Finished(Outcome::Complete);
            }
            is_reached &= plan.strategy == Strategy::Parallel || phase.is_complete();
        }
        let whole = Group::of(plan.main_phases().map(|phase| phases[phase.0]));
        let open = plan.slots().filter(|slot| tasks[slot.0].is_open()).collect();
        Self { spec, plan, seed, header, whole, phases: phases.into_iter().collect(), steps, tasks, open }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn id(&self) -> u64 {
        self.header.id
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.header.state {
            RunState::Finished { ending, .. } => Some(ending),
            RunState::Pending | RunState::Active | RunState::Stopping(_) | RunState::CleaningUp(_) => None,
        }
    }

    /// Whether it is only stopping its tasks or cleaning up, which goes on whoever drives the instance.
    pub fn is_winding_down(&self) -> bool {
        matches!(self.header.state, RunState::Stopping(_) | RunState::CleaningUp(_))
    }

    /// Whether it has yet to end, and will leave its plan standing failed when it does.
    pub fn is_failing_or_cancelled(&self) -> bool {
        let (RunState::Stopping(ending) | RunState::CleaningUp(ending)) = &self.header.state else {
            return false;
        };
        matches!(ending, Ending::Failed(_) | Ending::Cancelled)
    }

    /// The tasks that have started and not ended.
    pub fn open_slots(&self) -> impl Iterator<Item = SlotIx> {
        self.open.iter().copied()
    }

    /// The tasks that await a signal.
    pub fn questions(&self) -> impl Iterator<Item = (Ticket, &Question)> {
        self.open.iter().filter_map(|slot| match &self.tasks[slot.0] {
            TaskState::Awaiting { attempt, question } => Some((self.ticket(*slot, *attempt), question)),
            _ => None,
        })
    }

    /// Whether it can do nothing until a signal comes.
    pub fn is_waiting(&self) -> bool {
        let awaits = |slot: &SlotIx| matches!(self.tasks[slot.0], TaskState::Awaiting { .. });
        self.header.state == RunState::Active && !self.open.is_empty() && self.open.iter().all(awaits)
    }

    /// When a step of a main phase times out, if it is active and has a timeout.
    pub fn deadline(&self, step: StepIx) -> Option<Time> {
        let Step::Active { started_at, .. } = self.steps[step.0] else { return None };
        let is_main = self.plan[self.plan[step].phase].section == Section::Main;
        Some(started_at + self.plan[step].limits.timeout.filter(|_| is_main)?)
    }

    /// Whether the run cannot complete before this task has.
    pub fn is_sure_to_come(&self, slot: SlotIx) -> bool {
        self.tasks[slot.0] != TaskState::Complete && !self.plan.is_conditional(self.plan[slot].step)
    }

    /// Whether the phase is `onFailure`, and the main phases have ended without a failure.
    fn is_passed_over(&self, phase: PhaseIx) -> bool {
        let has_ended = matches!(self.header.state, RunState::CleaningUp(_) | RunState::Finished { .. });
        let is_for_failures = self.plan[phase].section == Section::OnFailure;
        is_for_failures && has_ended && self.whole != Group::Finished(Outcome::Failed)
    }

    pub fn step(&self, step: StepIx) -> &Step {
        &self.steps[step.0]
    }

    pub fn task_state(&self, slot: SlotIx) -> &TaskState {
        &self.tasks[slot.0]
    }

    pub fn task(&self, slot: SlotIx) -> &Task {
        &self.spec.operator()[self.plan[slot].task]
    }

    /// Whether the attempt that bears this ticket is still the one that counts.
    pub fn is_running(&self, ticket: Ticket) -> bool {
        self.owns(ticket)
            && matches!(self.tasks[ticket.slot.0], TaskState::Running { attempt, .. } if attempt == ticket.attempt)
    }

    fn owns(&self, ticket: Ticket) -> bool {
        (ticket.run, ticket.round) == (self.header.id, self.header.round)
    }

    fn ticket(&self, slot: SlotIx, attempt: u32) -> Ticket {
        Ticket { run: self.header.id, round: self.header.round, slot, attempt }
    }
}
