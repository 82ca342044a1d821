//! What the scheduler must do for a run. It follows from the run's state alone, so a start after a crash is
//! like any other.

use std::time::Duration;

use super::group::Step;
use super::task::TaskState;
use super::{Effect, Ending, Event, Report, Run, RunState, retry, task};
use crate::plan::{SlotIx, StepIx};
use crate::time::Time;

/// How long a task of a failing run may take to clean up.
const PATIENCE: Duration = Duration::from_secs(45);

impl Run {
    /// Everything that the state calls for. A scheduler that has just loaded the run starts here.
    pub fn effects(&self) -> Vec<Effect> {
        let deadlines = self.plan.steps().filter_map(|step| self.step_effect(step));
        deadlines.chain(self.open.iter().filter_map(|slot| self.task_effect(*slot))).collect()
    }

    pub(super) fn task_effect(&self, slot: SlotIx) -> Option<Effect> {
        match &self.tasks[slot.0] {
            TaskState::Running { attempt, .. } => Some(Effect::Run(self.ticket(slot, *attempt))),
            TaskState::Retrying { attempt, wake_at, .. } => Some(Effect::Alarm {
                at: *wake_at,
                within: self.plan[self.plan[slot].step].limits.backoff.longest.max(retry::MAX_RETRY_AFTER),
                event: Event::Task(self.ticket(slot, *attempt), Report::Woken),
            }),
            TaskState::Stopping { .. } => {
                let failing = matches!(
                    self.header.state,
                    RunState::Stopping(Ending::Failed(_)) | RunState::CleaningUp(_)
                );
                Some(Effect::Stop {
                    ticket: self.ticket(slot, task::STOPPING),
                    patience: failing.then_some(PATIENCE),
                })
            }
            TaskState::Pending
            | TaskState::Awaiting { .. }
            | TaskState::Complete
            | TaskState::Failed { .. }
            | TaskState::Cancelled => None,
        }
    }

    /// The alarm for an active step's `timeout`.
    pub(super) fn step_effect(&self, step: StepIx) -> Option<Effect> {
        let (Step::Active { .. }, Some(within)) = (&self.steps[step.0], self.plan[step].limits.timeout)
        else {
            return None;
        };
        let event = Event::Deadline { run: self.header.id, round: self.header.round, step };
        // A clean-up step gets its whole time again after a restart, or downtime would keep it from running.
        Some(Effect::Alarm { at: self.deadline(step).unwrap_or(Time(u64::MAX)), within, event })
    }
}
