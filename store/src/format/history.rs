//! The `history` record.

use std::cmp::Reverse;

use phaseline_plans::instance::{Cause, Decision, RunRecord};
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::TaskSpec;
use phaseline_plans::plan::SlotIx;
use phaseline_plans::run::timeline::Span;
use phaseline_plans::run::{Part, Run, RunState, Status};
use phaseline_plans::time::Time;
use serde::{Deserialize, Serialize};

use super::is_default;

/// Of a run with more steps, the history keeps the longest.
const MAX_SPANS: usize = 200;

/// A run's summary. It needs no package, so old packages can go while their runs stay.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryRow {
    pub id: u64,
    pub plan: String,
    pub status: Status,
    pub cause: Cause,
    /// Format 1 had no revisions.
    #[serde(default)]
    pub revision: Option<u64>,
    pub message: Option<String>,
    pub operator_version: String,
    pub app_version: Option<String>,
    pub started_at: u64,
    pub finished_at: Option<u64>,
    pub steps: Vec<SpanRow>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<DecisionRow>,
}

/// An approval or a rejection.
#[derive(Serialize, Deserialize)]
pub struct DecisionRow {
    pub phase: String,
    pub step: String,
    pub approved: bool,
    pub by: Option<String>,
    pub comment: Option<String>,
    pub at: u64,
}

impl DecisionRow {
    pub(super) fn of(decision: &Decision) -> Self {
        let Decision { phase, step, is_approved, by, comment, at } = decision.clone();
        Self { phase, step, approved: is_approved, by, comment, at: at.0 }
    }

    pub(super) fn decode(self) -> Decision {
        let Self { phase, step, approved, by, comment, at } = self;
        Decision { phase, step, is_approved: approved, by, comment, at: Time(at) }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SpanRow {
    pub phase: String,
    pub step: String,
    pub status: Status,
    pub attempts: u32,
    pub started_at: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retried_at: Option<u64>,
    pub finished_at: Option<u64>,
    pub critical: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub children: Vec<String>,
}

impl HistoryRow {
    pub fn of(id: &InstanceId, record: &RunRecord) -> Self {
        let run = &record.run;
        let header = run.header();
        let operator = run.spec.operator();
        Self {
            id: header.id,
            plan: run.plan.name.clone(),
            status: run.status(Part::Plan),
            cause: record.cause,
            revision: Some(record.revision.number),
            message: run.message(Part::Plan),
            operator_version: operator.listing.version.to_string(),
            app_version: operator.listing.app_version.as_ref().map(ToString::to_string),
            started_at: header.started_at.0,
            steps: spans(id, run),
            decisions: record.decisions.iter().map(DecisionRow::of).collect(),
            finished_at: if let RunState::Finished { at, .. } = header.state { Some(at.0) } else { None },
        }
    }
}

fn spans(id: &InstanceId, run: &Run) -> Vec<SpanRow> {
    let mut spans = run.spans();
    spans.sort_by_key(|span| {
        Reverse(span.finished_at.map_or(std::time::Duration::MAX, |end| end.since(span.started_at)))
    });
    spans.truncate(MAX_SPANS);
    spans.sort_by_key(|span| (run.plan[span.step].phase, span.step));
    let child = |slot: SlotIx| match &run.task(slot).spec {
        TaskSpec::Child(child) => run.spec.tree.child(id, run.task(slot), child).map(|(name, _)| name),
        _ => None,
    };
    let row = |Span { step, started_at, retried_at, finished_at, is_critical }| SpanRow {
        phase: run.plan[run.plan[step].phase].name.clone(),
        step: run.step_label(step),
        status: run.status(Part::Step(step)),
        attempts: run.step(step).attempts(),
        started_at: started_at.0,
        retried_at: retried_at.map(|at| at.0),
        finished_at: finished_at.map(|at| at.0),
        critical: is_critical,
        children: run.plan[step].slots().filter_map(child).collect(),
    };
    spans.into_iter().map(row).collect()
}
