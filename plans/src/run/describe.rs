//! How the parts of a run are shown: each has a status, a message and a path.

use super::task::TaskState;
use super::{Ending, Part, Run, RunState, Status};
use crate::plan::StepIx;

impl Run {
    /// Where the part stands. The steps and tasks of what is skipped count as skipped too.
    pub fn status(&self, part: Part) -> Status {
        match part {
            Part::Plan => match &self.header.state {
                RunState::Pending => Status::Pending,
                RunState::Active | RunState::Stopping(_) | RunState::CleaningUp(_) => Status::InProgress,
                RunState::Finished { ending, .. } => ending.status(),
            },
            Part::Phase(phase) if self.is_passed_over(phase) => Status::Skipped,
            Part::Step(step) if self.status(Part::Phase(self.plan[step].phase)) == Status::Skipped => {
                Status::Skipped
            }
            Part::Task(slot) if self.status(Part::Step(self.plan[slot].step)) == Status::Skipped => {
                Status::Skipped
            }
            Part::Phase(phase) => self.phases[phase.0].status(),
            Part::Step(step) => self.steps[step.0].status(),
            Part::Task(slot) => self.tasks[slot.0].status(),
        }
    }

    /// Why the part waits, or how it failed.
    pub fn message(&self, part: Part) -> Option<String> {
        match part {
            Part::Plan => match &self.header.state {
                RunState::Stopping(_) => Some("stopping its tasks".into()),
                RunState::CleaningUp(Ending::Failed(cause)) => Some(format!("cleaning up after {cause}")),
                RunState::CleaningUp(_) => Some("cleaning up".into()),
                RunState::Finished { ending: Ending::Failed(cause), .. } => Some(cause.clone()),
                RunState::Finished { ending: Ending::Superseded, .. } => {
                    Some("superseded by a later change".into())
                }
                RunState::Pending | RunState::Active | RunState::Finished { .. } => None,
            },
            Part::Phase(_) => None,
            Part::Step(step)
                if self.status(part) == Status::FatalError && !self.steps[step.0].has_started() =>
            {
                Some("its `when` cannot be decided".into())
            }
            Part::Step(step) => {
                let status = self.steps[step.0].status();
                let tasks = self.plan[step].slots().map(|slot| &self.tasks[slot.0]);
                let alike = tasks.clone().filter(|task| task.status() == status).find_map(TaskState::message);
                alike.or_else(|| tasks.clone().find_map(TaskState::message)).map(str::to_owned)
            }
            Part::Task(slot) => self.tasks[slot.0].message().map(str::to_owned),
        }
    }

    /// The names from the phase down to the part. In a loop, the step's has its item in brackets.
    pub fn path(&self, part: Part) -> Vec<String> {
        match part {
            Part::Plan => Vec::new(),
            Part::Phase(phase) => vec![self.plan[phase].name.clone()],
            Part::Step(step) => vec![self.plan[self.plan[step].phase].name.clone(), self.step_label(step)],
            Part::Task(slot) => {
                [self.path(Part::Step(self.plan[slot].step)), vec![self.task(slot).name.clone()]].concat()
            }
        }
    }

    pub fn step_label(&self, step: StepIx) -> String {
        let name = &self.plan[step].name;
        self.plan.item(step).map_or_else(|| name.clone(), |item| format!("{name}[{}]", item.label()))
    }
}
