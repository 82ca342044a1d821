//! The `run` record.

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::instance::{Addressee, Cause, RevisionSpec, RunRecord};
use phaseline_plans::params::Values;
use phaseline_plans::plan::{PhaseIx, Plan, SlotIx, StepIx};
use phaseline_plans::run::task::TaskState;
use phaseline_plans::run::{Ending, Header, Run, RunState};
use phaseline_plans::time::Time;
use serde::{Deserialize, Serialize};

use super::history::DecisionRow;
use super::obligation::{PermissionsRow, WorkRow};
use super::rollback::RollbackRow;
use super::variables::{PreviousRow, SignalRow};
use super::{
    Block, FoldRow, LoopRow, MemoRow, Operators, OutputRow, SpecRow, StepRow, TaskRow, is_default, part_item,
};
use crate::store::StoreError;

/// The other records of an instance's runs, by item. Decoding a run takes its own out.
pub struct RunParts<'a> {
    pub steps: BTreeMap<&'a str, StepRow>,
    pub tasks: BTreeMap<&'a str, TaskRow>,
    pub loops: BTreeMap<&'a str, LoopRow>,
    pub folds: BTreeMap<&'a str, FoldRow>,
    pub memos: Vec<MemoRow>,
    pub outputs: Vec<OutputRow>,
}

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) runbook: Option<RunbookRow>,
}

/// What only runbooks and rollbacks have.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RunbookRow {
    #[serde(skip_serializing_if = "Option::is_none")]
    rollback: Option<RollbackRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous: Option<PreviousRow>,
    /// The numbers of phases.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unrolled: Vec<usize>,
    /// Each with the run and the step that it is for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    early_signals: Vec<(Option<u64>, Option<String>, SignalRow)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    decisions: Vec<DecisionRow>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum StateRow {
    Pending,
    Active,
    Stopping(EndingRow),
    CleaningUp(EndingRow),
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

impl StateRow {
    fn of(state: RunState) -> Self {
        match state {
            RunState::Pending => Self::Pending,
            RunState::Active => Self::Active,
            RunState::Stopping(ending) => Self::Stopping(EndingRow::of(ending)),
            RunState::CleaningUp(ending) => Self::CleaningUp(EndingRow::of(ending)),
            RunState::Finished { ending, at } => Self::Finished { ending: EndingRow::of(ending), at: at.0 },
        }
    }

    fn decode(self) -> RunState {
        match self {
            Self::Pending => RunState::Pending,
            Self::Active => RunState::Active,
            Self::Stopping(ending) => RunState::Stopping(ending.decode()),
            Self::CleaningUp(ending) => RunState::CleaningUp(ending.decode()),
            Self::Finished { ending, at } => RunState::Finished { ending: ending.decode(), at: Time(at) },
        }
    }
}

impl EndingRow {
    fn of(ending: Ending) -> Self {
        match ending {
            Ending::Complete => Self::Complete,
            Ending::Failed(cause) => Self::Failed(cause),
            Ending::Cancelled => Self::Cancelled,
            Ending::Superseded => Self::Superseded,
        }
    }

    fn decode(self) -> Ending {
        match self {
            Self::Complete => Ending::Complete,
            Self::Failed(cause) => Ending::Failed(cause),
            Self::Cancelled => Ending::Cancelled,
            Self::Superseded => Ending::Superseded,
        }
    }
}

