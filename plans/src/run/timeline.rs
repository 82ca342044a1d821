//! Where a run's time went.

use super::group::Step;
use super::{Part, Run, Status};
use crate::plan::{Section, StepIx, Strategy};
use crate::time::Time;

/// A step that has started.
pub struct Span {
    pub step: StepIx,
    pub started_at: Time,
    pub retried_at: Option<Time>,
    pub finished_at: Option<Time>,
    /// The run would have ended sooner if this step had.
    pub is_critical: bool,
}

impl Run {
    /// The steps that have started, in the plan's order.
    pub fn spans(&self) -> Vec<Span> {
        let last_phase = self.last_to_end(self.plan.steps()).map(|step| self.plan[step].phase);
        let mut spans = Vec::new();
        for index in self.plan.phases() {
            let phase = &self.plan[index];
            let is_phase_critical = self.plan.strategy == Strategy::Serial
                || phase.section != Section::Main
                || Some(index) == last_phase;
            let last_step = self.last_to_end(phase.steps());
            for mut span in phase.steps().filter_map(|step| self.span(step)) {
                span.is_critical =
                    is_phase_critical && (phase.strategy == Strategy::Serial || Some(span.step) == last_step);
                spans.push(span);
            }
        }
        spans
    }

    fn span(&self, step: StepIx) -> Option<Span> {
        let is_critical = false;
        match *self.step(step) {
            _ if !self.step(step).has_started() => None,
            Step::Pending | Step::Due => None,
            Step::Active { started_at, retried_at, .. } => {
                Some(Span { step, started_at, retried_at, finished_at: None, is_critical })
            }
            Step::Finished { started_at, retried_at, finished_at, .. } => {
                Some(Span { step, started_at, retried_at, finished_at: Some(finished_at), is_critical })
            }
        }
    }

    /// The step that has decided when these end. A failed step counts as the last, because the steps that end
    /// after it were only being stopped.
    fn last_to_end(&self, steps: impl Iterator<Item = StepIx>) -> Option<StepIx> {
        steps.max_by_key(|&step| {
            let has_failed = self.status(Part::Step(step)) == Status::FatalError;
            self.span(step).map(|span| (has_failed, span.finished_at.unwrap_or(Time(u64::MAX))))
        })
    }
}
