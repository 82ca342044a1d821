//! The `run`, `step` and `task` records.

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::instance::{Cause, RevisionSpec, RunRecord};
use phaseline_plans::params::Values;
use phaseline_plans::plan::{SlotIx, StepIx};
use phaseline_plans::run::group::{Outcome, Step};
use phaseline_plans::run::task::TaskState;
use phaseline_plans::run::{Ending, Header, Run, RunState};
use phaseline_plans::time::Time;
use serde::{Deserialize, Serialize};

use super::obligation::{PermissionsRow, WorkRow};
use super::{Operators, SpecRow, is_default};
use crate::store::StoreError;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunRow {
    pub(super) id: u64,
    pub(super) round: u32,
    pub(super) state: StateRow,
    pub(super) started_at: u64,
    pub(super) obligation: u64,
    pub(super) work: WorkRow,
    pub(super) cause: Cause,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) by_name: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) permissions: PermissionsRow,
    pub(super) revision: u64,
    /// That of the revision, without the overrides.
    pub(super) spec: SpecRow,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) overrides: Values,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) reused: BTreeMap<usize, Option<u64>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum StateRow {
    Pending,
    Active,
    Stopping(EndingRow),
    Finished { ending: EndingRow, at: u64 },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum EndingRow {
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
    Running {
        attempt: u32,
        reason: Option<String>,
        #[serde(alias = "doubtSince")]
        first_failed_at: Option<u64>,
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

impl RunRow {
    pub fn of(record: &RunRecord) -> Self {
        let Header { id, round, state, started_at } = record.run.header().clone();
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
        Self {
            id,
            round,
            state,
            started_at: started_at.0,
            obligation: record.obligation,
            work: WorkRow::of(&record.work),
            cause: record.cause,
            by_name: record.by_name,
            permissions: PermissionsRow::of(record.permissions),
            revision: record.revision.number,
            spec: SpecRow::of(&record.revision.spec),
            overrides: Values::clone(&record.overrides),
            warnings: record.warnings.to_vec(),
            reused: BTreeMap::clone(&record.reused),
        }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn digests(&self) -> Vec<&str> {
        self.spec.tree.digests()
    }

    pub fn decode(
        self,
        operators: &Operators,
        seed: u64,
        mut step: impl FnMut(StepIx) -> Option<StepRow>,
        mut task: impl FnMut(SlotIx) -> Option<TaskRow>,
    ) -> Result<RunRecord, StoreError> {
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
        let work = self.work.decode(operators)?;
        let revision = RevisionSpec { number: self.revision, spec: self.spec.decode(operators)? };
        let plan = work.plan(revision.spec.operator()).cloned();
        let plan = plan.ok_or_else(|| StoreError::Damaged(format!("run {} has no plan {work}", self.id)))?;
        let step = |ix| step(ix).map(StepRow::decode);
        let task = |ix| task(ix).map(TaskRow::decode);
        Ok(RunRecord {
            run: Run::restore(header, revision.with(&self.overrides), plan, seed, step, task),
            obligation: self.obligation,
            work,
            cause: self.cause,
            by_name: self.by_name,
            permissions: self.permissions.decode(),
            revision,
            overrides: Arc::new(self.overrides),
            warnings: Arc::new(self.warnings),
            reused: Arc::new(self.reused),
        })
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
        let started_at = Time(self.started_at);
        let attempts = self.attempts;
        let retried_at = self.retried_at.map(Time);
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
            TaskState::Running { attempt, reason, first_failed_at } => {
                Self::Running { attempt, reason, first_failed_at: first_failed_at.map(|time| time.0) }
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

    fn decode(self) -> TaskState {
        match self {
            Self::Running { attempt, reason, first_failed_at } => {
                TaskState::Running { attempt, reason, first_failed_at: first_failed_at.map(Time) }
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
