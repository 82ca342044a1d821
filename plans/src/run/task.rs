//! The state machine of one task in one run.
//!
//! | | start | `Waiting` | `Done` | `Failed` | `Woken` | stop | `Stopped` |
//! |---|---|---|---|---|---|---|---|
//! | Pending | Running | | | | | | |
//! | Running | | Running | Complete | Retrying or Failed | | Stopping | |
//! | Retrying | | | | | Running | Stopping | |
//! | Stopping | | Stopping | | | | | Cancelled, or Failed if it timed out |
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
                Report::Done => Self::Complete,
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
            Self::Retrying { attempt, first_failed_at, .. } if attempt == from => match report {
                Report::Woken => {
                    Self::Running { attempt: attempt.saturating_add(1), reason: None, first_failed_at }
                }
                Report::Written | Report::Waiting(_) | Report::Done | Report::Failed(_) | Report::Stopped => {
                    return None;
                }
            },
            Self::Stopping { ref cause, .. } if from == STOPPING => match report {
                Report::Waiting(reason) => Self::Stopping { cause: cause.clone(), reason: Some(reason) },
                Report::Stopped => cause.clone().map_or(Self::Cancelled, |cause| Self::Failed { cause }),
                Report::Written | Report::Done | Report::Failed(_) | Report::Woken => return None,
            },
            Self::Running { .. } | Self::Retrying { .. } | Self::Stopping { .. } => return None,
            Self::Pending | Self::Complete | Self::Failed { .. } | Self::Cancelled => return None,
        };
        (next != *self).then_some(next)
    }

    /// Whether the task would go on, if nothing stopped it.
    pub(super) fn is_live(&self) -> bool {
        matches!(self, Self::Running { .. } | Self::Retrying { .. })
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_live() || matches!(self, Self::Stopping { .. })
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Pending => Status::Pending,
            Self::Running { .. } | Self::Stopping { .. } => Status::InProgress,
            Self::Retrying { .. } => Status::Error,
            Self::Complete => Status::Complete,
            Self::Failed { .. } => Status::FatalError,
            Self::Cancelled => Status::Cancelled,
        }
    }

    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Running { reason, .. } => reason.as_deref(),
            Self::Stopping { reason, .. } => reason.as_deref().or(Some("stopping")),
            Self::Retrying { cause, .. } | Self::Failed { cause } => Some(cause),
            Self::Pending | Self::Complete | Self::Cancelled => None,
        }
    }
}
