//! Where a run's time went.

use super::group::Step;
use super::{Part, Run, Status};
use crate::plan::{PhaseIx, Section, StepIx, Strategy};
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
    /// In the plan's order.
    pub fn spans(&self) -> Vec<Span> {
        let span = |step| match *self.step(step) {
            _ if !self.step(step).has_started() => None,
            Step::Pending | Step::Due => None,
            Step::Active { started_at, retried_at, .. } => Some((step, started_at, retried_at, None)),
            Step::Finished { started_at, retried_at, finished_at, .. } => {
                Some((step, started_at, retried_at, Some(finished_at)))
            }
        };
        // Siblings that a failure stops end after it, and did not decide when.
        let lateness = |step| {
            span(step).map(|(.., end)| {
                (self.status(Part::Step(step)) == Status::FatalError, end.unwrap_or(Time(u64::MAX)))
            })
        };
        let last_phase =
            self.plan.steps().max_by_key(|step| lateness(*step)).map(|step| self.plan[step].phase);
        let of_phase = |phase: PhaseIx| {
            let own = &self.plan[phase];
            let is_critical = self.plan.strategy == Strategy::Serial
                || own.section != Section::Main
                || Some(phase) == last_phase;
            let last = own.steps().max_by_key(|step| lateness(*step));
            own.steps().filter_map(span).map(move |(step, started_at, retried_at, finished_at)| {
                let is_critical = is_critical && (own.strategy == Strategy::Serial || Some(step) == last);
                Span { step, started_at, retried_at, finished_at, is_critical }
            })
        };
        self.plan.phases().flat_map(of_phase).collect()
    }
}
