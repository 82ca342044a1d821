//! The `step` and `task` records.

use phaseline_plans::run::group::{Outcome, Step};
use phaseline_plans::run::task::{Question, TaskState};
use phaseline_plans::time::Time;
use serde::{Deserialize, Serialize};

use super::is_default;

/// A pending step has no record.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepRow {
    started_at: u64,
    attempts: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retried_at: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    finished: Option<(OutcomeRow, u64)>,
    /// It is pending after all, and its `when` has held.
    #[serde(default, skip_serializing_if = "is_default")]
    due: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum OutcomeRow {
    Skipped,
    Complete,
    Cancelled,
    Failed,
}

/// A pending task has no record.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum TaskRow {
    Running {
        attempt: u32,
        reason: Option<String>,
        #[serde(alias = "doubtSince")]
        first_failed_at: Option<u64>,
    },
    Awaiting {
        attempt: u32,
        signal: String,
        message: String,
        reason: String,
    },
    Retrying {
        attempt: u32,
        cause: String,
        wake_at: u64,
        #[serde(alias = "doubtSince")]
        first_failed_at: Option<u64>,
    },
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

impl StepRow {
    pub fn of(step: &Step) -> Option<Self> {
        match *step {
            Step::Pending => None,
            Step::Due => Some(Self { due: true, ..Self::default() }),
            Step::Active { started_at, attempts, retried_at, .. } => Some(Self {
                started_at: started_at.0,
                attempts,
                retried_at: retried_at.map(|at| at.0),
                ..Self::default()
            }),
            Step::Finished { outcome, started_at, finished_at, attempts, retried_at } => {
                let outcome = match outcome {
                    Outcome::Skipped => OutcomeRow::Skipped,
                    Outcome::Complete => OutcomeRow::Complete,
                    Outcome::Cancelled => OutcomeRow::Cancelled,
                    Outcome::Failed => OutcomeRow::Failed,
                };
                Some(Self {
                    started_at: started_at.0,
                    attempts,
                    retried_at: retried_at.map(|at| at.0),
                    finished: Some((outcome, finished_at.0)),
                    due: false,
                })
            }
        }
    }

    pub fn decode(self) -> Step {
        if self.due {
            return Step::Due;
        }
        let started_at = Time(self.started_at);
        let attempts = self.attempts;
        let retried_at = self.retried_at.map(Time);
        let Some((outcome, at)) = self.finished else {
            return Step::active(started_at, attempts, retried_at);
        };
        let outcome = match outcome {
            OutcomeRow::Skipped => Outcome::Skipped,
            OutcomeRow::Complete => Outcome::Complete,
            OutcomeRow::Cancelled => Outcome::Cancelled,
            OutcomeRow::Failed => Outcome::Failed,
        };
        Step::Finished { outcome, started_at, finished_at: Time(at), attempts, retried_at }
    }
}

impl TaskRow {
    pub fn of(task: &TaskState) -> Option<Self> {
        Some(match task.clone() {
            TaskState::Pending => return None,
            TaskState::Running { attempt, reason, first_failed_at } => {
                Self::Running { attempt, reason, first_failed_at: first_failed_at.map(|time| time.0) }
            }
            TaskState::Awaiting { attempt, question: Question { signal, message, reason } } => {
                Self::Awaiting { attempt, signal, message, reason }
            }
            TaskState::Retrying { attempt, cause, wake_at, first_failed_at } => Self::Retrying {
                attempt,
                cause,
                wake_at: wake_at.0,
                first_failed_at: first_failed_at.map(|time| time.0),
            },
            TaskState::Stopping { cause, reason } => Self::Stopping { cause, reason },
            TaskState::Complete => Self::Complete,
            TaskState::Failed { cause } => Self::Failed { cause },
            TaskState::Cancelled => Self::Cancelled,
        })
    }

    pub fn decode(self) -> TaskState {
        match self {
            Self::Running { attempt, reason, first_failed_at } => {
                TaskState::Running { attempt, reason, first_failed_at: first_failed_at.map(Time) }
            }
            Self::Awaiting { attempt, signal, message, reason } => {
                TaskState::Awaiting { attempt, question: Question { signal, message, reason } }
            }
            Self::Retrying { attempt, cause, wake_at, first_failed_at } => TaskState::Retrying {
                attempt,
                cause,
                wake_at: Time(wake_at),
                first_failed_at: first_failed_at.map(Time),
            },
            Self::Stopping { cause, reason } => TaskState::Stopping { cause, reason },
            Self::Complete => TaskState::Complete,
            Self::Failed { cause } => TaskState::Failed { cause },
            Self::Cancelled => TaskState::Cancelled,
        }
    }
}
