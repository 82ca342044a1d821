//! The `run`, `step` and `task` records.

use std::sync::Arc;

use phaseline_plans::instance::Entry;
use phaseline_plans::plan::{SlotIx, StepIx};
use phaseline_plans::run::group::{Outcome, Step};
use phaseline_plans::run::task::TaskState;
use phaseline_plans::run::{Ending, Header, Run, RunState};
use phaseline_plans::time::Time;
use serde::{Deserialize, Serialize};

use super::head::OrderRow;
use super::{Operators, SpecRow};
use crate::store::StoreError;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunRow {
    id: u64,
    round: u32,
    state: StateRow,
    started_at: u64,
    order: OrderRow,
    spec: SpecRow,
    warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum StateRow {
    Pending,
    Active,
    Stopping(EndingRow),
    Finished { ending: EndingRow, at: u64 },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum EndingRow {
    Complete,
    Failed(String),
    Cancelled,
    Superseded,
}

/// A pending step has no record.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepRow {
    started_at: u64,
    attempts: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retried_at: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    finished: Option<(OutcomeRow, u64)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum OutcomeRow {
    Complete,
    Cancelled,
    Failed,
}

/// A pending task has no record.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum TaskRow {
    Running { attempt: u32, reason: Option<String>, doubt_since: Option<u64> },
    Retrying { attempt: u32, cause: String, wake_at: u64, doubt_since: Option<u64> },
    Stopping { cause: Option<String>, reason: Option<String> },
    Complete,
    Failed { cause: String },
    Cancelled,
}

impl RunRow {
    pub fn of(entry: &Entry) -> Self {
        let Header { id, round, state, started_at } = entry.run.header().clone();
        let ending = |ending| match ending {
            Ending::Complete => EndingRow::Complete,
            Ending::Failed(cause) => EndingRow::Failed(cause),
            Ending::Cancelled => EndingRow::Cancelled,
            Ending::Superseded => EndingRow::Superseded,
        };
        let state = match state {
            RunState::Pending => StateRow::Pending,
            RunState::Active => StateRow::Active,
            RunState::Stopping(how) => StateRow::Stopping(ending(how)),
            RunState::Finished { ending: how, at } => StateRow::Finished { ending: ending(how), at: at.0 },
        };
        let (order, spec) = (OrderRow::of(&entry.order), SpecRow::of(&entry.run.spec));
        Self { id, round, state, started_at: started_at.0, order, spec, warnings: entry.warnings.to_vec() }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// An order's pinned spec is its run's too.
    pub fn digests(&self) -> Vec<&str> {
        self.spec.tree.digests()
    }

    pub fn decode(
        self,
        operators: &Operators,
        seed: u64,
        mut step: impl FnMut(StepIx) -> Option<StepRow>,
        mut task: impl FnMut(SlotIx) -> Option<TaskRow>,
    ) -> Result<Entry, StoreError> {
        let ending = |ending| match ending {
            EndingRow::Complete => Ending::Complete,
            EndingRow::Failed(cause) => Ending::Failed(cause),
            EndingRow::Cancelled => Ending::Cancelled,
            EndingRow::Superseded => Ending::Superseded,
        };
        let state = match self.state {
            StateRow::Pending => RunState::Pending,
            StateRow::Active => RunState::Active,
            StateRow::Stopping(how) => RunState::Stopping(ending(how)),
            StateRow::Finished { ending: how, at } => {
                RunState::Finished { ending: ending(how), at: Time(at) }
            }
        };
        let header = Header { id: self.id, round: self.round, state, started_at: Time(self.started_at) };
        let (order, spec) = (self.order.decode(operators)?, self.spec.decode(operators)?);
        let plan = order.work.plan(spec.operator()).cloned();
        let plan =
            plan.ok_or_else(|| StoreError::Damaged(format!("run {} has no plan {}", self.id, order.work)))?;
        let (step, task) = (|ix| step(ix).map(StepRow::decode), |ix| task(ix).map(TaskRow::decode));
        let run = Run::restore(header, spec, plan, seed, step, task);
        Ok(Entry { order: Arc::new(order), run, warnings: Arc::new(self.warnings) })
    }
}

impl StepRow {
    pub fn of(step: &Step) -> Option<Self> {
        match *step {
            Step::Pending => None,
            Step::Active { started_at, attempts, retried_at, .. } => Some(Self {
                started_at: started_at.0,
                attempts,
                retried_at: retried_at.map(|at| at.0),
                finished: None,
            }),
            Step::Finished { outcome, started_at, finished_at, attempts, retried_at } => {
                let outcome = match outcome {
                    Outcome::Complete => OutcomeRow::Complete,
                    Outcome::Cancelled => OutcomeRow::Cancelled,
                    Outcome::Failed => OutcomeRow::Failed,
                };
                Some(Self {
                    started_at: started_at.0,
                    attempts,
                    retried_at: retried_at.map(|at| at.0),
                    finished: Some((outcome, finished_at.0)),
                })
            }
        }
    }

    fn decode(self) -> Step {
        let (started_at, attempts, retried_at) =
            (Time(self.started_at), self.attempts, self.retried_at.map(Time));
        let Some((outcome, at)) = self.finished else {
            return Step::active(started_at, attempts, retried_at);
        };
        let outcome = match outcome {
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
            TaskState::Running { attempt, reason, doubt_since } => {
                Self::Running { attempt, reason, doubt_since: doubt_since.map(|time| time.0) }
            }
            TaskState::Retrying { attempt, cause, wake_at, doubt_since } => Self::Retrying {
                attempt,
                cause,
                wake_at: wake_at.0,
                doubt_since: doubt_since.map(|time| time.0),
            },
            TaskState::Stopping { cause, reason } => Self::Stopping { cause, reason },
            TaskState::Complete => Self::Complete,
            TaskState::Failed { cause } => Self::Failed { cause },
            TaskState::Cancelled => Self::Cancelled,
        })
    }

    fn decode(self) -> TaskState {
        match self {
            Self::Running { attempt, reason, doubt_since } => {
                TaskState::Running { attempt, reason, doubt_since: doubt_since.map(Time) }
            }
            Self::Retrying { attempt, cause, wake_at, doubt_since } => TaskState::Retrying {
                attempt,
                cause,
                wake_at: Time(wake_at),
                doubt_since: doubt_since.map(Time),
            },
            Self::Stopping { cause, reason } => TaskState::Stopping { cause, reason },
            Self::Complete => TaskState::Complete,
            Self::Failed { cause } => TaskState::Failed { cause },
            Self::Cancelled => TaskState::Cancelled,
        }
    }
}