impl RunRow {
    pub fn of(record: &RunRecord) -> Self {
        let Header { id, round, state, started_at } = record.run.header().clone();
        let state = StateRow::of(state);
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
            runbook: RunbookRow::of(record),
        }
    }

    pub fn digests(&self) -> Vec<&str> {
        self.spec.tree.digests()
    }

    pub fn decode(
        self,
        operators: &Operators,
        seed: u64,
        parts: &mut RunParts,
    ) -> Result<RunRecord, StoreError> {
        let state = self.state.decode();
        let header = Header { id: self.id, round: self.round, state, started_at: Time(self.started_at) };
        let work = self.work.decode(operators)?;
        let revision = RevisionSpec { number: self.revision, spec: self.spec.decode(operators)? };
        let plan = work.plan(revision.spec.operator()).cloned();
        let plan = plan.ok_or_else(|| StoreError::Damaged(format!("run {} has no plan {work}", self.id)))?;
        let run = self.id;
        let runbook = self.runbook.unwrap_or_default();
        let damaged = || StoreError::Damaged(format!("a loop of run {run} has lost its items"));
        let (plan, unrolled) = unroll(plan, run, &runbook.unrolled, &mut parts.loops).ok_or_else(damaged)?;
        let fold = |step: StepIx| parts.folds.get(&*Block::of(&plan, step)?.item(run));
        let step = |step: StepIx| match fold(step) {
            Some(fold) => Some(fold.step(step)),
            None => parts.steps.remove(&*part_item(run, step.number())).map(StepRow::decode),
        };
        let task = |slot: SlotIx| match fold(plan[slot].step) {
            Some(fold) => (!fold.has_skipped(plan[slot].step)).then_some(TaskState::Complete),
            None => parts.tasks.remove(&*part_item(run, slot.number())).map(TaskRow::decode),
        };
        let early_signal =
            |(run, step, signal): (_, _, SignalRow)| (Addressee { run, step }, signal.decode());
        Ok(RunRecord {
            run: Run::restore(header, revision.with(&self.overrides), plan.clone(), seed, step, task),
            obligation: self.obligation,
            work,
            cause: self.cause,
            by_name: self.by_name,
            permissions: self.permissions.decode(),
            revision,
            overrides: Arc::new(self.overrides),
            warnings: Arc::new(self.warnings),
            reused: Arc::new(self.reused),
            rollback: runbook.rollback.map(RollbackRow::decode),
            previous: runbook.previous.map(PreviousRow::decode),
            release: None,
            outputs: Arc::new(
                parts.outputs.extract_if(.., |it| it.run == Some(run)).map(OutputRow::decode).collect(),
            ),
            memos: parts.memos.extract_if(.., |it| it.run == run).map(MemoRow::decode).collect(),
            unrolled,
            early_signals: Arc::new(runbook.early_signals.into_iter().map(early_signal).collect()),
            decisions: Arc::new(runbook.decisions.into_iter().map(DecisionRow::decode).collect()),
        })
    }
}

impl RunbookRow {
    /// `None` if there is nothing to say.
    fn of(record: &RunRecord) -> Option<Self> {
        let early_signals =
            record.early_signals.iter().map(|(to, it)| (to.run, to.step.clone(), SignalRow::of(it)));
        let row = Self {
            rollback: record.rollback.map(RollbackRow::of),
            previous: record.previous.as_deref().map(PreviousRow::of),
            unrolled: record.unrolled.iter().map(|phase| phase.number()).collect(),
            early_signals: early_signals.collect(),
            decisions: record.decisions.iter().map(DecisionRow::of).collect(),
        };
        let has_no_lists =
            row.unrolled.is_empty() && row.early_signals.is_empty() && row.decisions.is_empty();
        (!has_no_lists || row.rollback.is_some() || row.previous.is_some()).then_some(row)
    }
}

/// Unrolls the loops with these numbers, in the order in which the run did.
fn unroll(
    mut plan: Arc<Plan>,
    run: u64,
    numbers: &[usize],
    loops: &mut BTreeMap<&str, LoopRow>,
) -> Option<(Arc<Plan>, Vec<PhaseIx>)> {
    let mut phases = Vec::new();
    for &number in numbers {
        let phase = plan.phases().nth(number)?;
        plan = Arc::new(plan.unrolled(phase, loops.remove(&*part_item(run, number))?.decode())?);
        phases.push(phase);
    }
    Some((plan, phases))
}
