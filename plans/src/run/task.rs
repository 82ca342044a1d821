//! The state machine of one task in one run.
//!
//! | | start | `Waiting` | `Awaiting` | `Done` | `Failed` | `Woken` | stop | `Stopped` |
//! |---|---|---|---|---|---|---|---|---|
//! | Pending | Running | | | | | | | |
//! | Running | | Running | Awaiting | Complete | Retrying or Failed | | Stopping | |
//! | Awaiting | | | | | | Running | Stopping | |
//! | Retrying | | | | | | Running | Stopping | |
//! | Stopping | | Stopping | | | | | | Cancelled, or Failed if it timed out |
//!
//! Complete, Failed and Cancelled ignore everything, and so does any state when a report bears
//! another attempt's number. A task that completes after it was told to stop is therefore
//! cancelled, and a resumed run repeats it.

use super::retry::{self, Verdict};
use super::{Report, Status};
use crate::plan::Limits;
use crate::time::Time;

/// The attempt number on the ticket of a task's clean-up. Real attempts count from 1.
pub const STOPPING: u32 = 0;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TaskState {
    #[default]
    Pending,
    Running {
        attempt: u32,
        reason: Option<String>,
        first_failed_at: Option<Time>,
    },
    /// Nothing works on it until a signal comes. The same attempt then starts over.
    Awaiting {
        attempt: u32,
        question: Question,
    },
    /// `attempt` is the one that failed.
    Retrying {
        attempt: u32,
        cause: String,
        wake_at: Time,
        first_failed_at: Option<Time>,
    },
    /// With a `cause` if the task is at fault itself.
    Stopping {
        cause: Option<String>,
        reason: Option<String>,
    },
    Complete,
    Failed {
        cause: String,
    },
    Cancelled,
}

/// The signal that a task waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    pub signal: String,
    /// What the sender is to decide or to supply.
    pub message: String,
    /// The reason for the wait, as the status shows it.
    pub reason: String,
}

impl TaskState {
    pub(super) const STARTED: Self = Self::Running { attempt: 1, reason: None, first_failed_at: None };

    /// The state after a report from the given attempt; `None` if it changes nothing.
    pub(super) fn on(
        &self,
        from: u32,
        report: Report,
        limits: &Limits,
        seed: u64,
        now: Time,
    ) -> Option<Self> {
        let next = match *self {
            Self::Running { attempt, first_failed_at, .. } if attempt == from => match report {
                Report::Waiting(reason) => Self::Running { attempt, reason: Some(reason), first_failed_at },
                Report::Awaiting(question) => Self::Awaiting { attempt, question },
                Report::Done | Report::DoneWith(_) | Report::Listed(_) => Self::Complete,
                Report::Failed(failure) => {
                    match retry::judge(&failure, attempt, first_failed_at, limits, seed, now) {
                        Verdict::Retry { wake_at, first_failed_at } => {
                            Self::Retrying { attempt, cause: failure.cause, wake_at, first_failed_at }
                        }
                        Verdict::GiveUp(cause) => Self::Failed { cause },
                    }
                }
                Report::Written | Report::Woken | Report::Stopped => return None,
            },
            Self::Awaiting { attempt, .. } if attempt == from && matches!(report, Report::Woken) => {
                Self::Running { attempt, reason: None, first_failed_at: None }
            }
            Self::Retrying { attempt, first_failed_at, .. }
                if attempt == from && matches!(report, Report::Woken) =>
            {
                Self::Running { attempt: attempt.saturating_add(1), reason: None, first_failed_at }
            }
            Self::Stopping { ref cause, .. } if from == STOPPING => match report {
                Report::Waiting(reason) => Self::Stopping { cause: cause.clone(), reason: Some(reason) },
                Report::Stopped => cause.clone().map_or(Self::Cancelled, |cause| Self::Failed { cause }),
                _ => return None,
            },
            Self::Running { .. } | Self::Awaiting { .. } | Self::Retrying { .. } | Self::Stopping { .. } => {
                return None;
            }
            Self::Pending | Self::Complete | Self::Failed { .. } | Self::Cancelled => return None,
        };
        (next != *self).then_some(next)
    }

    /// Whether the task would go on, if nothing stopped it.
    pub(super) fn is_live(&self) -> bool {
        matches!(self, Self::Running { .. } | Self::Awaiting { .. } | Self::Retrying { .. })
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_live() || matches!(self, Self::Stopping { .. })
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Pending => Status::Pending,
            Self::Running { .. } | Self::Awaiting { .. } | Self::Stopping { .. } => Status::InProgress,
            Self::Retrying { .. } => Status::Error,
            Self::Complete => Status::Complete,
            Self::Failed { .. } => Status::FatalError,
            Self::Cancelled => Status::Cancelled,
        }
    }

    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Running { reason, .. } => reason.as_deref(),
            Self::Awaiting { question, .. } => Some(&question.reason),
            Self::Stopping { reason, .. } => reason.as_deref().or(Some("stopping")),
            Self::Retrying { cause, .. } | Self::Failed { cause } => Some(cause),
            Self::Pending | Self::Complete | Self::Cancelled => None,
        }
    }
}
