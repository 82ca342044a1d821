//! The state machines of steps and phases. Each is a group: of tasks, or of steps.
//!
//! | | opened | a member opens | a member finishes | no member is open | resumed |
//! |---|---|---|---|---|---|
//! | Pending | Active, or Finished at once if its `when` is false or faulty | | | | |
//! | Active | | one more open | one fewer, and the worst outcome noted | Finished, with the worst outcome | |
//! | Finished | | | | | Pending, unless it is complete and nothing has reversed it |
//!
//! Counting the open members is what keeps an event's cost apart from the group's size.

use super::Status;
use super::task::TaskState;
use crate::time::Time;

/// In order from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// Its `when` was false.
    Skipped,
    #[default]
    Complete,
    Cancelled,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub(super) open: usize,
    pub(super) worst: Outcome,
}

impl Tally {
    fn of(members: impl Iterator<Item = Group>) -> Self {
        members.fold(Self::default(), |tally, member| tally.with(Group::Pending, member))
    }

    /// The tally after one member has gone from `old` to `new`.
    pub(super) fn with(self, old: Group, new: Group) -> Self {
        let open = |member| usize::from(matches!(member, Group::Active(_)));
        let outcome = if let Group::Finished(outcome) = new { outcome } else { Outcome::Complete };
        Self { open: (self.open + open(new)).saturating_sub(open(old)), worst: self.worst.max(outcome) }
    }
}

/// A phase's state, and what any member looks like to the group above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Pending,
    Active(Tally),
    Finished(Outcome),
}

impl Group {
    /// The state of a group at rest, from those of its members.
    pub(super) fn of(members: impl Iterator<Item = Group> + Clone) -> Self {
        let tally = Tally::of(members.clone());
        let has = |wanted: fn(&Group) -> bool| members.clone().any(|member| wanted(&member));
        if tally.open > 0 {
            Self::Active(tally)
        } else if tally.worst != Outcome::Complete
            || (has(Self::is_complete) && !has(|m| *m == Self::Pending))
        {
            Self::Finished(tally.worst)
        } else {
            Self::Pending
        }
    }

    pub(super) fn of_task(task: &TaskState) -> Self {
        match task {
            TaskState::Pending => Self::Pending,
            TaskState::Running { .. }
            | TaskState::Awaiting { .. }
            | TaskState::Retrying { .. }
            | TaskState::Stopping { .. } => Self::Active(Tally::default()),
            TaskState::Complete => Self::Finished(Outcome::Complete),
            TaskState::Failed { .. } => Self::Finished(Outcome::Failed),
            TaskState::Cancelled => Self::Finished(Outcome::Cancelled),
        }
    }

    /// Whether it has nothing left to do.
    pub fn is_complete(&self) -> bool {
        matches!(self, Self::Finished(Outcome::Complete | Outcome::Skipped))
    }

    pub(super) fn count(&mut self, old: Group, new: Group) {
        if let Self::Active(tally) = self {
            *tally = tally.with(old, new);
        }
    }

    /// The outcome, if the group is active and has no open member.
    pub(super) fn outcome_if_done(self) -> Option<Outcome> {
        match self {
            Self::Active(Tally { open: 0, worst }) => Some(worst),
            Self::Pending | Self::Active(_) | Self::Finished(_) => None,
        }
    }

    pub(super) fn status(self) -> Status {
        match self {
            Self::Pending => Status::Pending,
            Self::Active(_) => Status::InProgress,
            Self::Finished(Outcome::Skipped) => Status::Skipped,
            Self::Finished(Outcome::Complete) => Status::Complete,
            Self::Finished(Outcome::Cancelled) => Status::Cancelled,
            Self::Finished(Outcome::Failed) => Status::FatalError,
        }
    }
}

/// A step is a group with a clock. `attempts` is the most that any of its tasks has made, and
/// `retried_at` is when the last of those began, unless it was the first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Step {
    #[default]
    Pending,
    /// It is pending again after a retry, and its `when` has held already.
    Due,
    Active {
        started_at: Time,
        attempts: u32,
        retried_at: Option<Time>,
        tally: Tally,
        retrying: usize,
    },
    Finished {
        outcome: Outcome,
        started_at: Time,
        finished_at: Time,
        attempts: u32,
        retried_at: Option<Time>,
    },
}

impl Step {
    /// An active step whose tasks have yet to be counted.
    pub fn active(started_at: Time, attempts: u32, retried_at: Option<Time>) -> Self {
        Self::Active { started_at, attempts, retried_at, tally: Tally::default(), retrying: 0 }
    }

    /// A step that has ended without starting a task.
    pub fn unstarted(outcome: Outcome, at: Time) -> Self {
        Self::Finished { outcome, started_at: at, finished_at: at, attempts: 0, retried_at: None }
    }

    pub fn has_started(&self) -> bool {
        self.attempts() > 0
    }

    pub(super) fn recounted<'a>(mut self, tasks: impl Iterator<Item = &'a TaskState>) -> Self {
        for task in tasks {
            self.count(&TaskState::Pending, task);
        }
        self
    }

    /// Takes note that one of the step's tasks has gone from `old` to `new`.
    pub(super) fn count(&mut self, old: &TaskState, new: &TaskState) {
        let Self::Active { attempts, tally, retrying, .. } = self else { return };
        let retries = |task: &TaskState| usize::from(matches!(task, TaskState::Retrying { .. }));
        *tally = tally.with(Group::of_task(old), Group::of_task(new));
        *retrying = (*retrying + retries(new)).saturating_sub(retries(old));
        if let TaskState::Running { attempt, .. } = new {
            *attempts = (*attempts).max(*attempt);
        }
    }

    pub fn group(&self) -> Group {
        match self {
            Self::Pending | Self::Due => Group::Pending,
            Self::Active { tally, .. } => Group::Active(*tally),
            Self::Finished { outcome, .. } => Group::Finished(*outcome),
        }
    }

    pub fn attempts(&self) -> u32 {
        match self {
            Self::Pending | Self::Due => 0,
            Self::Active { attempts, .. } | Self::Finished { attempts, .. } => *attempts,
        }
    }

    pub(super) fn status(&self) -> Status {
        match self {
            Self::Active { retrying: 1.., .. } => Status::Error,
            _ => self.group().status(),
        }
    }
}
